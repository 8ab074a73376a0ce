/* Random trees, and a plain walk to check the library's against. */
#ifndef TESTS_GROVE_H
#define TESTS_GROVE_H

#include <accel.h>

/* Gives `shape` its size and tree_count random trees of at most that many splits, with thresholds
 * in [0, 10). Their arrays may be written to. */
accel_ensemble random_ensemble(accel_ensemble shape, int64_t most_splits);

/* The same, unrounded. Every third feature has categories, which are multiples of 1/32, and the
 * others' thresholds are multiples of 10 / `edges`. */
accel_ensemble random_unrounded(accel_ensemble shape, int64_t most_splits, int edges);

/* Multiples of 1/32 in [0, 10), other numbers, NaN and infinity. */
accel_matrix awkward_rows(accel_type type, int64_t rows, int64_t columns);

/* One tree on one feature, whose split at level d sends values up to d to a leaf of value d. */
accel_ensemble chain(int64_t depth);

int64_t node_width(const accel_ensemble *e);
int64_t row_width(const accel_ensemble *e);

/* Compares apply and predict, bit for bit, with the definition, on the context's target. */
void check_predictions(const accel_ensemble *e, const accel_matrix *X);

#endif
