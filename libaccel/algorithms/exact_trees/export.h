/* Writing out the grown trees: to a new forest, to the caller's `storage`, or only to the caller's
 * `taker` callback. */
#ifndef ACCEL_EXACT_TREES_EXPORT_H
#define ACCEL_EXACT_TREES_EXPORT_H

#include "libaccel/algorithms/exact_trees/compact_tree.h"

/* Releases each compact tree as soon as it is expanded. `forest` may be null. */
accel_status export_trees(const tree_problem *p, compact_tree *grown, accel_forest **forest);

#endif
