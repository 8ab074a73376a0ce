#include "libaccel/opencl/device.h"

#include "build_config.h"

const backend device_backend = {&device_histograms, &device_nearest, NULL,         &device_radius,
                                &device_sweep,      &device_descent, &device_boost};

#if !ACCEL_HAVE_OPENCL
const device_list *opencl_devices(void)
{
    static const device_list none = {.problem = "this libaccel was built without OpenCL"};
    return &none;
}
#endif
