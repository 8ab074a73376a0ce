#include "libaccel/opencl/ops/backend.h"

#include <stdio.h>

const backend device_backend = {.dense_nearest = &device_nearest,
                                .dbscan = &device_dbscan,
                                .brute_force = &device_brute_force,
                                .split_histogram = &device_split_histogram,
                                .gradient_histogram = &device_gradient_histogram,
                                .boosting_round = &device_boosting_round,
                                .traversal = &device_traversal};

kernel_name kernel_for(const job *j, const char *action, filter_norm norm)
{
    static const char *const norms[] = {
        [NORM_L2] = "l2", [NORM_L1] = "l1", [NORM_MAX] = "max", [NORM_LP] = "lp"};
    kernel_name name;
    (void)snprintf(name.text, sizeof name.text, "%s_%s%s", action, norms[norm],
                   norm == NORM_L2 && !j->session->is_gpu ? "_cpu" : "");
    return name;
}
