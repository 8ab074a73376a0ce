/* Points in float64, and the distances from rows to them that define k-means. */
#ifndef ACCEL_SPATIAL_CENTRES_H
#define ACCEL_SPATIAL_CENTRES_H

#include "libaccel/core/exact_sum.h"
#include "libaccel/spatial/typed_kernels.h"

typedef struct centres {
    int64_t count, columns;
    double *values;
    centre_norms *norms;      /* kept only for use with sparse rows, like the next */
    exact_sum *exact_squares; /* null where there are too few rows to repay them */
    const table *in_place;    /* if not null, the caller's centres, which replace `values` */
} centres;

/* Room for `count` centres of rows like X's. Check the arena afterwards. */
centres centres_create(arena *memory, const table *X, int64_t count);

/* The same, over contiguous float64 values that the caller keeps. */
centres centres_around(arena *memory, const table *X, int64_t count, double *values);

static inline double *centre_at(const centres *c, int64_t index)
{
    return c->values + index * c->columns;
}

/* The caller's checked centres as float64, which are copied unless they already are, and refreshed.
 */
accel_status centres_load(job *j, arena *memory, const table *X, const table *given, centres *c);

/* The caller's centres, read where they lie, for distances alone. Dense rows must be of their type.
 * With sparse rows, each must be refreshed, and then be used by one thread at a time: its rarely
 * needed norms are left for the first distance that needs them. Check the arena afterwards. */
centres centres_in_place(arena *memory, const table *X, const table *given);

static inline accel_type centres_type(const centres *c)
{
    return c->in_place ? c->in_place->type : ACCEL_FLOAT64;
}

/* A centre's values, of centres_type(). */
static inline const void *centre_values(const centres *c, int64_t index)
{
    return c->in_place ? table_row(c->in_place, index) : centre_at(c, index);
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
    const typed_kernels *kernels = kernels_for(j, X->type);
    return c->in_place
               ? kernels->row_distance(table_row(X, row), centre_values(c, index), X->columns)
               : kernels->distance(table_row(X, row), centre_at(c, index), X->columns);
}

/* The lowest of the centres at the least distance from a row. */
nearest_two centres_nearest(const job *j, const table *X, int64_t row, const centres *c);

/* The weighted squared distances from rows to their centres (to centre 0 if `labels` is null),
 * summed over all shards. */
accel_status centres_inertia(job *j, const table *X, const row_weights *weights, const centres *c,
                             const int32_t *labels, double *inertia);

#endif
