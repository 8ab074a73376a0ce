/* The public k-means functions, checked against a plain float64 oracle. */
#include "../support/oracles.h"
#include "../support/support.h"

#include <math.h>
#include <string.h>

TestSuite(kmeans, .init = set_up, .fini = tear_down);

typedef struct model {
    accel_matrix centers;
    int32_t *labels;
    accel_kmeans_summary summary;
} model;

static accel_kmeans_options options_with(int64_t clusters, accel_kmeans_init init)
{
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    options.clusters = clusters;
    options.init = init;
    return options;
}

static model fit(const accel_matrix *X, const accel_kmeans_options *options)
{
    void *centers = scratch(options->clusters * X->columns, type_size(X->type));
    model fitted = {
        .centers = {centers, X->type, options->clusters, X->columns, X->columns, 1},
        .labels = scratch(X->rows, sizeof *fitted.labels),
    };
    ASSERT_OK(accel_kmeans_fit(context, X, options, centers, fitted.labels, &fitted.summary));
    return fitted;
}

static bool same_matrix(const accel_matrix *A, const accel_matrix *B)
{
    return same_bytes(A->data, B->data, A->rows * A->columns * type_size(A->type));
}

static bool same_model(const model *a, const model *b, int64_t rows)
{
    return same_matrix(&a->centers, &b->centers) &&
           same_bytes(a->labels, b->labels, rows * sizeof *a->labels) &&
           a->summary.inertia == b->summary.inertia &&
           a->summary.iterations == b->summary.iterations;
}

static bool is_near(double value, double expected, accel_type type)
{
    return fabs(value - expected) <= (type == ACCEL_FLOAT32 ? 1e-7 : 1e-12) * (1 + fabs(expected));
}

static double *copy_rows(const accel_matrix *X, int64_t rows)
{
    double *copy = scratch(rows * X->columns, sizeof *copy);
    for (int64_t i = 0; i < rows * X->columns; i++)
        copy[i] = value_at(X, i / X->columns, i % X->columns);
    return copy;
}

static double *random_weights(int64_t rows)
{
    double *weights = scratch(rows, sizeof *weights);
    for (int64_t row = 0; row < rows; row++)
        weights[row] = 0.1 + 3 * uniform();
    return weights;
}

static void assert_assignment(const accel_matrix *X, const accel_matrix *centers,
                              const double *weights, const int32_t *labels, double inertia)
{
    int32_t *expected = scratch(X->rows, sizeof *expected);
    cr_assert(is_near(inertia, oracle_assign(X, centers, weights, expected), ACCEL_FLOAT64));
    cr_assert(same_bytes(labels, expected, X->rows * sizeof *labels));
}

static void assert_distances(const accel_matrix *X, const accel_matrix *centers,
                             const void *distances)
{
    accel_matrix found = {distances, X->type, X->rows, centers->rows, centers->rows, 1};
    int wrong = 0;
    for (int64_t row = 0; row < X->rows; row++)
        for (int64_t center = 0; center < centers->rows; center++)
            wrong += !is_near(value_at(&found, row, center),
                              sqrt(squared_distance(X, row, centers, center)), X->type);
    cr_assert_eq(wrong, 0, "%d distances are wrong", wrong);
}

static void assert_fit_matches_oracle(const accel_matrix *X, int64_t clusters,
                                      const double *weights)
{
    double *expected = copy_rows(X, clusters);
    int64_t iterations = oracle_lloyd(X, weights, clusters, expected);

    accel_kmeans_options options = options_with(clusters, ACCEL_KMEANS_CENTERS);
    options.initial_centers = copy_rows(X, clusters);
    options.weights = weights;
    options.tol = 0;
    for (int index = 0; index < TARGET_COUNT; index++) {
        const char *target = use_target(index);
        model fitted = fit(X, &options);
        assert_ran_on(target);
        cr_assert_eq(fitted.summary.iterations, iterations, "%s, %d columns", target,
                     (int)X->columns);
        cr_assert_eq(fitted.summary.distinct_clusters, clusters);
        const double *found = copy_rows(&fitted.centers, clusters);
        int wrong = 0;
        for (int64_t i = 0; i < clusters * X->columns; i++)
            wrong += !is_near(found[i], expected[i], X->type);
        cr_assert_eq(wrong, 0, "%s, %d columns", target, (int)X->columns);
        assert_assignment(X, &fitted.centers, weights, fitted.labels, fitted.summary.inertia);
    }
}

Test(kmeans, follows_lloyds_iterations)
{
    const int64_t shapes[][3] = {{300, 1, 4},  {1025, 2, 17}, {777, 3, 33},
                                 {640, 16, 9}, {513, 67, 20}, {130, 300, 5}};
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
        for (size_t i = 0; i < COUNT(shapes); i++) {
            accel_matrix X = blobs(type, shapes[i][0], shapes[i][1], 5, 12);
            assert_fit_matches_oracle(&X, shapes[i][2], NULL);
            assert_fit_matches_oracle(&X, shapes[i][2], random_weights(X.rows));
        }
    }
}

Test(kmeans, every_init_gives_one_model_on_every_target_and_thread_count)
{
    const int64_t rows[] = {5, 17, 900, 33, 2, 1999, 1, 0, 7, 8, 9, 10};
    accel_matrix X = blobs(ACCEL_FLOAT32, 2000, 9, 10, 6);
    for (accel_kmeans_init init = ACCEL_KMEANS_PLUS_PLUS; init <= ACCEL_KMEANS_ROWS; init++) {
        accel_kmeans_options options = options_with(6, init);
        options.n_init = 2;
        options.initial_rows = rows;
        options.initial_centers = copy_rows(&X, 12);
        use_target(0);
        model first = fit(&X, &options);
        assert_assignment(&X, &first.centers, NULL, first.labels, first.summary.inertia);
        for (int threads = 1; threads <= 4; threads++) {
            use_target(threads == 4);
            ASSERT_OK(accel_context_set_threads(context, threads));
            model again = fit(&X, &options);
            cr_assert(same_model(&first, &again, X.rows), "init %d, %d threads", init, threads);
        }
    }
}

Test(kmeans, seeding_picks_distinct_rows_that_have_weight)
{
    double values[40], weights[40];
    for (int row = 0; row < 40; row++) {
        values[row] = row;
        weights[row] = row % 4 == 1;
    }
    accel_matrix X = accel_matrix_f64(values, 40, 1);
    for (accel_kmeans_init init = ACCEL_KMEANS_PLUS_PLUS; init <= ACCEL_KMEANS_RANDOM; init++) {
        accel_kmeans_options options = options_with(10, init);
        options.max_iter = 0;
        options.weights = weights;
        model fitted = fit(&X, &options);
        cr_assert_eq(fitted.summary.iterations, 0);
        cr_assert_eq(fitted.summary.distinct_clusters, 10);
        for (int center = 0; center < 10; center++)
            cr_assert(fmod(value_at(&fitted.centers, center, 0), 4) == 1, "init %d", init);

        options.seed = 1;
        model other = fit(&X, &options);
        cr_assert_not(same_matrix(&fitted.centers, &other.centers), "the seed has no effect");
    }
}

Test(kmeans, draws_replace_the_generator)
{
    /* From row 0 the squared distances add up to 0, 1, 101, 222, 366: the draws offer rows 2 and
     * 3, and row 3 leaves the smaller sum. */
    const double values[] = {0, 1, 10, 11, 12}, draws[] = {0.1, 0.2, 0.5}, expected[] = {0, 11};
    accel_matrix X = accel_matrix_f64(values, 5, 1);
    accel_kmeans_options options = options_with(2, ACCEL_KMEANS_PLUS_PLUS);
    options.max_iter = 0;
    options.draws = draws;
    options.draw_count = 3;
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        cr_assert(same_bytes(fit(&X, &options).centers.data, expected, sizeof expected));
    }
}

Test(kmeans, keeps_the_run_of_least_inertia)
{
    const double values[] = {0, 1, 10, 11, 20, 21}, expected[] = {20.5, 10.5, 0.5};
    const int64_t rows[] = {0, 1, 2, 4, 2, 0, 3, 4, 5};
    accel_matrix X = accel_matrix_f64(values, 6, 1);
    accel_kmeans_options options = options_with(3, ACCEL_KMEANS_ROWS);
    options.n_init = 3;
    options.initial_rows = rows;
    model fitted = fit(&X, &options);
    cr_assert(fitted.summary.inertia == 1.5);
    cr_assert(same_bytes(fitted.centers.data, expected, sizeof expected));
}

Test(kmeans, an_empty_cluster_takes_the_farthest_row)
{
    const double values[] = {0, 1, 2, 9}, starts[] = {1, 100}, expected[] = {1, 9};
    accel_matrix X = accel_matrix_f64(values, 4, 1);
    accel_kmeans_options options = options_with(2, ACCEL_KMEANS_CENTERS);
    options.initial_centers = starts;
    options.max_iter = 1;
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        cr_assert(same_bytes(fit(&X, &options).centers.data, expected, sizeof expected));
    }
}

Test(kmeans, summary_gives_the_tolerance_and_the_clusters_found)
{
    const double values[] = {0, 0, 0, 0, 2, 6, 2, 6};
    accel_matrix X = accel_matrix_f64(values, 4, 2);
    accel_kmeans_options options = options_with(3, ACCEL_KMEANS_PLUS_PLUS);
    options.tol = 0.5;
    model fitted = fit(&X, &options);
    cr_assert(is_near(fitted.summary.tolerance, 0.5 * (1 + 9) / 2, ACCEL_FLOAT64));
    cr_assert_eq(fitted.summary.distinct_clusters, 2);
    cr_assert(fitted.summary.inertia == 0);
}

Test(kmeans, optional_outputs_may_be_null)
{
    accel_matrix X = blobs(ACCEL_FLOAT64, 50, 2, 3, 1);
    accel_kmeans_options options = options_with(3, ACCEL_KMEANS_PLUS_PLUS);
    model fitted = fit(&X, &options);
    double centers[6], inertia;
    int32_t labels[50];
    ASSERT_OK(accel_kmeans_fit(context, &X, &options, centers, NULL, NULL));
    cr_assert(same_bytes(centers, fitted.centers.data, sizeof centers));
    ASSERT_OK(accel_kmeans_predict(context, &X, &fitted.centers, NULL, labels, NULL));
    ASSERT_OK(accel_kmeans_predict(context, &X, &fitted.centers, NULL, NULL, &inertia));
    assert_assignment(&X, &fitted.centers, NULL, labels, inertia);
}

static void assert_queries_match_oracle(const accel_matrix *X, const accel_matrix *centers)
{
    const double *weights = random_weights(X->rows);
    for (int index = 0; index < TARGET_COUNT; index++) {
        const char *target = use_target(index);
        int32_t *labels = scratch(X->rows, sizeof *labels);
        double inertia;
        ASSERT_OK(accel_kmeans_predict(context, X, centers, weights, labels, &inertia));
        assert_ran_on(target);
        assert_assignment(X, centers, weights, labels, inertia);

        void *distances = scratch(X->rows * centers->rows, type_size(X->type));
        ASSERT_OK(accel_kmeans_transform(context, X, centers, distances));
        assert_ran_on("cpu");
        assert_distances(X, centers, distances);
    }
}

Test(kmeans, predicts_and_transforms_with_centers_of_either_type)
{
    const int64_t shapes[][3] = {{1, 5, 1}, {1, 40, 70}, {257, 3, 65}, {100, 129, 7}};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (int types = 0; types < 4; types++) {
            accel_type row_type = types % 2 ? ACCEL_FLOAT32 : ACCEL_FLOAT64;
            accel_type center_type = types / 2 ? ACCEL_FLOAT32 : ACCEL_FLOAT64;
            accel_matrix X = blobs(row_type, shapes[i][0], shapes[i][1], 9, 5);
            accel_matrix centers = blobs(center_type, shapes[i][2], shapes[i][1], 9, 5);
            assert_queries_match_oracle(&X, &centers);
        }
    }
}

Test(kmeans, the_lowest_of_equal_centers_wins)
{
    const float values[] = {1, 2, 3, 4}, middles[] = {4, 2, 0, 2, 4};
    accel_matrix X = accel_matrix_f32(values, 4, 1), centers = accel_matrix_f32(middles, 5, 1);
    assert_queries_match_oracle(&X, &centers);
}

Test(kmeans, reads_strided_views)
{
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
        accel_matrix X = blobs(type, 301, 11, 4, 8);
        accel_kmeans_options options = options_with(7, ACCEL_KMEANS_PLUS_PLUS);
        model plain = fit(&X, &options);
        for (layout how = PADDED_ROWS; how < LAYOUT_COUNT; how++) {
            accel_matrix view = with_layout(&X, how), centers = with_layout(&plain.centers, how);
            for (int index = 0; index < TARGET_COUNT; index++) {
                const char *target = use_target(index);
                model strided = fit(&view, &options);
                cr_assert(same_model(&plain, &strided, X.rows), "%s, layout %d", target, how);
            }
            assert_queries_match_oracle(&view, &centers);
        }
    }
}

Test(kmeans, csr_gives_the_dense_result)
{
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++) {
        accel_csr csr;
        accel_matrix full = blobs(type, 400, 30, 5, 3), X = sparsify(&full, &csr);
        accel_kmeans_options options = options_with(6, ACCEL_KMEANS_PLUS_PLUS);
        options.weights = random_weights(X.rows);
        model dense = fit(&X, &options);

        void *centers = scratch(6 * X.columns, type_size(type));
        int32_t labels[400];
        accel_kmeans_summary summary;
        ASSERT_OK(accel_kmeans_fit_csr(context, &csr, &options, centers, labels, &summary));
        cr_assert(same_bytes(centers, dense.centers.data, 6 * X.columns * type_size(type)));
        cr_assert_eq(summary.iterations, dense.summary.iterations);
        assert_assignment(&X, &dense.centers, options.weights, labels, summary.inertia);

        double inertia;
        memset(labels, 0, sizeof labels);
        ASSERT_OK(accel_kmeans_predict_csr(context, &csr, &dense.centers, NULL, labels, &inertia));
        assert_assignment(&X, &dense.centers, NULL, labels, inertia);

        void *distances = scratch(X.rows * 6, type_size(type));
        ASSERT_OK(accel_kmeans_transform_csr(context, &csr, &dense.centers, distances));
        assert_distances(&X, &dense.centers, distances);
    }
}

Test(kmeans, csr_runs_only_on_the_cpu)
{
    accel_csr csr;
    accel_matrix full = blobs(ACCEL_FLOAT64, 20, 4, 2, 1);
    sparsify(&full, &csr);
    accel_kmeans_options options = options_with(2, ACCEL_KMEANS_PLUS_PLUS);
    double centers[8];
    require_device();
    ASSERT_STATUS(accel_kmeans_fit_csr(context, &csr, &options, centers, NULL, NULL),
                  ACCEL_UNSUPPORTED);
    ASSERT_OK(accel_context_set_host_fallback(context, true));
    ASSERT_OK(accel_kmeans_fit_csr(context, &csr, &options, centers, NULL, NULL));
    assert_ran_on("cpu");
}

Test(kmeans, leaves_its_inputs_alone)
{
    accel_matrix X = blobs(ACCEL_FLOAT64, 90, 4, 3, 1);
    accel_matrix weights = accel_matrix_f64(random_weights(90), 90, 1);
    accel_matrix starts = accel_matrix_f64(copy_rows(&X, 3), 3, 4);
    const double *values_before = copy_rows(&X, 90), *weights_before = copy_rows(&weights, 90);

    accel_kmeans_options options = options_with(3, ACCEL_KMEANS_CENTERS);
    options.weights = weights.data;
    options.initial_centers = starts.data;
    for (int index = 0; index < TARGET_COUNT; index++) {
        use_target(index);
        fit(&X, &options);
    }
    assert_queries_match_oracle(&X, &starts);
    cr_assert(same_bytes(X.data, values_before, sizeof(double[90][4])));
    cr_assert(same_bytes(starts.data, values_before, sizeof(double[3][4])));
    cr_assert(same_bytes(weights.data, weights_before, sizeof(double[90])));
}
