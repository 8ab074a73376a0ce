/* The silhouette coefficient of each row. Arguments are as in accel.h, with the rows already
 * checked. */
#ifndef ACCEL_SILHOUETTE_SILHOUETTE_H
#define ACCEL_SILHOUETTE_SILHOUETTE_H

#include "libaccel/core/table.h"

accel_status silhouette_samples(job *j, const table *X, const int64_t *labels,
                                const accel_silhouette_options *options, double *samples);

#endif
