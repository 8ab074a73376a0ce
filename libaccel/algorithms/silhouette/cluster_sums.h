/* What the silhouette needs to know of each row's distances to the clusters, and the two ways to
 * find that for dense rows. */
#ifndef ACCEL_SILHOUETTE_CLUSTER_SUMS_H
#define ACCEL_SILHOUETTE_CLUSTER_SUMS_H

#include "libaccel/spatial/point_panels.h"

/* A row's position is its index once the rows are sorted by label. Clusters are numbered from 0,
 * and none is empty. Arrays over positions are padded to whole panels. */
typedef struct cluster_sums {
    job *job;
    int64_t rows;
    int32_t clusters;
    int32_t *order;  /* the row at each position */
    int32_t *labels; /* the cluster at each position */
    int32_t *starts; /* each cluster's first position, and then `rows` */
    double *own;     /* by position: the sum of the distances to the row's own cluster */
    double *nearest; /* by position: the least mean distance to another; it starts infinite */
} cluster_sums;

static inline int32_t cluster_size(const cluster_sums *s, int32_t cluster)
{
    return s->starts[cluster + 1] - s->starts[cluster];
}

/* Takes the sum of all the distances from a position to a cluster. */
static inline void take_cluster_sum(const cluster_sums *s, int64_t position, int32_t cluster,
                                    double sum)
{
    if (s->labels[position] == cluster)
        s->own[position] = sum;
    else
        s->nearest[position] = lesser_of(s->nearest[position], sum / cluster_size(s, cluster));
}

/* Measures each pair of rows once. */
accel_status sum_over_pairs(const cluster_sums *s, arena *memory, const point_panels *points);
/* For cosine: measures each row against each cluster's mean. */
accel_status sum_by_cluster_means(const cluster_sums *s, arena *memory, const point_panels *points);

#endif
