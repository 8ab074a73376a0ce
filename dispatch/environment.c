/* The defaults that come from environment variables. */
#include "dispatch/context.h"
#include "libaccel/cpu/backend.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool read_target(accel_context *c, const char *value)
{
    return target_parse(value, &c->target);
}

static void print_line(void *user, accel_log_level level, const char *line)
{
    (void)user;
    (void)level;
    (void)fprintf(stderr, "%s\n", line);
}

static bool read_verbose(accel_context *c, const char *value)
{
    const bool debug = strcasecmp(value, "DEBUG") == 0;
    if (!debug && strcasecmp(value, "INFO") != 0)
        return false;
    c->callbacks.log = print_line;
    c->callbacks.log_level = debug ? ACCEL_LOG_DEBUG : ACCEL_LOG_INFO;
    return true;
}

static bool read_threads(accel_context *c, const char *value)
{
    c->default_threads = (int)clamp(parse_count(value), 0, INT_MAX);
    return c->default_threads > 0;
}

static bool read_isa(accel_context *c, const char *value)
{
    for (int i = 0; cpu_kernels(i); i++)
        if (strcmp(cpu_kernels(i)->isa, value) == 0) {
            c->kernels = cpu_kernels(i);
            return true;
        }
    return false;
}

static bool read_max_buffer(accel_context *c, const char *value)
{
    c->device_settings.max_buffer = max(0, parse_count(value));
    return c->device_settings.max_buffer > 0;
}

static bool read_max_memory(accel_context *c, const char *value)
{
    c->device_settings.max_memory = max(0, parse_count(value));
    return c->device_settings.max_memory > 0;
}

static bool read_kernels(accel_context *c, const char *value)
{
    c->device_settings.gpu_kernels = strcmp(value, "gpu") == 0;
    return c->device_settings.gpu_kernels;
}

static bool read_products(accel_context *c, const char *value)
{
    c->device_settings.uses_clblast = strcmp(value, "clblast") == 0;
    return c->device_settings.uses_clblast || strcmp(value, "tile") == 0;
}

static bool read_float64(accel_context *c, const char *value)
{
    c->device_settings.emulates_float64 = strcmp(value, "emulated") == 0;
    return c->device_settings.emulates_float64;
}

static bool read_profile(accel_context *c, const char *value)
{
    c->device_settings.profiled = strcmp(value, "1") == 0;
    return c->device_settings.profiled;
}

static const struct {
    const char *name, *expected;
    bool (*read)(accel_context *c, const char *value);
} variables[VARIABLE_COUNT] = {
    [VARIABLE_TARGET] = {"ACCEL_TARGET", TARGET_FORMS, read_target},
    [VARIABLE_VERBOSE] = {"ACCEL_VERBOSE", "INFO or DEBUG", read_verbose},
    [VARIABLE_THREADS] = {"ACCEL_NUM_THREADS", "a positive whole number", read_threads},
    [VARIABLE_ISA] =
        {"ACCEL_ISA",
         "one of baseline, avx2, avx2_vnni, avx512, avx512_vnni, neon and neon_dotprod "
         "that this processor has",
         read_isa},
    [VARIABLE_MAX_BUFFER] = {"ACCEL_DEVICE_MAX_BUFFER", "a positive number of bytes",
                             read_max_buffer},
    [VARIABLE_MAX_MEMORY] = {"ACCEL_DEVICE_MAX_MEMORY", "a positive number of bytes",
                             read_max_memory},
    [VARIABLE_KERNELS] = {"ACCEL_DEVICE_KERNELS", "gpu", read_kernels},
    [VARIABLE_PRODUCTS] = {"ACCEL_DEVICE_PRODUCTS", "tile or clblast", read_products},
    [VARIABLE_FLOAT64] = {"ACCEL_DEVICE_FLOAT64", "emulated", read_float64},
    [VARIABLE_PROFILE] = {"ACCEL_DEVICE_PROFILE", "1", read_profile},
};

void environment_read(accel_context *c)
{
    c->kernels = cpu_kernels(0);
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        const char *value = getenv(variables[i].name);
        if (value && *value && !variables[i].read(c, value))
            (void)snprintf(c->malformed[i], QUOTED_BYTES, "%s", value);
    }
}

accel_status environment_check(accel_context *c)
{
    for (int i = 0; i < VARIABLE_COUNT; i++) {
        if (!c->malformed[i][0] || (i == VARIABLE_THREADS && c->threads > 0))
            continue;
        c->error_info.origin = ACCEL_ORIGIN_ENVIRONMENT;
        return job_reject(&c->job, "%s is '%s'; it must be %s", variables[i].name, c->malformed[i],
                          variables[i].expected);
    }
    return ACCEL_OK;
}
