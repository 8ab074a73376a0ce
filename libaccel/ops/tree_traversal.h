/* The prediction operation: each row's leaf in each tree. Trees are packed into a compact layout,
 * which the host's traversal and the device's kernel share.
 *
 * A node is three words, and siblings are interleaved. So a node's *place*, the index of its first
 * word, is its left sibling's plus one, and a step is
 *
 *     place = words[place + NEXT] + (panel[words[place + COLUMN] + lane] > words[place + LIMIT]).
 *
 * A split leads to lower places. A leaf reads the column of zeros and leads to itself, and its
 * limit is its node number.
 *
 * A column's offset is a multiple of PANEL, so its low bits are free to flag a split on categories.
 * With BY_SET, the limit is the offset in the tree's `sets` of a bitset of the keys that go right.
 * With BY_HASH, the limit is the seed, and MISSING_RIGHT tells where the key 0 goes (keys.h). */
#ifndef ACCEL_OPS_TREE_TRAVERSAL_H
#define ACCEL_OPS_TREE_TRAVERSAL_H

#include "libaccel/core/panel.h"
#include "libaccel/ops/backend.h"

enum {
    LIMIT = 0,
    COLUMN = 2,
    NEXT = 4,
    PAIR_WORDS = 6,
    BY_SET = 1,
    BY_HASH = 2,
    MISSING_RIGHT = 4,
    COLUMN_FLAGS = BY_SET | BY_HASH | MISSING_RIGHT,
    /* These keep places and columns within 31 bits. */
    MAX_PACKED_NODES = 1 << 28,
    MAX_PACKED_FEATURES = 1 << 24,
    MAX_PACKED_SETS = 1 << 26
};

typedef struct packed_tree {
    uint32_t *words;
    const double *values; /* by node number */
    int64_t pairs;        /* the last starts with the root */
    int64_t depth;        /* of the average training row's leaf; only speed depends on it */
    uint32_t *sets;
    int64_t set_words; /* 0 for an unrounded tree, whose sets are the ranking's */
    uint32_t flags;    /* BY_SET and BY_HASH, if any split has them */
} packed_tree;

static inline uint32_t packed_root(const packed_tree *tree)
{
    return (uint32_t)(tree->pairs - 1) * PAIR_WORDS;
}

/* Walks of packed trees, for a group of trees and a batch of rows at a time. */
typedef struct traversal_shape {
    int64_t panel_keys;
    int64_t rows;         /* the most in a batch: a multiple of PANEL */
    int64_t trees, pairs; /* the most in a group */
    int64_t largest_tree; /* its nodes */
    int64_t set_words;    /* the most for each pair, of a float32 tree's own sets */
    /* The sets that all trees share, if they compare float64 values; else null. */
    const accel_category_set *shared_sets;
    int64_t shared_set_count;
} traversal_shape;

typedef struct traversal_ops {
    /* May lower the shape's rows and trees, and its pairs as far as `largest_tree`. */
    accel_status (*open)(job *j, arena *memory, traversal_shape *shape, void **state);
    accel_status (*load_trees)(job *j, void *state, const packed_tree *trees, int64_t count);
    accel_status (*load_rows)(job *j, void *state, const uint32_t *panels, int64_t count);
    /* Writes leaves[tree][row], for the trees and rows last loaded. */
    accel_status (*descend)(job *j, void *state, int32_t *leaves);
} traversal_ops;

#endif
