/* The statistics of the node being split. Splits are scored from fixed-point sums, so a score
 * depends only on which rows go left: not on the order of adding, and so not on how the split was
 * found. */
#ifndef ACCEL_EXACT_TREES_NODE_STATS_H
#define ACCEL_EXACT_TREES_NODE_STATS_H

#include "libaccel/algorithms/exact_trees/problem.h"

enum {
    /* Consecutive rows add to different copies of the class weights, so that no addition waits for
     * the last. */
    WEIGHT_COPIES = 4
};

typedef struct sample {
    int32_t row;
    int32_t label; /* of the first output */
    double weight;
} sample;

/* The fixed-point sums of some of a node's rows, usually a split's left side. A *slot* is an output
 * in regression. In classification, it is a class that an output has in this node. */
typedef struct split_stats {
    int64_t rows; /* counted at least if min_samples_leaf > 1, and for absolute error */
    int64_t weight;
    int64_t *sums; /* by slot */
} split_stats;

typedef struct node_stats {
    const tree_problem *problem;
    bool has_threads; /* no other tree grows, so passes over a large node may use them all */

    /* Of the tree. */
    bool integer_weights; /* with a sum under 2^30, so they need no scaling */
    int32_t tree_rows;
    double tree_weight, min_leaf_weight, min_row_weight;

    /* Set by node_stats_compute(). */
    const sample *samples;
    int32_t count, slots;
    double weight, impurity;
    double *totals;       /* by slot: the weight, or the weighted sum */
    int32_t *slot_values; /* by slot: its index among a node's values */
    int32_t *output_ends; /* by output: the slot after its last */
    int32_t *value_slots; /* the inverse of `slot_values` */
    double *class_weights;
    struct output_summary *summaries;
    struct chunk_sums *chunks;        /* [chunk of rows][output] */
    struct absolute_errors *absolute; /* null for the other criteria */

    /* Set by node_stats_quantize(). */
    split_stats total;
    bool rows_are_quantized; /* false after node_stats_quantize_totals() */
    int64_t *row_weights;
    int64_t *row_sums;              /* in regression: rows x outputs */
    double weight_unit, sum_unit;   /* the real value of a fixed-point 1 */
    double weight_scale, sum_scale; /* their inverses */
    double increment_scale;         /* from a weighted deviation to its int32 increment */
    double bound_per_gain;
    quantized_node quantized;
} node_stats;

typedef struct output_summary {
    double origin, offset; /* their sum is the mean, more precisely than one number could be */
    double squares, deviations, max_deviation;
} output_summary;

/* On failure, `memory` is marked as failed. */
void node_stats_create(node_stats *node, const tree_problem *p, arena *memory);
void node_stats_start_tree(node_stats *node, const sample *samples, int32_t count);

/* Computes a node's totals and impurity, in float64. Since the last call, the tree's samples may
 * have moved only within that call's node. */
void node_stats_compute(node_stats *node, const sample *samples, int32_t count);
/* Converts the computed node's weights and targets to fixed point. Returns false if the job is
 * cancelled meanwhile. */
bool node_stats_quantize(node_stats *node, int worker);
/* The same for a problem that has_one_label(), but it leaves each row to node_stats_quantize_row().
 * That is enough for scoring splits, though not for bounding them. */
void node_stats_quantize_totals(node_stats *node);
/* Fills in the rest of `quantized`: the constants that the gain bounds need. */
void node_stats_prepare_bounds(node_stats *node);

static inline int64_t fixed_point_weight(const sample *s, double scale)
{
    return max(1, (int64_t)(s->weight * scale));
}

static inline void node_stats_quantize_row(const node_stats *node, int32_t index)
{
    node->row_weights[index] = fixed_point_weight(&node->samples[index], node->weight_scale);
    node->quantized.counters[index] = node->value_slots[node->samples[index].label];
}

/* The most updates and counters that any quantized node of this fit has. */
static inline int32_t max_updates(const tree_problem *p)
{
    return p->outputs + (p->classes == 0) + (p->options.min_samples_leaf > 1);
}

static inline int64_t max_counters(const tree_problem *p)
{
    return 2 + (p->classes ? problem_width(p) : 2 * (int64_t)p->outputs);
}

/* Adds the row at `index` within the node. */
static inline void split_stats_add(split_stats *left, const node_stats *node, int32_t index)
{
    const tree_problem *p = node->problem;
    left->rows++;
    left->weight += node->row_weights[index];
    const int64_t outputs = p->outputs;
    int64_t *restrict sums = left->sums;
    if (p->classes)
        for (int64_t output = 0; output < outputs; output++)
            sums[node->quantized.counters[output * node->quantized.stride + index]] +=
                node->row_weights[index];
    else
        for (int64_t output = 0; output < outputs; output++)
            sums[output] += node->row_sums[index * outputs + output];
}

static inline void split_stats_clear(split_stats *left, const node_stats *node)
{
    left->rows = left->weight = 0;
    for (int32_t slot = 0; slot < node->slots; slot++)
        left->sums[slot] = 0;
}

/* Replaces some rows' sums with those of the node's other rows. */
static inline void split_stats_complement(split_stats *side, const node_stats *node)
{
    side->rows = node->count - side->rows;
    side->weight = node->total.weight - side->weight;
    for (int32_t slot = 0; slot < node->slots; slot++)
        side->sums[slot] = node->total.sums[slot] - side->sums[slot];
}

/* Sets `left` to the sums of the rows whose ranks are at most `rank`. */
void split_stats_up_to(split_stats *left, const node_stats *node, const int32_t *ranks,
                       int32_t rank);

#endif
