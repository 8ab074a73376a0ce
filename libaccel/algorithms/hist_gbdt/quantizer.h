/* Chooses the fixed-point scales of a tree's gradients and hessians. They depend on all rows'
 * gradient pairs, but not on their order. opencl/kernels/boost_quantizer.cl has the same rules. */
#ifndef ACCEL_HIST_GBDT_QUANTIZER_H
#define ACCEL_HIST_GBDT_QUANTIZER_H

#include "libaccel/ops/hist_gbdt_kernels.h"

#define EMPTY_GRADIENT_RANGE ((gradient_range){0, 0, INT32_MAX})

void gradient_range_widen(gradient_range *range, const gradient_range *other);

static inline bool gradient_range_is_finite(const gradient_range *range)
{
    return max(range->max_abs_gradient, range->max_abs_hessian) < 0x7F800000;
}

/* What is known of all shards' gradient pairs. */
typedef struct gradient_summary {
    gradient_range range;
    bool has_sums;
    int64_t sums[2]; /* of the gradients' and the hessians' magnitudes, in coarse steps */
} gradient_summary;

/* Replaces the last tree's summary by this one's, from the range of this shard's rows. The sums'
 * steps depend on the range, but seldom change. So they share its allreduce, on that guess. */
accel_status gradients_summarize(job *j, const gradient_pair *gpairs, int64_t rows,
                                 const gradient_range *own, gradient_summary *summary);

/* Returns a power of two by which to multiply the gradients before quantizing them. It is 1 unless
 * all are so tiny that no float32 scale is large enough. */
double gradient_prescale(const gradient_range *range);
/* Copies the pairs with their gradients multiplied by that factor, and updates `range` to match. */
void prescale_gradients(const gradient_pair *gpairs, int64_t rows, gradient_pair *scaled,
                        gradient_range *range);

/* Chooses the scales. This shard has `rows` of the `all_rows`; their range must be finite. */
accel_status quantizer_choose(job *j, const gradient_pair *gpairs, int64_t rows, int64_t all_rows,
                              gradient_summary summary, gradient_quantizer *quantizer);

#endif
