/* Children that are forked while other threads are inside the library. */
#include "../support/support.h"
#include "libaccel/cpu/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 2,
    /* A child that hangs is ended by an alarm. */
    TIMEOUT_SECONDS = 60,
    ROWS = 600,
    COLUMNS = 4,
    K = 3
};

TestSuite(forks, .init = set_up, .fini = tear_down);

static _Atomic bool stopping;
static void (*activity)(void);

static void *repeat_activity(void *unused)
{
    while (!stopping)
        activity();
    return unused;
}

static void assert_succeeds(pid_t child)
{
    int outcome;
    cr_assert_eq(waitpid(child, &outcome, 0), child);
    cr_assert_eq(outcome, 0, "the child %s", WIFSIGNALED(outcome) ? "hung or crashed" : "failed");
}

static void fork_during(void (*in_threads)(void), bool (*in_child)(void), int children)
{
    pthread_t threads[THREADS];
    activity = in_threads;
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, repeat_activity, NULL), 0);
    for (int i = 0; i < children; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(TIMEOUT_SECONDS);
            /* Not _exit: tbbmalloc takes its locks as a process exits, too. */
            exit(!in_child());
        }
        assert_succeeds(child);
    }
    stopping = true;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* These sizes cover each of the allocator's kinds of block, and overflow its per-thread caches. */
static void allocate_blocks(arena *memory)
{
    for (int repeat = 0; repeat < 4; repeat++)
        for (size_t bytes = 8; bytes < 3 << 20; bytes *= 3)
            (void)arena_alloc(memory, 1, bytes);
}

static void allocate_and_release(void)
{
    arena memory = {0};
    allocate_blocks(&memory);
    arena_release(&memory);
}

static arena inherited;
static char *inherited_text;

/* The forking thread also gets caches of free blocks. */
static void prepare_inheritance(void)
{
    allocate_blocks(&inherited);
    inherited_text = arena_format(&inherited, "text");
    allocate_and_release();
}

static bool grow_and_release_inherited_blocks(void)
{
    int64_t capacity = sizeof "text";
    const char *grown = arena_reserve(&inherited, inherited_text, &capacity, 100000, 1);
    allocate_blocks(&inherited);
    const bool intact = !inherited.failed && strcmp(grown, "text") == 0;
    arena_release(&inherited);
    allocate_and_release();
    return intact;
}

Test(forks, a_child_allocates_and_frees_its_parents_blocks)
{
    prepare_inheritance();
    fork_during(allocate_and_release, grow_and_release_inherited_blocks, 60);
    arena_release(&inherited);
}

static void *allocate_once(void *unused)
{
    allocate_and_release();
    return unused;
}

static void allocate_in_a_thread_that_ends(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, allocate_once, NULL) == 0)
        pthread_join(thread, NULL);
}

Test(forks, a_child_allocates_though_a_thread_was_ending)
{
    prepare_inheritance();
    fork_during(allocate_in_a_thread_that_ends, grow_and_release_inherited_blocks, 60);
    arena_release(&inherited);
}

static accel_matrix X, y;
static accel_index *shared_index;

typedef struct {
    int64_t clusters[ROWS], neighbours[ROWS * K];
    int32_t labels[ROWS];
    double predictions[ROWS];
} answers;

static answers expected;

static bool compute_answers(answers *a)
{
    accel_context *c;
    accel_dbscan_options dbscan;
    accel_kmeans_options kmeans;
    accel_forest_options trees;
    accel_dbscan_options_init(&dbscan, sizeof dbscan);
    accel_kmeans_options_init(&kmeans, sizeof kmeans);
    accel_forest_options_init(&trees, sizeof trees);
    trees.trees = 2;
    trees.criterion = ACCEL_SQUARED_ERROR;
    accel_forest *forest = NULL;
    float centers[8 * COLUMNS];
    const bool ran =
        accel_context_create(&c) == ACCEL_OK && accel_context_set_threads(c, 2) == ACCEL_OK &&
        accel_dbscan(c, &X, &dbscan, a->clusters, NULL) == ACCEL_OK &&
        accel_kmeans_fit(c, &X, &kmeans, centers, a->labels, NULL) == ACCEL_OK &&
        accel_index_nearest(c, shared_index, NULL, K, a->neighbours, NULL) == ACCEL_OK &&
        accel_forest_fit(c, &X, &y, &trees, &forest) == ACCEL_OK &&
        accel_ensemble_predict(c, accel_forest_ensemble(forest), &X, NULL, a->predictions, NULL) ==
            ACCEL_OK;
    accel_forest_destroy(forest);
    accel_context_destroy(c);
    return ran;
}

static bool gets_the_expected_answers(void)
{
    answers a = {0};
    return compute_answers(&a) && same_bytes(&a, &expected, sizeof a);
}

static _Atomic int wrong_in_parent;

static void compute_in_parent(void)
{
    wrong_in_parent += !gets_the_expected_answers();
}

static bool compute_and_destroy_the_parents_index(void)
{
    const bool right = gets_the_expected_answers();
    accel_index_destroy(shared_index);
    return right;
}

Test(forks, a_child_fits_while_its_parent_does)
{
    X = blobs(ACCEL_FLOAT32, ROWS, COLUMNS, 5, 0.5);
    y = blobs(ACCEL_FLOAT64, ROWS, 1, 5, 0.5);
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    ASSERT_OK(accel_index_create(context, &X, &options, &shared_index));
    cr_assert(compute_answers(&expected));
    fork_during(compute_in_parent, compute_and_destroy_the_parents_index, 20);
    cr_assert_eq(wrong_in_parent, 0);
    accel_index_destroy(shared_index);
}

static bool describe_the_host(void)
{
    accel_context *c;
    const accel_device *host;
    const bool described = accel_context_create(&c) == ACCEL_OK &&
                           accel_get_device(c, 0, &host) == ACCEL_OK && *host->name;
    accel_context_destroy(c);
    return described && accel_usable_cores() > 0;
}

static void describe_the_host_in_parent(void)
{
    (void)describe_the_host();
}

Test(forks, a_child_finishes_what_its_parent_was_doing_once_for_the_process)
{
    fork_during(describe_the_host_in_parent, describe_the_host, 5);
}

static _Atomic bool worker_is_in_task;
static pid_t callbacks_child = -1;

/* The caller's task ends once a worker is inside its own, which lasts until the fork. */
static void hold_a_worker(void *work, int64_t index, int worker)
{
    (void)work, (void)index;
    if (worker > 0)
        worker_is_in_task = true;
    while (worker > 0 ? !stopping : !worker_is_in_task)
        sched_yield();
}

static bool fork_while_a_worker_works(void *user)
{
    (void)user;
    if (worker_is_in_task && !stopping) {
        callbacks_child = fork();
        stopping = true;
        if (callbacks_child == 0)
            alarm(TIMEOUT_SECONDS);
    }
    return false;
}

Test(forks, a_callbacks_child_gives_up_the_tasks_of_threads_that_it_lacks)
{
    job j = {.threads = 2};
    j.callbacks.cancel = fork_while_a_worker_works;
    pool_enter();
    pool_run(&j, 2, hold_a_worker, NULL);
    pool_leave();
    if (callbacks_child == 0)
        _exit(!j.cancelled);
    cr_assert_not(j.cancelled);
    assert_succeeds(callbacks_child);
}
