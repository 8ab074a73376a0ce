/* "Within eps" among one table's rows. With one radius for all, float32 can also rule pairs in. */
#ifndef ACCEL_SPATIAL_RADIUS_PREDICATE_H
#define ACCEL_SPATIAL_RADIUS_PREDICATE_H

#include "libaccel/spatial/metric.h"

typedef struct ball {
    const metric *metric;
    double unit;  /* multiplies differences where eps^power would leave float64's range; else 1 */
    double limit; /* on the reduced distance */
    /* In image units, points within `inner` are neighbours, and those beyond 1 are not. */
    double inner;
    /* Limits on rough_distance(), and its power of two; 0 where it does not apply. */
    double rough_unit, rough_inner, rough_outer;
} ball;

/* Rescales the metric's frame to the radius. */
accel_status ball_create(ball *b, job *j, metric *m, double eps);

/* The definition, for two different rows. */
bool ball_holds(const ball *b, int64_t row, int64_t other);

/* The limits of radius_queries, for an image of this norm. */
void ball_limits(const ball *b, float norm, float *inner, float *outer);

#endif
