/* What sklearnpatch needs in order to fit on rows that lie in several processes, or on disk. This
 * header is not installed, its functions are not exported, and any release may change it. */
#ifndef ACCEL_CLUSTER_H
#define ACCEL_CLUSTER_H

#include "accel.h"

typedef enum accel_reduction {
    ACCEL_SUM_INT64,
    ACCEL_SUM_FLOAT64, /* of values whose sums are exact, so that any order of adding will do */
    ACCEL_MAX_FLOAT64,
    ACCEL_OR_BYTES
} accel_reduction;

/* Some of a shard's rows that are consecutive among all shards' too. It has at least one. */
typedef struct accel_row_range {
    int64_t begin, end; /* among the shard's rows */
    int64_t first_row;  /* among all rows */
    int64_t number;     /* among all row_ranges, in the order of their rows */
} accel_row_range;

/* One process's part in a fit. All parts make the same calls with the same options. */
typedef struct accel_shard {
    int rank, count;
    /* Replaces the values by all shards' together. Returning false cancels the fit. */
    bool (*reduce)(void *user, accel_reduction how, void *values, size_t bytes);
    void *user;
    /* Ascending. Only k-means depends on the order of the rows. */
    const accel_row_range *row_ranges;
    int64_t own_ranges, all_ranges;
    /* "auto" and "gpu" mean this one of the GPUs, counting them round and round. */
    int gpu_index;
    /* k-means reports its iterations without the pass that measures their inertia. */
    bool brief_progress;
} accel_shard;

/* Copies `shard`, but not its row_ranges. With several shards, a device that fails during a fit is
 * an error under any target: the others could not follow a fresh start on the CPU. */
void accel_context_set_shard(accel_context *context, const accel_shard *shard);

typedef struct accel_row_reader {
    /* Shows one or more rows, from `first` on, until the next call. Returning false cancels. */
    bool (*read)(void *user, int64_t first, accel_matrix *block);
    void *user;
    /* The CPU may keep a second byte of this many features, those that it splits on most. */
    int64_t spare_columns;
} accel_row_reader;

/* As accel_boosting_fit() with no forest, but X gives only its shape: the reader has the rows, and
 * the fit keeps one byte for each of their values. The options need bins, and any validation rows
 * must be held out, ascending. */
accel_status accel_boosting_fit_blocks(accel_context *context, const accel_examples *examples,
                                       const accel_boosting_options *options,
                                       const accel_row_reader *reader);

#endif
