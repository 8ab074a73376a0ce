/* The tree builder. It grows one tree at a time, depth-first or best-first, and can pause so that a
 * backend fills a large node's histograms. */
#ifndef ACCEL_EXACT_TREES_BUILDER_H
#define ACCEL_EXACT_TREES_BUILDER_H

#include "libaccel/algorithms/exact_trees/column_plan.h"
#include "libaccel/algorithms/exact_trees/compact_tree.h"
#include "libaccel/algorithms/exact_trees/splitter.h"
#include "libaccel/core/frontier.h"

/* A node that has yet to be searched: a range of the tree's samples, and what it inherits. */
typedef struct pending_node {
    int32_t begin, end;
    int32_t parent, depth;
    int32_t known_constants;
    interval allowed;
} pending_node;

/* A node that has been searched, with the split found for it. */
typedef struct split_candidate {
    pending_node pending;
    int32_t node;
    int32_t split_pos; /* where its right side's samples begin; 0 if it cannot be split */
    double improvement, middle_value;
} split_candidate;

typedef struct tree_builder {
    tree_problem problem;
    column_plan *plan;
    node_columns node_columns;
    splitter splitter;
    sample *samples, *scratch_samples;
    pending_node *stack;
    int64_t stack_size;
    frontier frontier;
    split_candidate *candidates; /* by node, when growing best-first */
    int64_t splits_left;
    compact_tree tree;
    int64_t thresholds_found; /* find_thresholds() has done the nodes before this */
    int64_t large_rows;       /* it pauses at nodes of this many rows */
    bool searching;           /* the top of `stack` is part-way through its groups */
    bool awaits_backend;      /* the backend is filling the current group */
} tree_builder;

typedef enum build_status {
    BUILD_DONE,
    BUILD_NEEDS_HISTOGRAMS, /* fill `splitter.group`, then advance again */
    BUILD_NEEDS_COLUMNS,    /* have the plan prepare all of X, then advance again */
    BUILD_OUT_OF_TIME,
    BUILD_OUT_OF_MEMORY
} build_status;

/* The caller must release `node_columns` as well as `memory`. */
void builder_create(tree_builder *b, column_plan *plan, arena *memory);

/* A buffer for the next tree's sample weights. It may be used until builder_start() returns. */
static inline double *builder_weights(const tree_builder *b)
{
    return (double *)b->scratch_samples;
}

/* Starts a tree. The backend gets the nodes that have at least `large_rows` rows, or at least
 * `large_fraction` of the tree's. */
void builder_start(tree_builder *b, const double *weights, uint32_t seed, int64_t large_rows,
                   double large_fraction);
/* Grows the tree until it is done or must pause. */
build_status builder_advance(tree_builder *b, int worker, double deadline);

#endif
