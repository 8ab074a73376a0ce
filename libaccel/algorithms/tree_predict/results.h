/* From leaves to what the caller asked for. */
#ifndef ACCEL_TREE_PREDICT_RESULTS_H
#define ACCEL_TREE_PREDICT_RESULTS_H

#include "libaccel/algorithms/tree_predict/predict.h"

typedef struct results {
    prediction asked;
    int64_t width; /* the values of a row */
    double *sums;  /* null if only leaves are asked for */
} results;

/* Rows are started, then take each tree in order, and then are finished. */
void results_start(const results *r, int64_t begin, int64_t end);
/* `values` has those of each of the tree's nodes. */
void results_take(const results *r, int64_t tree, const double *values, int64_t first_row,
                  int64_t count, const int32_t *leaves);
/* For a tree whose nodes have one value, with the value of each row's leaf. */
void results_take_valued(const results *r, int64_t tree, const double *row_values,
                         int64_t first_row, int64_t count, const int32_t *leaves);
void results_finish(const results *r, int64_t begin, int64_t end);

#endif
