/* Distances between rows: each metric's float64 definition, and the images that approximate it.
 *
 * A definition gives a *reduced* distance, which orders pairs as the distance does and is cheaper:
 * the sum before its root, or the haversine of the angle. */
#ifndef ACCEL_SPATIAL_METRIC_H
#define ACCEL_SPATIAL_METRIC_H

#include "libaccel/spatial/panel_kernels.h"
#include "libaccel/spatial/typed_kernels.h"

/* Columns whose normalized values are given, and not computed from the frame; see gaps.h. */
typedef struct closed_columns {
    int64_t count;
    const int64_t *columns;
    float *values; /* [row][count] */
} closed_columns;

typedef struct metric {
    const table *X;
    const typed_kernels *kernels, *point_kernels; /* for X's type, and for float64 */
    const table_kernels *table_kernels;
    accel_metric kind;
    double power;
    /* For each row. Cosine: a power of two that keeps its squares in range, and its squared norm
     * when so scaled. Haversine: the cosine of its latitude. */
    double *row_units, *row_squares, *row_cosines;

    /* Images are compared under `norm`. Cosine and haversine are chords between unit vectors. */
    filter_norm norm;
    int64_t width;
    row_transform transform;
    float relative;     /* the error of a distance between images */
    double chord_error; /* how far the definition's own rounding can move a squared chord */
    double underflow;   /* a distance that the definition may round to zero */
    bool exiles_zero_rows;
    closed_columns closed; /* for X's own rows, so a metric that has any cannot be extended */
} metric;

accel_status metric_check(job *j, const table *X, accel_metric kind, double p);

/* Enough for metric_reduced() on any metric but cosine. It reads no row and has no frame. */
metric metric_define(const table *X, accel_metric kind, double p);

/* The frame's scale is a power of two near the inverse of the rows' spread. */
accel_status metric_create(metric *m, job *j, arena *memory, const table *X, accel_metric kind,
                           double p);

static inline double scale_for_spread(double spread)
{
    return ldexp(1, -ilogb(fmin(fmax(spread, 0x1p-900), 0x1p900)));
}

/* The same metric and frame, over other rows of the same width. */
accel_status metric_extend(metric *m, const metric *base, job *j, arena *memory, const table *X);

static inline bool metric_is_angular(const metric *m)
{
    return m->kind == ACCEL_COSINE || m->kind == ACCEL_HAVERSINE;
}

/* What makes a row a unit vector, for cosine; else 1. */
static inline double metric_factor(const metric *m, int64_t row)
{
    if (m->kind != ACCEL_COSINE)
        return 1;
    return m->row_squares[row] > 0 ? m->row_units[row] / sqrt(m->row_squares[row]) : 0;
}

/* Writes the `width` coordinates among which `norm` applies. */
void metric_point(const metric *m, int64_t row, double *out);

/* The definition, between a row of each table, or some value over `stop` if it is. Minkowski
 * differences are first multiplied by `unit`. */
double metric_reduced(const metric *m, int64_t row, const metric *other, int64_t other_row,
                      double unit, double stop);

/* The cosine distance, from the rows' product and the product of their squared norms. */
static inline double cosine_of_product(double product, double squares)
{
    /* Beside a row of zeros the product is 0. This form has no branch, so loops vectorize. */
    const double distance = 1 - product / sqrt(squares + (squares == 0));
    const double raised = distance > 0 ? distance : 0;
    return raised < 2 ? raised : 2;
}

/* Whether pairs are measured faster PAIRS at a time. */
static inline bool metric_prefers_pairs(const metric *m)
{
    return m->width >= 2 * PAIRS && m->norm != NORM_LP;
}

/* For such a metric, the definition between rows[i] and other_rows[i], for each i under PAIRS. */
void metric_reduced_pairs(const job *j, const metric *m, const int32_t *rows, const metric *other,
                          const int32_t *other_rows, double *reduced);

/* The largest reduced distance that counts as within a radius. */
double metric_reduce(const metric *m, double distance);
double metric_distance(const metric *m, double reduced);

/* For cosine and haversine, were there no rounding. */
static inline double metric_squared_chord(const metric *m, double reduced)
{
    return m->kind == ACCEL_COSINE ? 2 * fmin(reduced, 4) : 4 * fmin(reduced, 2);
}

/* No two points whose reduced distance is at most this lie farther apart under `norm`. */
double metric_reach(const metric *m, double reduced);

static inline double metric_image_reach(const metric *m, double reduced)
{
    return metric_reach(m, reduced) * m->transform.scale;
}

/* Writes a row's image, and returns its norm; or -1 for a zero row that is exiled. */
float metric_normalize(const metric *m, int64_t row, float *image);

/* Writes the images of PANEL rows as a panel, and their norms unless that is null. `scratch` holds
 * PANEL images. */
void metric_panel(const metric *m, const job *j, const int32_t *rows, float *panel, float *norms,
                  float *scratch);

/* From an image of this norm, no row within `reach`, in image units, has a computed sum above
 * this. */
float metric_outer_limit(const metric *m, float norm, double reach);

#endif
