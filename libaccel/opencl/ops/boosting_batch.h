/* Grows several trees at once on a device, with the kernels of boost_search.cl and boost_grower.cl.
 * The device chooses the splits, so the host can enqueue a whole tree's launches without waiting.
 */
#ifndef ACCEL_OPENCL_OPS_BOOSTING_BATCH_H
#define ACCEL_OPENCL_OPS_BOOSTING_BATCH_H

#include "libaccel/opencl/ops/binned_panels.h"
#include "libaccel/ops/boosting_round.h"

/* These three are as in boost_tree.cl. */
typedef struct boost_feature {
    int32_t column, first_bin;
    int32_t bins; /* in its feature group, not counting the one for missing values */
    int32_t monotonic, is_categorical, has_missing;
} boost_feature;

typedef struct growth_params {
    double l2;
    int32_t features, training, min_rows, max_leaves, max_depth, lowest_of_equal_bins;
    int32_t capacity;         /* the most trees in a batch */
    int32_t slots, slot_bins; /* a tree's histograms, and the bins of each */
    int32_t padding;
} growth_params;

typedef struct boost_tree {
    double gradient_step, hessian_step;
    int64_t min_hessian;
    float gradient_scale, hessian_scale;
    float quantized_l2; /* the L2 penalty and HESSIAN_GUARD, in steps of the hessian */
    int32_t score, node_count, is_finished;
    int32_t split_node, split_feature; /* of the last split; the node is -1 before the first */
    int32_t is_searched[2];            /* for its two children, or for the root */
    int32_t subtracted;                /* the side that has its parent's histogram, or -1 */
    int32_t heap_count, idle_count, used_slots;
} boost_tree;

/* A buffer to allocate, once all are known to fit. */
typedef struct planned_buffer {
    const char *purpose;
    int64_t bytes;
    device_buffer **buffer;
} planned_buffer;

enum {
    BATCH_BUFFERS = 13
};

typedef struct boosting_batch {
    const round_problem *problem;
    const binned_panels *panels;
    arena *memory;
    growth_params params;
    int64_t first_score, count; /* of the current batch */
    int64_t expected_splits;
    /* The host's copies. */
    boost_tree *states;
    round_node *nodes;
    int64_t node_capacity;
    round_tree *trees;
    uint8_t *flags;
    struct {
        device_buffer *bins, *gpairs, *summaries; /* the caller sets these three */
        device_buffer *params, *features, *wanted, *sampled, *order, *hist, *trees, *nodes, *splits,
            *heaps, *idle_slots, *partitions, *tasks;
    } device;
} boosting_batch;

/* Chooses the batch's size, and lists its buffers. Returns false if even one tree has too many rows
 * or bins for the kernels. */
bool boosting_batch_plan(const job *j, boosting_batch *b, planned_buffer buffers[BATCH_BUFFERS]);
/* Call this once the buffers are allocated. */
accel_status boosting_batch_open(job *j, boosting_batch *b);
/* Grows the trees of as many scores as fit, from `first_score` on, and writes them to `trees`. */
accel_status boosting_batch_grow(job *j, boosting_batch *b, int64_t first_score);

#endif
