/* The OpenCL API, found at run time so that one build works with or without a loader. */
#ifndef ACCEL_CL_LOADER_H
#define ACCEL_CL_LOADER_H

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdbool.h>

#define OPENCL_FUNCTIONS(EACH)    \
    EACH(GetPlatformIDs)          \
    EACH(GetDeviceIDs)            \
    EACH(GetDeviceInfo)           \
    EACH(CreateContext)           \
    EACH(CreateProgramWithSource) \
    EACH(BuildProgram)            \
    EACH(GetProgramBuildInfo)     \
    EACH(ReleaseProgram)          \
    EACH(CreateCommandQueue)      \
    EACH(ReleaseCommandQueue)     \
    EACH(CreateBuffer)            \
    EACH(ReleaseMemObject)        \
    EACH(EnqueueWriteBuffer)      \
    EACH(EnqueueReadBuffer)       \
    EACH(CreateKernel)            \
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

/* Whether the drivers were loaded by a process that this one was forked from. Their threads did not
 * survive the fork, so a call into them could hang. */
bool opencl_inherited(void);

#endif
