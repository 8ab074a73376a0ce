#include "libaccel/opencl/api/cl_loader.h"

#include "libaccel/opencl/runtime/loader.h"

opencl_api opencl;

const char *opencl_load(void)
{
#define LIST(result, name, ...) {"cl" #name, &opencl.name, false},
    static const loader_function functions[] = {OPENCL_FUNCTIONS(LIST)};
#undef LIST
    static loader l = {.api = "OpenCL",
                       .library = "libOpenCL.so.1",
                       .variable = "ACCEL_OPENCL_LOADER",
                       .functions = functions,
                       .function_count = sizeof functions / sizeof *functions};
    return loader_open(&l);
}

static const char *explain(cl_int error)
{
    switch (error) {
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
        return " (out of memory)";
    case CL_OUT_OF_RESOURCES:
        return " (out of resources, or the device was lost)";
    case CL_DEVICE_NOT_AVAILABLE:
    case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        return " (the device was lost, or is not available)";
    default:
        return "";
    }
}

accel_status opencl_check(job *j, const char *action, cl_int error)
{
    if (error == CL_SUCCESS)
        return ACCEL_OK;
    return job_fail(j, ACCEL_DEVICE_FAILURE, "OpenCL could not %s: error %d%s", action, error,
                    explain(error));
}
