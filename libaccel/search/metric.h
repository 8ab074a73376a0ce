/* "Within eps" for each metric: its float64 definition, and the images that approximate it. */
#ifndef ACCEL_METRIC_H
#define ACCEL_METRIC_H

#include "libaccel/kernels.h"

typedef struct metric {
    const table *X;
    const typed_kernels *kernels, *point_kernels; /* for X's type, and for float64 */
    float relative;                               /* the error of a distance between images */
    accel_metric kind;
    double power;
    double unit;  /* multiplies differences where eps^power would leave float64's range; else 1 */
    double limit; /* what the definition's sum is compared with */
    /* For each row. Cosine: a power of two that keeps its squares in range, and its squared norm
     * when so scaled. Haversine: the cosine of its latitude. */
    double *row_units, *row_squares, *row_cosines;

    /* Under `norm`, rows within `inner` of each other before rounding to images are neighbours,
     * and rows beyond `outer` are not. Cosine and haversine are chords between unit vectors. */
    filter_norm norm;
    int64_t width;
    frame frame;
    double inner, outer;
    /* The same for rough_distance(), squared, and its power of two; 0 where it does not apply. */
    double rough_unit, rough_inner, rough_outer;
} metric;

accel_status metric_create(metric *m, job *j, arena *memory, const table *X, accel_metric kind,
                           double p, double eps);

/* The definition, for two different rows. */
bool metric_neighbours(const metric *m, int64_t a, int64_t b);

/* Writes a row's image, and returns its norm; or -1 if the row is known to have no neighbours. */
float metric_embed(const metric *m, int64_t row, float *image);

/* The limits of radius_queries, for an image of this norm. */
void metric_limits(const metric *m, float norm, float *inner, float *outer);

#endif
