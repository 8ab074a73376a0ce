/* Wide Euclidean data, seen along its leading principal directions. A projection shortens every
 * distance, so it rules pairs out cheaply; it never rules one in. */
#ifndef ACCEL_PROJECTION_H
#define ACCEL_PROJECTION_H

#include "libaccel/search/metric.h"

typedef struct projection {
    int64_t count;     /* 0 when a sample shows that projecting would not pay */
    float *directions; /* [count][the metric's width] */
    double stretch;    /* the most by which the rounded directions lengthen a vector */
} projection;

accel_status projection_choose(projection *p, job *j, arena *memory, const metric *m);

/* Scratch for projection_apply(), in floats. */
int64_t projection_scratch(const metric *m);

/* Projects up to PANEL rows into keys[row][direction], and gives the norms of their images. */
void projection_apply(const projection *p, const job *j, const metric *m, const int32_t *rows,
                      int count, float *keys, float *norms, float *scratch);

/* radius_queries' outer limit among keys, for an image of this norm. */
float projection_limit(const projection *p, const metric *m, float norm);

#endif
