/* Predictions for rows that are too few to repay preparing the centres. Each centre is read once,
 * where it lies and in its own type, and is put to all the rows while it is in cache. */
#ifndef ACCEL_KMEANS_FEW_ROWS_H
#define ACCEL_KMEANS_FEW_ROWS_H

#include "libaccel/algorithms/kmeans/problem.h"

/* Whether this way is the faster, for centres of X's width. */
bool few_rows_suit(const job *j, const table *X, const table *centers);

/* As kmeans_predict(), for centres whose values have not been checked. If some value is not finite,
 * or is large enough that squares might overflow, it writes nothing and leaves `*done` false. */
accel_status few_rows_predict(const kmeans_problem *p, arena *memory, const table *centers,
                              int32_t *labels, double *inertia, bool *done);

#endif
