/* Sums a batch of histograms over all shards in one allreduce. */
#ifndef ACCEL_HIST_GBDT_EXCHANGE_H
#define ACCEL_HIST_GBDT_EXCHANGE_H

#include "libaccel/ops/gradient_histogram.h"

enum {
    MAX_EXCHANGED = 32
};

typedef struct histogram_exchange {
    const binned_rows *rows;
    int capacity, count;
    bool pairs_counts; /* two bins' row counts fit in one word */
    histogram_bin *histograms[MAX_EXCHANGED];
    const histogram_bin *parents[MAX_EXCHANGED];
    bool *wanted; /* [histogram][feature group] */
    int64_t *words;
} histogram_exchange;

typedef struct {
    accel_status (*run)(job *j, void *user);
    void *user;
} overlapped_work;

/* Returns an empty batch with a capacity of at least two. The caller checks `memory` for
 * failure. */
histogram_exchange exchange_create(arena *memory, const binned_rows *rows, int64_t all_rows);

/* Adds a histogram to the batch. Only the `wanted` feature groups are sent. Of those, a bin is left
 * out if it is empty in `parent`, which is null or a histogram of all shards' rows. */
void exchange_add(histogram_exchange *e, histogram_bin *histogram, const histogram_bin *parent,
                  const bool *wanted);

/* Replaces each histogram in the batch by its sum over all shards, and empties the batch. `work`
 * runs during the allreduce, unless it is null; it needs shards_can_overlap(). */
accel_status exchange_sum(job *j, histogram_exchange *e, const overlapped_work *work);

#endif
