/* The places where installing a vendor's driver is not the remedy for a missing GPU. */
#ifndef ACCEL_DISPATCH_MISSING_DRIVERS_H
#define ACCEL_DISPATCH_MISSING_DRIVERS_H

#include "libaccel/opencl/runtime/runtime.h"

/* Writes why OpenCL's devices lack a GPU that WSL2 or an NVIDIA container has, or "". */
void explain_missing_driver(const device_list *opencl, char *text, size_t bytes);

#endif
