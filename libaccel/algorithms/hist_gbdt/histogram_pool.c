#include "libaccel/algorithms/hist_gbdt/histogram_pool.h"

enum {
    /* Cached histograms may take this much. A fit with no shards and no row reader may instead use
     * the size of its binned rows, if that is more. */
    POOL_BYTES = 64 << 20,
    /* A larger histogram does not stay in the processor's cache, so reusing it costs more. */
    CPU_CACHE_BYTES = 1 << 19
};

/* Decides how many histograms to cache, and for which nodes. If a node has few rows for its bins,
 * building both children's histograms is cheaper than subtracting. Sums are exact, so the choice
 * changes no result; but all shards must make the same one. */
histogram_pool histogram_pool_create(const job *j, arena *memory, const boost_problem *p,
                                     const binned_rows *rows)
{
    histogram_pool pool = {memory, .bin_count = rows->group_offsets[rows->groups]};
    const int64_t bytes = pool.bin_count * (int64_t)sizeof(histogram_bin);
    const int64_t budget =
        max(POOL_BYTES, j->shards || p->reader ? 0 : p->all_training * p->features);
    pool.max_cached = clamp(budget / bytes, 1, p->options.max_leaf_nodes);
    if (j->backend->on_host && !j->shards)
        pool.min_cached_rows = pool.bin_count / rows->groups * (bytes > CPU_CACHE_BYTES ? 6 : 1);
    pool.idle = arena_alloc(memory, pool.max_cached + 2 * (MAX_BATCH + 1), sizeof *pool.idle);
    return pool;
}

accel_status histogram_acquire(job *j, histogram_pool *pool, histogram_bin **histogram)
{
    *histogram = pool->idle_count ? pool->idle[--pool->idle_count]
                                  : arena_alloc(pool->memory, pool->bin_count, sizeof **histogram);
    pool->in_use++;
    return job_check_memory(j, pool->memory);
}

void histogram_release(histogram_pool *pool, histogram_bin **histogram)
{
    if (!*histogram)
        return;
    pool->idle[pool->idle_count++] = *histogram;
    pool->in_use--;
    *histogram = NULL;
}
