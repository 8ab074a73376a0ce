/* Grows one tree at a time, best-first, on any backend and over any shards. */
#ifndef ACCEL_HIST_GBDT_GROWER_H
#define ACCEL_HIST_GBDT_GROWER_H

#include "libaccel/algorithms/hist_gbdt/exchange.h"
#include "libaccel/algorithms/hist_gbdt/lookahead.h"
#include "libaccel/algorithms/hist_gbdt/search.h"
#include "libaccel/core/frontier.h"

typedef struct grown_node {
    node_sums total;
    double value, low, high; /* before shrinking; the bounds are on its children's values */
    bin_split split;
    int32_t parent, left; /* the right child follows the left; `left` is 0 in a leaf */
    int32_t depth;
    int32_t leaf;              /* the number of its rows, while it is one */
    bool is_in_tree;           /* false below a split that was only tried ahead */
    double reach;              /* the least gain on the way down to its own split */
    histogram_line *histogram; /* while it waits to be split, if that repays keeping it */
} grown_node;

typedef struct histogram_pool {
    histogram_line **idle;
    int64_t lines, idle_count, lent;
    int64_t max_kept, min_kept_rows;
} histogram_pool;

/* One of the two searches that a split starts. */
typedef struct child_search {
    node_search search;
    uint8_t *tried;
    struct worker_best *bests; /* by worker */
} child_search;

typedef struct boost_grower {
    const boost_problem *problem;
    const binned_rows *rows;
    const gradient_histogram_ops *ops;
    void *state;
    arena memory;
    grown_node *nodes;
    int64_t node_count, node_capacity, prospect_capacity, path_capacity;
    int64_t leaves;        /* of the tree, so without those tried ahead */
    int32_t *final_leaves; /* by the backend's number, if some of its splits went unused */
    int64_t final_leaf_capacity;
    frontier frontier;
    lookahead lookahead;
    histogram_exchange exchange;
    histogram_pool pool;
    split_terms terms; /* those that the tree's nodes share */
    slope *prescaled;  /* null until a tree's gradients are all tiny */
    uint64_t stream;
    int64_t *path;
    uint8_t *allowed, *marks; /* by feature */
    bool *wanted;             /* by band */
    child_search searches[2];
} boost_grower;

/* The caller releases the grower's memory, even after a failure. */
accel_status boost_grower_open(job *j, boost_grower *g, const boost_problem *p,
                               const binned_rows *rows);

/* Leaves the tree in `nodes`, and its rows with the backend. If a slope has overflowed, the tree is
 * a leaf of value 0. */
accel_status boost_grower_grow(job *j, boost_grower *g, const slope *slopes,
                               const slope_range *range, int64_t tree);

/* Writes the leaf of the tree at each place. */
accel_status boost_grower_label(job *j, const boost_grower *g, int32_t *leaves);

#endif
