/* A grown tree, in under half the memory of its accel_nodes. Trees stay in this form until the
 * fit's working memory is released, so that the peak is little more than the result. */
#ifndef ACCEL_EXACT_TREES_COMPACT_TREE_H
#define ACCEL_EXACT_TREES_COMPACT_TREE_H

#include "libaccel/algorithms/exact_trees/problem.h"

typedef struct compact_node {
    double impurity;
    union {
        double threshold_or_weight; /* the latter in a leaf */
        rank_range between;   /* the ranks around a best split, until its threshold is found */
        uint32_t set_or_seed; /* of a split on categories: its set's index, or its hash's seed */
    };
    int32_t parent; /* of a parent's two children, the left is stored first */
    /* Twice the feature, plus 1 if missing values go left. In a leaf, minus its rows. */
    int32_t split_or_rows;
} compact_node;

/* One of a leaf's values, before dividing by its weight. Inner nodes' values are their sums. */
typedef struct leaf_total {
    int32_t node, value;
    double total;
} leaf_total;

/* The split that was found for a leaf; see keeps_unapplied_splits(). */
typedef struct unapplied_split {
    compact_node split;
    int32_t node;
} unapplied_split;

typedef struct compact_tree {
    arena memory;
    compact_node *nodes;
    leaf_total *totals;
    double *values; /* each node's stored_values() */
    unapplied_split *unapplied;
    accel_category_set *sets;
    int64_t node_count, value_count, total_count, unapplied_count, set_count, depth;
} compact_tree;

/* Copies a tree into an allocation of its exact size. Returns false if out of memory. */
bool compact_tree_copy(compact_tree *copy, const compact_tree *grown, bool returns_pages);

/* Writes the tree's nodes, in the problem's layout, and their values. */
void compact_tree_expand(const compact_tree *tree, const tree_problem *p, void *nodes,
                         double *values);

#endif
