/* Distances between rows: each metric's *exact* distance, which is its definition in float64, and
 * the normalized rows that approximate it.
 *
 * Searches compare *reduced* distances, which order pairs as the distance does and are cheaper: the
 * sum before its root, or the haversine of the angle. */
#ifndef ACCEL_SPATIAL_METRIC_H
#define ACCEL_SPATIAL_METRIC_H

#include "libaccel/spatial/panel_kernels.h"
#include "libaccel/spatial/typed_kernels.h"

/* Columns whose gaps DBSCAN has closed. Their normalized values are stored, and not computed by the
 * transform; see gaps.h. */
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
    /* For each row. Cosine sets the first two: the row's *unit*, a power of two that it is
     * multiplied by to keep its squares in range, and its squared norm when so scaled. Haversine
     * sets the third: the cosine of the row's latitude. */
    double *row_units, *row_squares, *row_cosines;

    /* Normalized rows have `width` columns, and are compared under `norm`. For cosine and haversine
     * they are unit vectors, and the filter sees the chord between them. */
    filter_norm norm;
    int64_t width;
    row_transform transform;
    float relative;     /* the relative error of a distance between normalized rows */
    double chord_error; /* how far the exact distance's rounding can move a squared chord */
    double underflow;   /* a distance that may round to zero in float64 */
    /* For cosine: rows of zeros are moved away from all others, and their norm is given as -1. */
    bool isolates_zero_rows;
    closed_columns closed; /* for X's own rows, so a metric that has any cannot be extended */
} metric;

/* Rejects an unknown metric, a bad `p`, or a width that the metric cannot take. */
accel_status metric_check(job *j, const table *X, accel_metric kind, double p);

/* Returns a metric with no transform, without reading any row. That is enough for metric_reduced(),
 * except for cosine. A precomputed distance is its own reduced distance. */
metric metric_define(const table *X, accel_metric kind, double p);

/* Makes a complete metric. Its transform's scale is a power of two near the inverse of the rows'
 * spread. */
accel_status metric_create(metric *m, job *j, arena *memory, const table *X, accel_metric kind,
                           double p);

/* The power of two that brings a row's largest magnitude to [1, 2), or a tiny one nearer to that.
 * A subnormal size gives 0, so the row counts as zeros: the inverse of its norm could overflow. */
double unit_for(double size);

/* A power of two near 1 / spread. */
static inline double scale_for_spread(double spread)
{
    return ldexp(1, -ilogb(fmin(fmax(spread, 0x1p-900), 0x1p900)));
}

/* Makes a metric with the kind and transform of `base`, over other rows of the same width. */
accel_status metric_extend(metric *m, const metric *base, job *j, arena *memory, const table *X);

static inline bool metric_is_angular(const metric *m)
{
    return m->kind == ACCEL_COSINE || m->kind == ACCEL_HAVERSINE;
}

/* For cosine, the factor that makes a row a unit vector; else 1. */
static inline double metric_factor(const metric *m, int64_t row)
{
    if (m->kind != ACCEL_COSINE)
        return 1;
    return m->row_squares[row] > 0 ? m->row_units[row] / sqrt(m->row_squares[row]) : 0;
}

/* Writes a row's `width` float64 coordinates, before the transform. For cosine and haversine they
 * are a unit vector. */
void metric_point(const metric *m, int64_t row, double *out);

/* Returns the exact reduced distance between a row of each table. If that is over `stop`, it may
 * return any value over `stop`. Minkowski differences are first multiplied by `unit`. */
double metric_reduced(const metric *m, int64_t row, const metric *other, int64_t other_row,
                      double unit, double stop);

/* The cosine distance, from the rows' product and the product of their squared norms. */
static inline double cosine_distance(double product, double squares)
{
    /* With a row of zeros the product is 0. This form has no branch, so loops vectorize. */
    const double distance = 1 - product / sqrt(squares + (squares == 0));
    const double raised = distance > 0 ? distance : 0;
    return raised < 2 ? raised : 2;
}

/* Whether metric_reduced_pairs() applies, and is faster than metric_reduced(). */
static inline bool metric_prefers_pairs(const metric *m)
{
    return m->width >= 2 * PAIRS && m->norm != NORM_LP;
}

/* Writes the exact reduced distance between rows[i] and other_rows[i], for each i under PAIRS. */
void metric_reduced_pairs(const job *j, const metric *m, const int32_t *rows, const metric *other,
                          const int32_t *other_rows, double *reduced);

/* Converts a radius to the largest reduced distance that counts as within it. */
double metric_reduce(const metric *m, double distance);
/* Converts a reduced distance to the distance. */
double metric_distance(const metric *m, double reduced);

/* The squared chord that a reduced cosine or haversine distance stands for, ignoring rounding. */
static inline double metric_squared_chord(const metric *m, double reduced)
{
    return m->kind == ACCEL_COSINE ? 2 * fmin(reduced, 4) : 4 * fmin(reduced, 2);
}

/* Turns a reduced distance into a radius under `norm`: no two points whose reduced distance is at
 * most `reduced` lie farther apart. */
double metric_norm_radius(const metric *m, double reduced);

/* The same, in normalized units. */
static inline double metric_normalized_radius(const metric *m, double reduced)
{
    return metric_norm_radius(m, reduced) * m->transform.scale;
}

/* Writes a normalized row, and returns its norm: the Euclidean one, or the 1-norm if `power` is
 * under 2. An isolated zero row gives -1. */
float metric_normalize(const metric *m, int64_t row, float *normalized);

/* Writes PANEL normalized rows as a panel, and their norms unless `norms` is null. `scratch` holds
 * PANEL normalized rows. */
void metric_panel(const metric *m, const job *j, const int32_t *rows, float *panel, float *norms,
                  float *scratch);

/* Returns the filter's limit for a query of this norm: no row within `radius` of it, in normalized
 * units, has a computed sum above that. */
float metric_outer_limit(const metric *m, float norm, double radius);

#endif
