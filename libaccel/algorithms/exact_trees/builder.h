/* Grows one tree at a time, and can pause so that a backend fills a large node's histograms. */
#ifndef ACCEL_EXACT_TREES_BUILDER_H
#define ACCEL_EXACT_TREES_BUILDER_H

#include "libaccel/algorithms/exact_trees/column_plan.h"
#include "libaccel/algorithms/exact_trees/compact_tree.h"
#include "libaccel/algorithms/exact_trees/splitter.h"
#include "libaccel/core/frontier.h"

/* A run of the tree's samples that is, or will be, a node. */
typedef struct branch {
    int32_t begin, end;
    int32_t parent, depth;
    int32_t known_constants;
    interval allowed;
} branch;

/* A node that has been searched. */
typedef struct bud {
    branch branch;
    int32_t node;
    int32_t middle_place; /* where its right side's samples begin; 0 if it cannot be split */
    double improvement, middle_value;
} bud;

typedef struct grower {
    tree_problem problem;
    column_plan *plan;
    node_columns node_columns;
    split_search search;
    sample *samples, *spare_samples;
    branch *pending;
    int64_t pending_count;
    frontier frontier;
    bud *buds; /* by node, when growing best-first */
    int64_t splits_left;
    tree_record record;
    int64_t thresholds_found; /* the nodes before this have theirs */
    int64_t large_rows;       /* it pauses at nodes of this many rows */
    bool searching;           /* the last of `pending` is part-way through its groups */
    bool awaiting;            /* and the backend is filling one */
} grower;

typedef enum growth {
    GROWTH_DONE,
    GROWTH_NEEDS_HISTOGRAMS, /* fill `search.group`, and go on */
    GROWTH_NEEDS_COLUMNS,    /* have the plan prepare all of X, and go on */
    GROWTH_OUT_OF_TIME,
    GROWTH_OUT_OF_MEMORY
} growth;

/* Release `node_columns` along with `memory`. */
void grower_create(grower *g, column_plan *plan, arena *memory);

/* Room for a tree's weights, until it is started. */
static inline double *grower_weights(const grower *g)
{
    return (double *)g->spare_samples;
}

/* The backend is given the nodes with at least `large_rows` rows, or with `large_share` of all. */
void grower_start(grower *g, const double *weights, uint32_t seed, int64_t large_rows,
                  double large_share);
growth grower_advance(grower *g, int worker, double deadline);

#endif
