/* Concurrent use of the pool, the union-find and every algorithm. Wherever the library promises an
 * ordering, these tests share non-atomic memory, so that ThreadSanitizer checks the promise. */
#include "dispatch/context.h"
#include "libaccel/core/union_find.h"
#include "libaccel/cpu/pool.h"
#include "workloads.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

TestSuite(alone, .init = set_up, .fini = tear_down_workloads);
TestSuite(together, .init = set_up, .fini = tear_down_workloads);
TestSuite(cancelled, .init = set_up, .fini = tear_down_workloads);

enum {
    CALLERS = 4
};

/* Runs `function` on CALLERS threads, each with its own item of an array. */
static void run_together(void *(*function)(void *), void *items, size_t item_bytes)
{
    pthread_t threads[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, function, (char *)items + i * item_bytes),
                     0);
    for (size_t i = 0; i < CALLERS; i++)
        pthread_join(threads[i], NULL);
}

/* ---- The pool ---- */

enum {
    LOOPS = 300,
    MAX_TASKS = 40,
    MAX_WORKERS = 6
};

typedef struct {
    uint64_t seed;
    job job;
    int64_t cancelling_task;
    int runs[MAX_TASKS], runs_by_worker[MAX_WORKERS];
    int wrong_loops, cancelled_loops;
} looper;

static void count_task(void *work, int64_t task, int64_t end, int worker)
{
    (void)end;
    looper *l = work;
    l->runs[task]++;
    l->runs_by_worker[worker]++;
    if (task == l->cancelling_task)
        l->job.cancelled = true;
    /* On few cores, the caller would otherwise finish before a worker woke. */
    if (task % 8 == 0)
        usleep(1);
}

static bool loop_is_right(looper *l, int64_t tasks)
{
    memset(l->runs, 0, sizeof l->runs);
    memset(l->runs_by_worker, 0, sizeof l->runs_by_worker);
    pool_enter();
    const accel_status status = job_parallel(&l->job, tasks, 1, count_task, l);
    pool_leave();
    const bool cancels = l->cancelling_task < tasks;
    l->cancelled_loops += cancels;
    bool right = status == (cancels ? ACCEL_CANCELLED : ACCEL_OK);
    int unaccounted = 0;
    for (int task = 0; task < MAX_TASKS; task++) {
        right &= cancels ? l->runs[task] <= 1 : l->runs[task] == (task < tasks);
        unaccounted += l->runs[task];
    }
    for (int worker = 0; worker < l->job.threads; worker++)
        unaccounted -= l->runs_by_worker[worker];
    return right && unaccounted == 0;
}

static void *run_loops(void *argument)
{
    looper *l = argument;
    for (uint64_t draw = 0; draw < 4 * LOOPS; draw += 4) {
        l->job = (job){.threads = 1 + (int)random_below(l->seed, draw, MAX_WORKERS),
                       .thread_budget = (int)random_below(l->seed, draw + 1, 12),
                       .run_tasks = pool_run};
        l->cancelling_task = random_below(l->seed, draw + 2, 2 * MAX_TASKS);
        l->wrong_loops += !loop_is_right(l, random_below(l->seed, draw + 3, MAX_TASKS));
    }
    return NULL;
}

Test(pool, serves_callers_with_different_limits_that_sometimes_cancel)
{
    static looper loopers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        loopers[i].seed = (uint64_t)i;
    run_together(run_loops, loopers, sizeof *loopers);
    for (int i = 0; i < CALLERS; i++) {
        cr_assert_eq(loopers[i].wrong_loops, 0);
        cr_assert(loopers[i].cancelled_loops > 0 && loopers[i].cancelled_loops < LOOPS);
    }
}

/* ---- The union-find ---- */

enum {
    MEMBERS = 3000,
    JOINS = 500 /* for each thread: in all, enough for one large set and many small ones */
};

static set_parent parents[MEMBERS];

static void *join_pairs(void *argument)
{
    int32_t (*pairs)[2] = argument;
    for (int i = 0; i < JOINS; i++) {
        set_join(parents, pairs[i][0], pairs[i][1]);
        if (i % 64 == 0)
            usleep(1);
    }
    return NULL;
}

Test(union_find, gives_each_member_the_lowest_of_its_set)
{
    static int32_t pairs[CALLERS * JOINS][2], lowest[MEMBERS];
    for (int round = 0; round < 10; round++) {
        for (int32_t member = 0; member < MEMBERS; member++)
            parents[member] = lowest[member] = member;
        for (size_t i = 0; i < 2 * COUNT(pairs); i++)
            pairs[i / 2][i % 2] = (int32_t)(uniform() * MEMBERS);
        run_together(join_pairs, pairs, JOINS * sizeof *pairs);

        for (bool changed = true; changed;) {
            changed = false;
            for (size_t i = 0; i < COUNT(pairs); i++) {
                int32_t *a = &lowest[pairs[i][0]], *b = &lowest[pairs[i][1]];
                changed |= *a != *b;
                *a = *b = *a < *b ? *a : *b;
            }
        }
        int wrong = 0;
        for (int32_t member = 0; member < MEMBERS; member++)
            wrong += set_find(parents, member) != lowest[member];
        cr_assert_eq(wrong, 0);
    }
}

/* ---- The algorithms ---- */

typedef struct {
    const workload *workload;
    accel_context *context;
    void *out;
    _Atomic accel_status status;
    _Atomic bool done;
} caller;

static void *call(void *argument)
{
    caller *c = argument;
    c->status = workload_run(c->context, c->workload, c->out);
    c->done = true;
    return NULL;
}

static void begin_caller(caller *c, const workload *w, int threads)
{
    *c = (caller){w, .out = scratch(1, w->output_bytes)};
    cr_assert_eq(accel_context_create(&c->context), ACCEL_OK);
    cr_assert_eq(accel_context_set_target(c->context, "cpu"), ACCEL_OK);
    cr_assert_eq(accel_context_set_threads(c->context, threads), ACCEL_OK);
}

static void end_caller(caller *c, const void *expected)
{
    const workload *w = c->workload;
    cr_assert_eq(c->status, ACCEL_OK, "%s: %s", w->name, accel_context_error(c->context));
    cr_assert(same_bytes(c->out, expected, w->output_bytes), "%s", w->name);
    accel_context_destroy(c->context);
}

static void check_alone(const workload *w)
{
    for (caller c; w; w = w->next) {
        begin_caller(&c, w, 5);
        call(&c);
        end_caller(&c, workload_result(w));
    }
}
FOR_EACH_FAMILY(alone, check_alone)
TEST_FAMILY(alone, check_alone, large_distance)
TEST_FAMILY(alone, check_alone, large_tree)

/* They share the inputs, and any index or forest. */
static void check_together(const workload *w)
{
    for (caller callers[CALLERS]; w; w = w->next) {
        for (int i = 0; i < CALLERS; i++)
            begin_caller(&callers[i], w, 1 + 3 * i);
        run_together(call, callers, sizeof *callers);
        const void *expected = workload_result(w);
        for (int i = 0; i < CALLERS; i++)
            end_caller(&callers[i], expected);
    }
}
FOR_EACH_FAMILY(together, check_together)

/* The callback is asked too rarely for calls this short, so this sets the flag as it would. */
static bool ends_if_cancelled_after(const workload *w, const void *expected, unsigned microseconds)
{
    workload undigested = *w;
    undigested.digest = NULL;
    caller c;
    begin_caller(&c, &undigested, 4);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, call, &c), 0);
    usleep(microseconds);
    for (; !c.done; usleep(50))
        c.context->job.cancelled = true;
    pthread_join(thread, NULL);

    const bool cancelled = c.status == ACCEL_CANCELLED;
    if (cancelled)
        call(&c);
    if (c.status == ACCEL_OK && w->digest)
        w->digest(c.context, w, c.out);
    end_caller(&c, expected);
    return cancelled;
}

static void check_cancelled(const workload *w)
{
    int cancelled = 0;
    for (; w; w = w->next) {
        const void *expected = workload_result(w);
        for (unsigned delay = 50; ends_if_cancelled_after(w, expected, delay); delay *= 3)
            cancelled++;
    }
    cr_assert_gt(cancelled, 0);
}
FOR_EACH_FAMILY(cancelled, check_cancelled)
