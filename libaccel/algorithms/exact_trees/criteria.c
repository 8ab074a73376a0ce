#include "libaccel/algorithms/exact_trees/criteria.h"

#include "libaccel/algorithms/exact_trees/absolute_error.h"
#include "libaccel/algorithms/exact_trees/running_score.h"

static inline double gini(const node_stats *node, const double *weights, double total)
{
    double impurity = 0;
    for (int32_t output = 0, slot = 0; output < node->problem->outputs; output++) {
        double squares = 0;
        for (; slot < node->output_ends[output]; slot++)
            squares += weights[slot] * weights[slot];
        impurity += 1 - squares / (total * total);
    }
    return impurity;
}

static double entropy(const node_stats *node, const double *weights, double total)
{
    double impurity = 0;
    for (int32_t slot = 0; slot < node->slots; slot++)
        if (weights[slot] > 0 && weights[slot] != total) {
            const double share = weights[slot] / total;
            impurity -= share * (log(share) / M_LN2);
        }
    return impurity;
}

inline double class_impurity(const node_stats *node, const double *weights, double total)
{
    const tree_problem *p = node->problem;
    const double sum = p->options.criterion == ACCEL_GINI ? gini(node, weights, total)
                                                          : entropy(node, weights, total);
    return p->outputs == 1 ? sum : sum / p->outputs;
}

static split_score weigh_sides(const node_stats *node, const split_stats *left,
                               double left_impurity, double right_impurity)
{
    const double right_weight = (double)(node->total.weight - left->weight);
    return (split_score){-right_weight * right_impurity - (double)left->weight * left_impurity,
                         left_impurity, right_impurity};
}

static inline double gini_of_squares(double squares, int64_t weight)
{
    return 1 - squares / ((double)weight * (double)weight);
}

split_score score_by_squares(const node_stats *node, const split_stats *left, double left_squares,
                             double right_squares)
{
    return weigh_sides(node, left, gini_of_squares(left_squares, left->weight),
                       gini_of_squares(right_squares, node->total.weight - left->weight));
}

/* Sums both sides in one loop, so that the two chains of additions overlap. */
static split_score score_by_gini(const node_stats *node, const split_stats *left)
{
    const int32_t outputs = node->problem->outputs;
    double left_impurity = 0, right_impurity = 0;
    for (int32_t output = 0, slot = 0; output < outputs; output++) {
        double left_squares = 0, right_squares = 0;
        for (; slot < node->output_ends[output]; slot++) {
            const double on_left = (double)left->sums[slot];
            const double on_right = (double)(node->total.sums[slot] - left->sums[slot]);
            left_squares += on_left * on_left;
            right_squares += on_right * on_right;
        }
        left_impurity += gini_of_squares(left_squares, left->weight);
        right_impurity += gini_of_squares(right_squares, node->total.weight - left->weight);
    }
    return outputs == 1
               ? weigh_sides(node, left, left_impurity, right_impurity)
               : weigh_sides(node, left, left_impurity / outputs, right_impurity / outputs);
}

static split_score score_by_entropy(const node_stats *node, const split_stats *left,
                                    double min_score, double *scratch)
{
    /* With integer weights, a table of logarithms can rule the split out cheaply. */
    if (node->integer_weights) {
        const running_score running = running_score_start(node, left, 0);
        if (running_score_is_below(&running, node, left, min_score))
            return (split_score){.value = -INFINITY};
    }
    double *lefts = scratch, *rights = scratch + node->slots;
    for (int32_t slot = 0; slot < node->slots; slot++) {
        lefts[slot] = (double)left->sums[slot];
        rights[slot] = (double)(node->total.sums[slot] - left->sums[slot]);
    }
    return weigh_sides(node, left, class_impurity(node, lefts, (double)left->weight),
                       class_impurity(node, rights, (double)(node->total.weight - left->weight)));
}

/* The regression scores are gains. They give a split and its mirror image the same bits. */

static double squared_error_gain(const node_stats *node, const split_stats *left)
{
    const double left_weight = (double)left->weight;
    const double right_weight = (double)(node->total.weight - left->weight);
    double squares = 0;
    for (int32_t slot = 0; slot < node->slots; slot++) {
        const double gap = (double)left->sums[slot] * right_weight -
                           (double)(node->total.sums[slot] - left->sums[slot]) * left_weight;
        squares += gap * gap;
    }
    return squares / (left_weight * right_weight * (double)node->total.weight);
}

static double poisson_gain(const node_stats *node, const split_stats *left)
{
    const double left_weight = (double)left->weight;
    const double right_weight = (double)(node->total.weight - left->weight);
    double gain = 0;
    for (int32_t slot = 0; slot < node->slots; slot++) {
        const double left_sum = (double)left->sums[slot];
        const double right_sum = (double)(node->total.sums[slot] - left->sums[slot]);
        if (left_sum * node->sum_unit <= POISSON_ZERO || right_sum * node->sum_unit <= POISSON_ZERO)
            return -INFINITY;
        const double mean = (double)node->total.sums[slot] / (double)node->total.weight;
        gain += left_sum * log(left_sum / (left_weight * mean)) +
                right_sum * log(right_sum / (right_weight * mean));
    }
    return gain;
}

split_score score_split(const node_stats *node, const split_stats *left, double min_score,
                        double *scratch)
{
    if (node->problem->options.criterion == ACCEL_GINI)
        return score_by_gini(node, left);
    if (node->problem->classes)
        return score_by_entropy(node, left, min_score, scratch);
    if (node->absolute)
        return (split_score){.value =
                                 node->absolute->errors[0] - node->absolute->errors[left->rows]};
    const bool poisson = node->problem->options.criterion == ACCEL_POISSON;
    return (split_score){.value =
                             poisson ? poisson_gain(node, left) : squared_error_gain(node, left)};
}

static double unsplit_score(const node_stats *node)
{
    return node->problem->classes ? -node->impurity * (double)node->total.weight : 0;
}

double gain_from_score(const node_stats *node, double score)
{
    return (score - unsplit_score(node)) * node->bound_per_gain;
}

double score_from_gain(const node_stats *node, double gain)
{
    return unsplit_score(node) + gain / node->bound_per_gain;
}

double split_improvement(const node_stats *node, split_score score, int64_t left_weight)
{
    const tree_problem *p = node->problem;
    if (!p->classes) {
        const double unit = p->options.criterion == ACCEL_SQUARED_ERROR
                                ? node->sum_unit / node->weight_unit * node->sum_unit
                                : node->sum_unit;
        return fmax(score.value, 0) * unit / (p->outputs * node->tree_weight);
    }
    const double total = (double)node->total.weight;
    const double right = (double)(node->total.weight - left_weight) / total * score.right_impurity;
    const double left = (double)left_weight / total * score.left_impurity;
    const double decrease = node->impurity - right - left;
    /* With rounded weights, a split that gains nothing must not look like a loss. */
    return node->weight / node->tree_weight *
           (node->integer_weights ? decrease : fmax(decrease, 0));
}

void side_values(const node_stats *node, const split_stats *left, double values[2])
{
    const tree_problem *p = node->problem;
    if (node->absolute) {
        for (int side = 0; side < 2; side++)
            values[side] = node->absolute->medians[side][left->rows];
        return;
    }
    values[0] = (double)left->sums[0] / (double)left->weight;
    values[1] =
        (double)(node->total.sums[0] - left->sums[0]) / (double)(node->total.weight - left->weight);
    for (int side = 0; !p->classes && side < 2; side++) {
        values[side] *= node->sum_unit / node->weight_unit;
        if (p->options.criterion != ACCEL_POISSON)
            values[side] = node->summaries->origin + (node->summaries->offset + values[side]);
    }
}
