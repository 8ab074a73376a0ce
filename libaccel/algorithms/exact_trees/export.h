/* Handing grown trees over: to a new forest, to the caller's storage, or to a taker alone. */
#ifndef ACCEL_EXACT_TREES_EXPORT_H
#define ACCEL_EXACT_TREES_EXPORT_H

#include "libaccel/algorithms/exact_trees/compact_tree.h"

/* Releases each record as soon as it is expanded. `forest` may be null. */
accel_status deliver_trees(const tree_problem *p, tree_record *records, int64_t features,
                           accel_forest **forest);

#endif
