/* An accel_columns keeps its ranks on the GPU between fits, even if other calls use the columns or
 * the GPU. */
#include "../support/support.h"
#include "fake_driver.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROWS = 200,
    COLUMNS = 3,
    THREADS = 3
};

static double values[ROWS][COLUMNS], classes[ROWS];
static accel_columns *columns;

TestSuite(level_zero, .init = set_up, .fini = tear_down);
TestSuite(opencl, .init = set_up, .fini = tear_down);

static void rank_columns(void)
{
    for (int row = 0; row < ROWS; row++) {
        values[row][0] = uniform();
        values[row][1] = row;
        values[row][2] = uniform();
        classes[row] = row >= 70;
    }
    const accel_matrix X = accel_matrix_f64(values[0], ROWS, COLUMNS);
    ASSERT_OK(accel_columns_create(context, &X, &columns));
}

static bool splits_the_classes(void *user, int64_t index, const accel_tree *tree, int64_t depth)
{
    (void)user, (void)index, (void)depth;
    return tree->nodes[0].feature == 1 && tree->nodes[0].threshold == 69.5;
}

/* A wrong tree is reported as ACCEL_CANCELLED. */
static accel_status grow(accel_context *c, int64_t trees)
{
    const accel_matrix X = accel_matrix_f64(values[0], ROWS, COLUMNS);
    const accel_matrix y = accel_matrix_f64(classes, ROWS, 1);
    accel_forest_options options;
    accel_forest_options_init(&options, sizeof options);
    options.trees = trees;
    options.bootstrap_rows = 0;
    options.max_features = COLUMNS;
    options.columns = columns;
    options.taker = splits_the_classes;
    return accel_forest_fit(c, &X, &y, &options, NULL);
}

static bool allocates_to_fit(int64_t trees)
{
    const int64_t before = driver.steps("allocate");
    ASSERT_OK(grow(context, trees));
    return driver.steps("allocate") > before;
}

static void finish(void)
{
    accel_columns_destroy(columns);
    assert_works_and_holds_nothing();
}

ON_BOTH(only_a_fit_of_another_shape_opens_a_new_session)
{
    rank_columns();
    cr_assert(allocates_to_fit(1));
    cr_assert(!allocates_to_fit(1));
    cr_assert(allocates_to_fit(4));
    ASSERT_OK(accel_context_set_target(context, "cpu"));
    ASSERT_OK(grow(context, 1));
    ASSERT_OK(accel_context_set_target(context, driver.target));
    cr_assert(!allocates_to_fit(4));
    finish();
}

ON_BOTH(a_lost_device_drops_the_cached_session)
{
    rank_columns();
    cr_assert(allocates_to_fit(1));
    driver.fail("wait", 0);
    ASSERT_STATUS(grow(context, 1), ACCEL_DEVICE_FAILURE);
    cr_assert_eq(driver.live_objects(), 0);
    cr_assert(allocates_to_fit(1));
    lose_the_device();
    cr_assert(allocates_to_fit(1));
    finish();
}

static _Atomic int failed_fits;

static void *grow_often(void *unused)
{
    accel_context *own;
    accel_context_create(&own);
    accel_context_set_target(own, driver.target);
    for (int i = 0; i < 20; i++)
        failed_fits += grow(own, 1 + i / 10) != ACCEL_OK;
    accel_context_destroy(own);
    return unused;
}

ON_BOTH(threads_share_the_columns)
{
    rank_columns();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, grow_often, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(failed_fits, 0);
    finish();
}

/* A fake driver ends any child that calls it, with a status of 1. */
ON_BOTH(a_child_leaves_the_ranks_to_its_parent)
{
    rank_columns();
    cr_assert(allocates_to_fit(1));
    for (int fits = 0; fits < 2; fits++) {
        const pid_t child = fork();
        if (child == 0) {
            const bool refused = !fits || grow(context, 1) == ACCEL_DEVICE_FAILURE;
            accel_columns_destroy(columns);
            _exit(refused ? 0 : 2);
        }
        int outcome;
        cr_assert_eq(waitpid(child, &outcome, 0), child);
        cr_assert_eq(outcome, 0);
    }
    cr_assert(!allocates_to_fit(1));
    finish();
}
