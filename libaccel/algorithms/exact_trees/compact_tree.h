/* A grown tree, in under half the room of its accel_nodes. Trees wait in this form until the fit's
 * working memory is released, so that the peak is little more than the result. */
#ifndef ACCEL_EXACT_TREES_COMPACT_TREE_H
#define ACCEL_EXACT_TREES_COMPACT_TREE_H

#include "libaccel/algorithms/exact_trees/problem.h"

typedef struct brief_node {
    double impurity;
    union {
        double threshold_or_weight; /* the latter in a leaf */
        key_range between;    /* the keys either side of a best split, until its tree is done */
        uint32_t set_or_seed; /* of a split on categories: its set's index, or its hash's seed */
    };
    int32_t parent; /* the first node to name it is its left child */
    /* Twice the feature, plus 1 if missing values go left. In a leaf, minus its rows. */
    int32_t split_or_rows;
} brief_node;

/* One of a leaf's values, before dividing by its weight. Inner nodes' values are their sums. */
typedef struct leaf_total {
    int32_t node, value;
    double total;
} leaf_total;

/* A leaf, as it was when it had a split; see keeps_unmade_splits(). */
typedef struct unmade_split {
    brief_node split;
    int32_t node;
} unmade_split;

typedef struct tree_record {
    arena memory;
    brief_node *nodes;
    leaf_total *totals;
    double *first_values; /* for each node, under monotonic constraints */
    unmade_split *unmade;
    accel_category_set *sets;
    int64_t node_count, total_count, unmade_count, set_count, depth;
} tree_record;

/* Copies a record into memory of its own size. False if there is none. */
bool record_keep(tree_record *kept, const tree_record *grown, bool returns_pages);

/* Writes the tree's nodes, in the problem's layout, and their values. */
void record_expand(const tree_record *r, const tree_problem *p, void *nodes, double *values);

#endif
