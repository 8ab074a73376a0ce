/* Finding each row's leaf on the host, one node at a time. A *path* is one row's way through one
 * tree. Many paths advance together and no branch depends on a single one, so the processor
 * overlaps their cache misses. */
#ifndef ACCEL_TREE_PREDICT_TRAVERSAL_H
#define ACCEL_TREE_PREDICT_TRAVERSAL_H

#include "libaccel/algorithms/tree_predict/pack.h"

enum {
    /* The most paths in one call: a multiple of PANEL. */
    MAX_PATHS = 256
};

/* Prefetches a tree, if `rows` rows will visit enough of it. */
void prefetch_packed(const packed_tree *tree, int64_t rows);

/* Writes the leaf's node index for each of the first `rows` rows in `panels`. */
void traverse_packed(const packed_tree *tree, const encoded_value *panels, int64_t panel_size,
                     int64_t rows, int32_t *leaves);

/* Writes leaves[tree][row] for rows [begin, end), reading the caller's nodes without packing them.
 * The trees must be float32 trees in arrays. Returns false if it reaches a malformed node. */
bool traverse_in_place(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                       const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves);

#endif
