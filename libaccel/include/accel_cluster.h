/* The private API for fitting on rows that are spread over several processes, or stored on disk.
 * Only sklearnpatch uses it. This header is not installed, its functions are not exported, and any
 * release may change it. */
#ifndef ACCEL_CLUSTER_H
#define ACCEL_CLUSTER_H

#include "accel.h"

typedef enum accel_reduction {
    ACCEL_SUM_INT64,
    ACCEL_SUM_FLOAT64, /* only for exact sums, so the order of adding does not matter */
    ACCEL_MAX_FLOAT64,
    ACCEL_OR_BYTES
} accel_reduction;

/* A non-empty range of a shard's rows that are also consecutive in the whole data set. */
typedef struct accel_row_range {
    int64_t begin, end; /* row numbers within the shard */
    int64_t first_row;  /* the row number of `begin` in the whole data set */
    int64_t number;     /* its index among all shards' ranges, sorted by first_row */
} accel_row_range;

/* One process's part of a distributed fit. All shards make the same calls with the same options. */
typedef struct accel_shard {
    int rank, count;
    /* An allreduce, in place. Returning false cancels the fit. */
    bool (*reduce)(void *user, accel_reduction how, void *values, size_t bytes);
    void *user;
    /* This shard's ranges, in ascending order. Only k-means depends on the order of the rows. */
    const accel_row_range *row_ranges;
    int64_t own_ranges, all_ranges;
    /* The targets "auto" and "gpu" use GPU number (gpu_index % the number of GPUs). */
    int gpu_index;
    /* k-means reports its iterations without their inertia, which saves a pass over the rows. */
    bool progress_skips_inertia;
    /* Optional, on all shards or on none: a nonblocking allreduce, during which boosting computes.
     * After a start that succeeds, the next of the three hooks to be called is `wait_reduce`, with
     * the same values. Until it returns, libaccel does not touch them. */
    bool (*start_reduce)(void *user, accel_reduction how, void *values, size_t bytes);
    bool (*wait_reduce)(void *user, void *values, size_t bytes);
} accel_shard;

/* Copies `shard`, but not the array of row ranges. With several shards, a device failure during a
 * fit is always an error, because one shard cannot restart on the CPU without the others. */
void accel_context_set_shard(accel_context *context, const accel_shard *shard);

typedef struct accel_row_reader {
    /* Sets `block` to one or more rows, starting at `first`. They stay valid until the next call.
     * Returning false cancels the fit. */
    bool (*read)(void *user, int64_t first, accel_matrix *block);
    void *user;
    /* The CPU backend may cache a column-major copy of this many features, at one byte a row. It
     * chooses those that it splits on most. */
    int64_t max_cached_columns;
} accel_row_reader;

/* Like accel_boosting_fit() with no forest, but the rows come from `reader`, and X gives only their
 * shape. The fit keeps one byte for each value. The options must have `bins`. Any validation rows
 * must be `held_out`, in ascending order. */
accel_status accel_boosting_fit_blocks(accel_context *context, const accel_examples *examples,
                                       const accel_boosting_options *options,
                                       const accel_row_reader *reader);

#endif
