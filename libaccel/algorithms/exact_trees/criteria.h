/* The float64 definitions of impurity and of a split's score. The class criteria keep
 * scikit-learn's order of operations, because rounding decides which of two equally good splits it
 * takes. */
#ifndef ACCEL_EXACT_TREES_CRITERIA_H
#define ACCEL_EXACT_TREES_CRITERIA_H

#include "libaccel/algorithms/exact_trees/node_stats.h"

#include <float.h>
#include <math.h>

/* Poisson treats a sum this small as zero, and allows no side with such a sum. */
#define POISSON_ZERO (10 * DBL_EPSILON)

typedef struct split_score {
    double value; /* higher is better; minus infinity for a split that is not allowed */
    double left_impurity, right_impurity; /* for the class criteria */
} split_score;

/* `weights` is by slot. */
double class_impurity(const node_stats *node, const double *weights, double total);

/* Scores a split. One that is certainly under `min_score` may be given minus infinity. `scratch`
 * holds two numbers for each slot. */
split_score score_split(const node_stats *node, const split_stats *left, double min_score,
                        double *scratch);

/* The same for gini with one output, from each side's sum of its classes' squared weights. */
split_score score_by_squares(const node_stats *node, const split_stats *left, double left_squares,
                             double right_squares);

/* Converts a score to its gain over the unsplit node, in the units of the gain bounds, and back. */
double gain_from_score(const node_stats *node, double score);
double score_from_gain(const node_stats *node, double gain);

/* The decrease in the whole tree's mean impurity: scikit-learn's impurity improvement. */
double split_improvement(const node_stats *node, split_score score, int64_t left_weight);

/* The first value of the left side and of the right, which monotonic constraints apply to. */
void side_values(const node_stats *node, const split_stats *left, double values[2]);

#endif
