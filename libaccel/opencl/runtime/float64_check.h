/* Compares a device's float64 arithmetic (kernels/float64.cl) with the host's. */
#ifndef ACCEL_OPENCL_RUNTIME_FLOAT64_CHECK_H
#define ACCEL_OPENCL_RUNTIME_FLOAT64_CHECK_H

#include "libaccel/opencl/runtime/runtime.h"

/* Applies every operation to `count` triples of awkward numbers, in the job's session, and sets
 * whether all results have the host's bits. It logs the first that does not. */
accel_status float64_check(job *j, int64_t count, bool *is_exact);

#endif
