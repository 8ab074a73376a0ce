/* The empty list of devices, in a build without Level Zero. */
#include "libaccel/level_zero/devices.h"

#include "build_config.h"

#if !ACCEL_HAVE_LEVEL_ZERO
const device_list *level_zero_devices(void)
{
    static const device_list none = {.problem = "this libaccel was built without Level Zero"};
    return &none;
}
#endif
