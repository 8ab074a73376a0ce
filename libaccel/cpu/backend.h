/* The CPU backend, and the host's kernels for every backend. */
#ifndef ACCEL_CPU_BACKEND_H
#define ACCEL_CPU_BACKEND_H

#include "libaccel/ops/backend.h"

extern const backend cpu_backend;
extern const struct split_histogram_ops cpu_split_histogram;
extern const struct gradient_histogram_ops cpu_gradient_histogram;
extern const struct nearest_centre_ops cpu_dense_nearest, cpu_sparse_nearest;

enum {
    MAX_INSTRUCTION_SETS = 5
};

/* The kernels that this processor can run, fastest first; null past the last. */
const host_kernels *cpu_kernels(int index);

#endif
