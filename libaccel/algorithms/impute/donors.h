/* The fitted rows as float64 panels, with NaN for missing values. They are in one fixed scrambled
 * order, so that ties do not favour the first rows of sorted data. */
#ifndef ACCEL_IMPUTE_DONORS_H
#define ACCEL_IMPUTE_DONORS_H

#include "libaccel/core/panel.h"
#include "libaccel/core/table.h"

/* Under this, no sum of squared differences overflows. */
#define MAX_IMPUTED_MAGNITUDE 1e140

typedef struct donors {
    int64_t columns, panels;
    double *values;      /* [panel][column][lane]; the unused lanes hold NaN */
    panel_mask *present; /* [panel][column]: the lanes that have a value */
    double *means;       /* of each column; NaN if it has no value */
} donors;

accel_status donors_create(donors *d, job *j, arena *memory, const accel_matrix *fitted);

/* Fails for the first value that is infinite or over MAX_IMPUTED_MAGNITUDE. One must exist. */
accel_status reject_large_value(job *j, const char *name, const accel_matrix *X);

static inline double donor_value(const donors *d, int64_t position, int64_t column)
{
    return d->values[(position / PANEL * d->columns + column) * PANEL + position % PANEL];
}

#endif
