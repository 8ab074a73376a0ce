/* A class criterion's score, updated as rows move left, at a cost that does not depend on the
 * number of classes. Unless `is_exact` is set, it serves only to rule splits out. */
#ifndef ACCEL_EXACT_TREES_RUNNING_SCORE_H
#define ACCEL_EXACT_TREES_RUNNING_SCORE_H

#include "libaccel/algorithms/exact_trees/criteria.h"

/* The score depends on each side's sum, over its class weights n, of n^2 or of n log n. */
typedef struct running_score {
    bool entropy;
    bool is_exact; /* `left` and `right` are the sums that score_by_squares() takes */
    double left, right;
    double max_error; /* a bound on the rounding error in either */
} running_score;

static inline double n_log_n(const node_stats *node, int64_t n)
{
    return n < TABULATED_COUNTS ? node->problem->n_log_n[n] : (double)n * log((double)n);
}

static inline double running_score_term(const running_score *running, const node_stats *node,
                                        int64_t n)
{
    return running->entropy ? n_log_n(node, n) : (double)n * (double)n;
}

/* Integers under 2^53 add without rounding, in any order. */
static inline bool has_exact_squares(const node_stats *node)
{
    const tree_problem *p = node->problem;
    return p->options.criterion == ACCEL_GINI && p->outputs == 1 && node->total.weight < 1 << 26;
}

/* Starts from `left`, to which up to `moves` rows will be added. */
static inline running_score running_score_start(const node_stats *node, const split_stats *left,
                                                int64_t moves)
{
    running_score running = {.entropy = node->problem->options.criterion == ACCEL_ENTROPY};
    for (int32_t slot = 0; slot < node->slots; slot++) {
        running.left += running_score_term(&running, node, left->sums[slot]);
        running.right +=
            running_score_term(&running, node, node->total.sums[slot] - left->sums[slot]);
    }
    const double outputs = node->problem->outputs;
    const double largest = outputs * running_score_term(&running, node, node->total.weight);
    running.max_error = 0x1p-48 * ((double)moves * outputs + node->slots + 16) * largest;
    running.is_exact = has_exact_squares(node);
    return running;
}

/* Does split_stats_add(), and updates the score. */
static inline void running_score_add(running_score *running, const node_stats *node,
                                     split_stats *left, int32_t index)
{
    const int64_t weight = node->row_weights[index];
    for (int64_t output = 0; output < node->problem->outputs; output++) {
        const int32_t slot = node->quantized.counters[output * node->quantized.stride + index];
        const int64_t on_left = left->sums[slot], on_right = node->total.sums[slot] - on_left;
        running->left += running_score_term(running, node, on_left + weight) -
                         running_score_term(running, node, on_left);
        running->right += running_score_term(running, node, on_right - weight) -
                          running_score_term(running, node, on_right);
        left->sums[slot] += weight;
    }
    left->weight += weight;
    left->rows++;
}

/* Whether the split's score is certainly under `min_score`. */
static inline bool running_score_is_below(const running_score *running, const node_stats *node,
                                          const split_stats *left, double min_score)
{
    const double outputs = node->problem->outputs;
    const int64_t right_weight = node->total.weight - left->weight;
    if (running->entropy) {
        const double sides = outputs * (n_log_n(node, left->weight) + n_log_n(node, right_weight));
        return running->left + running->right + 2 * running->max_error - sides <
               min_score * M_LN2 * outputs;
    }
    return (running->left + running->max_error) * (double)right_weight +
               (running->right + running->max_error) * (double)left->weight <
           outputs * (min_score + (double)node->total.weight) * (double)left->weight *
               (double)right_weight;
}

#endif
