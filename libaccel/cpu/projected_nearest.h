/* Nearest centres for a single pass over wide rows, among many centres. Rows and centres are
 * projected on a few of the centres' principal directions, which rules out most centres. */
#ifndef ACCEL_CPU_PROJECTED_NEAREST_H
#define ACCEL_CPU_PROJECTED_NEAREST_H

#include "libaccel/cpu/nearest.h"

/* Labels every row and sets `*done`, unless the problem is too small or a sample of the rows shows
 * that the projection would not pay. */
accel_status projected_assign(job *j, const nearest_centres *c, const row_transform *transform,
                              int32_t *labels, bool *done);

#endif
