/* Each cluster's exact weighted sum of rows. The sums do not depend on the order of additions and
 * subtractions, so an iteration updates them only for the rows whose labels changed. */
#ifndef ACCEL_KMEANS_SUMS_H
#define ACCEL_KMEANS_SUMS_H

#include "libaccel/algorithms/kmeans/problem.h"

typedef struct cluster_sums {
    const kmeans_problem *problem;
    sum_bins values, weights;
    /* The doubles in a cluster's record: its binned sums of values, its binned sum of weights, and
     * how many rows entered or left since its centre was last updated. */
    int64_t record_size;
    double *local; /* this shard's records */
    double *total; /* all shards' records, as of sums_allreduce(); without shards, `local` itself */
    int32_t *counted_in; /* the cluster in whose sums each row is counted, or -1 */
    int32_t *moved_rows; /* scratch: each block's moved rows, listed from its first index */
    int32_t *moved_counts;
    double *shifts; /* scratch: each centre's squared move */
} cluster_sums;

accel_status sums_create(cluster_sums *s, arena *memory, const kmeans_problem *p);
void sums_clear(cluster_sums *s);

/* Moves every row to the cluster of its label, and combines the shards' sums. Sets `*moved` to the
 * number of rows that moved, in all shards. */
accel_status sums_update(cluster_sums *s, const int32_t *labels, int64_t *moved);
/* As sums_update(), for sums that the backend has updated. Call sums_set_labels() before moving a
 * row. */
accel_status sums_load(cluster_sums *s, const lloyd_outcome *outcome, int64_t *moved);
void sums_set_labels(cluster_sums *s, const int32_t *labels);
/* Moves one local row. Call sums_allreduce() before reading the totals. */
void sums_move_row(cluster_sums *s, int64_t row, int32_t cluster);
accel_status sums_allreduce(cluster_sums *s);
double sums_weight(const cluster_sums *s, int64_t cluster);

/* Moves each centre to its cluster's mean, or to the heaviest cluster's if it has no weight.
 * `*shift` is the sum of the squared moves. */
accel_status sums_move_centres(cluster_sums *s, const centres *c, double *shift);

/* The mean of the columns' variances, without weights. */
accel_status mean_variance(const kmeans_problem *p, double *variance);

#endif
