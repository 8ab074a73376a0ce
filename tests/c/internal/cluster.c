#include "cluster.h"

#include "libaccel/cpu/cpu.h"
#include "libaccel/cpu/pool.h"
#include "libaccel/shards.h"

#include <criterion/criterion.h>
#include <pthread.h>

static pthread_barrier_t barrier;
static const void *offered[SHARDS];

static accel_status gather(job *j, const void *mine, size_t bytes, void *all)
{
    offered[j->shards->rank] = mine;
    pthread_barrier_wait(&barrier);
    for (int rank = 0; rank < SHARDS; rank++)
        memcpy((char *)all + rank * bytes, offered[rank], bytes);
    pthread_barrier_wait(&barrier);
    return ACCEL_OK;
}

/* Each shard starts from its own values, so each adds in a different order. */
static accel_status reduce(job *j, double *values, int64_t count, bool add)
{
    arena memory = {0};
    double *all = arena_take(&memory, SHARDS * count, sizeof *all);
    TRY(job_check_memory(j, &memory));
    (void)gather(j, values, (size_t)count * sizeof *values, all);
    for (int step = 1; step < SHARDS; step++)
        for (int64_t i = 0; i < count; i++) {
            const double other = all[(j->shards->rank + step) % SHARDS * count + i];
            values[i] = add ? values[i] + other : fmax(values[i], other);
        }
    arena_release(&memory);
    return ACCEL_OK;
}

static accel_status sum(job *j, double *values, int64_t count)
{
    return reduce(j, values, count, true);
}

static accel_status max(job *j, double *values, int64_t count)
{
    return reduce(j, values, count, false);
}

static accel_status sum_integers(job *j, int64_t *values, int64_t count)
{
    arena memory = {0};
    int64_t *all = arena_take(&memory, SHARDS * count, sizeof *all);
    TRY(job_check_memory(j, &memory));
    (void)gather(j, values, (size_t)count * sizeof *values, all);
    for (int step = 1; step < SHARDS; step++)
        for (int64_t i = 0; i < count; i++)
            values[i] += all[(j->shards->rank + step) % SHARDS * count + i];
    arena_release(&memory);
    return ACCEL_OK;
}

typedef struct {
    shards hook;
    job job;
    accel_status (*work)(job *j, int rank, void *user);
    accel_status status;
} shard;

static void *run_shard(void *argument)
{
    shard *s = argument;
    s->status = s->work(&s->job, s->hook.rank, s->hook.user);
    return NULL;
}

void run_on_shards(accel_status (*work)(job *j, int rank, void *user), void *user)
{
    shard all[SHARDS];
    pthread_t threads[SHARDS];
    pthread_barrier_init(&barrier, NULL, SHARDS);
    for (int rank = 0; rank < SHARDS; rank++) {
        shard *s = &all[rank];
        s->hook = (shards){user, rank, SHARDS, sum, max, gather, sum_integers};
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
}
