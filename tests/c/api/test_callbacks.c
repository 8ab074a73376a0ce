/* The log, progress and cancel callbacks. */
#include "../support/support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    ROWS = 600,
    COLUMNS = 4,
    CLUSTERS = 9,
    MAX_EVENTS = 1000
};

static accel_matrix X;
static accel_kmeans_options kmeans;
static accel_dbscan_options dbscan;
static struct {
    double centers[CLUSTERS * COLUMNS];
    int32_t nearest[ROWS];
    int64_t labels[ROWS];
    accel_kmeans_summary summary;
} out;

static void set_up_problem(void)
{
    set_up();
    X = blobs(ACCEL_FLOAT64, ROWS, COLUMNS, 3, 5);
    accel_kmeans_options_init(&kmeans, sizeof kmeans);
    kmeans.clusters = CLUSTERS;
    accel_dbscan_options_init(&dbscan, sizeof dbscan);
}

TestSuite(callbacks, .init = set_up_problem, .fini = tear_down);

static accel_status run_kmeans(void)
{
    return accel_kmeans_fit(context, &X, &kmeans, out.centers, out.nearest, &out.summary);
}

static accel_status run_dbscan(void)
{
    return accel_dbscan(context, &X, &dbscan, out.labels, NULL);
}

typedef struct log_record {
    int info_lines, debug_lines;
    char last_info[512];
} log_record;

static void record_line(void *user, accel_log_level level, const char *line)
{
    log_record *record = user;
    if (level == ACCEL_LOG_INFO) {
        record->info_lines++;
        snprintf(record->last_info, sizeof record->last_info, "%s", line);
    } else {
        record->debug_lines++;
    }
}

Test(callbacks, each_computation_logs_one_line_with_its_device_and_shape)
{
    for (int index = 0; index < TARGET_COUNT; index++) {
        const char *target = use_target(index);
        log_record record = {0};
        ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_INFO, record_line, &record));
        kmeans.n_init = 3;
        ASSERT_OK(run_kmeans());
        cr_assert_eq(record.info_lines, 1);
        ASSERT_OK(run_dbscan());
        cr_assert(strstr(record.last_info, target), "%s", record.last_info);
        cr_assert(strstr(record.last_info, "(requested) 600x4 float64"), "%s", record.last_info);

        ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_INFO, NULL, NULL));
        ASSERT_OK(run_dbscan());
        cr_assert_eq(record.info_lines, 2);
        cr_assert_eq(record.debug_lines, 0);
    }
}

Test(callbacks, debug_adds_lines_of_its_own)
{
    log_record record = {0};
    require_device();
    ASSERT_OK(accel_context_set_log(context, ACCEL_LOG_DEBUG, record_line, &record));
    ASSERT_OK(run_dbscan());
    cr_assert_eq(record.info_lines, 1);
    cr_assert_gt(record.debug_lines, 0);
}

static accel_progress events[MAX_EVENTS];
static int event_count;

static void record_event(void *user, const accel_progress *progress)
{
    int *count = user;
    if (*count < MAX_EVENTS)
        events[(*count)++] = *progress;
}

Test(callbacks, progress_follows_each_run_to_its_end)
{
    kmeans.n_init = 2;
    kmeans.tol = 0;
    ASSERT_OK(run_kmeans());
    double unobserved = out.summary.inertia;

    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        event_count = 0;
        ASSERT_OK(accel_context_set_progress(context, record_event, &event_count));
        ASSERT_OK(run_kmeans());
        cr_assert(out.summary.inertia == unobserved);

        const accel_progress *event = events;
        double best = INFINITY;
        for (int64_t run = 0; run < 2; run++, event++) {
            cr_assert(event->event == ACCEL_EVENT_STARTED && event->run == run);
            double inertia = INFINITY;
            for (int64_t iteration = 0; (++event)->event == ACCEL_EVENT_ITERATION; iteration++) {
                cr_assert(event->run == run && event->iteration == iteration);
                cr_assert(event->value <= inertia * (1 + 1e-12));
                inertia = event->value;
            }
            cr_assert(event->event == ACCEL_EVENT_STABLE && event->run == run);
            best = fmin(best, inertia);
        }
        cr_assert_eq(event - events, event_count);
        cr_assert(fabs(best / unobserved - 1) < 1e-12);
    }
}

Test(callbacks, progress_reports_a_stop_within_tolerance)
{
    kmeans.tol = 10;
    ASSERT_OK(accel_context_set_progress(context, record_event, &event_count));
    ASSERT_OK(run_kmeans());
    cr_assert_gt(event_count, 0);
    accel_progress last = events[event_count - 1];
    cr_assert_eq(last.event, ACCEL_EVENT_WITHIN_TOLERANCE);
    cr_assert(last.value <= last.limit && last.limit == out.summary.tolerance);
    cr_assert_eq(last.iteration + 1, out.summary.iterations);
}

static bool cancel_at_zero(void *user)
{
    int *polls_left = user;
    return (*polls_left)-- <= 0;
}

static void assert_outputs_untouched(void)
{
    cr_assert(same_bytes(&out, scratch(1, sizeof out), sizeof out));
    cr_assert_null(accel_context_last_run(context));
}

Test(callbacks, cancelling_at_once_writes_nothing_and_the_context_lives_on)
{
    int polls_left = 0;
    ASSERT_OK(accel_context_set_cancel(context, cancel_at_zero, &polls_left));
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        accel_matrix centers = accel_matrix_f64(X.data, CLUSTERS, COLUMNS);
        ASSERT_STATUS(run_kmeans(), ACCEL_CANCELLED);
        ASSERT_STATUS(run_dbscan(), ACCEL_CANCELLED);
        ASSERT_STATUS(accel_kmeans_predict(context, &X, &centers, NULL, out.nearest, NULL),
                      ACCEL_CANCELLED);
        assert_outputs_untouched();
    }
    ASSERT_OK(accel_context_set_cancel(context, NULL, NULL));
    ASSERT_OK(run_kmeans());
    ASSERT_OK(run_dbscan());
}

Test(callbacks, a_fit_with_no_end_in_sight_can_be_cancelled)
{
    int polls_left;
    ASSERT_OK(accel_context_set_cancel(context, cancel_at_zero, &polls_left));
    kmeans.n_init = 100000000;
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        polls_left = 2;
        ASSERT_STATUS(run_kmeans(), ACCEL_CANCELLED);
        assert_outputs_untouched();
    }
}

Test(callbacks, a_long_search_can_be_cancelled)
{
    /* Every pair is near eps, so that minutes of work cannot be pruned. */
    accel_matrix wide = blobs(ACCEL_FLOAT32, 40000, 100, 1, 1);
    int64_t *labels = scratch(wide.rows, sizeof *labels);
    dbscan.metric = ACCEL_MINKOWSKI;
    dbscan.p = 2.5;
    dbscan.eps = 3.9;
    dbscan.min_samples = wide.rows;
    int polls_left;
    ASSERT_OK(accel_context_set_cancel(context, cancel_at_zero, &polls_left));
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        polls_left = 2;
        ASSERT_STATUS(accel_dbscan(context, &wide, &dbscan, labels, NULL), ACCEL_CANCELLED);
        size_t size = wide.rows * sizeof *labels;
        cr_assert(same_bytes(labels, scratch(1, size), size));
    }
}
