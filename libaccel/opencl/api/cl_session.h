/* The runtime interface over OpenCL. */
#ifndef ACCEL_OPENCL_API_CL_SESSION_H
#define ACCEL_OPENCL_API_CL_SESSION_H

#include "libaccel/opencl/api/cl_loader.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Some drivers print their warnings, and the library must stay silent. A GPU's compiler is spared
 * the kernels that only a CPU device runs. */
static inline const char *opencl_build_options(const offload_device *device, float64_kind kind)
{
    if (device->is_gpu)
        return kind == FLOAT64_NATIVE ? "-w -DHAS_FLOAT64=1" : "-w";
    return kind == FLOAT64_NATIVE ? "-w -DHAS_FLOAT64=1 -DIS_CPU_DEVICE=1" : "-w -DIS_CPU_DEVICE=1";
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
