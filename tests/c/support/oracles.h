/* Each algorithm straight from its float64 definition, with nothing skipped. */
#ifndef TESTS_ORACLES_H
#define TESTS_ORACLES_H

#include <accel.h>

size_t type_size(accel_type type);
double value_at(const accel_matrix *X, int64_t row, int64_t column);
double squared_distance(const accel_matrix *A, int64_t a, const accel_matrix *B, int64_t b);

/* Returns the inertia. `weights` may be null, here and below. */
double oracle_assign(const accel_matrix *X, const accel_matrix *centers, const double *weights,
                     int32_t *labels);

/* Moves `centers` until no label changes, and returns the iterations. No cluster may fall empty. */
int64_t oracle_lloyd(const accel_matrix *X, const double *weights, int64_t clusters,
                     double *centers);

void oracle_dbscan(const accel_matrix *X, const accel_dbscan_options *options, int64_t *labels,
                   uint8_t *is_core);

#endif
