#include "cluster.h"

#include "libaccel/core/shards.h"
#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/pool.h"

#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

bool shards_overlap;
static pthread_barrier_t barrier;
static const void *offered[SHARDS];
static _Atomic int64_t exchanges, overlapped;

static void combine(accel_reduction how, void *values, const void *other, size_t bytes)
{
    for (size_t i = 0; how == ACCEL_OR_BYTES && i < bytes; i++)
        ((uint8_t *)values)[i] |= ((const uint8_t *)other)[i];
    for (size_t i = 0; how == ACCEL_SUM_INT64 && i < bytes / 8; i++)
        ((uint64_t *)values)[i] += ((const uint64_t *)other)[i];
    for (size_t i = 0; how == ACCEL_SUM_FLOAT64 && i < bytes / 8; i++)
        ((double *)values)[i] += ((const double *)other)[i];
    for (size_t i = 0; how == ACCEL_MAX_FLOAT64 && i < bytes / 8; i++)
        ((double *)values)[i] = fmax(((double *)values)[i], ((const double *)other)[i]);
}

/* Each shard starts from its own values, so each adds in a different order. */
static bool reduce(void *user, accel_reduction how, void *values, size_t bytes)
{
    const accel_shard *hook = user;
    void *copy = malloc(bytes + 1);
    if (!copy)
        return false;
    offered[hook->rank] = memcpy(copy, values, bytes);
    exchanges += hook->rank == 0 ? 1 : 0;
    pthread_barrier_wait(&barrier);
    for (int step = 1; step < SHARDS; step++)
        combine(how, values, offered[(hook->rank + step) % SHARDS], bytes);
    pthread_barrier_wait(&barrier);
    free(copy);
    return true;
}

static _Thread_local accel_reduction started_reduction;
static _Thread_local void *started_values;

/* Spoils the values until the wait, so that reading them early changes the result. */
static bool start_reduce(void *user, accel_reduction how, void *values, size_t bytes)
{
    const accel_shard *hook = user;
    if (started_values)
        return false;
    started_values = malloc(bytes + 1);
    if (!started_values)
        return false;
    memcpy(started_values, values, bytes);
    memset(values, 0x55, bytes);
    started_reduction = how;
    overlapped += hook->rank == 0 ? 1 : 0;
    return true;
}

static bool wait_reduce(void *user, void *values, size_t bytes)
{
    memcpy(values, started_values, bytes);
    free(started_values);
    started_values = NULL;
    return reduce(user, started_reduction, values, bytes);
}

int64_t overlapped_exchanges(void)
{
    return overlapped;
}

typedef struct {
    accel_shard hook;
    job job;
    accel_status (*work)(job *j, int rank, void *user);
    void *user;
    accel_status status;
} shard;

static void *run_shard(void *argument)
{
    shard *s = argument;
    s->status = s->work(&s->job, s->hook.rank, s->user);
    return NULL;
}

int64_t run_on_shards(accel_status (*work)(job *j, int rank, void *user), void *user)
{
    shard all[SHARDS];
    pthread_t threads[SHARDS];
    exchanges = overlapped = 0;
    pthread_barrier_init(&barrier, NULL, SHARDS);
    for (int rank = 0; rank < SHARDS; rank++) {
        shard *s = &all[rank];
        s->hook = (accel_shard){rank, SHARDS, reduce, .user = &s->hook};
        if (shards_overlap) {
            s->hook.start_reduce = start_reduce;
            s->hook.wait_reduce = wait_reduce;
        }
        s->user = user;
        s->job = (job){.kernels = cpu_kernels(rank) ? cpu_kernels(rank) : cpu_kernels(0),
                       .backend = &cpu_backend,
                       .shards = &s->hook,
                       .threads = 1 + rank % 2,
                       .run_tasks = pool_run};
        s->work = work;
        cr_assert_eq(pthread_create(&threads[rank], NULL, run_shard, s), 0);
    }
    for (int rank = 0; rank < SHARDS; rank++)
        pthread_join(threads[rank], NULL);
    pthread_barrier_destroy(&barrier);
    for (int rank = 0; rank < SHARDS; rank++)
        cr_assert_eq(all[rank].status, ACCEL_OK, "%s", all[rank].job.error);
    return exchanges;
}
