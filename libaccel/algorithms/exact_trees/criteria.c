#include "libaccel/algorithms/exact_trees/criteria.h"

#include "libaccel/algorithms/exact_trees/running_score.h"

static inline double gini(const ledger *l, const double *weights, double total)
{
    double impurity = 0;
    for (int32_t output = 0, slot = 0; output < l->problem->outputs; output++) {
        double squares = 0;
        for (; slot < l->output_ends[output]; slot++)
            squares += weights[slot] * weights[slot];
        impurity += 1 - squares / (total * total);
    }
    return impurity;
}

static double entropy(const ledger *l, const double *weights, double total)
{
    double impurity = 0;
    for (int32_t slot = 0; slot < l->slots; slot++)
        if (weights[slot] > 0 && weights[slot] != total) {
            const double share = weights[slot] / total;
            impurity -= share * (log(share) / M_LN2);
        }
    return impurity;
}

inline double class_impurity(const ledger *l, const double *weights, double total)
{
    const tree_problem *p = l->problem;
    const double sum =
        p->options.criterion == ACCEL_GINI ? gini(l, weights, total) : entropy(l, weights, total);
    return p->outputs == 1 ? sum : sum / p->outputs;
}

static verdict weigh_sides(const ledger *l, const tally *left, double left_impurity,
                           double right_impurity)
{
    const double right_weight = (double)(l->total.weight - left->weight);
    return (verdict){-right_weight * right_impurity - (double)left->weight * left_impurity,
                     left_impurity, right_impurity};
}

static inline double gini_of_squares(double squares, int64_t weight)
{
    return 1 - squares / ((double)weight * (double)weight);
}

verdict judge_by_squares(const ledger *l, const tally *left, double left_squares,
                         double right_squares)
{
    return weigh_sides(l, left, gini_of_squares(left_squares, left->weight),
                       gini_of_squares(right_squares, l->total.weight - left->weight));
}

/* Takes both sides in one loop, since each sum waits for its last addition. */
static verdict judge_by_gini(const ledger *l, const tally *left)
{
    const int32_t outputs = l->problem->outputs;
    double left_impurity = 0, right_impurity = 0;
    for (int32_t output = 0, slot = 0; output < outputs; output++) {
        double left_squares = 0, right_squares = 0;
        for (; slot < l->output_ends[output]; slot++) {
            const double here = (double)left->sums[slot];
            const double there = (double)(l->total.sums[slot] - left->sums[slot]);
            left_squares += here * here;
            right_squares += there * there;
        }
        left_impurity += gini_of_squares(left_squares, left->weight);
        right_impurity += gini_of_squares(right_squares, l->total.weight - left->weight);
    }
    return outputs == 1 ? weigh_sides(l, left, left_impurity, right_impurity)
                        : weigh_sides(l, left, left_impurity / outputs, right_impurity / outputs);
}

static verdict judge_by_entropy(const ledger *l, const tally *left, double bar, double *scratch)
{
    /* Whole weights find their logarithms in a table. */
    if (l->whole) {
        const estimate e = estimate_start(l, left, 0);
        if (estimate_falls_short(&e, l, left, bar))
            return (verdict){.score = -INFINITY};
    }
    double *lefts = scratch, *rights = scratch + l->slots;
    for (int32_t slot = 0; slot < l->slots; slot++) {
        lefts[slot] = (double)left->sums[slot];
        rights[slot] = (double)(l->total.sums[slot] - left->sums[slot]);
    }
    return weigh_sides(l, left, class_impurity(l, lefts, (double)left->weight),
                       class_impurity(l, rights, (double)(l->total.weight - left->weight)));
}

/* These two are gains, and give a split and its mirror image the same bits. */

static double squared_error_gain(const ledger *l, const tally *left)
{
    const double left_weight = (double)left->weight;
    const double right_weight = (double)(l->total.weight - left->weight);
    double squares = 0;
    for (int32_t slot = 0; slot < l->slots; slot++) {
        const double gap = (double)left->sums[slot] * right_weight -
                           (double)(l->total.sums[slot] - left->sums[slot]) * left_weight;
        squares += gap * gap;
    }
    return squares / (left_weight * right_weight * (double)l->total.weight);
}

static double poisson_gain(const ledger *l, const tally *left)
{
    const double left_weight = (double)left->weight;
    const double right_weight = (double)(l->total.weight - left->weight);
    double gain = 0;
    for (int32_t slot = 0; slot < l->slots; slot++) {
        const double left_sum = (double)left->sums[slot];
        const double right_sum = (double)(l->total.sums[slot] - left->sums[slot]);
        if (left_sum * l->sum_unit <= POISSON_ZERO || right_sum * l->sum_unit <= POISSON_ZERO)
            return -INFINITY;
        const double mean = (double)l->total.sums[slot] / (double)l->total.weight;
        gain += left_sum * log(left_sum / (left_weight * mean)) +
                right_sum * log(right_sum / (right_weight * mean));
    }
    return gain;
}

verdict judge_split(const ledger *l, const tally *left, double bar, double *scratch)
{
    if (l->problem->options.criterion == ACCEL_GINI)
        return judge_by_gini(l, left);
    if (l->problem->classes)
        return judge_by_entropy(l, left, bar, scratch);
    const bool poisson = l->problem->options.criterion == ACCEL_POISSON;
    return (verdict){.score = poisson ? poisson_gain(l, left) : squared_error_gain(l, left)};
}

static double unsplit_score(const ledger *l)
{
    return l->problem->classes ? -l->impurity * (double)l->total.weight : 0;
}

double screened_gain(const ledger *l, double score)
{
    return (score - unsplit_score(l)) * l->screen_per_gain;
}

double score_with_gain(const ledger *l, double gain)
{
    return unsplit_score(l) + gain / l->screen_per_gain;
}

double split_improvement(const ledger *l, verdict v, int64_t left_weight)
{
    const tree_problem *p = l->problem;
    if (!p->classes) {
        const double unit = p->options.criterion == ACCEL_POISSON
                                ? l->sum_unit
                                : l->sum_unit / l->weight_unit * l->sum_unit;
        return fmax(v.score, 0) * unit / (p->outputs * l->tree_weight);
    }
    const double total = (double)l->total.weight;
    const double right = (double)(l->total.weight - left_weight) / total * v.right_impurity;
    const double left = (double)left_weight / total * v.left_impurity;
    const double fall = l->impurity - right - left;
    /* With rounded weights, a split that gains nothing must not look like a loss. */
    return l->weight / l->tree_weight * (l->whole ? fall : fmax(fall, 0));
}

void side_values(const ledger *l, const tally *left, double values[2])
{
    const tree_problem *p = l->problem;
    values[0] = (double)left->sums[0] / (double)left->weight;
    values[1] =
        (double)(l->total.sums[0] - left->sums[0]) / (double)(l->total.weight - left->weight);
    for (int side = 0; !p->classes && side < 2; side++) {
        values[side] *= l->sum_unit / l->weight_unit;
        if (p->options.criterion != ACCEL_POISSON)
            values[side] = l->summaries->origin + (l->summaries->offset + values[side]);
    }
}
