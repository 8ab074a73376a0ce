/* The rows of highest score, over all shards. */
#ifndef ACCEL_KMEANS_TOP_ROWS_H
#define ACCEL_KMEANS_TOP_ROWS_H

#include "libaccel/algorithms/kmeans/problem.h"

typedef struct scored_row {
    double score;
    int64_t row; /* global */
} scored_row;

/* Called from any thread, with a row of this shard. */
typedef double (*row_scorer)(const void *context, int64_t row);

/* Writes the `count` rows of highest score, in descending order. Ties go to the later row. */
accel_status top_rows(const kmeans_problem *p, row_scorer score, const void *context, int64_t count,
                      scored_row *top);

#endif
