/* A compact copy of a tree, for many rows. The device kernel shares this layout.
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
#ifndef ACCEL_TREE_PREDICT_PACK_H
#define ACCEL_TREE_PREDICT_PACK_H

#include "libaccel/algorithms/tree_predict/keys.h"
#include "libaccel/algorithms/tree_predict/ranking.h"

/* For a function that is compiled anew for each constant argument. */
#define SPECIALISED static inline __attribute__((always_inline))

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
    MOST_PACKED_NODES = 1 << 28,
    MOST_PACKED_FEATURES = 1 << 24,
    MOST_PACKED_SETS = 1 << 26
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

static inline uint32_t packed_root(const packed_tree *tree)
{
    return (uint32_t)(tree->pairs - 1) * PAIR_WORDS;
}

#endif
