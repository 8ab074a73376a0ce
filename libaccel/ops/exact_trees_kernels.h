/* Screening a node's splits in 32-bit integers and float32, so that few need an exact score.
 *
 * Take a node of weight W, and a split that puts weight w on the left. Each *channel* is a class or
 * an output, and d is how far its sum on the left lies from its fair share. For gini and squared
 * error, the split's gain is the sum over channels of scale x d^2 x W / (w (W - w)). For entropy
 * and Poisson that is an upper bound, since log x <= x - 1. */
#ifndef ACCEL_OPS_EXACT_TREES_KERNELS_H
#define ACCEL_OPS_EXACT_TREES_KERNELS_H

#include "libaccel/core/kernels.h"
#include "libaccel/core/panel.h"

enum {
    /* Rounding each row's amounts up must leave their sums within 31 bits. */
    MAX_TREE_ROWS = (1 << 30) - 1,
    /* Up to this many rows, every split is screened. Larger nodes screen buckets of keys. */
    SMALL_NODE = 32,
    MIN_BUCKET_BITS = 4,
    MAX_BUCKET_BITS = 10,
    /* Arrays over a node's rows have this many spare places after them. */
    ROW_PADDING = 32,
    NO_PLANE = -1
};

typedef struct key_source {
    const void *keys;
    int64_t stride; /* from row to row, in keys */
    int key_bytes;
    int32_t zero_key; /* replaces a stored 0 */
} key_source;

static inline int32_t source_key(const key_source *s, int64_t row)
{
    return s->key_bytes == 1   ? ((const uint8_t *)s->keys)[row * s->stride]
           : s->key_bytes == 2 ? ((const uint16_t *)s->keys)[row * s->stride]
                               : ((const int32_t *)s->keys)[row * s->stride];
}

typedef struct key_range {
    int32_t lowest, highest;
} key_range;

/* A key's bucket is (key - lowest) / 2^shift x factor / 2^16, with both quotients rounded up. So
 * the lowest key, which is often most rows' zero, has a bucket to itself. histograms.cl does the
 * same. */
typedef struct bucket_map {
    int32_t lowest, shift, factor;
} bucket_map;

static inline bucket_map map_buckets(key_range range, int bucket_bits)
{
    const uint32_t span = (uint32_t)(range.highest - range.lowest);
    const int32_t shift = span >> 13 ? 19 - __builtin_clz(span) : 0;
    const uint32_t steps = (span + (1U << shift) - 1) >> shift, last = (1U << bucket_bits) - 1;
    return (bucket_map){range.lowest, shift,
                        steps > last ? (int32_t)((last << 16) / steps) : 1 << 16};
}

/* A multiple of every vector's length. */
static inline int32_t buckets_used(key_range range, int bucket_bits)
{
    const int64_t keys = (int64_t)range.highest - range.lowest + 1;
    return (int32_t)min(1 << bucket_bits, round_up(keys, 1 << MIN_BUCKET_BITS));
}

static inline int64_t last_key_of(bucket_map map, int32_t bucket)
{
    return map.lowest + ((int64_t)(((uint32_t)bucket << 16) / (uint32_t)map.factor) << map.shift);
}

typedef struct channel {
    /* d = the amounts in these two planes - share x w. The second holds the negative ones. */
    int32_t rising_plane, falling_plane;
    int32_t layer;
    uint32_t members; /* in a small node, the rows that have an amount */
    float share, scale;
    float slack; /* the most that d is off by */
} channel;

/* A node's rows as a screen sees them. In each *layer*, every row adds an amount to a *plane*. A
 * histogram holds each plane's sums by bucket. */
typedef struct node_image {
    int32_t count, layers;
    int64_t stride;            /* from layer to layer */
    int32_t *rows;             /* these three follow each other in memory */
    int32_t *planes, *amounts; /* layer 0's amounts are the weights */
    int32_t plane_count, bucket_bits;
    int32_t weight_planes; /* the first few, whose sum is the weight */
    int32_t count_plane;   /* present when `min_rows` is over 1 */
    channel *channels;
    int32_t channel_count;
    int32_t total_amount; /* of layer 0 */
    float weight, weight_slack;
    int32_t min_rows;   /* on either side of a split */
    float min_weight;   /* likewise */
    float weight_per_d; /* a side weighs at least this times the root of the sum of scale x d^2 */
    float margin, absolute_margin; /* bounds are raised by this factor, and then by this much */
} node_image;

static inline int64_t histogram_cells(const node_image *image)
{
    return (int64_t)image->plane_count << image->bucket_bits;
}

/* What screening one ordering of a large node gives. Gains that cannot occur are negative. */
typedef struct bucket_summary {
    float bound;  /* the highest of any bucket */
    float likely; /* about the gain of the best split between buckets */
} bucket_summary;

typedef struct exact_trees_kernels {
    /* Writes each value's code_of(). Returns how many are missing. */
    int32_t (*code_values)(const float *values, int32_t count, int32_t *keys);
    void (*gather)(const key_source *source, const int32_t *rows, int32_t count, int32_t *keys);
    /* Also pads the keys with some in that range, as fill_histogram() needs. */
    key_range (*find_range)(int32_t *keys, int32_t count);
    /* For keys[ordering][SMALL_NODE], bounds the gain of splitting after each row's key. Returns
     * the highest bound. */
    float (*bound_rows)(const node_image *image, const int32_t *keys, int32_t orderings,
                        float *bounds);
    /* Among up to SMALL_NODE values, those at or over a floor, and those at or under a key. */
    uint32_t (*reaching)(const float *bounds, int32_t count, float floor);
    uint32_t (*up_to)(const int32_t *keys, int32_t count, int32_t key);
    void (*fill_histogram)(const node_image *image, const int32_t *keys, key_range range,
                           int32_t *histogram);
    /* Bounds the gain of splitting after any key of each bucket, and writes the weight up to each
     * bucket's end. `carries` has room for a number for each channel. */
    bucket_summary (*bound_buckets)(const node_image *image, const int32_t *histogram,
                                    key_range range, int32_t *carries, float *bounds,
                                    int32_t *weights);
    /* Lists the rows with keys in a range, each as key - lowest, owned by its place in the node. */
    int32_t (*select)(const int32_t *keys, int32_t count, key_range range, uint64_t *items);
    /* The sum of the amounts, or the number, of the rows with keys up to `key`. A mark is 0 or 1.
     */
    int64_t (*sum_up_to)(const int32_t *keys, int32_t count, int32_t key, const int64_t *amounts);
    int64_t (*sum_marked_up_to)(const int32_t *keys, int32_t count, int32_t key,
                                const int64_t *amounts, const int32_t *marks);
    int32_t (*count_up_to)(const int32_t *keys, int32_t count, int32_t key);
    /* The lowest key over `key`, or INT32_MAX. */
    int32_t (*key_after)(const int32_t *keys, int32_t count, int32_t key);
    /* Writes how many of the keys are under each. Both arrays are padded. */
    void (*rank_keys)(int32_t *keys, int32_t count, int32_t *ranks);
    /* For the keys of a coded column of categories, writes 1 where a hash sends the row right, and
     * otherwise 0. Missing values go right if their key is positive. Both arrays are padded, and
     * may be the same. */
    void (*hash_codes)(const int32_t *keys, int32_t count, int32_t missing_key, uint32_t seed,
                       int32_t *sides);
} exact_trees_kernels;

#endif
