/* Prediction for so few rows that normalizing the centres would cost more than it saves. Each
 * centre is read once, in place and in its own type, and is compared with all the rows while it is
 * in cache. */
#ifndef ACCEL_KMEANS_FEW_ROWS_H
#define ACCEL_KMEANS_FEW_ROWS_H

#include "libaccel/algorithms/kmeans/problem.h"

/* Whether few_rows_predict() applies, and is faster than the backend. `centers` has X's width. */
bool few_rows_is_faster(const job *j, const table *X, const table *centers);

/* As kmeans_predict(), for centres whose values have not been checked. If some value is not finite,
 * or is large enough that squares might overflow, it writes nothing and leaves `*done` false. */
accel_status few_rows_predict(const kmeans_problem *p, arena *memory, const table *centers,
                              int32_t *labels, double *inertia, bool *done);

#endif
