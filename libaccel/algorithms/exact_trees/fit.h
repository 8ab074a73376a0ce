/* The driver of exact-split training, for single trees, forests and gradient boosting. */
#ifndef ACCEL_EXACT_TREES_FIT_H
#define ACCEL_EXACT_TREES_FIT_H

#include "libaccel/algorithms/exact_trees/columns.h"

/* As accel_forest_fit(), for a checked view and complete options. `columns` holds the ranks of
 * `options->columns`, or is null. */
accel_status forest_fit(job *j, const accel_matrix *X, const ranked_columns *columns,
                        const accel_matrix *y, const accel_forest_options *options,
                        accel_forest **forest);

#endif
