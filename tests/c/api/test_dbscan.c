/* accel_dbscan(), checked against a plain float64 oracle. */
#include "../support/oracles.h"
#include "../support/support.h"

#include <math.h>
#include <string.h>

TestSuite(dbscan, .init = set_up, .fini = tear_down);

static accel_dbscan_options options_with(double eps, int64_t min_samples)
{
    accel_dbscan_options options;
    accel_dbscan_options_init(&options, sizeof options);
    options.eps = eps;
    options.min_samples = min_samples;
    return options;
}

/* Checks the result on every target. Returns how many rows are core. */
static int64_t assert_matches_oracle(const accel_matrix *X, const accel_dbscan_options *options)
{
    int64_t *expected = scratch(X->rows, sizeof *expected);
    uint8_t *expected_core = scratch(X->rows, 1);
    oracle_dbscan(X, options, expected, expected_core);

    for (int index = 0; index < TARGET_COUNT; index++) {
        const char *target = use_target(index);
        int64_t *labels = scratch(X->rows, sizeof *labels);
        uint8_t *is_core = scratch(X->rows, 1);
        ASSERT_OK(accel_dbscan(context, X, options, labels, is_core));
        assert_ran_on(target);
        cr_assert(same_bytes(is_core, expected_core, X->rows) &&
                      same_bytes(labels, expected, X->rows * sizeof *labels),
                  "%s, %dx%d, type %d, metric %d, p %g", target, (int)X->rows, (int)X->columns,
                  X->type, options->metric, options->p);
    }

    int64_t cores = 0;
    for (int64_t row = 0; row < X->rows; row++)
        cores += expected_core[row];
    return cores;
}

/* Data that is all core or all noise would hide most faults. */
static void assert_mixed_result_matches(const accel_matrix *X, const accel_dbscan_options *options)
{
    int64_t cores = assert_matches_oracle(X, options);
    cr_assert(cores > 0 && cores < X->rows, "%d cores with %d columns, metric %d, p %g", (int)cores,
              (int)X->columns, options->metric, options->p);
}

Test(dbscan, packs_the_core_rows_and_touches_no_more)
{
    enum {
        ROWS = 70000
    };
    /* Every third row is alone. The others lie in fours. */
    float *points = scratch(2 * ROWS, sizeof *points), *packed = scratch(2 * ROWS, sizeof *packed);
    for (int row = 0; row < ROWS; row++) {
        points[2 * row] = (float)(row % 3 ? row - row % 6 : -10 - row);
        points[2 * row + 1] = 0.01F * (float)(row % 6);
        packed[2 * row] = packed[2 * row + 1] = -1;
    }
    const accel_matrix X = accel_matrix_f32(points, ROWS, 2);
    accel_dbscan_options options = options_with(1, 2);
    options.core_rows = packed;
    int64_t *labels = scratch(ROWS, sizeof *labels), cores = 0;
    uint8_t *is_core = scratch(ROWS, 1);
    ASSERT_STATUS(accel_dbscan(context, &X, &options, labels, NULL), ACCEL_INVALID_ARGUMENT);
    ASSERT_OK(accel_context_set_threads(context, 5));
    ASSERT_OK(accel_dbscan(context, &X, &options, labels, is_core));
    bool right = true;
    for (int row = 0; row < ROWS; row++) {
        right &= labels[row] == (row % 3 ? row / 6 : -1);
        if (row % 3)
            right &= same_bytes(packed + 2 * cores++, points + 2 * row, 2 * sizeof *points);
    }
    cr_assert(right && packed[2 * cores] == -1);
}

Test(dbscan, finds_two_clusters_and_noise)
{
    const float points[] = {1, 2, 2, 2, 2, 3, 8, 7, 8, 8, 25, 80};
    const int64_t expected[] = {0, 0, 0, 1, 1, -1};
    accel_matrix X = accel_matrix_f32(points, 6, 2);
    accel_dbscan_options options = options_with(3, 2);
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        int64_t labels[6] = {0};
        ASSERT_OK(accel_dbscan(context, &X, &options, labels, NULL));
        cr_assert(same_bytes(labels, expected, sizeof labels));
    }
}

Test(dbscan, matches_the_oracle_at_every_width)
{
    const struct {
        int64_t columns;
        double eps;
    } cases[] = {{1, 0.02}, {2, 0.2}, {3, 0.4}, {7, 0.9}, {17, 1.8}, {130, 6}};
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
        for (size_t i = 0; i < COUNT(cases); i++) {
            accel_matrix X = blobs(type, 515, cases[i].columns, 6, 1);
            accel_dbscan_options options = options_with(cases[i].eps, 5);
            assert_mixed_result_matches(&X, &options);
        }
    }
}

Test(dbscan, matches_the_oracle_under_every_metric)
{
    const struct {
        accel_metric metric;
        int64_t columns;
        double p, eps;
    } cases[] = {
        {ACCEL_MANHATTAN, 2, 2, 0.3},   {ACCEL_MANHATTAN, 20, 2, 7},
        {ACCEL_CHEBYSHEV, 2, 2, 0.2},   {ACCEL_CHEBYSHEV, 20, 2, 0.9},
        {ACCEL_MINKOWSKI, 5, 1, 1.2},   {ACCEL_MINKOWSKI, 5, 1.5, 0.8},
        {ACCEL_MINKOWSKI, 5, 3, 0.6},   {ACCEL_MINKOWSKI, 5, INFINITY, 0.5},
        {ACCEL_COSINE, 3, 2, 0.0005},   {ACCEL_COSINE, 20, 2, 0.003},
        {ACCEL_HAVERSINE, 2, 2, 0.125},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        accel_matrix X = blobs(i % 2 ? ACCEL_FLOAT32 : ACCEL_FLOAT64, 300, cases[i].columns, 4, 1);
        accel_dbscan_options options = options_with(cases[i].eps, 5);
        options.metric = cases[i].metric;
        options.p = cases[i].p;
        assert_mixed_result_matches(&X, &options);
    }
}

Test(dbscan, counts_weights_of_either_sign)
{
    const int64_t rows = 400;
    double *weights = scratch(rows, sizeof *weights);
    for (int64_t columns = 2; columns <= 32; columns *= 4) {
        accel_matrix X = blobs(ACCEL_FLOAT64, rows, columns, 4, 1);
        accel_dbscan_options options = options_with(0.5 * sqrt((double)columns), 6);
        options.weights = weights;
        for (int64_t row = 0; row < rows; row++)
            weights[row] = floor(uniform() * 16 - 7) / 4;
        assert_mixed_result_matches(&X, &options);
    }
}

Test(dbscan, rows_at_exactly_eps_are_neighbors)
{
    const double points[] = {0, 0, 3, 4, 6, 8};
    accel_matrix X = accel_matrix_f64(points, 3, 2);
    accel_dbscan_options options = options_with(5, 2);
    cr_assert_eq(assert_matches_oracle(&X, &options), 3);
    options.eps = nextafter(5, 0);
    cr_assert_eq(assert_matches_oracle(&X, &options), 0);
}

Test(dbscan, a_row_is_its_own_neighbor)
{
    accel_matrix X = blobs(ACCEL_FLOAT32, 1, 3, 1, 1);
    accel_dbscan_options options = options_with(0.5, 1);
    cr_assert_eq(assert_matches_oracle(&X, &options), 1);
    options.min_samples = INT64_MAX;
    cr_assert_eq(assert_matches_oracle(&X, &options), 0);
}

Test(dbscan, reads_strided_views)
{
    for (int64_t columns = 2; columns <= 50; columns *= 5) {
        accel_matrix X = blobs(columns == 10 ? ACCEL_FLOAT64 : ACCEL_FLOAT32, 200, columns, 3, 1);
        accel_dbscan_options options = options_with(0.45 * sqrt((double)columns), 4);
        for (layout how = PADDED_ROWS; how < LAYOUT_COUNT; how++) {
            accel_matrix view = with_layout(&X, how);
            cr_assert_gt(assert_matches_oracle(&view, &options), 0);
        }
    }
}

Test(dbscan, leaves_its_inputs_alone)
{
    accel_matrix X = blobs(ACCEL_FLOAT64, 100, 2, 3, 1);
    accel_matrix weights = blobs(ACCEL_FLOAT64, 100, 1, 1, 1);
    double values_before[200], weights_before[100];
    memcpy(values_before, X.data, sizeof values_before);
    memcpy(weights_before, weights.data, sizeof weights_before);

    accel_dbscan_options options = options_with(0.3, 10);
    options.weights = weights.data;
    for (options.metric = ACCEL_EUCLIDEAN; options.metric <= ACCEL_HAVERSINE; options.metric++)
        assert_matches_oracle(&X, &options);
    cr_assert(same_bytes(X.data, values_before, sizeof values_before));
    cr_assert(same_bytes(weights.data, weights_before, sizeof weights_before));
}
