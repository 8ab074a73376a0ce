/* Finding the leaves of CSR rows, without making them dense. The rows of a *block* go down a tree
 * together, as a bit mask. Most splits are on a feature that none of them has, so that one step
 * moves them all. */
#ifndef ACCEL_TREE_PREDICT_SPARSE_TRAVERSAL_H
#define ACCEL_TREE_PREDICT_SPARSE_TRAVERSAL_H

#include "libaccel/core/sparse.h"

enum {
    SPARSE_BLOCK_ROWS = 64
};

typedef struct sparse_block {
    const table *X;
    int64_t begin, end;
    /* Element (feature mod `mask_count`) has a bit for each row that may store that feature. */
    uint64_t *masks;
    int64_t mask_count;
} sparse_block;

/* A power of two for `mask_count`, at which few features share a mask. */
int64_t sparse_mask_count(const table *X);

/* Fills in the block's masks. */
void sparse_block_load(const sparse_block *block);

/* Writes each row's leaf in one tree, which must be a float32 tree in an array, with no categories.
 * Returns false if it reaches a malformed node. */
bool traverse_sparse(const accel_ensemble *e, int64_t tree, const sparse_block *block,
                     int32_t *leaves);

#endif
