/* Each test spoils one thing in a valid problem, and expects a status, a message, and no output. */
#include "../support/support.h"

#include <math.h>
#include <string.h>

enum {
    ROWS = 70,
    COLUMNS = 3,
    CLUSTERS = 2,
    ENTRIES = 2 * ROWS,
    DRAWS = 3
};

static double values[ROWS * COLUMNS], weights[ROWS], starts[CLUSTERS * COLUMNS], draws[DRAWS];
static int64_t row_starts[ROWS + 1], start_rows[CLUSTERS];
static int32_t indices[ENTRIES];
static accel_matrix X, centers;
static accel_csr csr;
static accel_kmeans_options kmeans;
static accel_dbscan_options dbscan;

static struct outputs {
    double centers[CLUSTERS * COLUMNS], distances[ROWS * CLUSTERS], inertia;
    accel_kmeans_summary summary;
    int64_t labels[ROWS];
    int32_t nearest[ROWS];
    uint8_t is_core[ROWS];
} out;

static const double non_finite[] = {NAN, INFINITY, -INFINITY};

static void restore_problem(void)
{
    for (int i = 0; i < ROWS * COLUMNS; i++)
        values[i] = uniform();
    for (int row = 0; row < ROWS; row++) {
        weights[row] = 1;
        row_starts[row + 1] = 2 * (row + 1);
        indices[2 * row] = 0;
        indices[2 * row + 1] = 2;
    }
    row_starts[0] = 0;
    memcpy(starts, values, sizeof starts);
    memcpy(draws, values, sizeof draws);
    start_rows[0] = 0;
    start_rows[1] = ROWS - 1;

    X = accel_matrix_f64(values, ROWS, COLUMNS);
    centers = accel_matrix_f64(starts, CLUSTERS, COLUMNS);
    csr = (accel_csr){values, ACCEL_FLOAT64, ROWS, COLUMNS, ENTRIES, row_starts, indices};
    accel_kmeans_options_init(&kmeans, sizeof kmeans);
    kmeans.clusters = CLUSTERS;
    kmeans.weights = weights;
    accel_dbscan_options_init(&dbscan, sizeof dbscan);
    dbscan.weights = weights;
}

static void set_up_problem(void)
{
    set_up();
    restore_problem();
}

TestSuite(bad_input, .init = set_up_problem, .fini = tear_down);

typedef enum calls {
    FIT = 1,
    PREDICT = 2,
    TRANSFORM = 4,
    FIT_CSR = 8,
    PREDICT_CSR = 16,
    TRANSFORM_CSR = 32,
    DBSCAN = 64,

    FITS = FIT | FIT_CSR,
    QUERIES = PREDICT | TRANSFORM | PREDICT_CSR | TRANSFORM_CSR,
    DENSE = FIT | PREDICT | TRANSFORM | DBSCAN,
    SPARSE = FIT_CSR | PREDICT_CSR | TRANSFORM_CSR,
    WEIGHTED = FITS | PREDICT | PREDICT_CSR | DBSCAN,
    ALL = DENSE | SPARSE
} calls;

static accel_status make_call(unsigned call, accel_context *on)
{
    switch (call) {
    case FIT:
        return accel_kmeans_fit(on, &X, &kmeans, out.centers, out.nearest, &out.summary);
    case PREDICT:
        return accel_kmeans_predict(on, &X, &centers, weights, out.nearest, &out.inertia);
    case TRANSFORM:
        return accel_kmeans_transform(on, &X, &centers, out.distances);
    case FIT_CSR:
        return accel_kmeans_fit_csr(on, &csr, &kmeans, out.centers, out.nearest, &out.summary);
    case PREDICT_CSR:
        return accel_kmeans_predict_csr(on, &csr, &centers, weights, out.nearest, &out.inertia);
    case TRANSFORM_CSR:
        return accel_kmeans_transform_csr(on, &csr, &centers, out.distances);
    default:
        return accel_dbscan(on, &X, &dbscan, out.labels, out.is_core);
    }
}

/* Makes each of the calls, then restores the problem. */
static void assert_refused(unsigned which, accel_status expected, const char *fault)
{
    struct outputs before;
    memset(&before, 0x5a, sizeof before);
    for (unsigned call = FIT; call <= DBSCAN; call *= 2) {
        if (!(which & call))
            continue;
        memcpy(&out, &before, sizeof out);
        accel_status status = make_call(call, context);
        cr_expect_eq(status, expected, "%s: call %u gave \"%s\"", fault, call,
                     accel_status_string(status));
        cr_expect(accel_context_error(context)[0], "%s: call %u left no message", fault, call);
        cr_expect(same_bytes(&out, &before, sizeof out), "%s: call %u wrote output", fault, call);
        cr_expect_null(accel_context_last_run(context));
    }
    restore_problem();
}

#define INVALID(which, fault) ((fault), assert_refused(which, ACCEL_INVALID_ARGUMENT, #fault))

Test(bad_input, the_unspoilt_problem_is_valid)
{
    for (unsigned call = FIT; call <= DBSCAN; call *= 2)
        ASSERT_OK(make_call(call, context));
}

Test(bad_input, a_null_context)
{
    for (unsigned call = FIT; call <= DBSCAN; call *= 2)
        cr_assert_eq(make_call(call, NULL), ACCEL_INVALID_ARGUMENT);

    const accel_device *device;
    const accel_status statuses[] = {
        accel_context_create(NULL),
        accel_context_set_target(NULL, "cpu"),
        accel_context_set_host_fallback(NULL, true),
        accel_context_set_threads(NULL, 1),
        accel_context_set_log(NULL, ACCEL_LOG_INFO, NULL, NULL),
        accel_context_set_progress(NULL, NULL, NULL),
        accel_context_set_cancel(NULL, NULL, NULL),
        accel_get_device(NULL, 0, &device),
    };
    for (size_t i = 0; i < COUNT(statuses); i++)
        cr_assert_eq(statuses[i], ACCEL_INVALID_ARGUMENT, "call %zu", i);
    cr_assert_not_null(accel_context_error(NULL));
    cr_assert_null(accel_context_last_run(NULL));
    accel_context_destroy(NULL);
}

Test(bad_input, null_arguments)
{
    ASSERT_INVALID(accel_dbscan(context, NULL, &dbscan, out.labels, NULL));
    ASSERT_INVALID(accel_dbscan(context, &X, NULL, out.labels, NULL));
    ASSERT_INVALID(accel_dbscan(context, &X, &dbscan, NULL, out.is_core));
    ASSERT_INVALID(accel_kmeans_fit(context, NULL, &kmeans, out.centers, NULL, NULL));
    ASSERT_INVALID(accel_kmeans_fit(context, &X, NULL, out.centers, NULL, NULL));
    ASSERT_INVALID(accel_kmeans_fit(context, &X, &kmeans, NULL, out.nearest, NULL));
    ASSERT_INVALID(accel_kmeans_fit_csr(context, NULL, &kmeans, out.centers, NULL, NULL));
    ASSERT_INVALID(accel_kmeans_fit_csr(context, &csr, NULL, out.centers, NULL, NULL));
    ASSERT_INVALID(accel_kmeans_fit_csr(context, &csr, &kmeans, NULL, NULL, NULL));
    ASSERT_INVALID(accel_kmeans_predict(context, NULL, &centers, NULL, out.nearest, NULL));
    ASSERT_INVALID(accel_kmeans_predict(context, &X, NULL, NULL, out.nearest, NULL));
    ASSERT_INVALID(accel_kmeans_predict(context, &X, &centers, NULL, NULL, NULL));
    ASSERT_INVALID(accel_kmeans_predict_csr(context, NULL, &centers, NULL, out.nearest, NULL));
    ASSERT_INVALID(accel_kmeans_predict_csr(context, &csr, NULL, NULL, out.nearest, NULL));
    ASSERT_INVALID(accel_kmeans_transform(context, NULL, &centers, out.distances));
    ASSERT_INVALID(accel_kmeans_transform(context, &X, NULL, out.distances));
    ASSERT_INVALID(accel_kmeans_transform(context, &X, &centers, NULL));
    ASSERT_INVALID(accel_kmeans_transform_csr(context, NULL, &centers, out.distances));
    ASSERT_INVALID(accel_kmeans_transform_csr(context, &csr, &centers, NULL));
}

Test(bad_input, malformed_matrices)
{
    INVALID(DENSE, X.data = NULL);
    INVALID(DENSE, X.data = (const char *)values + 1);
    INVALID(DENSE, memset(&X.type, 0, sizeof X.type));
    INVALID(DENSE, X.rows = 0);
    INVALID(DENSE, X.rows = -1);
    INVALID(DENSE, X.columns = 0);
    INVALID(DENSE, X.columns = -3);
    INVALID(DENSE, X.row_stride = INT64_MAX);
    INVALID(DENSE, X.column_stride = INT64_MIN);
    INVALID(QUERIES, centers.data = NULL);
    INVALID(QUERIES, centers.rows = 0);
    INVALID(QUERIES, centers.columns = COLUMNS - 1);
}

Test(bad_input, too_many_rows)
{
    X.rows = (int64_t)INT32_MAX + 1;
    for (unsigned call = FIT; call <= TRANSFORM; call *= 2) {
        cr_assert_neq(make_call(call, context), ACCEL_OK);
        assert_error_has("rows");
    }
}

Test(bad_input, malformed_csr)
{
    INVALID(SPARSE, csr.values = NULL);
    INVALID(SPARSE, csr.indices = NULL);
    INVALID(SPARSE, csr.row_starts = NULL);
    INVALID(SPARSE, memset(&csr.type, 0, sizeof csr.type));
    INVALID(SPARSE, csr.rows = 0);
    INVALID(SPARSE, csr.columns = 0);
    INVALID(SPARSE, csr.entries = -1);
    INVALID(SPARSE, csr.entries = ENTRIES - 1);
    INVALID(SPARSE, row_starts[0] = -1);
    INVALID(SPARSE, row_starts[5] = 0);
    INVALID(SPARSE, row_starts[5] = INT64_MAX);
    INVALID(SPARSE, row_starts[ROWS] = ENTRIES + 1);
    INVALID(SPARSE, indices[0] = -1);
    INVALID(SPARSE, indices[ENTRIES - 1] = COLUMNS);
    INVALID(SPARSE, indices[1] = 0);
    INVALID(SPARSE, (indices[0] = 2, indices[1] = 1));
}

Test(bad_input, values_that_are_not_finite)
{
    for (size_t i = 0; i < COUNT(non_finite); i++) {
        use_target(0);
        INVALID(ALL, values[0] = non_finite[i]);
        INVALID(SPARSE, values[ENTRIES - 1] = non_finite[i]);
        INVALID(WEIGHTED, weights[ROWS - 1] = non_finite[i]);
        INVALID(QUERIES, starts[CLUSTERS * COLUMNS - 1] = non_finite[i]);
        kmeans.init = ACCEL_KMEANS_CENTERS;
        kmeans.initial_centers = starts;
        INVALID(FITS, starts[CLUSTERS * COLUMNS - 1] = non_finite[i]);

        for (int index = 0; index < TARGET_COUNT; index++) {
            use_target(index);
            INVALID(DENSE, values[ROWS * COLUMNS - 1] = non_finite[i]);
            float narrow[ROWS * COLUMNS] = {0};
            X = accel_matrix_f32(narrow, ROWS, COLUMNS);
            INVALID(DENSE, narrow[100] = (float)non_finite[i]);
        }
    }
}

Test(bad_input, values_whose_squares_overflow)
{
    values[7] = 1e200;
    assert_refused(FITS | QUERIES, ACCEL_UNSUPPORTED, "1e200");
}

Test(bad_input, impossible_kmeans_parameters)
{
    INVALID(FITS, kmeans.clusters = 0);
    INVALID(FITS, kmeans.clusters = -1);
    INVALID(FITS, kmeans.clusters = ROWS + 1);
    INVALID(FITS, kmeans.max_iter = -1);
    INVALID(FITS, kmeans.n_init = 0);
    INVALID(FITS, kmeans.tol = -1);
    INVALID(FITS, kmeans.tol = NAN);
    INVALID(FITS, memset(&kmeans.init, 1, sizeof kmeans.init));
    INVALID(FITS, weights[3] = -1);
    INVALID(FITS, memset(weights, 0, sizeof weights));
}

Test(bad_input, impossible_kmeans_starts)
{
    INVALID(FITS, kmeans.init = ACCEL_KMEANS_CENTERS);
    INVALID(FITS, kmeans.init = ACCEL_KMEANS_ROWS);

    const int64_t bad_rows[] = {-1, ROWS};
    for (size_t i = 0; i < COUNT(bad_rows); i++) {
        kmeans.init = ACCEL_KMEANS_ROWS;
        kmeans.initial_rows = start_rows;
        INVALID(FITS, start_rows[1] = bad_rows[i]);
    }

    const double bad_draws[] = {-0.1, 1, NAN};
    for (size_t i = 0; i < COUNT(bad_draws); i++) {
        kmeans.draws = draws;
        kmeans.draw_count = DRAWS;
        INVALID(FITS, draws[DRAWS - 1] = bad_draws[i]);
    }
    kmeans.draws = draws;
    INVALID(FITS, kmeans.draw_count = DRAWS - 1);
}

Test(bad_input, impossible_dbscan_parameters)
{
    INVALID(DBSCAN, dbscan.eps = 0);
    INVALID(DBSCAN, dbscan.eps = -1);
    INVALID(DBSCAN, dbscan.eps = NAN);
    INVALID(DBSCAN, dbscan.min_samples = 0);
    INVALID(DBSCAN, memset(&dbscan.metric, 1, sizeof dbscan.metric));
    INVALID(DBSCAN, (dbscan.metric = ACCEL_MINKOWSKI, dbscan.p = 0.5));
    INVALID(DBSCAN, (dbscan.metric = ACCEL_MINKOWSKI, dbscan.p = NAN));
    INVALID(DBSCAN, dbscan.metric = ACCEL_HAVERSINE);
}

Test(bad_input, a_missing_device_writes_nothing)
{
    ASSERT_OK(accel_context_set_target(context, MISSING_DEVICE));
    assert_refused(ALL, ACCEL_NO_SUCH_DEVICE, MISSING_DEVICE);
}
