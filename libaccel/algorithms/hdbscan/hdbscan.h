/* HDBSCAN and the functions on its results. Arguments are as in accel.h, with the rows already
 * checked. */
#ifndef ACCEL_HDBSCAN_HDBSCAN_H
#define ACCEL_HDBSCAN_HDBSCAN_H

#include "libaccel/core/table.h"

accel_status hdbscan_fit(job *j, const table *X, const accel_hdbscan_options *options,
                         int64_t *labels, double *probabilities);
accel_status hdbscan_select(job *j, const accel_merge *linkage, int64_t rows,
                            const accel_hdbscan_options *options, int64_t *labels,
                            double *probabilities);
accel_status hdbscan_cut(job *j, const accel_merge *linkage, int64_t rows, double distance,
                         int64_t min_cluster_size, int64_t *labels);
accel_status hdbscan_centres(job *j, const table *X, const accel_hdbscan_options *options,
                             const int64_t *labels, const double *probabilities, int64_t clusters,
                             double *centroids, double *medoids);

#endif
