/* The host's distance kernels on rows of the caller's element type: a table of core/kernels.h. */
#ifndef ACCEL_SPATIAL_TYPED_KERNELS_H
#define ACCEL_SPATIAL_TYPED_KERNELS_H

#include "libaccel/core/binned_sum.h"
#include "libaccel/spatial/filter.h"

typedef struct nearest_two {
    int32_t index;
    double best, second; /* squared distances */
} nearest_two;

#define NEAREST_NONE ((nearest_two){0, INFINITY, INFINITY})

/* Of equals, the first offered stays the nearest. */
static inline void nearest_offer(nearest_two *found, int32_t index, double distance)
{
    const double loser = distance < found->best ? found->best : distance;
    found->second = loser < found->second ? loser : found->second;
    found->index = distance < found->best ? index : found->index;
    found->best = distance < found->best ? distance : found->best;
}

/* What a sparse row's distance needs to know of a centre. A column is *heavy* if it holds so much
 * of the squared norm, as a timestamp does, that subtracting it would leave little but rounding. */
typedef struct centre_norms {
    double squares, light_squares; /* of all columns, and of those that are not heavy */
    double nonzeros, heavies;      /* counts of columns */
} centre_norms;

#define HEAVY_SHARE 0x1p-12

/* A sparse row's squared distance, found by subtracting from a sum of squares, keeps some 30 bits
 * if it is at least this share of that sum. Each of the row's entries adds a rounding. */
static inline double surviving_share(const table *X, int64_t row)
{
    return 0x1p-23 * (double)(X->row_starts[row + 1] - X->row_starts[row] + 8);
}

/* Centres side by side, for sparse rows. Each array has `width` lanes, a multiple of SPARSE_LANES,
 * and a spare lane is a centre that is far from every row. */
typedef struct centre_lanes {
    int64_t count, width;
    double *by_column; /* [column][lane] */
    double *squares, *light_squares, *nonzeros, *heavies;
} centre_lanes;

/* Routines that read the caller's element type. */
typedef struct typed_kernels {
    /* The squared distance that defines k-means: column c of each whole block of eight goes to
     * partial sum c mod 8, those are added pairwise, and the last columns follow in order. */
    double (*distance)(const void *row, const double *centre, int64_t columns);
    /* The same, for a centre of the row's own type. */
    double (*row_distance)(const void *row, const void *centre, int64_t columns);
    /* Writes estimates of row_distance() as [row][centre], for rows [begin, end) and `count`
     * centres from `first` on. One is not finite if it overflows the type, or if a value is not
     * finite. */
    void (*estimate_distances)(const table *X, int64_t begin, int64_t end, const table *centres,
                               int64_t first, int64_t count, double *estimates);
    nearest_two (*nearest)(const void *row, const double *centres, int64_t count, int64_t columns);
    /* Adds weight x row to sums[slice][column]. */
    void (*accumulate)(const void *row, int64_t columns, double weight, const sum_bins *slices,
                       double *sums);
    /* Writes the image of factor x row, and returns its Euclidean norm. */
    float (*normalize)(const void *row, int64_t columns, double factor, const row_transform *f,
                       float *image);
    /* |a_factor a - b_factor b|^2 in the element type, or a partial sum once that passes `limit`.
     */
    double (*rough_distance)(const void *a, double a_factor, const void *b, double b_factor,
                             int64_t columns, double limit);
    /* |factor x row - point|^2 in float64, in any order, or a partial sum past `limit`. */
    double (*point_distance)(const void *row, double factor, const double *point, int64_t columns,
                             double limit);
    /* Writes the distances from rows [begin, end), at most MAX_TRANSFORM_ROWS, to up to STRIP
     * centres from `first` on, adding columns in order. The centres may be of either type.
     * `distances` has room for all rows and centres. */
    void (*transform)(const table *X, int64_t begin, int64_t end, const table *centres,
                      int64_t first, void *distances);
    /* As nearest(), for each of rows [begin, end), which have under 16 columns. */
    void (*label_narrow)(const table *X, int64_t begin, int64_t end, const double *centres,
                         int64_t count, int32_t *labels);
    /* Writes |x|^2 - 2 x.c + |c|^2 for each lane, adding a row's entries in order. Returns |x|^2.
     */
    double (*sparse_estimates)(const table *X, int64_t row, const centre_lanes *c,
                               double *estimates);
    /* Labels each of rows [begin, end) with the one centre whose estimate, give or take `error`
     * times |x|^2 + |c|^2 and then `floor`, could be the least; or with -1, if several could. */
    void (*sparse_labels)(const table *X, int64_t begin, int64_t end, const centre_lanes *c,
                          double error, double floor, double *scratch, int32_t *labels);
    /* Writes a row's distances: an estimate's root if that survives, or else sparse_distance()'s.
     * False if some need exact sums; those are NaN. `scratch` holds a lane for each centre. */
    bool (*sparse_roots)(const table *X, int64_t row, const centre_lanes *c, double *scratch,
                         void *distances);
} typed_kernels;

enum {
    STRIP = 16,
    MAX_TRANSFORM_ROWS = 256,
    /* estimate_distances() takes this many centres at a time, and adds up this many bytes of a row
     * in the row's own type. */
    ESTIMATE_CENTRES = 4,
    ESTIMATE_BYTES = 4096,
    SPARSE_LANES = 8
};

/* An estimate differs from row_distance() by at most this share of itself, plus the floor. Each
 * lane of a vector, of 16 bytes or more, adds a term of its own for each vector in a run. The
 * second part covers the sums in float64. */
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
