/* The distance matrix of input that has no points, one row at a time: precomputed distances, dense
 * or as a graph, and sparse rows. */
#ifndef ACCEL_SPATIAL_DISTANCE_ROWS_H
#define ACCEL_SPATIAL_DISTANCE_ROWS_H

#include "libaccel/spatial/point_kernels.h"
#include "libaccel/spatial/sparse_metric.h"

typedef struct distance_rows {
    const metric *metric;
    double *buffers; /* a row for each thread, `buffer_size` apart */
    int64_t buffer_size;
    /* For sparse rows only. */
    sparse_row *rows;
    double *sizes, *factors;
    table by_column;
} distance_rows;

typedef struct distance_row {
    const double *values;   /* each within ESTIMATE_ERROR */
    const int32_t *indices; /* for a graph; null if there is a value for every row */
    int64_t count;
} distance_row;

static inline bool metric_has_points(const metric *m)
{
    return !m->X->row_starts && m->kind != ACCEL_PRECOMPUTED;
}

/* `m` is as from metric_define(), and the result refers to it. */
accel_status distance_rows_create(distance_rows *d, job *j, arena *memory, const metric *m);

/* The result lasts until that worker's next call. */
distance_row distance_rows_read(const distance_rows *d, int64_t row, int worker);

static inline int32_t distance_row_index(distance_row r, int64_t entry)
{
    return r.indices ? r.indices[entry] : (int32_t)entry;
}

/* The exact reduced distance between two rows, given the value that was read for them. */
static inline double distance_rows_reduced(const distance_rows *d, int64_t row, int64_t other,
                                           double value)
{
    return d->rows ? sparse_reduced(d->metric, &d->rows[row], &d->rows[other]) : value;
}

#endif
