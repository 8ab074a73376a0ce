/* The devices that OpenCL's drivers offer. */
#ifndef ACCEL_OPENCL_API_DEVICES_H
#define ACCEL_OPENCL_API_DEVICES_H

#include "libaccel/opencl/runtime/runtime.h"

/* Loads the OpenCL drivers on the first call. */
const device_list *opencl_devices(void);

#endif
