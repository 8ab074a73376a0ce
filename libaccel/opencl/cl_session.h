/* The runtime interface over OpenCL. */
#ifndef ACCEL_CL_SESSION_H
#define ACCEL_CL_SESSION_H

#include "libaccel/opencl/cl_loader.h"
#include "libaccel/opencl/runtime.h"

#include <pthread.h>

typedef struct opencl_device {
    offload_device base;
    cl_device_id id;
    cl_ulong largest_buffer, local_bytes;
    size_t largest_group;
    /* Made by the first session, under the lock, and kept for the life of the process. */
    pthread_mutex_t lock;
    cl_context context;
    cl_program program;
} opencl_device;

accel_status opencl_open(job *j, const offload_device *device);

#endif
