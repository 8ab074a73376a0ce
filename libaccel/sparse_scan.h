/* Estimates of a sparse row's squared distance to every centre, as |x|^2 - 2 x.c + |c|^2. */
#ifndef ACCEL_SPARSE_SCAN_H
#define ACCEL_SPARSE_SCAN_H

#include "libaccel/centres.h"

typedef struct sparse_scan {
    job *job;
    const table *X;
    const centres *centres;
    int64_t step;       /* for job_parallel() over the rows */
    centre_lanes lanes; /* with no `by_column` when X has too few entries to repay it */
    double *estimates;  /* for each worker */
} sparse_scan;

accel_status sparse_scan_create(sparse_scan *scan, job *j, arena *memory, const table *X,
                                int64_t count);
accel_status sparse_scan_load(sparse_scan *scan, const centres *c);

/* The estimates last until this worker's next call. `*squares` is the row's squared norm. */
const double *sparse_scan_row(const sparse_scan *scan, int64_t row, int worker, double *squares);

static inline double *sparse_scan_scratch(const sparse_scan *scan, int worker)
{
    return scan->estimates + worker * scan->lanes.width;
}

/* An estimate and sparse_distance() differ by less than this times |x|^2 + |c|^2, plus a floor
 * that covers underflow. */
#define SPARSE_SCAN_FLOOR 0x1p-1000
static inline double sparse_scan_error(const sparse_scan *scan)
{
    return (double)(scan->X->columns + 8) * 0x1p-49;
}

#endif
