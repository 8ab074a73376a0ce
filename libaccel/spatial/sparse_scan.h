/* Estimates of a sparse row's squared distance to every centre, as |x|^2 - 2 x.c + |c|^2. */
#ifndef ACCEL_SPATIAL_SPARSE_SCAN_H
#define ACCEL_SPATIAL_SPARSE_SCAN_H

#include "libaccel/spatial/centres.h"

typedef struct sparse_scan {
    job *job;
    const table *X;
    const centres *centres;
    int64_t step;             /* for job_parallel() over the rows */
    transposed_centres lanes; /* `by_column` is null if X has too few entries to need it */
    double *estimates;        /* for each worker */
} sparse_scan;

/* Prepares to compare X's rows with `count` centres. */
accel_status sparse_scan_create(sparse_scan *scan, job *j, arena *memory, const table *X,
                                int64_t count);
/* Sets the centres. Call it again whenever they change. */
accel_status sparse_scan_load(sparse_scan *scan, const centres *c);

/* Returns a row's estimate for each centre, valid until this worker's next call. Sets `*squares` to
 * the row's squared norm. */
const double *sparse_scan_row(const sparse_scan *scan, int64_t row, int worker, double *squares);

static inline double *sparse_scan_scratch(const sparse_scan *scan, int worker)
{
    return scan->estimates + worker * scan->lanes.width;
}

/* An estimate and sparse_distance() differ by less than this times |x|^2 + |c|^2, plus a floor
 * that covers underflow. */
#define SPARSE_SCAN_FLOOR 0x1p-1000
static inline double sparse_error(const table *X)
{
    return (double)(X->columns + 8) * 0x1p-49;
}

/* ---- A few centres at a time, without transposing them ---- */

enum {
    SPARSE_GROUP = 4
};

/* Whether X has so few entries that transposing the centres would cost more than it saves. */
static inline bool sparse_rows_are_few(const table *X)
{
    return X->row_starts[X->rows] + 4 * X->rows <= 4 * X->columns;
}

/* The cost of refreshing one centre and comparing it with every row, for step_for_cost(). */
static inline int64_t sparse_centre_cost(const table *X)
{
    return X->columns / 2 + X->row_starts[X->rows] + 4 * X->rows;
}

/* Each row's squared norm. Null if the arena has failed. */
double *sparse_row_squares(arena *memory, const table *X);

/* Writes a row's estimates for 1 to SPARSE_GROUP centres from `first` on. They equal
 * sparse_scan_row()'s to the bit. */
void sparse_group_estimates(const table *X, int64_t row, double squares, const centres *c,
                            int64_t first, int64_t count, double *estimates);

#endif
