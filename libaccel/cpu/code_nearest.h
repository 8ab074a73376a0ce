/* Nearest centres by the 8-bit filter (spatial/code_kernels.h), for rows that are labelled once. */
#ifndef ACCEL_CPU_CODE_NEAREST_H
#define ACCEL_CPU_CODE_NEAREST_H

#include "libaccel/cpu/nearest.h"

/* Labels every row, unless the problem is too small for that to pay, or a sample of the rows shows
 * that the filter passes too many centres. Sets `done` to whether it did. */
accel_status assign_by_codes(job *j, const nearest_centres *c, const row_transform *transform,
                             int32_t *labels, bool *done);

#endif
