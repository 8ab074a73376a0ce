/* The CPU's vector kernels for histogram boosting. Each gives the same bits on every instruction
 * set. */
#ifndef ACCEL_OPS_HIST_GBDT_KERNELS_H
#define ACCEL_OPS_HIST_GBDT_KERNELS_H

#include "libaccel/ops/gradient_histogram.h"

enum {
    /* Per-row arrays are padded to a multiple of this, and kernels start at such a multiple. */
    POSITION_PADDING = 16,
    LOSS_BLOCK = 256,  /* rows per call of a loss kernel */
    GATHER_ROWS = 1024 /* rows gathered at a time to build a histogram */
};

/* A feature's bin edges, padded with infinity. For a two-level vector search, `fine` has
 * shifted_float32() of every edge, and `coarse` of every 16th. */
typedef struct edge_table {
    float coarse[16], fine[MAX_BINS];
    double edges[MAX_BINS];
    double origin;
} edge_table;

/* Non-decreasing in `value`, so a search in float32 never overshoots the right bin. */
static inline float shifted_float32(double value, double origin)
{
    return (float)(value - origin);
}

/* Up to LOSS_BLOCK rows. A row's raw score s is at [s x stride + row], as is its gradient pair. */
typedef struct loss_block {
    accel_loss loss;
    double quantile;
    int64_t scores_per_row, stride, count;
    const double *y, *weights, *scores;
    double *scratch; /* scores_per_row x POSITION_PADDING values */
} loss_block;

/* The extremes of some gradient pairs, as the bits of float32 numbers. Compared as signed integers,
 * non-negative numbers keep their order and negative ones stay negative. */
typedef struct gradient_range {
    int32_t max_abs_gradient, max_abs_hessian;
    int32_t min_hessian; /* negative if any is */
} gradient_range;

/* One feature's bin while a histogram is being built: {gradient sum, (hessian sum << count_bits) +
 * row count}. Adding a row is one 16-byte addition. */
typedef int64_t packed_bin __attribute__((vector_size(16)));

typedef struct gather_scratch {
    packed_bin addends[GATHER_ROWS];
    /* The padding also keeps the tuples out of each other's cache sets. */
    uint32_t tuples[BLOCK_FEATURES / TUPLE_FEATURES][GATHER_ROWS + 16];
} gather_scratch;

/* Some features of one feature block. Each row adds {gradient, (hessian << count_bits) + 1} to its
 * packed bin of each feature. If count_bits is 0, rows are not counted. */
typedef struct accumulate_problem {
    const uint8_t *bins; /* of the first feature, in the row at position 0 */
    int64_t stride, tuples;
    int64_t narrow_from; /* a hint: the tuples from this one on use at most half of the bins */
    const gradient_pair *gpairs;
    double gradient_scale, hessian_scale;
    int count_bits;
    packed_bin (*packed)[MAX_BINS][TUPLE_FEATURES];
    gather_scratch *scratch;
} accumulate_problem;

/* One feature's bin indices: row i's is at bins[i x stride]. */
typedef struct strided_bins {
    const uint8_t *bins;
    int64_t stride;
} strided_bins;

/* For each mask of eight rows, the byte shuffle that moves the selected rows' 16-bit indices to the
 * front. */
typedef struct compaction_table {
    uint8_t bytes[256][16];
} compaction_table;

/* All that the gain of a node's splits depends on, other than its histogram. */
typedef struct gain_params {
    gradient_stats total;
    double gradient_step, hessian_step; /* the real value of a quantized 1 */
    double l2;
    double loss;                     /* the node's gradient times its value */
    double lower_bound, upper_bound; /* on its children's values */
    int64_t min_rows, min_hessian;   /* of a child */
    bool negative_hessians;
    bool lowest_of_equal_bins; /* as in accel_boosting_options */
} gain_params;

/* Keeps the denominator of a value from zero. */
#define HESSIAN_GUARD 1e-15

/* Each feature's best threshold: bins up to `bin` go left. A gain of 0 means that it has none. */
typedef struct group_splits {
    double gain[GROUP_FEATURES];
    int64_t bin[GROUP_FEATURES], missing_left[GROUP_FEATURES];
} group_splits;

/* The input of a search through one feature group's thresholds. */
typedef struct group_scan {
    const gain_params *params;
    const histogram_bin *hist;
    int64_t bins; /* `hist` has one more, for missing values */
    int64_t sampled[GROUP_FEATURES], monotonic[GROUP_FEATURES];
    double min_gain; /* splits of less gain may be skipped */
} group_scan;

typedef struct hist_gbdt_kernels {
    /* Writes each value's bin index. NaN gets `missing`. */
    void (*bin_values)(const edge_table *f, const double *values, int64_t count, int missing,
                       uint8_t *bins);
    /* Write each row's gradient pairs, or its weighted loss. Both may write to the padding. */
    void (*differentiate)(const loss_block *b, gradient_pair *gpairs);
    void (*measure_losses)(const loss_block *b, double *losses);
    /* Widens `range` to cover these gradient pairs. */
    void (*update_range)(const gradient_pair *gpairs, int64_t count, gradient_range *range);
    /* Adds floor(|gradient| x scales[0]) to sums[0] for each row, and likewise for hessians. Each
     * term must be under 2^20. */
    void (*sum_magnitudes)(const gradient_pair *gpairs, int64_t count, const float scales[2],
                           int64_t sums[2]);
    /* Stable partition: moves the rows for which goes_left[bin] is 1 to the front, and returns
     * their number. `temp` must hold count + 8 entries. */
    int64_t (*partition)(uint16_t *rows, int64_t count, strided_bins column,
                         const uint32_t *goes_left, const compaction_table *compactions,
                         uint16_t *temp);
    /* Adds rows to the packed bins. `positions` must be followed by 2 x POSITION_PADDING more valid
     * positions. */
    void (*accumulate)(const accumulate_problem *p, const int32_t *positions, int64_t count);
    /* Unpacks a feature group's two tuples of packed bins into `hist`, overwriting it or adding to
     * it, and zeroes them. */
    void (*flush)(packed_bin (*packed)[MAX_BINS][TUPLE_FEATURES], int count_bits, bool adds,
                  histogram_bin *hist, int64_t count);
    /* Adds `other` to `hist`, or subtracts it. */
    void (*add)(histogram_bin *hist, const histogram_bin *other, int64_t count, bool subtracts);
    /* Searches a feature group's thresholds. If its best gain reaches `min_gain`, that split is
     * exact, and ties are broken in scikit-learn's order. Other lanes may hold worse splits than
     * their best. */
    void (*find_splits)(const group_scan *s, group_splits *found);
} hist_gbdt_kernels;

#endif
