/* The pool's process-wide budget, and the reading of CPU quotas. */
#include "../support/support.h"
#include "libaccel/cpu/cores.h"
#include "libaccel/cpu/pool.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TASKS = 200,
    MAX_CALLERS = 4
};

static _Atomic int running, max_running;
static pthread_barrier_t together;

typedef struct {
    job job;
    _Atomic int running, max_running, done[TASKS];
    _Atomic bool slot_in_use[POOL_MAX_THREADS], slot_shared;
} caller;

static void raise_to(_Atomic int *maximum, int value)
{
    for (int seen = *maximum; seen < value && !atomic_compare_exchange_weak(maximum, &seen, value);)
        ;
}

/* Sleeping lets any number of tasks overlap, however few cores there are. */
static void nap(void *work, int64_t index, int worker)
{
    caller *c = work;
    if (worker >= c->job.threads || atomic_exchange(&c->slot_in_use[worker], true))
        c->slot_shared = true;
    raise_to(&max_running, ++running);
    raise_to(&c->max_running, ++c->running);
    usleep(1000);
    c->running--;
    running--;
    c->done[index]++;
    c->slot_in_use[worker] = false;
}

static void *call(void *work)
{
    caller *c = work;
    pool_enter();
    pthread_barrier_wait(&together);
    pool_run(&c->job, TASKS, nap, c);
    pthread_barrier_wait(&together);
    pool_leave();
    return NULL;
}

static int max_at_once(int callers, int threads, int budget)
{
    static caller all[MAX_CALLERS];
    pthread_t ids[MAX_CALLERS];
    max_running = 0;
    pthread_barrier_init(&together, NULL, (unsigned)callers);
    for (int i = 0; i < callers; i++) {
        all[i] = (caller){.job = {.threads = threads, .thread_budget = budget}};
        cr_assert_eq(pthread_create(&ids[i], NULL, call, &all[i]), 0);
    }
    for (int i = 0; i < callers; i++) {
        pthread_join(ids[i], NULL);
        cr_assert(all[i].max_running <= threads && !all[i].slot_shared);
        for (int task = 0; task < TASKS; task++)
            cr_assert_eq(all[i].done[task], 1);
    }
    pthread_barrier_destroy(&together);
    return max_running;
}

Test(budget, concurrent_calls_share_it)
{
    cr_assert_eq(max_at_once(1, 6, 6), 6);
    cr_assert_eq(max_at_once(3, 6, 6), 6);
    cr_assert_eq(max_at_once(3, 3, 16), 9);
    cr_assert_eq(max_at_once(4, 2, 2), 4, "each caller works, and none is helped");
}

static _Atomic int tasks_begun, running_when_crowded, running_after;

/* A second caller comes and goes, and then sets the flag that ends the first. */
static void *crowd(void *flag)
{
    while (tasks_begun < 50)
        usleep(100);
    pool_enter();
    for (const int stable = tasks_begun + 50; tasks_begun < stable;)
        usleep(100);
    for (const int end = tasks_begun + 100; tasks_begun < end; usleep(100))
        raise_to(&running_when_crowded, running);
    pool_leave();
    for (const int end = tasks_begun + 100; tasks_begun < end; usleep(100))
        raise_to(&running_after, running);
    *(_Atomic bool *)flag = true;
    return NULL;
}

static void count_and_nap(void *work, int64_t index, int worker)
{
    (void)work;
    (void)index;
    (void)worker;
    tasks_begun++;
    running++;
    usleep(1000);
    running--;
}

Test(budget, workers_give_way_to_a_new_caller_and_come_back)
{
    job j = {.threads = 4, .thread_budget = 4};
    pthread_t other;
    cr_assert_eq(pthread_create(&other, NULL, crowd, &j.cancelled), 0);
    pool_enter();
    pool_run(&j, INT32_MAX, count_and_nap, NULL);
    pool_leave();
    pthread_join(other, NULL);
    cr_assert_eq(running_when_crowded, 3);
    cr_assert_eq(running_after, 4);
}

static void write_file(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

TestSuite(quota, .fini = tear_down);

Test(quota, is_the_lowest_among_ancestors_rounded_up)
{
    const char *root = temporary_folder();
    cr_expect_eq(cores_in_quota(root), INT_MAX);

    write_file(root, "proc/self/cgroup", "nonsense\n0::/pods/mine\n");
    write_file(root, "sys/fs/cgroup/pods/mine/cpu.max", "max 100000\n");
    cr_expect_eq(cores_in_quota(root), INT_MAX);
    write_file(root, "sys/fs/cgroup/pods/mine/cpu.max", "800000 100000\n");
    cr_expect_eq(cores_in_quota(root), 8);
    write_file(root, "sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
    cr_expect_eq(cores_in_quota(root), 3);

    write_file(root, "proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/unseen\n0::/\n");
    write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    cr_expect_eq(cores_in_quota(root), INT_MAX);
    write_file(root, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    cr_expect_eq(cores_in_quota(root), 1);
}
