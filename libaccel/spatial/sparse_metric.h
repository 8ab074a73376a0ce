/* Distances between sparse rows. Each metric's reduced distance is
 *
 *     size(a) + size(b) - 2 x overlap(a, b),
 *
 * where the overlap sums a term over the columns that both rows have.
 *
 *     metric      size          term
 *     Euclidean   sum of a^2    a b
 *     Manhattan   sum of |a|    the lesser of |a| and |b|, if their signs agree
 *     cosine      1/2           a b, of the rows scaled to that size
 *
 * That form can cancel. The exact distance is therefore that of the dense rows, with two
 * exceptions that take the form above: rows with no column in common, and long rows for which it
 * loses at most four bits. */
#ifndef ACCEL_SPATIAL_SPARSE_METRIC_H
#define ACCEL_SPATIAL_SPARSE_METRIC_H

#include "libaccel/spatial/metric.h"

/* Whether sparse rows may have this metric. */
static inline bool metric_takes_sparse_rows(const metric *m)
{
    return m->kind != ACCEL_HAVERSINE && (m->norm == NORM_L1 || m->norm == NORM_L2);
}

/* One row of a CSR table, with the numbers that its distances need. */
typedef struct sparse_row {
    const void *values;
    const int32_t *indices;
    accel_type type;
    int32_t count;
    double size;
    double unit, squares; /* for cosine, as in a `metric`; otherwise 1 and 0 */
} sparse_row;

/* Refuses a table whose sizes could overflow. */
accel_status sparse_metric_check(job *j, const metric *m, const table *X);

sparse_row sparse_row_read(const metric *m, const table *X, int64_t row);

/* What multiplies a row's values before their terms are taken. */
static inline double sparse_row_factor(const sparse_row *row)
{
    return row->squares > 0 ? row->unit * sqrt(0.5 / row->squares) : 1;
}

static inline double overlap_term(filter_norm norm, double a, double b)
{
    if (norm == NORM_L2)
        return a * b;
    return lesser_of(fabs(a), greater_of(b * copysign(1, a), 0));
}

/* Returns the exact reduced distance. */
double sparse_reduced(const metric *m, const sparse_row *a, const sparse_row *b);

enum {
    SPARSE_BATCH = 4
};

/* Writes a row's values, times its unit, to their columns of `dense`. Or it writes zeros there. */
void sparse_row_scatter(const sparse_row *row, double *dense, bool zeros);
/* sparse_reduced() for several rows of one type. It is quicker, since `dense` has `a` scattered. */
void sparse_reduced_batch(const metric *m, const sparse_row *a, const double *dense,
                          const sparse_row *const others[SPARSE_BATCH], double *reduced);

#endif
