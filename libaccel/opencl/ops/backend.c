#include "libaccel/opencl/ops/backend.h"

#include "build_config.h"

#include <stdio.h>

const backend device_backend = {&device_histograms, &device_nearest, NULL,         &device_radius,
                                &device_sweep,      &device_descent, &device_boost};

kernel_name kernel_for(const job *j, const char *action, filter_norm norm)
{
    static const char *const norms[] = {
        [NORM_L2] = "l2", [NORM_L1] = "l1", [NORM_MAX] = "max", [NORM_LP] = "lp"};
    kernel_name name;
    (void)snprintf(name.text, sizeof name.text, "%s_%s%s", action, norms[norm],
                   norm == NORM_L2 && !j->session->is_gpu ? "_cpu" : "");
    return name;
}

#if !ACCEL_HAVE_OPENCL
const device_list *opencl_devices(void)
{
    static const device_list none = {.problem = "this libaccel was built without OpenCL"};
    return &none;
}
#endif
