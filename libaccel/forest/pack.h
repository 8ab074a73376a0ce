/* A compact copy of a tree, for many rows. The device kernel shares this layout.
 *
 * A node is three words, and siblings are interleaved. So a node's *place*, the index of its first
 * word, is its left sibling's plus one, and a step is
 *
 *     place = words[place + NEXT] + (panel[words[place + COLUMN] + lane] > words[place + LIMIT]).
 *
 * A split leads to lower places. A leaf reads the column of zeros and leads to itself, and its
 * limit is its node number. A split on categories has the number of a set for its limit, and asks
 * whether the key is in it (ranking.h). */
#ifndef ACCEL_FOREST_PACK_H
#define ACCEL_FOREST_PACK_H

#include "libaccel/forest/keys.h"
#include "libaccel/forest/ranking.h"

enum {
    LIMIT = 0,
    COLUMN = 2,
    NEXT = 4,
    PAIR_WORDS = 6,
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
} packed_tree;

typedef struct loose_node {
    uint32_t limit, column, next;
} loose_node;

/* `packed->words` has room for a pair for each node, and `scratch` has an entry for each. False if
 * a node is malformed. */
bool pack_tree(const accel_tree *tree, key_layout layout, loose_node *scratch, packed_tree *packed);

/* The same for an unrounded tree, whose nodes' values it copies to `values`. */
bool pack_ranked_tree(const accel_ensemble *e, int64_t tree, const ranking *r, loose_node *scratch,
                      double *values, packed_tree *packed);

static inline uint32_t packed_root(const packed_tree *tree)
{
    return (uint32_t)(tree->pairs - 1) * PAIR_WORDS;
}

#endif
