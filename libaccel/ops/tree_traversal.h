/* The prediction operation: each row's leaf in each tree. Trees are packed into a compact layout,
 * which the host's traversal and the device's kernel share. Rows are encoded as panels of integers
 * (tree_predict/encoded_rows.h, or ops/tree_predict_kernels.h for float64 splits).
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
#ifndef ACCEL_OPS_TREE_TRAVERSAL_H
#define ACCEL_OPS_TREE_TRAVERSAL_H

#include "libaccel/core/panel.h"
#include "libaccel/ops/backend.h"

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

/* The sizes that a backend must hold. It traverses one group of trees with one batch of rows at a
 * time. */
typedef struct traversal_shape {
    int64_t panel_size;     /* encoded values in a panel */
    int64_t rows;           /* the most in a batch: a multiple of PANEL */
    int64_t trees, pairs;   /* the most in a group */
    int64_t max_tree_nodes; /* of the largest tree */
    int64_t set_words;      /* the most for each pair, of a float32 tree's own sets */
    /* The sets that all trees share, if they compare float64 values; else null. */
    const accel_category_set *shared_sets;
    int64_t shared_set_count;
} traversal_shape;

typedef struct traversal_ops {
    /* Allocates the backend's state. To fit its memory it may reduce the shape's `rows` and
     * `trees`, and its `pairs` down to `max_tree_nodes`. */
    accel_status (*open)(job *j, arena *memory, traversal_shape *shape, void **state);
    accel_status (*load_trees)(job *j, void *state, const packed_tree *trees, int64_t count);
    accel_status (*load_rows)(job *j, void *state, const uint32_t *panels, int64_t count);
    /* Writes leaves[tree][row], for the trees and rows last loaded. */
    accel_status (*traverse)(job *j, void *state, int32_t *leaves);
} traversal_ops;

#endif
