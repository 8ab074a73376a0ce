/* Several histograms, summed over the shards in one exchange. */
#ifndef ACCEL_HIST_GBDT_EXCHANGE_H
#define ACCEL_HIST_GBDT_EXCHANGE_H

#include "libaccel/ops/gradient_histogram.h"

enum {
    MAX_EXCHANGED = 32
};

typedef struct histogram_exchange {
    const binned_rows *rows;
    int room, count;
    histogram_line *histograms[MAX_EXCHANGED];
    bool *wanted; /* [histogram][band] */
    int64_t *words;
} histogram_exchange;

/* Has room for at least two. The caller checks `memory`. */
histogram_exchange exchange_create(arena *memory, const binned_rows *rows);

/* Only the `wanted` bands travel, and only the lanes that have a feature. */
void exchange_add(histogram_exchange *e, histogram_line *histogram, const bool *wanted);

/* Replaces those that were added by their sums, and forgets them. */
accel_status exchange_sum(job *j, histogram_exchange *e);

#endif
