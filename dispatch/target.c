#include "dispatch/target.h"

#include "dispatch/device_registry.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t parse_count(const char *text)
{
    const size_t digits = strspn(text, "0123456789");
    return digits == 0 || digits > 18 || text[digits] ? -1 : strtoll(text, NULL, 10);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool target_parse(const char *text, target *out)
{
    static const target words[] = {
        {TARGET_AUTO, 0, "auto"}, {TARGET_CPU, 0, "cpu"}, {TARGET_GPU, 0, "gpu"}};
    static const target numbered[] = {{TARGET_GPU, 0, "gpu:"},
                                      {TARGET_DEVICE, 0, "opencl:gpu:"},
                                      {TARGET_DEVICE, 0, "opencl:cpu:"},
                                      {TARGET_DEVICE, 0, "level_zero:gpu:"}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (strcmp(text, words[i].text) == 0) {
            *out = words[i];
            return true;
        }
    for (size_t i = 0; i < sizeof numbered / sizeof *numbered; i++) {
        const size_t length = strlen(numbered[i].text);
        const int64_t index = starts_with(text, numbered[i].text) ? parse_count(text + length) : -1;
        if (index >= 0 && index <= INT_MAX) {
            *out = numbered[i];
            out->index = (int)index;
            (void)snprintf(out->text + length, sizeof out->text - length, "%d", out->index);
            return true;
        }
    }
    return false;
}

static accel_status report_missing(job *j, const target *wanted, const driver_api *api)
{
    char existing[MESSAGE_BYTES / 2] = "cpu", cause[MESSAGE_BYTES];
    const offload_device *device;
    for (size_t i = 0; (device = registry_device(i)); i++) {
        const size_t used = strlen(existing);
        (void)snprintf(existing + used, sizeof existing - used, ", %s (%s%s)",
                       device->info.filter_string, device->info.name,
                       device->info.unusable ? ", unusable" : "");
    }
    registry_explain(api, cause, sizeof cause);
    return job_fail(j, ACCEL_NO_SUCH_DEVICE, "no device matches '%s'%s%s; the devices are: %s",
                    wanted->text, *cause ? ": " : "", cause, existing);
}

accel_status target_find(job *j, const target *wanted, int gpu_index, const offload_device **device)
{
    const driver_api *api = NULL;
    for (int i = 0; i < API_COUNT; i++)
        if (starts_with(wanted->text, driver_apis[i].name))
            api = &driver_apis[i];
    if (api)
        *device = registry_find(api, wanted->text);
    else
        *device = strchr(wanted->text, ':') ? registry_gpu(wanted->index)
                                            : registry_gpu_round_robin(gpu_index);
    if (!*device)
        return report_missing(j, wanted, api);
    const char *unusable = (*device)->info.unusable;
    return unusable ? job_fail(j, ACCEL_NO_SUCH_DEVICE, "the device is unusable: %s", unusable)
                    : ACCEL_OK;
}
