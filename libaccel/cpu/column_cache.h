/* Caches contiguous columns of bin indices, for fits that store only feature blocks. Partitioning
 * on a feature block reads a cache line for every row or two, and a few features account for most
 * splits. */
#ifndef ACCEL_CPU_COLUMN_CACHE_H
#define ACCEL_CPU_COLUMN_CACHE_H

#include "libaccel/ops/hist_gbdt_kernels.h"

typedef struct column_cache {
    const binned_rows *rows;
    double *usage;            /* by feature: the rows split on it, decayed after each tree */
    int64_t *cached_features; /* by column: its feature, or -1 */
    uint8_t *columns;
} column_cache;

/* The caller checks `memory` for failure. */
column_cache column_cache_create(arena *memory, const binned_rows *rows);

void column_cache_start_tree(const column_cache *c);

/* Returns a feature's bin indices, for partitioning `count` rows. They are valid until the next
 * call. */
accel_status column_cache_fetch(job *j, const column_cache *c, int64_t feature, int64_t count,
                                strided_bins *bins);

#endif
