/* The SIMD kernels of exact trees. Most serve to bound the gain of a node's splits, in 32-bit
 * integers and float32, so that few splits need an exact score.
 *
 * Take a node of weight W, and a split that puts weight w on the left. For each class or output,
 * let d be the left side's sum minus its proportional part of the node's sum. For gini and squared
 * error, the split's gain is the sum of the terms scale x d^2 x W / (w (W - w)). For entropy and
 * Poisson that sum is an upper bound, since log x <= x - 1.
 *
 * ranked_columns.h defines ranks and feature orders. */
#ifndef ACCEL_OPS_EXACT_TREES_KERNELS_H
#define ACCEL_OPS_EXACT_TREES_KERNELS_H

#include "libaccel/core/kernels.h"
#include "libaccel/core/panel.h"

enum {
    /* Each row's increments are rounded up, and their sums must still fit in 31 bits. */
    MAX_TREE_ROWS = (1 << 30) - 1,
    /* Up to this many rows, each split gets its own bound. Larger nodes bound buckets of ranks. */
    SMALL_NODE = 32,
    MIN_BUCKET_BITS = 4,
    MAX_BUCKET_BITS = 10,
    /* An array over a node's rows is *padded* if this many extra elements follow it. */
    ROW_PADDING = 32,
    NO_COUNTER = -1
};

/* Where to read one column's stored ranks. */
typedef struct rank_source {
    const void *ranks;
    int64_t stride; /* from row to row, in ranks */
    int rank_bytes;
    int32_t zero_rank; /* replaces a stored 0 */
} rank_source;

static inline int32_t source_rank(const rank_source *s, int64_t row)
{
    return s->rank_bytes == 1   ? ((const uint8_t *)s->ranks)[row * s->stride]
           : s->rank_bytes == 2 ? ((const uint16_t *)s->ranks)[row * s->stride]
                                : ((const int32_t *)s->ranks)[row * s->stride];
}

typedef struct rank_range {
    int32_t lowest, highest;
} rank_range;

/* A rank's bucket is (rank - lowest) / 2^shift x factor / 2^16, with both quotients rounded up. So
 * the lowest rank, which in sparse data is most rows' zero, has a bucket to itself.
 * split_histogram.cl repeats this formula. */
typedef struct bucket_map {
    int32_t lowest, shift, factor;
} bucket_map;

static inline bucket_map map_buckets(rank_range range, int bucket_bits)
{
    const uint32_t span = (uint32_t)(range.highest - range.lowest);
    const int32_t shift = span >> 13 ? 19 - __builtin_clz(span) : 0;
    const uint32_t steps = (span + (1U << shift) - 1) >> shift, last = (1U << bucket_bits) - 1;
    return (bucket_map){range.lowest, shift,
                        steps > last ? (int32_t)((last << 16) / steps) : 1 << 16};
}

/* The number of buckets that a range needs, rounded up to a multiple of every vector's length. */
static inline int32_t buckets_used(rank_range range, int bucket_bits)
{
    const int64_t ranks = (int64_t)range.highest - range.lowest + 1;
    return (int32_t)min(1 << bucket_bits, round_up(ranks, 1 << MIN_BUCKET_BITS));
}

static inline int64_t last_rank_of(bucket_map map, int32_t bucket)
{
    return map.lowest + ((int64_t)(((uint32_t)bucket << 16) / (uint32_t)map.factor) << map.shift);
}

/* One class's or output's term in the formula for the gain. */
typedef struct gain_term {
    /* d = the left side's sum of these two counters - share x w. The second counter holds the
     * negative increments, and is NO_COUNTER for a class. */
    int32_t positive_counter, negative_counter;
    int32_t update;
    uint32_t row_mask; /* in a small node, the rows that add to this term */
    float share, scale;
    float max_error; /* a bound on the rounding error in d */
} gain_term;

/* A node's weights and targets as int32, with the constants that its gain bounds need.
 *
 * A histogram has `counter_count` counters for each bucket. Each row makes `updates` updates to its
 * bucket: update u adds increments[u x stride + row] to counter counters[u x stride + row].
 * - Classification has a counter for each class, and an update for each output.
 * - Regression has a counter and an update for the weight. Each output adds an update, and two
 *   counters: for deviations from the mean that are positive, and for those that are negative.
 * - If `min_rows` is over 1, a last counter and update count the rows. */
typedef struct quantized_node {
    int32_t count, updates;
    int64_t stride;                 /* from update to update */
    int32_t *rows;                  /* these three arrays are contiguous */
    int32_t *counters, *increments; /* update 0's increments are the weights */
    int32_t counter_count, bucket_bits;
    int32_t weight_counters; /* the first this many sum to the weight */
    int32_t row_counter;     /* NO_COUNTER unless `min_rows` is over 1 */
    gain_term *terms;
    int32_t term_count;
    int32_t total_increment; /* of update 0 */
    float weight, weight_error;
    int32_t min_rows;   /* on either side of a split */
    float min_weight;   /* likewise */
    float weight_per_d; /* a side weighs at least this times the root of the sum of scale x d^2 */
    float margin, absolute_margin; /* bounds are raised by this factor, and then by this much */
} quantized_node;

/* A *cell* is one counter of one bucket. A histogram is laid out as [counter][bucket]. */
static inline int64_t histogram_cells(const quantized_node *q)
{
    return (int64_t)q->counter_count << q->bucket_bits;
}

/* The result of bounding one histogram's buckets. A negative gain means that no split is
 * allowed. */
typedef struct bucket_summary {
    float bound;  /* the highest of any bucket */
    float likely; /* about the gain of the best split between buckets */
} bucket_summary;

typedef struct exact_trees_kernels {
    /* Writes each value's value_to_bits(). Returns the number of missing values. */
    int32_t (*values_to_bits)(const float *values, int32_t count, int32_t *ranks);
    void (*gather)(const rank_source *source, const int32_t *rows, int32_t count, int32_t *ranks);
    /* Returns the lowest and the highest rank. Also fills the padding with ranks in that range, as
     * fill_histogram() needs. */
    rank_range (*find_range)(int32_t *ranks, int32_t count);
    /* For a small node's ranks[order][SMALL_NODE], bounds the gain of the split after each row's
     * rank. Returns the highest bound. */
    float (*bound_rows)(const quantized_node *q, const int32_t *ranks, int32_t orders,
                        float *bounds);
    /* Bit masks over up to SMALL_NODE elements: the bounds >= `cutoff`, and the ranks <= `rank`. */
    uint32_t (*mask_at_least)(const float *bounds, int32_t count, float cutoff);
    uint32_t (*mask_up_to)(const int32_t *ranks, int32_t count, int32_t rank);
    void (*fill_histogram)(const quantized_node *q, const int32_t *ranks, rank_range range,
                           int32_t *histogram);
    /* For each bucket, bounds the gain of the splits after its ranks, and writes the cumulative
     * weight at its end. `carries` is scratch, with an element for each gain term. */
    bucket_summary (*bound_buckets)(const quantized_node *q, const int32_t *histogram,
                                    rank_range range, int32_t *carries, float *bounds,
                                    int32_t *weights);
    /* Lists the rows whose ranks lie in a range, as sort items: the key is rank - lowest, and the
     * index is the row's within the node. Returns their number. */
    int32_t (*select)(const int32_t *ranks, int32_t count, rank_range range, uint64_t *items);
    /* Over the rows whose ranks are at most `rank`: the sum of their values, the sum of those that
     * are marked, and their number. A mark is 0 or 1. */
    int64_t (*sum_up_to)(const int32_t *ranks, int32_t count, int32_t rank, const int64_t *values);
    int64_t (*sum_marked_up_to)(const int32_t *ranks, int32_t count, int32_t rank,
                                const int64_t *values, const int32_t *marks);
    int32_t (*count_up_to)(const int32_t *ranks, int32_t count, int32_t rank);
    /* The lowest rank over `rank`, or INT32_MAX. */
    int32_t (*next_rank)(const int32_t *ranks, int32_t count, int32_t rank);
    /* For each element of `ranks`, writes how many elements are smaller. Both arrays are padded. */
    void (*count_smaller)(int32_t *ranks, int32_t count, int32_t *counts);
    /* For an unranked column of categories, writes 1 where the hash sends the row right, and
     * otherwise 0. Missing values go right if `missing_rank` is positive. Both arrays are padded,
     * and may be the same. */
    void (*hash_categories)(const int32_t *ranks, int32_t count, int32_t missing_rank,
                            uint32_t seed, int32_t *sides);
} exact_trees_kernels;

#endif
