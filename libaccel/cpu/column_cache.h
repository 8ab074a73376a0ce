/* Where only strips hold the bins, a split reads a cache line for each row or two. Most rows are
 * split on a few features, so those few get a packed column as well. */
#ifndef ACCEL_CPU_COLUMN_CACHE_H
#define ACCEL_CPU_COLUMN_CACHE_H

#include "libaccel/ops/hist_gbdt_kernels.h"

typedef struct column_cache {
    const binned_rows *rows;
    double *uses;     /* by feature: the rows split on it, with older trees' counting for less */
    int64_t *tenants; /* by column: its feature, or -1 */
    uint8_t *columns;
} column_cache;

/* The caller checks `memory`. */
column_cache column_cache_create(arena *memory, const binned_rows *rows);

void column_cache_start_tree(const column_cache *c);

/* Gives the bins by which `count` rows are about to be split. They last until the next call. */
accel_status column_cache_fetch(job *j, const column_cache *c, int64_t feature, int64_t count,
                                spaced_bins *bins);

#endif
