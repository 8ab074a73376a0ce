/* The sums of the node being split. They are fixed-point, so a split's score depends only on which
 * rows go left: not on the order of adding, and so not on how the split was found. */
#ifndef ACCEL_EXACT_TREES_NODE_STATS_H
#define ACCEL_EXACT_TREES_NODE_STATS_H

#include "libaccel/algorithms/exact_trees/problem.h"

enum {
    /* Consecutive rows add to different copies of the class weights, so that none waits. */
    WEIGHT_COPIES = 4
};

typedef struct sample {
    int32_t row;
    int32_t label; /* of the first output */
    double weight;
} sample;

/* A *slot* is an output in regression, and otherwise a class that an output has in this node. */
typedef struct tally {
    int64_t rows; /* counted only where a leaf needs more than one */
    int64_t weight;
    int64_t *sums; /* by slot */
} tally;

typedef struct ledger {
    const tree_problem *problem;
    bool has_threads; /* no other tree grows, so passes over a large node may use them all */

    /* Of the tree. */
    bool whole; /* weights are whole numbers with a small sum, and are their own amounts */
    int32_t tree_rows;
    double tree_weight, min_leaf_weight, lightest_row;

    /* Set by ledger_measure(). */
    const sample *samples;
    int32_t count, slots;
    double weight, impurity;
    double *totals;       /* by slot: the weight, or the weighted sum */
    int32_t *slot_values; /* by slot: its place among a node's values */
    int32_t *output_ends; /* by output: the slot after its last */
    int32_t *value_slots; /* the inverse of `slot_values` */
    double *class_weights;
    struct output_summary *summaries;
    struct stretch_sums *stretches; /* [stretch of rows][output] */

    /* Set by ledger_quantise(). */
    tally total;
    int64_t *row_weights;
    int64_t *row_sums;            /* in regression: rows x outputs */
    double weight_unit, sum_unit; /* what 1 stands for */
    double sum_scale;             /* the inverse of `sum_unit` */
    double amount_scale;          /* from a weighted deviation to its amount in the image */
    double screen_per_gain;
    node_image image;
} ledger;

typedef struct output_summary {
    double origin, offset; /* their sum is the mean, more precisely than one number could be */
    double squares, deviations, widest;
} output_summary;

/* Returns with `memory` failed if it could not. */
void ledger_create(ledger *l, const tree_problem *p, arena *memory);
void ledger_start_tree(ledger *l, const sample *samples, int32_t count);

void ledger_measure(ledger *l, const sample *samples, int32_t count);
/* Returns false if the job is cancelled meanwhile. */
bool ledger_quantise(ledger *l, int worker);
/* Completes the image of a quantised node, for screening. */
void ledger_describe(ledger *l);

/* The most layers and planes that any node's image has. */
static inline int32_t max_layers(const tree_problem *p)
{
    return p->outputs + (p->classes == 0) + (p->options.min_samples_leaf > 1);
}

static inline int64_t max_planes(const tree_problem *p)
{
    return 2 + (p->classes ? problem_width(p) : 2 * (int64_t)p->outputs);
}

static inline void tally_add(tally *t, const ledger *l, int32_t place)
{
    const tree_problem *p = l->problem;
    t->rows++;
    t->weight += l->row_weights[place];
    const int64_t outputs = p->outputs;
    int64_t *restrict sums = t->sums;
    if (p->classes)
        for (int64_t output = 0; output < outputs; output++)
            sums[l->image.planes[output * l->image.stride + place]] += l->row_weights[place];
    else
        for (int64_t output = 0; output < outputs; output++)
            sums[output] += l->row_sums[place * outputs + output];
}

static inline void tally_clear(tally *t, const ledger *l)
{
    t->rows = t->weight = 0;
    for (int32_t slot = 0; slot < l->slots; slot++)
        t->sums[slot] = 0;
}

/* Tallies the rows whose keys are at most `key`. */
void tally_up_to(tally *t, const ledger *l, const int32_t *keys, int32_t key);

#endif
