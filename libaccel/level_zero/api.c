#include "libaccel/level_zero/api.h"

#include "libaccel/opencl/runtime/loader.h"

level_zero_api ze;

const char *level_zero_load(void)
{
#define LIST(name) {"ze" #name, &ze.name, false},
    static const loader_function functions[] = {
        {"zeInitDrivers", &ze.InitDrivers, .optional = true}, LEVEL_ZERO_FUNCTIONS(LIST)};
#undef LIST
    static loader l = {.api = "Level Zero",
                       .library = "libze_loader.so.1",
                       .variable = "ACCEL_LEVEL_ZERO_LOADER",
                       .functions = functions,
                       .function_count = sizeof functions / sizeof *functions};
    return loader_open(&l);
}

static const char *explain(ze_result_t result)
{
    switch (result) {
    case ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY:
    case ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY:
        return " (out of memory)";
    case ZE_RESULT_ERROR_DEVICE_LOST:
    case ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET:
        return " (the device was lost)";
    case ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE:
        return " (the driver lacks a library, such as its compiler)";
    default:
        return "";
    }
}

accel_status level_zero_check(job *j, const char *action, ze_result_t result)
{
    if (result == ZE_RESULT_SUCCESS)
        return ACCEL_OK;
    return job_fail(j, ACCEL_DEVICE_FAILURE, "Level Zero could not %s: error %#x%s", action,
                    (unsigned)result, explain(result));
}
