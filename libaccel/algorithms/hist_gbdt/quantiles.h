#ifndef ACCEL_HIST_GBDT_QUANTILES_H
#define ACCEL_HIST_GBDT_QUANTILES_H

#include "libaccel/core/job.h"

/* The residuals y - score of some rows, each of which belongs to a leaf. */
typedef struct residuals {
    int64_t rows, all_rows, leaf_count;
    const double *y, *scores;
    const double *weights; /* none negative, or null */
    double total_weight;
    const int32_t *leaves;
} residuals;

/* Writes each leaf's quantile over every shard. Without weights it is interpolated, as NumPy's
 * percentile or, for `median`, its median; with them, it is the first residual to reach the share.
 */
accel_status quantiles_find(job *j, const residuals *r, double share, bool median,
                            double *quantiles);

#endif
