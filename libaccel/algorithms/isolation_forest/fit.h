/* Isolation forests (Liu, Ting and Zhou): extra trees on small samples, scored by path length. */
#ifndef ACCEL_ISOLATION_FOREST_FIT_H
#define ACCEL_ISOLATION_FOREST_FIT_H

#include "libaccel/algorithms/exact_trees/problem.h"

/* As accel_isolation_forest_fit(), for a checked X, which is dense or CSR. */
accel_status isolation_forest_fit(job *j, training_rows X, const accel_isolation_options *options,
                                  accel_forest **forest);

#endif
