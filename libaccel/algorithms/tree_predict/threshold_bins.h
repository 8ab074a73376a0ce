/* Building the bins for trees with float64 splits, and translating each split to bin indices.
 * ops/tree_predict_kernels.h defines the layout. */
#ifndef ACCEL_TREE_PREDICT_THRESHOLD_BINS_H
#define ACCEL_TREE_PREDICT_THRESHOLD_BINS_H

#include "libaccel/ops/tree_predict_kernels.h"

/* A row goes right if its bin index in `column` exceeds `threshold`. For columns from
 * first_set_column on, `threshold` is instead an index into the bins' `sets`. */
typedef struct binned_split {
    int64_t left, right;
    uint32_t column, threshold;
} binned_split;

/* Collects the thresholds of every split. Rejects a malformed node. */
accel_status threshold_bins_create(job *j, arena *memory, const accel_ensemble *e,
                                   threshold_bins *bins);

/* Translates split `n`. Returns false if it is malformed, or needs a column that `bins` lacks. */
bool threshold_bins_translate(const threshold_bins *bins, const accel_ensemble *e, int64_t tree,
                              int64_t index, const accel_node *n, binned_split *split);

#endif
