/* The devices that Level Zero's drivers offer. */
#ifndef ACCEL_LEVEL_ZERO_DEVICES_H
#define ACCEL_LEVEL_ZERO_DEVICES_H

#include "libaccel/opencl/runtime/runtime.h"

/* Loads the Level Zero drivers on the first call. */
const device_list *level_zero_devices(void);

#endif
