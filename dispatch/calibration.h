/* Measures a device's speed for the "auto" target, once in each process. */
#ifndef ACCEL_DISPATCH_CALIBRATION_H
#define ACCEL_DISPATCH_CALIBRATION_H

#include "dispatch/costs.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Returns false, and leaves `speed` alone, unless the device has been timed. */
bool calibration_find(const offload_device *device, device_speed *speed);

/* Returns the recorded speed. If there is none, opens the device and times its copies and its
 * distance kernel, which takes some hundredths of a second after compiling. A failure is not
 * recorded, so the next call tries again. */
accel_status calibrate(job *j, const offload_device *device, device_speed *speed);

#endif
