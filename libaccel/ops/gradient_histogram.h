/* The backend operations of histogram boosting (partitioning rows among leaves, and building
 * gradient histograms), and the data layouts that they use. */
#ifndef ACCEL_OPS_GRADIENT_HISTOGRAM_H
#define ACCEL_OPS_GRADIENT_HISTOGRAM_H

#include "libaccel/model/ensemble.h"
#include "libaccel/ops/backend.h"

enum {
    /* The CPU packs a bin's hessian sum and row count into one word if hessians need at most this
     * many bits. With more, the count would overflow so often that a second pass is faster. */
    SHARED_HESSIAN_BITS = 41,
    MAX_BATCH = 32,     /* leaves that are split together */
    MAX_BINS = 256,     /* per feature, including the bin for missing values */
    TUPLE_FEATURES = 4, /* a feature tuple's bin indices fill one 32-bit word */
    GROUP_FEATURES = 8, /* a feature group is interleaved in a histogram, and searched together */
    BLOCK_FEATURES = 32 /* a feature block's bin indices are stored row-major */
};

/* The bin index of every row and feature.
 *
 * A row's *position* is its index in all per-row arrays. The training rows come first, and the
 * validation rows have positions [validation_begin, padded_rows). The padding between them has bin
 * index 0 and belongs to no leaf.
 *
 * Features are stored in descending order of their numbers of bins, roughly, so that a feature
 * group wastes few. Backends know a feature only by its index in that order, its *column*. */
typedef struct binned_rows {
    int64_t features, groups;
    const int64_t *column_of, *feature_at;
    int64_t training, validation_begin, padded_rows;
    /* Feature group g has entries [group_offsets[g], group_offsets[g + 1]) of a histogram: as many
     * as its feature with the most bins needs, then one for missing values. */
    const int64_t *group_offsets;
    const int64_t *has_missing; /* by feature: whether any shard trains on a missing value */
    /* The bin indices, in one or both of two layouts. A device reads `columns`. The CPU needs
     * `feature_blocks`, and partitions rows faster if it has `columns` too. */
    const uint8_t *columns; /* [column][position] */
    /* [block][position][feature_block_width()]. Features past the last hold 0, and 32 bytes past
     * the end may be read. */
    const uint8_t *feature_blocks;
    /* Rows in a feature block: all, or only the training rows if `columns` is set. */
    int64_t block_rows;
    int64_t max_cached_columns; /* without `columns`: how many columns the CPU may cache */
} binned_rows;

static inline int64_t group_bin_count(const binned_rows *b, int64_t group)
{
    return b->group_offsets[group + 1] - b->group_offsets[group];
}

static inline int missing_bin(const binned_rows *b, int64_t feature)
{
    return (int)group_bin_count(b, b->column_of[feature] / GROUP_FEATURES) - 1;
}

/* About what building and searching a leaf's histogram costs, in updates of one bin. */
static inline int64_t histogram_cost(const binned_rows *b, int64_t rows)
{
    return rows * b->features + 4 * GROUP_FEATURES * b->group_offsets[b->groups];
}

/* Bytes per row of a feature block. A power of two, so that no row straddles a cache line. */
static inline int64_t feature_block_width(const binned_rows *b, int64_t block)
{
    int64_t width = 4;
    while (width < min(BLOCK_FEATURES, b->features - block * BLOCK_FEATURES))
        width *= 2;
    return width;
}

static inline int64_t feature_block_offset(const binned_rows *b, int64_t block)
{
    return block * b->block_rows * BLOCK_FEATURES;
}

/* The first two derivatives of a row's weighted loss. */
typedef struct gradient_pair {
    float gradient, hessian;
} gradient_pair;

/* Turns a gradient pair into integers: each part is multiplied by its scale and rounded to nearest,
 * ties to even. Over all rows, the integers' magnitudes sum to under 2^63. */
typedef struct gradient_quantizer {
    double gradient_scale, hessian_scale; /* powers of two, and normal float32 numbers */
    int hessian_bits; /* quantized hessians lie in [0, 2^this]; 64 if any is negative */
} gradient_quantizer;

/* One histogram bin of a feature group, with a feature in each lane. Lanes past the last feature
 * hold unspecified sums of rows. */
typedef struct histogram_bin {
    int64_t gradients[GROUP_FEATURES], hessians[GROUP_FEATURES], rows[GROUP_FEATURES];
} histogram_bin;

/* The sums of some rows' quantized gradients and hessians, and the number of rows. */
typedef struct gradient_stats {
    int64_t gradient, hessian, rows;
} gradient_stats;

typedef struct split_info {
    double gain; /* 0 if there is none */
    int64_t feature;
    int64_t bin;                  /* for a numerical feature: the last bin that goes left */
    accel_category_set left_bins; /* includes the bin for missing values if they go left */
    gradient_stats left;
} split_info;

static inline void set_add(accel_category_set *set, int member)
{
    set->words[member / 32] |= 1U << member % 32;
}

/* Called, on any thread, with a feature group's finished histogram. */
typedef void (*group_callback)(void *user, int64_t group, const histogram_bin *hist, int worker);

/* A request for the histogram of a leaf's training rows. */
typedef struct leaf_request {
    int32_t leaf;
    const bool *wanted; /* by feature group; the others' bins are left unspecified */
    /* Only a backend that is `on_host` is given a callback, and then `into` may be null. */
    histogram_bin *into;
    group_callback on_group;
    void *user;
} leaf_request;

/* The rows of `leaf` whose bins are not in `left` move to a new leaf. */
typedef struct leaf_split {
    int32_t leaf;
    int64_t column;
    accel_category_set left;
} leaf_split;

/* A backend tracks which rows belong to each leaf of the tree being grown. */
typedef struct gradient_histogram_ops {
    /* Creates the state for a fit. `max_leaves` is a sizing hint. There may be no training rows, or
     * no validation rows. */
    accel_status (*open)(job *j, arena *memory, const binned_rows *rows, int64_t max_leaves,
                         void **state);
    /* Puts all rows in leaf 0. `gpairs` has one entry per training row, and must stay valid until
     * the tree is finished. */
    accel_status (*start_tree)(job *j, void *state, const gradient_pair *gpairs,
                               const gradient_quantizer *quantizer);
    /* Splits up to MAX_BATCH different leaves. The new leaves get the next indices, in order. */
    accel_status (*partition)(job *j, void *state, const leaf_split *splits, int count);
    /* Serves up to two requests for each of those. */
    accel_status (*build_histograms)(job *j, void *state, const leaf_request *requests, int count);
    /* Writes each row's leaf index, by position. The padding is set to 0 or left as it is. */
    accel_status (*write_leaf_indices)(job *j, void *state, int32_t *leaves);
} gradient_histogram_ops;

#endif
