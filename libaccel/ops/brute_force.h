/* The brute-force operation: it compares queries with every row of an index. */
#ifndef ACCEL_OPS_BRUTE_FORCE_H
#define ACCEL_OPS_BRUTE_FORCE_H

#include "libaccel/ops/backend.h"
#include "libaccel/spatial/tree.h"

/* A brute-force search of some leaves of an index, for a batch of queries at a time. A row's
 * *index* here is i x PANEL + its lane, if it lies in leaves[i]. */
typedef struct brute_force_problem {
    const kd_tree *tree;
    const metric *queries;
    const int32_t *leaves; /* ascending */
    int64_t leaf_count;
    int64_t wanted;      /* neighbours per query; 0 if find_candidates() will not be called */
    int64_t max_queries; /* in a batch */
} brute_force_problem;

typedef struct brute_force_shape {
    int64_t batch;      /* the most queries that `load` takes */
    int64_t candidates; /* for each query */
} brute_force_shape;

typedef struct row_candidate {
    float sum;     /* the filter's, such as a sum of squares */
    int32_t index; /* or -1 */
} row_candidate;

typedef struct leaf_hit {
    int32_t query; /* in the batch */
    int32_t leaf;  /* an index into `leaves` */
    panel_mask lanes;
} leaf_hit;

typedef accel_status (*hits_callback)(void *state, const leaf_hit *hits, int64_t count);

typedef struct brute_force_ops {
    accel_status (*open)(job *j, arena *memory, const brute_force_problem *problem, void **state,
                         brute_force_shape *shape);
    /* Loads the next batch of queries, and writes their normalized norms, padded to whole
     * panels. */
    accel_status (*load)(job *j, void *state, int64_t first, int64_t count, float *norms);
    /* Divides the rows into groups, and writes for each query the approximate nearest row of each
     * group. The host uses these to bound the k-th distance. */
    accel_status (*find_candidates)(job *j, void *state, row_candidate *candidates);
    /* Reports, once each, all rows whose sums may be within a query's limit. `limits` is padded to
     * whole panels. */
    accel_status (*find_hits)(job *j, void *state, const float *limits, hits_callback on_hits,
                              void *callback_state);
} brute_force_ops;

#endif
