/* From rows to leaves: through a tree's own nodes, or through a compact copy of its splits. */
#ifndef ACCEL_FOREST_WALK_H
#define ACCEL_FOREST_WALK_H

#include "libaccel/forest/rows.h"

/* A *link* is a split's number in its packed tree, or the complement of a leaf's node number.
 * A split links only to lower numbers. The device kernel shares this layout. */
typedef struct packed_split {
    float threshold; /* the greatest float32 that goes left, or NaN if none does */
    uint32_t test;   /* 2 x feature + missing_left */
    int32_t links[2];
} packed_split;

typedef struct packed_tree {
    packed_split *splits;
    int32_t count, root;
} packed_tree;

/* `packed->splits` and `links`, which is scratch, each have room for an entry for every node.
 * False if a node is malformed. */
bool pack_tree(const accel_tree *tree, int64_t features, int32_t *links, packed_tree *packed);

enum {
    /* The most walks that advance together. */
    WALKS = 256
};

/* Writes a node number for each of at most WALKS rows. */
void walk_packed(const packed_tree *tree, const rounded_rows *rows, int32_t *leaves);

/* Writes leaves[tree][row], at most WALKS in all. False if a walk met a malformed node. */
bool walk_in_place(const accel_tree *trees, int64_t tree_count, const rounded_rows *rows,
                   int32_t *leaves);

#endif
