/* The float64 definitions of impurity and of a split's score. The class criteria keep
 * scikit-learn's order of operations, because rounding decides which of two equally good splits it
 * takes. */
#ifndef ACCEL_EXACT_TREES_CRITERIA_H
#define ACCEL_EXACT_TREES_CRITERIA_H

#include "libaccel/algorithms/exact_trees/node_stats.h"

#include <float.h>
#include <math.h>

/* Poisson takes a sum this small for zero, which no side may have. */
#define POISSON_ZERO (10 * DBL_EPSILON)

typedef struct verdict {
    double score; /* higher is better; minus infinity for a split that is not allowed */
    double left_impurity, right_impurity; /* for the class criteria */
} verdict;

/* `weights` is by slot. */
double class_impurity(const ledger *l, const double *weights, double total);

/* A split that is surely worse than `bar` may be given minus infinity. `scratch` holds two numbers
 * for each slot. */
verdict judge_split(const ledger *l, const tally *left, double bar, double *scratch);

/* The same for gini with one output, from each side's sum of its classes' squared weights. */
verdict judge_by_squares(const ledger *l, const tally *left, double left_squares,
                         double right_squares);

/* What a score gains on the unsplit node, as a screen measures it, and the inverse. */
double screened_gain(const ledger *l, double score);
double score_with_gain(const ledger *l, double gain);

/* The fall in the whole tree's mean impurity. */
double split_improvement(const ledger *l, verdict v, int64_t left_weight);

/* The first value of the left side and of the right, which monotonic constraints apply to. */
void side_values(const ledger *l, const tally *left, double values[2]);

#endif
