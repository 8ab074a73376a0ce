/* A checked k-means problem, and the backend's hold on its rows. */
#ifndef ACCEL_KMEANS_PROBLEM_H
#define ACCEL_KMEANS_PROBLEM_H

#include "accel_cluster.h"
#include "libaccel/ops/nearest_centre.h"

typedef struct kmeans_problem {
    job *job;
    const table *X;
    row_weights weights;
    int64_t clusters;
    /* Over all shards. */
    int64_t total_rows;
    value_range value_range, weight_range;
    bool unit_weights, negative_weights;
    double magnitude; /* of the largest value in a row or a given centre */

    const nearest_centre_ops *ops;
    void *backend_state;
} kmeans_problem;

/* `given` is the size of the largest value among the centres that the caller supplied. */
accel_status problem_init(kmeans_problem *p, job *j, const table *X, const double *weights,
                          int64_t clusters, double given);
accel_status problem_init_for_fit(kmeans_problem *p, job *j, const table *X,
                                  const accel_kmeans_options *options);

accel_status problem_open_backend(kmeans_problem *p, arena *memory, bool once);
void problem_close_backend(kmeans_problem *p);

static inline accel_status problem_assign(const kmeans_problem *p, const centres *c, bool resume,
                                          int32_t *labels)
{
    return p->ops->assign(p->job, p->backend_state, c, resume, labels);
}

static inline int64_t problem_stretch_count(const kmeans_problem *p)
{
    return p->job->shards ? p->job->shards->own_ranges : 1;
}

static inline accel_row_range problem_stretch(const kmeans_problem *p, int64_t index)
{
    return p->job->shards ? p->job->shards->row_ranges[index]
                          : (accel_row_range){.end = p->X->rows};
}

/* The index in this shard of a global row, or -1. */
int64_t problem_local_row(const kmeans_problem *p, int64_t row);
int64_t problem_global_row(const kmeans_problem *p, int64_t row);

/* Copies global rows into the first `count` of `out`, on every shard. */
accel_status problem_fetch_rows(const kmeans_problem *p, const int64_t *rows, int64_t count,
                                const centres *out);

/* How many candidates greedy k-means++ tries for each centre after the first. */
static inline int64_t seeding_trials(int64_t clusters)
{
    return 2 + (int64_t)log((double)clusters);
}

static inline int64_t seeding_draws(int64_t clusters)
{
    return 1 + (clusters - 1) * seeding_trials(clusters);
}

/* Checks the shape of the caller's fitted centres, but not their values. */
accel_status problem_view_centres(job *j, arena *memory, const table *X, const accel_matrix *view,
                                  table *given);

#endif
