/* Points in float64, and the distances from rows to them that define k-means. */
#ifndef ACCEL_CENTRES_H
#define ACCEL_CENTRES_H

#include "libaccel/exact_sum.h"
#include "libaccel/kernels.h"

typedef struct centres {
    int64_t count, columns;
    double *values;
    centre_norms *norms;      /* kept only for use with sparse rows, like the next */
    exact_sum *exact_squares; /* null where there are too few rows to repay them */
} centres;

/* Room for `count` centres of rows like X's. Check the arena afterwards. */
centres centres_create(arena *memory, const table *X, int64_t count);

/* The same, over contiguous float64 values that the caller keeps. */
centres centres_around(arena *memory, const table *X, int64_t count, double *values);

static inline double *centre_at(const centres *c, int64_t index)
{
    return c->values + index * c->columns;
}

/* Call after writing to a centre. */
void centres_refresh(const centres *c, int64_t index);

/* The sparse_roots() kernel follows the same steps. */
double sparse_distance(const table *X, int64_t row, const centres *c, int64_t index);

/* Squared. */
static inline double centres_distance(const job *j, const table *X, int64_t row, const centres *c,
                                      int64_t index)
{
    if (X->row_starts)
        return sparse_distance(X, row, c, index);
    return kernels_for(j, X->type)->distance(table_row(X, row), centre_at(c, index), X->columns);
}

/* The lowest of the centres at the least distance from a row. */
nearest_two centres_nearest(const job *j, const table *X, int64_t row, const centres *c);

/* The weighted squared distances from rows to their centres (to centre 0 if `labels` is null),
 * summed over all shards. */
accel_status centres_inertia(job *j, const table *X, const row_weights *weights, const centres *c,
                             const int32_t *labels, double *inertia);

#endif
