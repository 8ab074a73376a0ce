/* Each leaf's quantile of the residuals, for the absolute and quantile losses. */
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

/* Writes each leaf's quantile over all shards. Without weights, it is interpolated as by
 * numpy.percentile or, if `median`, numpy.median. With weights, it is the first residual at which
 * the cumulative weight reaches `level` of the total. */
accel_status quantiles_find(job *j, const residuals *r, double level, bool median,
                            double *quantiles);

#endif
