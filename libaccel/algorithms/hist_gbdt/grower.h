/* Grows one tree at a time, best-first, on any backend and over any shards. */
#ifndef ACCEL_HIST_GBDT_GROWER_H
#define ACCEL_HIST_GBDT_GROWER_H

#include "libaccel/algorithms/hist_gbdt/histogram_pool.h"
#include "libaccel/algorithms/hist_gbdt/lookahead.h"
#include "libaccel/algorithms/hist_gbdt/quantizer.h"
#include "libaccel/algorithms/hist_gbdt/search.h"
#include "libaccel/core/frontier.h"

typedef struct grown_node {
    gradient_stats total;
    double value;                    /* before shrinkage */
    double lower_bound, upper_bound; /* on its children's values */
    split_info split;
    int32_t parent, left; /* the right child follows the left; `left` is 0 in a leaf */
    int32_t depth;
    int32_t leaf;             /* the backend's index for it, while it is a leaf */
    bool is_in_tree;          /* false below a look-ahead split that the tree has not taken */
    double path_gain;         /* see lookahead.h */
    histogram_bin *histogram; /* cached until the node is split, or null */
} grown_node;

typedef struct boost_grower {
    const boost_problem *problem;
    const binned_rows *rows;
    const gradient_histogram_ops *ops;
    void *state;
    arena memory;
    grown_node *nodes;
    int64_t node_count, node_capacity, heap_capacity;
    int64_t leaves;        /* in the tree, not counting look-ahead splits */
    int32_t *final_leaves; /* by backend leaf, if some look-ahead splits went unused */
    int64_t final_leaf_capacity;
    frontier frontier;
    lookahead lookahead;
    struct search_batch *batch;
    int32_t deferred; /* a split node whose children are still in the batch, or -1 */
    histogram_pool pool;
    gradient_summary *summaries; /* by score, of the last tree */
    gain_params params;          /* the fields that all nodes of the tree share */
    gradient_pair *prescaled;    /* null until a tree's gradients are all tiny */
    int64_t tree;                /* its number in the fit */
} boost_grower;

static inline gain_params params_of(const boost_grower *g, const grown_node *node)
{
    gain_params params = g->params;
    params.total = node->total;
    params.loss = gradient_of(&params, node->total) * node->value;
    params.lower_bound = node->lower_bound;
    params.upper_bound = node->upper_bound;
    return params;
}

/* The caller releases the grower's memory, even after a failure. */
accel_status boost_grower_open(job *j, boost_grower *g, const boost_problem *p,
                               const binned_rows *rows);

/* Grows a tree into `nodes`; the backend is left with each leaf's rows. If a gradient pair is not
 * finite, the tree is one leaf of value 0. */
accel_status boost_grower_grow(job *j, boost_grower *g, const gradient_pair *gpairs,
                               const gradient_range *own_range, int64_t tree);

/* Writes each row's leaf in the last tree, by position. */
accel_status boost_grower_leaf_indices(job *j, const boost_grower *g, int32_t *leaves);

#endif
