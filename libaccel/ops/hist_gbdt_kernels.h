/* The vector routines of histogram boosting. All give the same bits on every instruction set. */
#ifndef ACCEL_OPS_HIST_GBDT_KERNELS_H
#define ACCEL_OPS_HIST_GBDT_KERNELS_H

#include "libaccel/ops/gradient_histogram.h"

enum {
    /* Arrays of rows are padded to a multiple of this, and runs of them begin at one. */
    PLACE_PADDING = 16,
    LOSS_BLOCK = 256,
    QUAD = 4,
    COUNT_CHUNK = 1024
};

/* A feature's edges, padded with infinity, and their float32 images for a search in two steps. */
typedef struct edge_finder {
    float coarse[16], fine[MAX_BINS];
    double edges[MAX_BINS];
    double origin;
} edge_finder;

/* The image never falls as the value rises. */
static inline float edge_image(double value, double origin)
{
    return (float)(value - origin);
}

/* Up to LOSS_BLOCK rows. Score s of a row is at [s x stride + row], and so is its slope. */
typedef struct loss_block {
    accel_loss loss;
    double quantile;
    int64_t scores_per_row, stride, count;
    const double *y, *weights, *scores;
    double *scratch; /* scores_per_row x PLACE_PADDING values */
} loss_block;

/* As the bits of float32 numbers, whose order is that of signed integers where it matters. */
typedef struct slope_range {
    int32_t largest_gradient, largest_hessian; /* magnitudes */
    int32_t min_hessian;                       /* negative if any is */
} slope_range;

/* The gradients of a bin, and its hessians above a count of its rows. */
typedef int64_t cell __attribute__((vector_size(16)));

typedef struct count_scratch {
    cell addends[COUNT_CHUNK];
    /* The padding also keeps the quads out of each other's cache sets. */
    uint32_t quads[STRIP_FEATURES / QUAD][COUNT_CHUNK + 16];
} count_scratch;

/* Some features of one strip. A row adds (gradient, (hessian << count_bits) + 1) to the cell of
 * each; with no count bits, just its slope. */
typedef struct count_problem {
    const uint8_t *bins; /* of the first feature, in the row at place 0 */
    int64_t stride, quads;
    const slope *slopes;
    double gradient_scale, hessian_scale;
    int count_bits;
    cell (*cells)[MAX_BINS][QUAD];
    count_scratch *scratch;
} count_problem;

/* One feature's bins. */
typedef struct spaced_bins {
    const uint8_t *bins;
    int64_t stride;
} spaced_bins;

/* For each mask of eight rows, the bytes that bring those rows' 16-bit numbers to the front. */
typedef struct compaction_table {
    uint8_t bytes[256][16];
} compaction_table;

typedef struct node_sums {
    int64_t gradient, hessian, rows;
} node_sums;

/* What the gain of a node's splits depends on. */
typedef struct split_terms {
    node_sums total;
    double gradient_unit, hessian_unit, l2;
    double loss;                   /* the node's gradient times its value */
    double low, high;              /* the bounds on its children's values */
    int64_t min_rows, min_hessian; /* of a child */
    bool negative_hessians;
    bool lowest_of_equal_bins; /* as in accel_boosting_options */
} split_terms;

/* Keeps the denominator of a value from zero. */
#define HESSIAN_GUARD 1e-15

/* Each feature's best threshold: bins up to `bin` go left. A gain of 0 means that it has none. */
typedef struct band_splits {
    double gain[BAND_FEATURES];
    int64_t bin[BAND_FEATURES], missing_left[BAND_FEATURES];
} band_splits;

typedef struct band_scan {
    const split_terms *terms;
    const histogram_line *lines;
    int64_t bins; /* the line after them is for missing values */
    int64_t tried[BAND_FEATURES], monotonic[BAND_FEATURES];
    double bar; /* a split of less gain may be passed over */
} band_scan;

typedef struct hist_gbdt_kernels {
    /* NaN gets `missing`. */
    void (*bin_values)(const edge_finder *f, const double *values, int64_t count, int missing,
                       uint8_t *bins);
    /* These two may write their padding. */
    void (*differentiate)(const loss_block *b, slope *slopes);
    void (*measure_losses)(const loss_block *b, double *losses);
    /* Widens `range`. */
    void (*survey)(const slope *slopes, int64_t count, slope_range *range);
    /* Adds the whole parts of the magnitudes times their scales, each of which is under 2^20. */
    void (*weigh)(const slope *slopes, int64_t count, const float scales[2], int64_t sums[2]);
    /* Brings the rows that `goes_left` of their bins to the front, and returns their number. Both
     * sides keep their order. `spare` has room for 8 more than `count`. */
    int64_t (*partition)(uint16_t *rows, int64_t count, spaced_bins column,
                         const uint32_t *goes_left, const compaction_table *compactions,
                         uint16_t *spare);
    /* `places` is followed by 2 x PLACE_PADDING more that exist. */
    void (*count)(const count_problem *p, const int32_t *places, int64_t count);
    /* Moves a band's two quads of cells to its lines, or adds them, and leaves the cells zero. */
    void (*drain)(cell (*cells)[MAX_BINS][QUAD], int count_bits, bool adds, histogram_line *lines,
                  int64_t count);
    /* Adds `other` to `lines`, or takes it away. */
    void (*add)(histogram_line *lines, const histogram_line *other, int64_t count, bool subtracts);
    /* The best of the band, if it reaches the bar, is exact, and is the first of its equals in
     * scikit-learn's order. */
    void (*scan)(const band_scan *s, band_splits *found);
} hist_gbdt_kernels;

#endif
