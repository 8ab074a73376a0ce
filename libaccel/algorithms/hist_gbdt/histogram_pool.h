/* Reuses histograms' memory, and limits how many are cached for histogram subtraction. */
#ifndef ACCEL_HIST_GBDT_HISTOGRAM_POOL_H
#define ACCEL_HIST_GBDT_HISTOGRAM_POOL_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/gradient_histogram.h"

typedef struct histogram_pool {
    arena *memory;
    histogram_bin **idle;
    int64_t bin_count, idle_count, in_use;
    int64_t max_cached, min_cached_rows;
} histogram_pool;

/* The caller checks `memory` for failure. */
histogram_pool histogram_pool_create(const job *j, arena *memory, const boost_problem *p,
                                     const binned_rows *rows);

accel_status histogram_acquire(job *j, histogram_pool *pool, histogram_bin **histogram);

/* Takes a histogram back, unless it is null, and sets it to null. */
void histogram_release(histogram_pool *pool, histogram_bin **histogram);

#endif
