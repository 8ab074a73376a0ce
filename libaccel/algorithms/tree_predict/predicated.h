/* Compiling small trees for the predicated traversal of ops/tree_predict_kernels.h. */
#ifndef ACCEL_TREE_PREDICT_PREDICATED_H
#define ACCEL_TREE_PREDICT_PREDICATED_H

#include "libaccel/algorithms/tree_predict/threshold_bins.h"

/* Sets `*trees` to null if the ensemble does not qualify: a tree is too large, a feature has too
 * many thresholds, or a node has two parents. */
accel_status predicated_trees_create(job *j, arena *memory, const accel_ensemble *e,
                                     const threshold_bins *bins, const predicated_tree **trees);

#endif
