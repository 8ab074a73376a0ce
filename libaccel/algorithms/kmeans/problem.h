/* A validated k-means problem: the rows, their weights and value ranges, and the backend's
 * state. */
#ifndef ACCEL_KMEANS_PROBLEM_H
#define ACCEL_KMEANS_PROBLEM_H

#include "accel_cluster.h"
#include "libaccel/ops/nearest_centre.h"

typedef struct kmeans_problem {
    job *job;
    const table *X;
    row_weights weights;
    int64_t clusters;
    int64_t candidates; /* in each step of k-means++, or 0 */
    /* Over all shards. */
    int64_t total_rows;
    value_range value_range, weight_range;
    bool unit_weights, negative_weights;
    double magnitude; /* the largest absolute value in a row or a given centre */

    const nearest_centre_ops *ops;
    void *backend_state;
} kmeans_problem;

/* Validates the weights, and combines all shards' row counts and value ranges. Fails if squared
 * distances could overflow. `given` is the largest absolute value in the caller's centres, or 0. */
accel_status problem_init(kmeans_problem *p, job *j, const table *X, const double *weights,
                          int64_t clusters, double given);
/* As problem_init(), and also validates the options and starting centres. */
accel_status problem_init_for_fit(kmeans_problem *p, job *j, const table *X,
                                  const accel_kmeans_options *options);

/* Hands the rows to the job's backend. `once` promises a single problem_assign(). */
accel_status problem_open_backend(kmeans_problem *p, arena *memory, bool once);

static inline accel_status problem_assign(const kmeans_problem *p, const centres *c, bool resume,
                                          int32_t *labels)
{
    return p->ops->assign(p->job, p->backend_state, c, resume, labels);
}

/* As problem_assign(), and sets the inertia over all shards. */
accel_status problem_assign_and_score(const kmeans_problem *p, const centres *c, bool resume,
                                      int32_t *labels, double *inertia);

/* How many ranges of consecutive global rows this shard holds. Without shards there is one. */
static inline int64_t problem_range_count(const kmeans_problem *p)
{
    return p->job->shards ? p->job->shards->own_ranges : 1;
}

static inline accel_row_range problem_row_range(const kmeans_problem *p, int64_t index)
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
static inline int64_t seeding_trials(const accel_kmeans_options *o)
{
    return o->local_trials ? o->local_trials : 2 + (int64_t)log((double)o->clusters);
}

/* How many random numbers one run of k-means++ uses. */
static inline int64_t seeding_draws(const accel_kmeans_options *o)
{
    return 1 + (o->clusters - 1) * seeding_trials(o);
}

/* Views the caller's fitted centres as `given`. Checks their shape, but not their values. */
accel_status problem_view_centres(job *j, arena *memory, const table *X, const accel_matrix *view,
                                  table *given);

#endif
