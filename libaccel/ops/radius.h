/* The radius operation: it finds the pairs of rows, from two leaves of a tree, that are within the
 * tree's radius. */
#ifndef ACCEL_OPS_RADIUS_H
#define ACCEL_OPS_RADIUS_H

#include "libaccel/ops/backend.h"
#include "libaccel/spatial/tree.h"

typedef struct leaf_pair {
    int32_t queries, targets; /* leaves of the tree */
    panel_mask asked;         /* the queries that need an answer */
} leaf_pair;

typedef struct radius_ops {
    /* `*batch` is the most pairs that `test` takes. If it is 1, `test` cannot fail, and every
     * worker thread may call it; otherwise only the job's own thread does. */
    accel_status (*open)(job *j, arena *memory, const kd_tree *t, void **state, int64_t *batch);
    /* Writes an answer for each pair, as radius_tile() in spatial/panel_kernels.h does. The driver
     * ignores the queries that it did not ask about, and removes padding lanes and each row itself
     * from the masks. */
    accel_status (*test)(job *j, void *state, const leaf_pair *pairs, int64_t count,
                         radius_answer *answers);
} radius_ops;

#endif
