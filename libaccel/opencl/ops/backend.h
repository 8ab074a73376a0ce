/* The backend for every device that runs OpenCL C, whichever API drives it. */
#ifndef ACCEL_OPENCL_OPS_BACKEND_H
#define ACCEL_OPENCL_OPS_BACKEND_H

#include "libaccel/opencl/runtime/runtime.h"
#include "libaccel/ops/backend.h"
#include "libaccel/spatial/filter.h"

extern const backend device_backend;
extern const struct split_histogram_ops device_split_histogram;
extern const struct nearest_centre_ops device_nearest;
extern const struct dbscan_ops device_dbscan;
extern const struct brute_force_ops device_brute_force;
extern const struct traversal_ops device_traversal;
extern const struct gradient_histogram_ops device_gradient_histogram;
extern const struct boosting_round_ops device_boosting_round;

/* LAUNCH(j, name, groups, arguments, ...) is device_launch() with every member of an array of
 * arguments. Designated members of kernel_launch may follow. */
#define LAUNCH(j, name, groups, ...) LAUNCH_WITH(j, name, groups, __VA_ARGS__, )
#define LAUNCH_WITH(j, name, groups, list, ...)        \
    device_launch(j,                                   \
                  &(kernel_launch){name, groups, list, \
                                   .argument_count = sizeof(list) / sizeof *(list), __VA_ARGS__})

typedef struct kernel_name {
    char text[32];
} kernel_name;

/* Returns the name of the kernel for an action and a norm, such as "ACTION_l2". On a CPU device,
 * the Euclidean kernels have their own versions, whose names end in "_cpu". */
kernel_name kernel_for(const job *j, const char *action, filter_norm norm);

#endif
