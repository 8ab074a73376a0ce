/* Packing a fitted tree into the layout of ops/tree_traversal.h. */
#ifndef ACCEL_TREE_PREDICT_PACK_H
#define ACCEL_TREE_PREDICT_PACK_H

#include "libaccel/algorithms/tree_predict/encoded_rows.h"
#include "libaccel/algorithms/tree_predict/threshold_bins.h"
#include "libaccel/ops/tree_traversal.h"

/* For a function that is compiled anew for each constant argument. */
#define SPECIALISED static inline __attribute__((always_inline))

typedef struct loose_node {
    uint32_t limit, column, next;
} loose_node;

/* The most words of `sets` that one node of a float32 tree takes. */
int64_t max_set_words(const accel_ensemble *e);

/* Packs a float32 tree whose nodes lie in an array. `packed->words` has room for a pair for each
 * node, `packed->sets` for max_set_words() for each, and `scratch` has an entry for each. False if
 * a node is malformed. */
bool pack_tree(const accel_ensemble *e, int64_t tree, key_layout layout, loose_node *scratch,
               packed_tree *packed);

/* The same for any tree, by way of ensemble_read(). `r` is null unless it is unrounded. If its
 * nodes have one value, these are copied to `values`. */
bool pack_read_tree(const accel_ensemble *e, int64_t tree, key_layout layout, const ranking *r,
                    loose_node *scratch, double *values, packed_tree *packed);

#endif
