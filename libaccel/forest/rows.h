/* Rows as trees see them: float32, one after another. */
#ifndef ACCEL_FOREST_ROWS_H
#define ACCEL_FOREST_ROWS_H

#include "libaccel/job.h"

typedef struct rounded_rows {
    const float *values;
    int64_t count, columns;
    bool missing, infinite; /* whether any value is */
} rounded_rows;

/* `room` holds (end - begin) x columns values, and is used unless X is already in that form. */
rounded_rows round_rows(const accel_matrix *X, int64_t begin, int64_t end, float *room);

/* Names the first value that rounds to infinity. */
accel_status reject_infinity(job *j, const accel_matrix *X);

#endif
