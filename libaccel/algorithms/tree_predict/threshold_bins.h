/* Ranking an ensemble's thresholds, for the layout in ops/tree_predict_kernels.h. */
#ifndef ACCEL_TREE_PREDICT_THRESHOLD_BINS_H
#define ACCEL_TREE_PREDICT_THRESHOLD_BINS_H

#include "libaccel/ops/tree_predict_kernels.h"

/* A row goes right if its key is over `limit`; or, from first_set_column on, is in that set. */
typedef struct ranked_split {
    int64_t left, right;
    uint32_t column, limit;
} ranked_split;

/* Reads every node, and rejects a malformed one. */
accel_status ranking_create(job *j, arena *memory, const accel_ensemble *e, ranking *r);

/* False if the split is malformed, or needs a column that the ranking lacks. */
bool ranking_translate(const ranking *r, const accel_ensemble *e, int64_t tree, int64_t index,
                       const accel_node *n, ranked_split *split);

#endif
