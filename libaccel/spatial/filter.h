/* The float32 filter and its error bounds.
 *
 * Backends see *normalized rows*: each row minus an origin, times a scale, clamped and rounded to
 * float32. The bounds here turn a distance computed between normalized rows into an interval that
 * contains the float64 distance. If the interval does not decide a comparison, the host *refines*
 * it: it computes the distance in float64. */
#ifndef ACCEL_SPATIAL_FILTER_H
#define ACCEL_SPATIAL_FILTER_H

#include "libaccel/core/panel.h"
#include "libaccel/core/table.h"

#include <math.h>

/* Clamping brings no two rows farther apart, so it keeps lower bounds true. */
#define NORMALIZED_CLAMP 0x1p46F
/* A longer distance may involve a clamped row, and has no upper bound. */
#define FILTER_CEILING 0x1p44F
/* Covers underflow, also on devices that flush subnormal numbers to zero. */
#define FILTER_FLOOR 0x1p-45F
/* Rounding moves a normalized row y by at most 2^-24 |y|, and a row at distance t from it has a
 * norm of at most |y| + t. So the pair's error is under 2^-23 |y| plus a fraction of t: it depends
 * on one row's norm alone, and an outlier loosens no other row's bounds. */
#define FILTER_PER_NORM 0x1.1p-23F

typedef enum filter_norm {
    NORM_L2 = 0, /* sums of squares */
    NORM_L1 = 1,
    NORM_MAX = 2,
    NORM_LP = 3 /* sums of powers */
} filter_norm;

/* The relative error of a float32 sum of `columns` terms in any order, fused or not. It allows 32
 * more roundings, for normalizing, a device's square root and the bounds' own arithmetic. */
static inline float filter_relative_error(int64_t columns)
{
    return (float)expm1((double)(columns + 32) * 0x1p-24);
}

/* The absolute error of a distance from a normalized row of this norm. */
static inline float filter_slack(float norm)
{
    return FILTER_PER_NORM * norm + FILTER_FLOOR;
}

/* Bounds on a Euclidean distance, in normalized units, whose square was computed as `squared`. */
static inline float filter_lower(float squared, float relative, float slack)
{
    return sqrtf(squared) * (1 - relative) - slack;
}

static inline float filter_upper(float squared, float relative, float slack)
{
    const float bound = sqrtf(squared) * (1 + relative) + slack;
    return bound < FILTER_CEILING ? bound : INFINITY;
}

/* No pair within `distance` has a computed square above this. */
static inline float filter_max_square(float distance, float relative, float slack)
{
    const float radius = (distance + slack) * (1 + relative);
    return radius * radius;
}

/* Up to this width, Euclidean kernels sum squared differences, which is more precise. Wider rows
 * use dot products, which is faster. */
enum {
    DIRECT_COLUMNS = 12
};

/* The factor that shrinks (*deflates*) squared norms so that |y|^2 - 2 y.c + |c|^2 becomes a lower
 * bound. Rounding moves that sum by under `relative` x 2 (|y|^2 + |c|^2), and this takes as much
 * off the two squares. So the bound's slack depends on its own pair alone. */
static inline float deflation(float relative)
{
    return 1 - 2 * relative;
}

/* A normalized row is (row - origin) x scale. */
typedef struct row_transform {
    double *origin;
    double scale;
} row_transform;

enum {
    ORIGIN_SAMPLE = 15
};

/* Reads row `row` as float64. */
typedef void (*row_reader)(const void *source, int64_t row, double *out);

/* Sets `origin` to the column medians of a sample, which lie near the bulk of the data whatever its
 * outliers. */
accel_status row_transform_find_origin(job *j, row_reader read, const void *source, int64_t rows,
                                       int64_t columns, double *origin);

/* Chooses a transform for Euclidean distances among a dense table's rows and other points with
 * values up to `magnitude`. */
accel_status row_transform_for_table(job *j, arena *memory, const table *X, double magnitude,
                                     row_transform *out);

#endif
