/* Turning the leaves that rows reach into a call's outputs: sums, classes or leaf indices. */
#ifndef ACCEL_TREE_PREDICT_RESULTS_H
#define ACCEL_TREE_PREDICT_RESULTS_H

#include "libaccel/algorithms/tree_predict/predict.h"

typedef struct results {
    prediction request;
    int64_t width; /* values for each row */
    double *sums;  /* null if only leaves are asked for */
} results;

/* For each range of rows, call results_start(), add every tree in order, then results_finish(). */
void results_start(const results *r, int64_t begin, int64_t end);
/* Adds one tree's leaves. `values` is indexed by node. */
void results_add_tree(const results *r, int64_t tree, const double *values, int64_t first_row,
                      int64_t count, const int32_t *leaves);
/* The same for a tree with one value for each node, given the leaves' values indexed by row. */
void results_add_row_values(const results *r, int64_t tree, const double *row_values,
                            int64_t first_row, int64_t count, const int32_t *leaves);
void results_finish(const results *r, int64_t begin, int64_t end);

#endif
