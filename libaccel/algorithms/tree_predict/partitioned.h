/* Partitioned traversal: each split partitions the rows that reached it between its children. A
 * node is read once for all its rows, and never if none reaches it. It serves batches too small to
 * repay packing, when the trees are small, have float64 splits, or come through a reader. */
#ifndef ACCEL_TREE_PREDICT_PARTITIONED_H
#define ACCEL_TREE_PREDICT_PARTITIONED_H

#include "libaccel/model/ensemble.h"

enum {
    /* The most trees x rows in one call. */
    MAX_PARTITIONED_PATHS = 1024
};

/* Writes leaves[tree][row] for rows [begin, end), and values[tree][row] if each leaf has one value.
 * Returns false if it reaches a malformed node. */
bool traverse_partitioned(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                          const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves,
                          double *values);

#endif
