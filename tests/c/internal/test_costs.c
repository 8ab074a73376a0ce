/* The estimates of "auto". */
#include "dispatch/costs.h"
#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/pool.h"
#include "tests/c/support/support.h"

#include <math.h>

TestSuite(costs, .init = set_up, .fini = tear_down);

static int reports;

static void count_report(void *user, const accel_progress *progress)
{
    (void)user, (void)progress;
    reports++;
}

static bool cancel_at_once(void *user)
{
    (void)user;
    return true;
}

Test(costs, a_sample_of_kmeans_takes_any_start_reports_nothing_and_can_be_cancelled)
{
    enum {
        ROWS = 3001,
        COLUMNS = 50,
        CLUSTERS = 2
    };
    job j = {.kernels = cpu_kernels(0), .threads = 2, .run_tasks = pool_run};
    j.callbacks.progress = count_report;
    const accel_matrix view = blobs(ACCEL_FLOAT32, ROWS, COLUMNS, CLUSTERS, 0.01);
    arena memory = {0};
    table X;
    cr_assert_eq(table_from_matrix(&j, &memory, "X", &view, &X), ACCEL_OK);
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    options.clusters = CLUSTERS;
    options.initial_rows = (int64_t[]){ROWS - 1, ROWS - 2};
    options.initial_centers = scratch((int64_t)CLUSTERS * COLUMNS, sizeof(double));
    call_cost by_shape, sampled;
    for (options.init = 0; options.init <= ACCEL_KMEANS_ROWS; options.init++) {
        cr_assert(kmeans_fit_cost(&j, &X, &options, 0, &by_shape));
        cr_assert(kmeans_fit_cost(&j, &X, &options, INFINITY, &sampled), "%d", options.init);
        cr_assert(sampled.sampled_seconds > 0 && by_shape.sampled_seconds == 0);
        cr_assert_lt(sampled.size.amounts[TERMS], by_shape.size.amounts[TERMS] / 4,
                     "it converges at once");
    }
    cr_assert_eq(reports, 0);
    cr_assert_not(kmeans_fit_cost(&j, &X, &options, INFINITY, &sampled), "there is no such start");
    cr_assert_str_empty(j.error);

    options.init = ACCEL_KMEANS_PLUS_PLUS;
    cr_assert(kmeans_fit_cost(&j, &X, &options, 1e-12, &sampled));
    cr_assert_eq(sampled.size.amounts[STEPS],
                 kmeans_size(ROWS, COLUMNS, &options, 80).amounts[STEPS],
                 "it stops before it converges");
    cr_assert(sampled.sampled_seconds >= 1e-12 && !j.cancelled);

    j.callbacks.cancel = cancel_at_once;
    cr_assert_not(kmeans_fit_cost(&j, &X, &options, INFINITY, &sampled));
    cr_assert(j.cancelled);
    arena_release(&memory);
}
