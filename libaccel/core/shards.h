/* Collective operations for distributed fits: allreduce and allgather over the shards. Every shard
 * must make the same calls in the same order. Without shards, the values are unchanged. */
#ifndef ACCEL_CORE_SHARDS_H
#define ACCEL_CORE_SHARDS_H

#include "accel_cluster.h"
#include "libaccel/core/job.h"

#include <string.h>

static inline int shards_count(const job *j)
{
    return j->shards ? j->shards->count : 1;
}

static inline int shards_rank(const job *j)
{
    return j->shards ? j->shards->rank : 0;
}

static inline accel_status shards_status(job *j, bool succeeded)
{
    return succeeded ? ACCEL_OK
                     : job_fail(j, ACCEL_CANCELLED, "an exchange with the other shards failed");
}

static inline accel_status shards_reduce(job *j, accel_reduction how, void *values, size_t bytes)
{
    return shards_status(j, !j->shards || j->shards->reduce(j->shards->user, how, values, bytes));
}

static inline bool shards_can_overlap(const job *j)
{
    return j->shards && j->shards->start_reduce && j->shards->wait_reduce;
}

/* Pass only values whose sums are exact, or the result would depend on the sharding. */
static inline accel_status shards_sum(job *j, double *values, int64_t count)
{
    return shards_reduce(j, ACCEL_SUM_FLOAT64, values, (size_t)count * sizeof *values);
}

static inline accel_status shards_sum_integers(job *j, int64_t *values, int64_t count)
{
    return shards_reduce(j, ACCEL_SUM_INT64, values, (size_t)count * sizeof *values);
}

static inline accel_status shards_max(job *j, double *values, int64_t count)
{
    return shards_reduce(j, ACCEL_MAX_FLOAT64, values, (size_t)count * sizeof *values);
}

/* Copies `bytes` bytes from every shard into `all`, in the order of their ranks. */
static inline accel_status shards_gather(job *j, const void *mine, size_t bytes, void *all)
{
    memset(all, 0, (size_t)shards_count(j) * bytes);
    memcpy((char *)all + (size_t)shards_rank(j) * bytes, mine, bytes);
    return shards_reduce(j, ACCEL_OR_BYTES, all, (size_t)shards_count(j) * bytes);
}

#endif
