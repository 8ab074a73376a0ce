/* Packing a fitted tree into the layout of ops/tree_traversal.h. */
#ifndef ACCEL_TREE_PREDICT_PACK_H
#define ACCEL_TREE_PREDICT_PACK_H

#include "libaccel/algorithms/tree_predict/encoded_rows.h"
#include "libaccel/algorithms/tree_predict/threshold_bins.h"
#include "libaccel/ops/tree_traversal.h"

/* For a function that is compiled anew for each constant argument. */
#define SPECIALISED static inline __attribute__((always_inline))

/* A node's three words, before they are interleaved with its sibling's. */
typedef struct packed_node {
    uint32_t threshold, column, next;
} packed_node;

/* The most words of `sets` that one node of a float32 tree takes. */
int64_t max_set_words(const accel_ensemble *e);

/* Packs a float32 tree whose nodes lie in an array. Returns false if a node is malformed. For each
 * node, the caller provides PAIR_WORDS of `packed->words`, max_set_words() of `packed->sets`, and
 * one entry of `scratch`. */
bool pack_tree(const accel_ensemble *e, int64_t tree, row_encoding encoding, packed_node *scratch,
               packed_tree *packed);

/* Like pack_tree(), but for any tree, through ensemble_read_node(). `bins` is null unless the tree
 * has float64 splits. If each node has one value, these are copied to `values`. */
bool pack_any_tree(const accel_ensemble *e, int64_t tree, row_encoding encoding,
                   const threshold_bins *bins, packed_node *scratch, double *values,
                   packed_tree *packed);

#endif
