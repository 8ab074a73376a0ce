/* The test of whether two rows of one table are within `eps` of each other. With one radius for all
 * rows, the float32 filter can accept pairs as well as reject them. */
#ifndef ACCEL_SPATIAL_RADIUS_PREDICATE_H
#define ACCEL_SPATIAL_RADIUS_PREDICATE_H

#include "libaccel/spatial/metric.h"

typedef struct radius_predicate {
    const metric *metric;
    double unit;  /* multiplies differences where eps^power would leave float64's range; else 1 */
    double limit; /* on the reduced distance */
    /* In normalized units, points within `inner` are neighbours, and those beyond 1 are not. */
    double inner;
    /* The power of two that scales rows for rough_distance(), and the limits on its result. All are
     * 0 where that quick test does not apply. */
    double rough_unit, rough_inner, rough_outer;
} radius_predicate;

/* Rejects an `eps` that is not positive and finite. */
accel_status radius_check(job *j, double eps);

/* Also rescales the metric's transform, so that the radius is 1 in normalized units. */
accel_status radius_predicate_create(radius_predicate *p, job *j, metric *m, double eps);

/* Whether two different rows are neighbours, by their exact distance. */
bool radius_predicate_holds(const radius_predicate *p, int64_t row, int64_t other);

/* Writes the limits of radius_queries, for a normalized row of this norm. */
void radius_predicate_limits(const radius_predicate *p, float norm, float *inner, float *outer);

#endif
