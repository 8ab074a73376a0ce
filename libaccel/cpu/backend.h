/* The CPU backend, and the host's kernels for every backend. */
#ifndef ACCEL_CPU_BACKEND_H
#define ACCEL_CPU_BACKEND_H

#include "libaccel/ops/backend.h"

extern const backend cpu_backend;
extern const struct split_histogram_ops cpu_split_histogram;
extern const struct gradient_histogram_ops cpu_gradient_histogram;
extern const struct nearest_centre_ops cpu_dense_nearest, cpu_sparse_nearest;

/* The kernels that this processor can run, widest first; null past the last. */
const host_kernels *cpu_kernels(int index);

#endif
