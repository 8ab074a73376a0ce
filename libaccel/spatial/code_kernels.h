/* The 8-bit filter: lower bounds on Euclidean distances between normalized rows (filter.h), from
 * integer dot products. Its kernels are one of the function tables in core/kernels.h.
 *
 * A row's *codes* are its values divided by the row's own step, and rounded. The row records how
 * far that moved it. By the triangle inequality, two rows are no nearer than their decoded forms,
 * less those two errors.
 *
 * Products are summed in 16 bits, two neighbouring columns at a time, for one *segment* of columns.
 * So each sum takes half of a segment. The step keeps the codes of each half under MAX_CODE_NORM
 * in norm, and then by the Cauchy-Schwarz inequality the sum fits. Processors with
 * dot-product instructions sum the same codes in 32 bits. */
#ifndef ACCEL_SPATIAL_CODE_KERNELS_H
#define ACCEL_SPATIAL_CODE_KERNELS_H

#include "libaccel/spatial/filter.h"

enum {
    /* x86 multiplies unsigned by signed bytes, so a panel's codes have this added. A pair of such
     * products must fit in 15 bits. */
    CODE_LIMIT = 90,
    MAX_CODE_NORM = 181,
    SEGMENT_COLUMNS = 64,
    /* Narrower rows are as quick in float32. */
    MIN_CODE_COLUMNS = 28,
    /* Up to this width, float32 holds every dot product of codes exactly. */
    MAX_CODE_COLUMNS = 1 << 14
};

/* An encoded row is an array of 4-byte words. After these come its codes, four to a word, and then
 * a word for each segment, which cancels what a panel has added to its codes. */
enum {
    CODE_STEP,
    CODE_SQUARE, /* the decoded row's squared norm, times CODE_DEFLATION */
    /* At least its distance from the decoded row, counting the rounding of the normalized one. */
    CODE_ERROR,
    CODE_HEADER
};

/* The roundings in one bound add up to under 24 x 2^-24 of the two squared norms. */
#define CODE_DEFLATION (1 - 0x1p-19F)

/* Where the words that follow the codes begin. Codes are written in whole vectors. */
static inline int64_t code_end(int64_t columns)
{
    return CODE_HEADER + round_up(columns, 16) / 4;
}

static inline int64_t code_row_words(int64_t columns)
{
    return code_end(columns) + divide_up(columns, SEGMENT_COLUMNS);
}

static inline int64_t code_panel_words(int64_t columns)
{
    return (CODE_HEADER + divide_up(columns, 4)) * PANEL;
}

/* An upper bound on the distance between two rows that were not clamped, from its lower bound. */
static inline float code_upper_bound(float lower, const float *row, const float *other)
{
    const float deflated = 0x1p-9F * sqrtf(row[CODE_SQUARE] + other[CODE_SQUARE]);
    return lower + (2 * (row[CODE_ERROR] + other[CODE_ERROR]) + deflated) * (1 + 0x1p-10F);
}

/* About the nanoseconds that the filter takes for one pair, on one core with AVX2. */
static inline double code_pair_cost(int64_t columns)
{
    return 0.007 * (double)columns + 0.4;
}

typedef struct code_kernels {
    void (*encode)(const float *normalized, int64_t columns, float *row);
    /* Makes a panel of `count` contiguous encoded rows. The unused lanes repeat the last. */
    void (*make_panel)(const float *rows, int64_t count, int64_t columns, float *panel);
    /* Writes bounds[row][lane], for `count` contiguous encoded rows. A bound may be negative. */
    void (*bound_distances)(const float *panel, int64_t columns, const float *rows, int64_t count,
                            float *bounds);
    /* Writes a mask for each such row, which has every lane within the row's limit. */
    void (*find_candidates)(const float *panel, int64_t columns, const float *rows, int64_t count,
                            const float *limits, panel_mask *masks);
} code_kernels;

#endif
