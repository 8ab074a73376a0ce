/* Option structs grow at the end, so a caller's may be shorter or longer than the library's. */
#include "../support/support.h"

#include <string.h>

TestSuite(options, .init = set_up, .fini = tear_down);

static const double values[] = {0, 0.1, 0.2, 0.3, 0.4, 5, 6, 7, 8};

static accel_status run_dbscan(const void *options)
{
    accel_matrix X = accel_matrix_f64(values, COUNT(values), 1);
    int64_t labels[COUNT(values)];
    return accel_dbscan(context, &X, options, labels, NULL);
}

static accel_status run_kmeans(const void *options)
{
    accel_matrix X = accel_matrix_f64(values, COUNT(values), 1);
    double centers[8];
    return accel_kmeans_fit(context, &X, options, centers, NULL, NULL);
}

Test(options, have_the_documented_defaults)
{
    accel_kmeans_options kmeans;
    memset(&kmeans, 0xff, sizeof kmeans);
    ASSERT_OK(accel_kmeans_options_init(&kmeans, sizeof kmeans));
    cr_assert(kmeans.size == sizeof kmeans && kmeans.clusters == 8 && kmeans.max_iter == 300);
    cr_assert(kmeans.n_init == 1 && kmeans.tol == 1e-4 && kmeans.init == ACCEL_KMEANS_PLUS_PLUS);
    cr_assert(!kmeans.weights && !kmeans.initial_centers && !kmeans.initial_rows && !kmeans.draws);

    accel_dbscan_options dbscan;
    memset(&dbscan, 0xff, sizeof dbscan);
    ASSERT_OK(accel_dbscan_options_init(&dbscan, sizeof dbscan));
    cr_assert(dbscan.size == sizeof dbscan && dbscan.eps == 0.5 && dbscan.min_samples == 5);
    cr_assert(dbscan.metric == ACCEL_EUCLIDEAN && dbscan.p == 2 && !dbscan.weights);
}

Test(options, an_older_struct_is_not_touched_past_its_end)
{
    accel_dbscan_options dbscan;
    memset(&dbscan, 0xff, sizeof dbscan);
    const double *wild = dbscan.weights;
    ASSERT_OK(accel_dbscan_options_init(&dbscan, offsetof(accel_dbscan_options, weights)));
    cr_assert_eq(dbscan.weights, wild);
    ASSERT_OK(run_dbscan(&dbscan));

    accel_kmeans_options kmeans;
    memset(&kmeans, 0xff, sizeof kmeans);
    ASSERT_OK(accel_kmeans_options_init(&kmeans, offsetof(accel_kmeans_options, draws)));
    cr_assert_eq(kmeans.draws, wild);
    ASSERT_OK(run_kmeans(&kmeans));
}

Test(options, a_newer_struct_works_until_it_sets_an_unknown_field)
{
    struct {
        accel_dbscan_options known;
        int64_t added;
    } dbscan = {.added = -1};
    ASSERT_OK(accel_dbscan_options_init(&dbscan.known, sizeof dbscan));
    ASSERT_OK(run_dbscan(&dbscan));
    dbscan.added = 1;
    ASSERT_STATUS(run_dbscan(&dbscan), ACCEL_UNSUPPORTED);

    struct {
        accel_kmeans_options known;
        int64_t added;
    } kmeans = {.added = -1};
    cr_assert_eq(accel_kmeans_options_init(&kmeans.known, sizeof kmeans), ACCEL_OK);
    ASSERT_OK(run_kmeans(&kmeans));
    kmeans.added = 1;
    ASSERT_STATUS(run_kmeans(&kmeans), ACCEL_UNSUPPORTED);
}

Test(options, must_be_initialised)
{
    accel_dbscan_options dbscan = {.eps = 1, .min_samples = 2};
    accel_kmeans_options kmeans = {.clusters = 2, .max_iter = 10, .n_init = 1};
    ASSERT_INVALID(run_dbscan(&dbscan));
    ASSERT_INVALID(run_kmeans(&kmeans));

    cr_assert_eq(accel_dbscan_options_init(NULL, sizeof dbscan), ACCEL_INVALID_ARGUMENT);
    cr_assert_eq(accel_kmeans_options_init(NULL, sizeof kmeans), ACCEL_INVALID_ARGUMENT);
    cr_assert_eq(accel_dbscan_options_init(&dbscan, 1), ACCEL_INVALID_ARGUMENT);
    cr_assert_eq(accel_kmeans_options_init(&kmeans, 1), ACCEL_INVALID_ARGUMENT);
}
