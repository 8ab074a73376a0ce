/* The brute-force operation: it compares a batch of queries with every row of an index, in float32.
 *
 * A pair's *sum* is the filter's, such as a sum of squared differences, and is compared with the
 * limits of metric_outer_limit(). Euclidean sums may be computed *by products* instead, as
 * |q|^2 - 2 q.x + |x|^2. That takes half the time, and the same limits apply. But such a sum is too
 * low by about `relative` x (|q|^2 + |x|^2), and may be negative. */
#ifndef ACCEL_OPS_BRUTE_FORCE_H
#define ACCEL_OPS_BRUTE_FORCE_H

#include "libaccel/core/sorting.h"
#include "libaccel/ops/backend.h"
#include "libaccel/spatial/metric.h"

typedef struct brute_force_problem {
    /* A backend may keep the rows for the next call, so `rows` and `order` must be the same in
     * every call that shares a session. */
    const metric *rows;
    /* The row at each *position*. find_shortlists() needs a random order to be efficient. */
    const int32_t *order;
    int64_t searched; /* only the positions under this are compared */
    const metric *queries;
    int64_t max_queries; /* in a batch */
    int64_t shortlist;   /* its length: under `searched`, or 0 if none will be asked for */
    int64_t *distances;  /* counts the sums computed, with those that only fill out a tile */
} brute_force_problem;

typedef struct brute_force_shape {
    int64_t batch;     /* the most queries that `load` takes */
    bool has_products; /* whether `by_products` may be set */
} brute_force_shape;

/* For each query of a batch, the rows with the smallest sums. */
typedef struct shortlists {
    /* [query][length], unordered. The key is the sum's sortable bits, and the index a position. */
    sort_item *items;
    float *cutoffs; /* no row that a query's shortlist lacks has a sum under this */
    int64_t event;  /* the backend's own */
} shortlists;

/* A hit's key is its query's number in the batch, and its index is a position. */
typedef accel_status (*hits_callback)(void *state, const sort_item *hits, int64_t count);

typedef struct brute_force_ops {
    accel_status (*open)(job *j, arena *memory, const brute_force_problem *problem, void **state,
                         brute_force_shape *shape);
    /* Loads the next batch of queries, and writes their normalized norms, padded to whole
     * panels. */
    accel_status (*load)(job *j, void *state, const int32_t *queries, int64_t count, float *norms);
    /* Starts to find the batch's shortlists. They are complete after await_shortlists(), and one
     * more batch may be loaded and started before that. */
    accel_status (*find_shortlists)(job *j, void *state, bool by_products, shortlists *out);
    accel_status (*await_shortlists)(job *j, const shortlists *out);
    /* Reports, once each, all rows whose sums are under a query's limit. `on_hits` may lower the
     * limits. */
    accel_status (*find_hits)(job *j, void *state, bool by_products, const float *limits,
                              hits_callback on_hits, void *callback_state);
} brute_force_ops;

#endif
