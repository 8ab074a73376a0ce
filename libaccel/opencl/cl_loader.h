/* The OpenCL API, found at run time so that one build works with or without a loader. */
#ifndef ACCEL_CL_LOADER_H
#define ACCEL_CL_LOADER_H

#include "libaccel/job.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define OPENCL_FUNCTIONS(EACH)    \
    EACH(GetPlatformIDs)          \
    EACH(GetDeviceIDs)            \
    EACH(GetDeviceInfo)           \
    EACH(CreateContext)           \
    EACH(ReleaseContext)          \
    EACH(CreateProgramWithSource) \
    EACH(CreateProgramWithBinary) \
    EACH(BuildProgram)            \
    EACH(GetProgramInfo)          \
    EACH(GetProgramBuildInfo)     \
    EACH(ReleaseProgram)          \
    EACH(CreateCommandQueue)      \
    EACH(ReleaseCommandQueue)     \
    EACH(CreateBuffer)            \
    EACH(ReleaseMemObject)        \
    EACH(EnqueueWriteBuffer)      \
    EACH(EnqueueReadBuffer)       \
    EACH(CreateKernel)            \
    EACH(GetKernelWorkGroupInfo)  \
    EACH(ReleaseKernel)           \
    EACH(SetKernelArg)            \
    EACH(EnqueueNDRangeKernel)    \
    EACH(WaitForEvents)           \
    EACH(ReleaseEvent)

typedef struct opencl_api {
#define DECLARE(name) __typeof__(cl##name) *(name);
    OPENCL_FUNCTIONS(DECLARE)
#undef DECLARE
} opencl_api;

/* Usable once opencl_load() has succeeded. */
extern opencl_api opencl;

/* Call once. Returns null, or why there is no usable loader. */
const char *opencl_load(void);

/* Any error is ACCEL_DEVICE_FAILURE: "OpenCL could not ACTION". */
accel_status opencl_check(job *j, const char *action, cl_int error);

#endif
