/* A device's speed, timed once for the process. */
#ifndef ACCEL_DISPATCH_CALIBRATION_H
#define ACCEL_DISPATCH_CALIBRATION_H

#include "dispatch/costs.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Returns false, and leaves `speed` alone, unless the device has been timed. */
bool calibration_find(const offload_device *device, device_speed *speed);

/* Finds the speed, or else opens the device and times its copies and its distance kernel. That
 * takes some hundredths of a second beyond compiling. A failure is not remembered. */
accel_status calibrate(job *j, const offload_device *device, device_speed *speed);

#endif
