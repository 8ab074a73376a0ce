/* The hook through which a driver combines rows that live in several processes. Every shard makes
 * the same calls in the same order; shards hold consecutive rows, in order of rank. */
#ifndef ACCEL_SHARDS_H
#define ACCEL_SHARDS_H

#include "libaccel/job.h"

#include <string.h>

typedef struct shards {
    void *user;
    int rank, count;
    /* In place. Drivers pass only values whose sums are exact, so any order of adding will do. */
    accel_status (*sum)(job *j, double *values, int64_t count);
    accel_status (*max)(job *j, double *values, int64_t count);
    /* Puts every shard's `bytes` into `all`, by rank. */
    accel_status (*gather)(job *j, const void *mine, size_t bytes, void *all);
    accel_status (*sum_integers)(job *j, int64_t *values, int64_t count);
} shards;

static inline int shards_count(const job *j)
{
    return j->shards ? j->shards->count : 1;
}

static inline int shards_rank(const job *j)
{
    return j->shards ? j->shards->rank : 0;
}

static inline accel_status shards_sum(job *j, double *values, int64_t count)
{
    return j->shards ? j->shards->sum(j, values, count) : ACCEL_OK;
}

static inline accel_status shards_sum_integers(job *j, int64_t *values, int64_t count)
{
    return j->shards ? j->shards->sum_integers(j, values, count) : ACCEL_OK;
}

static inline accel_status shards_max(job *j, double *values, int64_t count)
{
    return j->shards ? j->shards->max(j, values, count) : ACCEL_OK;
}

static inline accel_status shards_gather(job *j, const void *mine, size_t bytes, void *all)
{
    if (j->shards)
        return j->shards->gather(j, mine, bytes, all);
    memcpy(all, mine, bytes);
    return ACCEL_OK;
}

#endif
