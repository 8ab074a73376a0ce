/* The host's kernels that read rows of the caller's element type. There is one table for float32
 * and one for float64 (core/kernels.h); cpu/kernels/typed_*.c implement them. */
#ifndef ACCEL_SPATIAL_TYPED_KERNELS_H
#define ACCEL_SPATIAL_TYPED_KERNELS_H

#include "libaccel/core/binned_sum.h"
#include "libaccel/spatial/filter.h"

typedef struct nearest_two {
    int32_t index;
    double best, second; /* squared distances */
} nearest_two;

#define NEAREST_NONE ((nearest_two){0, INFINITY, INFINITY})

/* Updates the nearest two with one more centre. On a tie, the centre offered first stays
 * nearest. */
static inline void nearest_offer(nearest_two *found, int32_t index, double distance)
{
    const double runner_up = distance < found->best ? found->best : distance;
    found->second = runner_up < found->second ? runner_up : found->second;
    found->index = distance < found->best ? index : found->index;
    found->best = distance < found->best ? distance : found->best;
}

/* The norms of a centre that distances to sparse rows use. A column is *dominant* if it holds so
 * much of the squared norm, as a timestamp does, that subtracting it would leave little but
 * rounding error. The other columns are *minor*. */
typedef struct centre_norms {
    double squares, minor_squares;   /* over all columns, and over the minor ones */
    double nonzeros, dominant_count; /* counts of columns */
} centre_norms;

#define DOMINANT_FRACTION 0x1p-12

/* A sparse row's squared distance, found by subtracting from a sum of squares, keeps about 30
 * correct bits if it is at least this fraction of that sum. Each of the row's entries adds one
 * rounding error. */
static inline double cancellation_threshold(const table *X, int64_t row)
{
    return 0x1p-23 * (double)(X->row_starts[row + 1] - X->row_starts[row] + 8);
}

/* Centres stored by column, one in each lane, for sparse rows. Each array has `width` lanes, a
 * multiple of SPARSE_LANES. A padding lane acts as a centre that is far from every row. */
typedef struct transposed_centres {
    int64_t count, width;
    double *by_column; /* [column][lane] */
    double *squares, *minor_squares, *nonzeros, *dominant_count;
} transposed_centres;

typedef struct typed_kernels {
    /* The squared distance that defines k-means: column c of each whole block of eight goes to
     * partial sum c mod 8, those are added pairwise, and the last columns follow in order. */
    double (*distance)(const void *row, const double *centre, int64_t columns);
    /* As distance(), for a centre of the row's own type. */
    double (*row_distance)(const void *row, const void *centre, int64_t columns);
    /* Writes estimates of row_distance() as [row][centre], for rows [begin, end) and `count`
     * centres from `first` on. One is not finite if it overflows the type, or if a value is not
     * finite. */
    void (*estimate_distances)(const table *X, int64_t begin, int64_t end, const table *centres,
                               int64_t first, int64_t count, double *estimates);
    /* Finds the nearest two of `count` contiguous centres, by distance(). */
    nearest_two (*nearest)(const void *row, const double *centres, int64_t count, int64_t columns);
    /* Adds weight x row to binned sums, laid out as sums[bin][column]. */
    void (*accumulate)(const void *row, int64_t columns, double weight, const sum_bins *bins,
                       double *sums);
    /* Writes factor x row as a normalized row (filter.h), and returns that row's Euclidean norm. */
    float (*normalize)(const void *row, int64_t columns, double factor,
                       const row_transform *transform, float *normalized);
    /* |a_factor a - b_factor b|^2 in the element type, or a partial sum once that passes `limit`.
     */
    double (*rough_distance)(const void *a, double a_factor, const void *b, double b_factor,
                             int64_t columns, double limit);
    /* |factor x row - point|^2 in float64, in any order, or a partial sum past `limit`. */
    double (*point_distance)(const void *row, double factor, const double *point, int64_t columns,
                             double limit);
    /* Writes the Euclidean distances from rows [begin, end), at most MAX_TRANSFORM_ROWS, to up to
     * TRANSFORM_CENTRES centres from `first` on, adding columns in order. The centres may be of
     * either type. `distances` is the whole output, for all rows and centres. */
    void (*transform)(const table *X, int64_t begin, int64_t end, const table *centres,
                      int64_t first, void *distances);
    /* As nearest(), for each of rows [begin, end), which have under 16 columns. */
    void (*label_narrow)(const table *X, int64_t begin, int64_t end, const double *centres,
                         int64_t count, int32_t *labels);
    /* Writes |x|^2 - 2 x.c + |c|^2 for each lane, adding a row's entries in order. Returns |x|^2.
     */
    double (*sparse_estimates)(const table *X, int64_t row, const transposed_centres *c,
                               double *estimates);
    /* Labels each of rows [begin, end) with its nearest centre if the estimates decide it, and with
     * -1 if not. An estimate is taken to be within error x (|x|^2 + |c|^2) + floor. */
    void (*sparse_labels)(const table *X, int64_t begin, int64_t end, const transposed_centres *c,
                          double error, double floor, double *scratch, int32_t *labels);
    /* Writes a row's Euclidean distance to each centre: the square root of the estimate if that
     * passes cancellation_threshold(), or else of sparse_distance(). Returns false if some
     * distances need exact sums, and writes NaN for those. `scratch` holds `width` values. */
    bool (*sparse_transform)(const table *X, int64_t row, const transposed_centres *c,
                             double *scratch, void *distances);
} typed_kernels;

enum {
    TRANSFORM_CENTRES = 16,
    MAX_TRANSFORM_ROWS = 256,
    /* estimate_distances() takes this many centres at a time, and adds up this many bytes of a row
     * in the row's own type. */
    ESTIMATE_CENTRES = 4,
    ESTIMATE_BYTES = 4096,
    SPARSE_LANES = 8
};

/* An estimate differs from row_distance() by at most this fraction of itself, plus
 * estimate_floor(). The first term covers the sums in the row's type: a vector has at least 16
 * bytes, so a lane adds at most ESTIMATE_BYTES / 16 terms. The second covers the sums in
 * float64. */
static inline double estimate_relative_error(const table *X)
{
    const double rounding = X->type == ACCEL_FLOAT32 ? 0x1p-24 : 0x1p-53;
    return (ESTIMATE_BYTES / 16.0 + 32) * rounding + (double)(X->columns + 32) * 0x1p-52;
}

/* Covers underflow, even if subnormal numbers are flushed to zero. */
static inline double estimate_floor(const table *X)
{
    return (double)X->columns * (X->type == ACCEL_FLOAT32 ? 0x1p-120 : 0x1p-1016);
}

static inline const typed_kernels *kernels_for(const job *j, accel_type type)
{
    return type == ACCEL_FLOAT32 ? j->kernels->f32 : j->kernels->f64;
}

#endif
