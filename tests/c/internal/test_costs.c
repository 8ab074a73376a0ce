/* The estimates of "auto", against the times that real GPUs gave (docs/dev/devices.md). */
#include "dispatch/costs.h"
#include "libaccel/algorithms/neighbors/neighbors.h"
#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/pool.h"
#include "tests/c/support/support.h"

TestSuite(costs, .init = set_up, .fini = tear_down);

typedef struct {
    int64_t rows, columns, count; /* of queries, or of clusters */
    int threads;
    double cpu_seconds, gpu_seconds;
} measurement;

/* The measured CPU time stands for the sample's. */
static void assert_agrees(measurement m, bool is_estimated, call_cost cost)
{
    cost.cpu_seconds = m.cpu_seconds;
    const bool chosen = is_estimated && gpu_is_faster(&cost, reference_speed, true);
    cr_assert(!chosen || m.gpu_seconds < m.cpu_seconds, "%ld columns", (long)m.columns);
    cr_assert_not(is_estimated && gpu_is_faster(&cost, reference_speed, false),
                  "none is worth compiling for");
    if (!is_estimated)
        return;
    cr_assert(chosen || m.cpu_seconds < 2.2 * m.gpu_seconds, "%ld columns", (long)m.columns);
    const double ratio = gpu_seconds(&cost, reference_speed, true) / m.gpu_seconds;
    cr_assert(ratio > 0.85 && ratio < 1.7, "%ld columns: %g", (long)m.columns, ratio);
}

Test(costs, searches_go_to_a_gpu_only_where_it_won)
{
    static const measurement measured[] = {
        {1000000, 3, 200000, 16, 0.053, 0.517}, {100000, 32, 10000, 16, 0.085, 0.041},
        {100000, 128, 16384, 16, 0.523, 0.094}, {65536, 784, 16384, 16, 2.67, 0.280},
        {8192, 4096, 8192, 16, 1.30, 0.239},    {60000, 784, 256, 16, 0.054, 0.054},
        {1024, 784, 65536, 16, 0.683, 0.267}};
    for (const measurement *m = measured; m < measured + COUNT(measured); m++) {
        const accel_index index = {
            .X = {.type = ACCEL_FLOAT32, .rows = m->rows, .columns = m->columns},
            .metric.norm = NORM_L2};
        const table queries = {.type = ACCEL_FLOAT32, .rows = m->count, .columns = m->columns};
        call_cost cost = {0};
        const bool is_estimated = search_cost(&(job){.threads = m->threads}, &queries,
                                              &(request){.index = &index, .k = 10}, false, &cost);
        cr_assert_eq(is_estimated, m->columns > 3);
        assert_agrees(*m, is_estimated, cost);
    }
}

Test(costs, kmeans_goes_to_a_gpu_only_where_it_won)
{
    static const measurement measured[] = {{273280, 3, 64, 16, 0.084, 0.100},
                                           {500000, 50, 100, 16, 0.636, 0.359},
                                           {500000, 50, 100, 2, 3.04, 1.09},
                                           {60000, 784, 100, 16, 0.636, 0.291},
                                           {60000, 784, 100, 2, 2.95, 0.813}};
    for (const measurement *m = measured; m < measured + COUNT(measured); m++) {
        accel_kmeans_options options;
        accel_kmeans_options_init(&options, sizeof options);
        options.clusters = m->count;
        const table X = {.type = ACCEL_FLOAT32, .rows = m->rows, .columns = m->columns};
        call_cost cost = {0};
        const bool is_estimated =
            kmeans_fit_cost(&(job){.threads = m->threads}, &X, &options, false, &cost);
        cr_assert_eq(is_estimated, m->columns > 3);
        assert_agrees(*m, is_estimated, cost);
    }
}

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
        cr_assert(kmeans_fit_cost(&j, &X, &options, false, &by_shape));
        cr_assert(kmeans_fit_cost(&j, &X, &options, true, &sampled), "%d", options.init);
        cr_assert_lt(sampled.device_terms, by_shape.device_terms / 4, "it converges at once");
    }
    cr_assert_eq(reports, 0);
    cr_assert_not(kmeans_fit_cost(&j, &X, &options, true, &sampled), "there is no such start");
    cr_assert_str_empty(j.error);

    options.init = ACCEL_KMEANS_PLUS_PLUS;
    j.callbacks.cancel = cancel_at_once;
    cr_assert_not(kmeans_fit_cost(&j, &X, &options, true, &sampled));
    cr_assert(j.cancelled);
    arena_release(&memory);
}
