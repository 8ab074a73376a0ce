/* Packing a fitted tree into a compact layout, for rows that are encoded as panels of integers
 * (encoded_rows.h, or ops/tree_predict_kernels.h for float64 splits).
 *
 * A node is three words, and siblings are interleaved. A node's *offset* is the index of its first
 * word, so a right child's is its left sibling's plus one, and a step is
 *
 *     node = words + offset;
 *     offset = node[NEXT] + (panel[node[COLUMN] + lane] > node[THRESHOLD]);
 *
 * Children have lower offsets than their parent. A leaf reads the column of zeros and leads to
 * itself, and its THRESHOLD word holds its index in the original tree.
 *
 * The COLUMN word is a multiple of PANEL, so its low bits are free to flag a categorical split.
 * With BY_SET, THRESHOLD is the position in the tree's `sets` of a bitset of the values that go
 * right. With BY_HASH, it is the seed, and MISSING_RIGHT says where a missing value (0) goes. */
#ifndef ACCEL_TREE_PREDICT_PACK_H
#define ACCEL_TREE_PREDICT_PACK_H

#include "libaccel/algorithms/tree_predict/encoded_rows.h"
#include "libaccel/algorithms/tree_predict/threshold_bins.h"

/* For a function that is compiled anew for each constant argument. */
#define SPECIALISED static inline __attribute__((always_inline))

enum {
    THRESHOLD = 0,
    COLUMN = 2,
    NEXT = 4,
    PAIR_WORDS = 6,
    BY_SET = 1,
    BY_HASH = 2,
    MISSING_RIGHT = 4,
    COLUMN_FLAGS = BY_SET | BY_HASH | MISSING_RIGHT,
    /* These keep offsets and columns within 31 bits. */
    MAX_PACKED_NODES = 1 << 28,
    MAX_PACKED_FEATURES = 1 << 24,
    MAX_PACKED_SETS = 1 << 26
};

typedef struct packed_tree {
    uint32_t *words;
    const double *values; /* indexed as the original tree's nodes */
    int64_t pairs;        /* of siblings; the last holds the root */
    int64_t depth;        /* of the average training row's leaf; only speed depends on it */
    uint32_t *sets;
    int64_t set_words; /* 0 with float64 splits, whose sets all trees share */
    uint32_t flags;    /* BY_SET and BY_HASH, if any split has them */
} packed_tree;

static inline uint32_t packed_root(const packed_tree *tree)
{
    return (uint32_t)(tree->pairs - 1) * PAIR_WORDS;
}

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
