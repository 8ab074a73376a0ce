/* The empty list of devices, in a build without OpenCL. */
#include "build_config.h"
#include "libaccel/opencl/api/devices.h"

#if !ACCEL_HAVE_OPENCL
const device_list *opencl_devices(void)
{
    static const device_list none = {.problem = "this libaccel was built without OpenCL"};
    return &none;
}
#endif
