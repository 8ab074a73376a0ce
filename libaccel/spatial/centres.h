/* Cluster centres in float64, and the squared distances from rows to them that define k-means'
 * results. */
#ifndef ACCEL_SPATIAL_CENTRES_H
#define ACCEL_SPATIAL_CENTRES_H

#include "libaccel/core/exact_sum.h"
#include "libaccel/spatial/typed_kernels.h"

typedef struct centres {
    int64_t count, columns;
    double *values;
    centre_norms *norms;      /* for each centre; null unless the rows are sparse */
    exact_sum *exact_squares; /* for each centre; null unless the rows are sparse and many */
    const table *in_place;    /* if not null, the caller's centres, used instead of `values` */
} centres;

/* Allocates `count` zeroed centres for rows like X's. Check the arena afterwards. */
centres centres_create(arena *memory, const table *X, int64_t count);

/* As centres_create(), but uses contiguous float64 values that the caller owns. */
centres centres_wrap(arena *memory, const table *X, int64_t count, double *values);

static inline double *centre_at(const centres *c, int64_t index)
{
    return c->values + index * c->columns;
}

/* Makes `c` from the caller's validated centres, and refreshes each. They are copied unless they
 * are already contiguous float64. */
accel_status centres_load(job *j, arena *memory, const table *X, const table *given, centres *c);

/* Refers to the caller's centres without copying them, for computing distances only. Dense rows
 * must have the centres' type. With sparse rows, each centre must be refreshed, and then be used by
 * one thread at a time, because the first distance that needs its rarely used norms computes them.
 * Check the arena afterwards. */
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

/* Recomputes the norms that sparse rows need. Call it after writing to a centre. */
void centres_refresh(const centres *c, int64_t index);

/* Makes a centre a copy of a sparse row, and refreshes it, in time for the entries alone. The
 * centre must be a copy of `old_row`, or all zeros if that is negative. */
void centres_replace_row(const centres *c, int64_t index, const table *X, int64_t old_row,
                         int64_t row);

/* The squared distance from a sparse row to a centre. The sparse_transform() kernel must follow the
 * same steps, to give the same bits. */
double sparse_distance(const table *X, int64_t row, const centres *c, int64_t index);

/* The squared distance from a dense or sparse row to a centre. */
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

/* Finds a row's nearest centre by computing every distance. Ties go to the lowest index. */
nearest_two centres_nearest(const job *j, const table *X, int64_t row, const centres *c);

/* The weighted squared distances from rows to their centres (to centre 0 if `labels` is null),
 * summed over all shards. */
accel_status centres_inertia(job *j, const table *X, const row_weights *weights, const centres *c,
                             const int32_t *labels, double *inertia);

#endif
