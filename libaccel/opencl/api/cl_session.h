/* The runtime interface over OpenCL. */
#ifndef ACCEL_OPENCL_API_CL_SESSION_H
#define ACCEL_OPENCL_API_CL_SESSION_H

#include "libaccel/opencl/api/cl_loader.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Some drivers print their warnings, and the library must stay silent. */
static inline const char *opencl_build_options(float64_kind kind)
{
    return kind == FLOAT64_NATIVE ? "-w -DHAS_FLOAT64=1" : "-w";
}

typedef struct opencl_device {
    offload_device base;
    cl_platform_id platform;
    cl_device_id id;
    program_holder holders[FLOAT64_KINDS];
    device_texts texts;
} opencl_device;

extern const runtime_ops opencl_runtime;
extern const program_ops opencl_program;

#endif
