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

/* These take no shards. */
accel_status kmeans_plusplus(job *j, const table *X, const accel_kmeans_options *options,
                             int64_t *rows);
accel_status bisecting_fit(job *j, const table *X, const accel_kmeans_options *options,
                           accel_bisecting_strategy strategy, void *centers, int32_t *labels,
                           double *inertia);
accel_status minibatch_fit(job *j, const table *X, const accel_minibatch_options *options,
                           void *centers, int32_t *labels, double *inertia);
accel_status minibatch_step(job *j, const table *X, const double *weights, int64_t clusters,
                            void *centers, double *counts, double *inertia);

/* Views contiguous centres that have X's type and width. */
static inline accel_matrix centers_view(const table *X, const void *centers, int64_t clusters)
{
    return X->type == ACCEL_FLOAT32 ? accel_matrix_f32(centers, clusters, X->columns)
                                    : accel_matrix_f64(centers, clusters, X->columns);
}

#endif
