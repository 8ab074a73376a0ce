/* The OpenCL API, found at run time so that one build works with or without a loader. */
#ifndef ACCEL_OPENCL_API_CL_LOADER_H
#define ACCEL_OPENCL_API_CL_LOADER_H

#include "libaccel/core/job.h"
#include "libaccel/opencl/api/cl_api.h"

typedef struct opencl_api {
#define DECLARE(result, name, ...) result (*(name))(__VA_ARGS__);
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
