/* Projects wide Euclidean data on its leading principal directions. A projection shortens every
 * distance, so it can reject pairs cheaply, but never accept them. */
#ifndef ACCEL_SPATIAL_PROJECTION_H
#define ACCEL_SPATIAL_PROJECTION_H

#include "libaccel/spatial/metric.h"

typedef struct projection {
    int64_t count;        /* 0 when a sample shows that projecting would not pay */
    float *directions;    /* [count][the metric's width] */
    double spectral_norm; /* the most by which the rounded directions lengthen a vector */
} projection;

/* Chooses the directions, if any: for searches out to 1 in normalized units if `fixed_radius`, and
 * else for nearest neighbours. */
accel_status projection_choose(projection *p, job *j, arena *memory, const metric *m,
                               bool fixed_radius);

/* Scratch for projection_apply(), in floats. */
int64_t projection_scratch(const metric *m);

/* Projects up to PANEL rows into coords[row][direction], and writes the normalized rows' norms. */
void projection_apply(const projection *p, const job *j, const metric *m, const int32_t *rows,
                      int count, float *coords, float *norms, float *scratch);

/* As metric_outer_limit(), for sums over projected coordinates. */
float projection_limit(const projection *p, const metric *m, float norm, double radius);

#endif
