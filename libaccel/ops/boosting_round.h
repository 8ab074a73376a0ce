/* Whole rounds of histogram boosting, for a backend that can keep a fit's rows, scores and
 * gradients in its own memory. Its trees, scores and losses must be those of algorithms/hist_gbdt/,
 * to the bit. */
#ifndef ACCEL_OPS_BOOSTING_ROUND_H
#define ACCEL_OPS_BOOSTING_ROUND_H

#include "libaccel/core/exact_sum.h"
#include "libaccel/ops/gradient_histogram.h"

/* A node that is about to be searched. */
typedef struct searched_node {
    int64_t score, index;
    int64_t parent, parent_feature; /* `parent` is -1 for the root */
} searched_node;

/* Writes a flag for each feature: whether the node may split on it. */
typedef accel_status (*feature_chooser)(job *j, void *user, const searched_node *node,
                                        uint8_t *flags);

typedef struct round_problem {
    const accel_boosting_options *options; /* with actual values for the limits */
    const binned_rows *rows;
    /* By position. Score s of a row is at [s x stride + position]. `weights` may be null. */
    int64_t scores_per_row, stride;
    const double *y, *weights, *scores;
    /* Null if every node tries every feature. Otherwise trees are grown one at a time, and this is
     * called for their nodes in order. */
    feature_chooser choose_features;
    void *user;
} round_problem;

/* Nodes are numbered in the order that they were made. */
typedef struct round_node {
    gradient_stats total;
    double value;                    /* before shrinkage */
    double lower_bound, upper_bound; /* on its children's values */
    split_info split;                /* if its gain is 0, the rest is unspecified */
    int32_t left;                    /* the right child follows the left; 0 in a leaf */
    int32_t leaf;                    /* a leaf's number, from 0 */
    int32_t backend_fields[4];
} round_node;

typedef struct round_tree {
    const round_node *nodes;
    int64_t node_count;
    double hessian_step; /* the real value of a quantized 1 */
} round_tree;

/* The sum of some rows' weighted losses. Its digits need a carry. */
typedef struct loss_sum {
    exact_sum finite;
    int64_t infinities, negative_infinities, nans;
} loss_sum;

typedef struct boosting_round_ops {
    /* Copies the problem's arrays. If the fit is too large for the backend, this sets `state` to
     * null, succeeds, and leaves the backend's memory as it was. */
    accel_status (*open)(job *j, arena *memory, const round_problem *p, void **state);
    /* Starts a round: computes the gradient pairs of all scores. */
    accel_status (*differentiate)(job *j, void *state);
    /* Grows a *batch*: the trees of one or more scores, from `first_score` on. They stay valid
     * until the next batch. */
    accel_status (*grow_trees)(job *j, void *state, int64_t first_score, const round_tree **trees,
                               int64_t *count);
    /* Writes each training row's leaf in the batch's first tree. */
    accel_status (*write_leaf_indices)(job *j, void *state, int32_t *leaves);
    /* Adds the batch to the scores. Leaf l of its tree t adds values[t x leaves + l]. */
    accel_status (*update_scores)(job *j, void *state, const double *values, int64_t leaves);
    /* Writes the training and the validation rows' losses, and the scores. Either may be null. */
    accel_status (*read_results)(job *j, void *state, loss_sum losses[2], double *scores);
} boosting_round_ops;

#endif
