/* Each cluster's exact weighted sum of rows. Being exact, the sums are the same however they were
 * reached, so an iteration touches only the rows that moved. */
#ifndef ACCEL_KMEANS_SUMS_H
#define ACCEL_KMEANS_SUMS_H

#include "libaccel/algorithms/kmeans/problem.h"

typedef struct cluster_sums {
    const kmeans_problem *problem;
    sum_bins values, weights;
    /* A cluster's record: its value slices, its weight slices, and how many rows entered or left
     * since its centre was last placed. */
    int64_t record_size;
    double *local;
    double *total;   /* over all shards, as of sums_share(); the same as `local` without shards */
    int32_t *homes;  /* the cluster that holds each row, or -1 */
    int32_t *movers; /* scratch: the rows that move, listed from the start of each block */
    int32_t *mover_counts;
    double *shifts;
} cluster_sums;

accel_status sums_create(cluster_sums *s, arena *memory, const kmeans_problem *p);
void sums_clear(cluster_sums *s);

/* Moves every row to the cluster of its label, and counts those that moved in all shards. */
accel_status sums_follow(cluster_sums *s, const int32_t *labels, int64_t *moved);
void sums_move_row(cluster_sums *s, int64_t row, int32_t cluster);
accel_status sums_share(cluster_sums *s);
double sums_weight(const cluster_sums *s, int64_t cluster);

/* Moves each centre to its cluster's mean, or to the heaviest cluster's if it has no weight.
 * `*shift` is the sum of the squared moves. */
accel_status sums_place_centres(cluster_sums *s, const centres *c, double *shift);

/* The mean of the columns' variances, without weights. */
accel_status mean_variance(const kmeans_problem *p, double *variance);

#endif
