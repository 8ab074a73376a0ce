/* A fake cluster, in which each shard is a thread and an allreduce is a barrier. */
#ifndef TESTS_CLUSTER_H
#define TESTS_CLUSTER_H

#include "libaccel/core/job.h"

enum {
    SHARDS = 4
};

/* Runs `work` on every shard at once, and asserts that all succeed. Shards differ in their threads
 * and instruction sets. Returns the number of exchanges. */
int64_t run_on_shards(accel_status (*work)(job *j, int rank, void *user), void *user);

/* Whether the shards have a nonblocking allreduce, and how often the last run used it. */
extern bool shards_overlap;
int64_t overlapped_exchanges(void);

#endif
