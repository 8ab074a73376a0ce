/* The fixed-point units of a tree's sums. They depend on all rows' slopes, but not on their order.
 */
#ifndef ACCEL_HIST_GBDT_UNITS_H
#define ACCEL_HIST_GBDT_UNITS_H

#include "libaccel/ops/hist_gbdt_kernels.h"

#define EMPTY_SLOPE_RANGE ((slope_range){0, 0, INT32_MAX})

void slope_range_widen(slope_range *range, const slope_range *other);

static inline bool slope_range_is_finite(const slope_range *range)
{
    return max(range->largest_gradient, range->largest_hessian) < 0x7F800000;
}

/* Replaces each range by that of every shard's rows. */
accel_status slope_ranges_total(job *j, slope_range *ranges, int64_t count);

/* No float32 scale is large enough for gradients that are all tiny, so they count as themselves
 * times this power of two. It is 1 for any others. */
double gradient_prescale(const slope_range *range);
/* Writes the slopes with their gradients multiplied so, and makes `range` theirs. */
void prescale_gradients(const slope *slopes, int64_t rows, slope *scaled, slope_range *range);

/* `range` is finite, and covers the `all_rows` of every shard. */
accel_status units_choose(job *j, const slope *slopes, int64_t rows, int64_t all_rows,
                          const slope_range *range, slope_units *units);

#endif
