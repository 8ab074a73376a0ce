/* The driver of exact-split training, for single trees, forests and gradient boosting. */
#ifndef ACCEL_EXACT_TREES_FIT_H
#define ACCEL_EXACT_TREES_FIT_H

#include "libaccel/algorithms/exact_trees/problem.h"

/* As accel_forest_fit(), for a checked X and complete options. `X.columns` holds the ranks of
 * `options->columns`, or is null. */
accel_status forest_fit(job *j, training_rows X, const accel_matrix *y,
                        const accel_forest_options *options, accel_forest **forest);

#endif
