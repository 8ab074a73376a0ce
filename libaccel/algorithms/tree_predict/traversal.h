/* From rows to leaves. Several walks advance together, and no branch depends on a single one, so
 * the processor overlaps their loads. */
#ifndef ACCEL_TREE_PREDICT_TRAVERSAL_H
#define ACCEL_TREE_PREDICT_TRAVERSAL_H

#include "libaccel/algorithms/tree_predict/pack.h"

enum {
    /* The most walks in one call: a multiple of PANEL. */
    WALKS = 256
};

/* Starts loading a tree, if that many rows will visit enough of it. */
void prefetch_packed(const packed_tree *tree, int64_t rows);

/* Writes a node number for each of the panels' first rows. */
void walk_packed(const packed_tree *tree, const row_key *panels, int64_t panel_keys, int64_t rows,
                 int32_t *leaves);

/* Writes leaves[tree][row] for rows [begin, end), for float32 trees whose nodes lie in arrays.
 * False if a walk met a malformed node. */
bool walk_in_place(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                   const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves);

#endif
