/* The brute-force operation: it compares queries with every row of an index. */
#ifndef ACCEL_OPS_BRUTE_FORCE_H
#define ACCEL_OPS_BRUTE_FORCE_H

#include "libaccel/ops/backend.h"
#include "libaccel/spatial/tree.h"

/* A brute-force search of some leaves of an index, for a batch of queries at a time. A row's
 * *place* is its leaf's index in `leaves` x PANEL + its lane. */
typedef struct sweep_problem {
    const tree *tree;
    const metric *queries;
    const int32_t *leaves; /* ascending */
    int64_t leaf_count;
    int64_t wanted;      /* the neighbours that `nominate` should cover; 0 if it is not called */
    int64_t max_queries; /* in a batch */
} sweep_problem;

typedef struct sweep_shape {
    int64_t batch;    /* the most queries that `load` takes */
    int64_t nominees; /* for each query */
} sweep_shape;

typedef struct nominee {
    float sum;
    int32_t place; /* or -1 */
} nominee;

typedef struct sweep_hit {
    int32_t query; /* in the batch */
    int32_t leaf;  /* an index into `leaves` */
    panel_mask lanes;
} sweep_hit;

typedef accel_status (*hit_taker)(void *state, const sweep_hit *hits, int64_t count);

typedef struct brute_force_ops {
    accel_status (*open)(job *j, arena *memory, const sweep_problem *problem, void **state,
                         sweep_shape *shape);
    /* Takes the next batch, and writes its images' norms, padded to whole panels. */
    accel_status (*load)(job *j, void *state, int64_t first, int64_t count, float *norms);
    /* Deals the rows into groups, and gives each query about the nearest row of each. */
    accel_status (*nominate)(job *j, void *state, nominee *nominees);
    /* Reports, once each, all rows whose sums may be within a query's limit. `limits` is padded. */
    accel_status (*screen)(job *j, void *state, const float *limits, hit_taker take, void *taker);
} brute_force_ops;

#endif
