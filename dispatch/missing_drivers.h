/* Diagnoses a missing GPU under WSL2 and in NVIDIA containers, where the usual advice to install
 * the vendor's driver would be wrong. */
#ifndef ACCEL_DISPATCH_MISSING_DRIVERS_H
#define ACCEL_DISPATCH_MISSING_DRIVERS_H

#include "libaccel/opencl/runtime/runtime.h"

/* Writes why OpenCL does not list such a GPU, or "". */
void explain_missing_driver(const device_list *opencl, char *text, size_t bytes);

#endif
