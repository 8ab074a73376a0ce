/* Random trees and rows, and a reference traversal to check the library's predictions against. */
#ifndef TESTS_RANDOM_TREES_H
#define TESTS_RANDOM_TREES_H

#include <accel.h>

/* Gives `shape` its size and tree_count random trees of at most that many splits, with thresholds
 * in [0, 10). Their arrays may be written to. */
accel_ensemble random_ensemble(accel_ensemble shape, int64_t max_splits);

/* The same, with float64 splits. Every third feature has categories, which are multiples of 1/32,
 * and the others' thresholds are multiples of 10 / `thresholds`. */
accel_ensemble random_float64_ensemble(accel_ensemble shape, int64_t max_splits, int thresholds);

/* The same, with accel_categorical_nodes. Every other feature has 0 to 2^24 categories, as codes or
 * as values. About `hash_share` of the splits that could be by bitset are by hash; if that is 0, no
 * feature has over 256 categories. */
accel_ensemble random_categorical(accel_ensemble shape, int64_t max_splits, double hash_share);

/* Rows for such an ensemble: mostly its categories, and also NaN and numbers that are none. */
accel_matrix categorical_rows(const accel_ensemble *e, accel_type type, int64_t rows);

/* A node, read through the ensemble's layout. */
accel_categorical_node node_of(const accel_ensemble *e, int64_t tree, int64_t index);

/* The hash of an ACCEL_SPLIT_HASH. */
uint32_t lowbias32(uint32_t x);

/* Multiples of 1/32 in [0, 10), other numbers, NaN and infinity. */
accel_matrix edge_case_rows(accel_type type, int64_t rows, int64_t columns);

/* One tree on one feature, whose split at level d sends values up to d to a leaf of value d. */
accel_ensemble chain(int64_t depth);

int64_t node_width(const accel_ensemble *e);
int64_t row_width(const accel_ensemble *e);

/* Compares apply and predict, bit for bit, with the definition, on the context's target. */
void check_predictions(const accel_ensemble *e, const accel_matrix *X);
/* The same on the CPU and on the test device. */
void check_on_each_target(const accel_ensemble *e, const accel_matrix *X);

/* An accel_node_reader whose `user` is an array of accel_tree. */
double read_from_arrays(const void *user, int64_t tree, int64_t index, accel_node *node);

#endif
