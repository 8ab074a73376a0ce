/* The k-means drivers. Arguments are as in the public header, with X already checked. */
#ifndef ACCEL_KMEANS_KMEANS_H
#define ACCEL_KMEANS_KMEANS_H

#include "libaccel/core/table.h"

/* With shards, `labels` and the options' weights cover this shard's rows; all else is global. */
accel_status kmeans_fit(job *j, const table *X, const accel_kmeans_options *options, void *centers,
                        int32_t *labels, accel_kmeans_summary *summary);
accel_status kmeans_predict(job *j, const table *X, const accel_matrix *centers,
                            const double *weights, int32_t *labels, double *inertia);
accel_status kmeans_transform(job *j, const table *X, const accel_matrix *centers, void *distances);

#endif
