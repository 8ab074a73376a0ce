#include "dispatch/options.h"

#include <string.h>

enum {
    /* Anything larger is an uninitialised struct, and reading that far could crash. */
    MAX_OPTIONS_BYTES = 4096
};

static size_t size_of(const void *options)
{
    return *(const size_t *)options;
}

static bool plausible(size_t size)
{
    return size >= sizeof size && size <= MAX_OPTIONS_BYTES && size % sizeof(int32_t) == 0;
}

static size_t shared_bytes(size_t size, const void *defaults)
{
    return size < size_of(defaults) ? size : size_of(defaults);
}

accel_status options_init(void *options, size_t size, const void *defaults)
{
    if (!options || !plausible(size))
        return ACCEL_INVALID_ARGUMENT;
    memset(options, 0, size);
    memcpy(options, defaults, shared_bytes(size, defaults));
    memcpy(options, &size, sizeof size);
    return ACCEL_OK;
}

accel_status options_read(job *j, const void *options, const void *defaults, void *complete)
{
    if (!options)
        return job_reject(j, "options is null");
    const size_t size = size_of(options);
    if (!plausible(size))
        return job_reject(j, "options.size is %zu; call the options' init function first", size);
    for (size_t i = size_of(defaults); i < size; i++)
        if (((const char *)options)[i])
            return job_fail(j, ACCEL_UNSUPPORTED,
                            "options.size is %zu, and a field that libaccel %s lacks is set", size,
                            accel_version());
    memcpy(complete, defaults, size_of(defaults));
    memcpy(complete, options, shared_bytes(size, defaults));
    return ACCEL_OK;
}
