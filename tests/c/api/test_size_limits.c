/* Sizes over a limit are refused before any data is read or any device is opened. Every array here
 * is inaccessible memory, so reading it would crash, and the target does not exist, so opening it
 * would give a different error. */
#include "../support/support.h"

#include <string.h>
#include <sys/mman.h>

#define PAST_INT32 ((int64_t)INT32_MAX + 1)
#define PAST_TREES ((int64_t)1 << 30)
#define PAST_CLASSES (((int64_t)1 << 24) + 1)

static void *forbidden;
static accel_index *small_index;

static void set_up_forbidden(void)
{
    set_up();
    forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(forbidden, MAP_FAILED);
    const accel_matrix X = blobs(ACCEL_FLOAT32, 5, 2, 1, 1);
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    ASSERT_OK(accel_index_create(context, &X, &options, &small_index));
    ASSERT_OK(accel_context_set_target(context, MISSING_DEVICE));
}

static void tear_down_forbidden(void)
{
    accel_index_destroy(small_index);
    tear_down();
}

TestSuite(size_limits, .init = set_up_forbidden, .fini = tear_down_forbidden);

#define VIEW(rows, columns) (&(accel_matrix){forbidden, ACCEL_FLOAT32, rows, columns, 0, 0})

#define ASSERT_OVER_LIMIT(call, status, words)                                              \
    do {                                                                                    \
        ASSERT_STATUS(call, status);                                                        \
        const char *error = accel_context_error(context);                                   \
        cr_assert(strstr(error, words) && strstr(error, "over the limit of"), "%s", error); \
    } while (0)
#define ASSERT_TOO_LARGE(call, words) ASSERT_OVER_LIMIT(call, ACCEL_UNSUPPORTED, words)
#define ASSERT_OUT_OF_RANGE(call, words) ASSERT_OVER_LIMIT(call, ACCEL_INVALID_ARGUMENT, words)

#define DEFAULTS(type, name) \
    type name;               \
    type##_init(&(name), sizeof(name))

static void assert_all_refuse(int64_t rows, int64_t columns)
{
    const accel_matrix *X = VIEW(rows, columns), *small = VIEW(2, 2);
    const accel_csr csr = {forbidden, ACCEL_FLOAT32, rows, columns, 1, forbidden, forbidden};
    const accel_examples examples = {X, .y = forbidden};
    const accel_tree tree = {forbidden, forbidden, 1};
    const accel_ensemble e = {sizeof e, &tree, 1, .features = 2, .outputs = 1};
    DEFAULTS(accel_kmeans_options, kmeans);
    DEFAULTS(accel_dbscan_options, dbscan);
    DEFAULTS(accel_index_options, index);
    DEFAULTS(accel_forest_options, forest);
    DEFAULTS(accel_boosting_options, boosting);
    accel_context *c = context;
    void *out = forbidden;
    const char *size = "2147483648";

    ASSERT_TOO_LARGE(accel_kmeans_fit(c, X, &kmeans, out, out, out), size);
    ASSERT_TOO_LARGE(accel_kmeans_fit_csr(c, &csr, &kmeans, out, out, out), size);
    ASSERT_TOO_LARGE(accel_kmeans_predict(c, X, small, NULL, out, out), size);
    ASSERT_TOO_LARGE(accel_kmeans_predict(c, small, X, NULL, out, out), "centers");
    ASSERT_TOO_LARGE(accel_kmeans_predict_csr(c, &csr, small, NULL, out, out), size);
    ASSERT_TOO_LARGE(accel_kmeans_transform(c, X, small, out), size);
    ASSERT_TOO_LARGE(accel_kmeans_transform(c, small, X, out), "centers");
    ASSERT_TOO_LARGE(accel_kmeans_transform_csr(c, &csr, small, out), size);
    ASSERT_TOO_LARGE(accel_dbscan(c, X, &dbscan, out, out), size);
    ASSERT_TOO_LARGE(accel_index_create(c, X, &index, out), size);
    ASSERT_TOO_LARGE(accel_index_nearest(c, small_index, X, 1, out, out), size);
    ASSERT_TOO_LARGE(accel_index_within(c, small_index, X, out, 1, ACCEL_BY_ROW, out), size);
    ASSERT_TOO_LARGE(accel_index_classify(c, small_index, X, 1, ACCEL_UNIFORM, out, 2, out, out),
                     size);
    ASSERT_TOO_LARGE(accel_index_regress(c, small_index, small, 1, ACCEL_UNIFORM, X, out),
                     "targets");
    ASSERT_TOO_LARGE(accel_columns_create(c, X, out), size);
    ASSERT_TOO_LARGE(accel_forest_fit(c, X, small, &forest, out), size);
    ASSERT_TOO_LARGE(accel_boosting_bins(c, &examples, &boosting, out), size);
    ASSERT_TOO_LARGE(accel_boosting_fit(c, &examples, &boosting, out), size);
    ASSERT_TOO_LARGE(accel_ensemble_predict(c, &e, X, NULL, out, NULL), size);
    ASSERT_TOO_LARGE(accel_ensemble_apply(c, &e, X, out), size);
}

Test(size_limits, of_a_view)
{
    assert_all_refuse(PAST_INT32, 2);
    assert_all_refuse(2, PAST_INT32);
}

Test(size_limits, of_kmeans_and_neighbours)
{
    const accel_matrix *X = VIEW(5, 2);
    void *out = forbidden;
    DEFAULTS(accel_kmeans_options, o);
    o.n_init = PAST_INT32;
    ASSERT_OUT_OF_RANGE(accel_kmeans_fit(context, X, &o, out, out, out), "n_init");
    o.clusters = PAST_INT32;
    ASSERT_OUT_OF_RANGE(accel_kmeans_fit(context, X, &o, out, out, out), "clusters");
    ASSERT_OUT_OF_RANGE(accel_index_nearest(context, small_index, X, PAST_INT32, out, out), "k is");
    ASSERT_OUT_OF_RANGE(
        accel_index_classify(context, small_index, X, 1, ACCEL_UNIFORM, out, PAST_INT32, out, out),
        "classes");
}

#define FOREST(X, y, setting)                                                 \
    (accel_forest_options_init(&o, sizeof o), o.weights = forbidden, setting, \
     accel_forest_fit(context, X, y, &o, forbidden))

Test(size_limits, of_growing_trees)
{
    const accel_matrix *X = VIEW(5, 2), *y = VIEW(5, 1);
    accel_forest_options o;
    ASSERT_TOO_LARGE(accel_columns_create(context, VIEW(PAST_TREES, 1), forbidden), "rows");
    ASSERT_TOO_LARGE(FOREST(VIEW(PAST_TREES, 1), VIEW(PAST_TREES, 1), o.trees = 1), "rows");
    ASSERT_TOO_LARGE(FOREST(VIEW(5, PAST_TREES), y, o.trees = 1), "columns");
    ASSERT_TOO_LARGE(FOREST(X, y, o.trees = PAST_INT32), "trees");
    ASSERT_TOO_LARGE(FOREST(X, y, o.bootstrap_rows = PAST_INT32), "bootstrap_rows");
    ASSERT_TOO_LARGE(FOREST(X, y, o.classes = PAST_CLASSES), "classes");
    ASSERT_TOO_LARGE(FOREST(X, VIEW(5, 4097), o.classes = 4096), "values in a node");
    ASSERT_TOO_LARGE(FOREST(X, VIEW(5, PAST_CLASSES), o.criterion = ACCEL_SQUARED_ERROR),
                     "values in a node");
    /* At the limits, the call gets as far as looking for its device. */
    ASSERT_STATUS(FOREST(VIEW(PAST_TREES - 1, 1), VIEW(PAST_TREES - 1, 4096), o.classes = 4096),
                  ACCEL_NO_SUCH_DEVICE);
}

#define BOOST(rows, setting)                                                                   \
    (accel_boosting_options_init(&o, sizeof o), setting,                                       \
     accel_boosting_fit(context,                                                               \
                        &(accel_examples){VIEW(rows, 2), forbidden, .weights = forbidden}, &o, \
                        forbidden))

Test(size_limits, of_boosting)
{
    const int64_t max_rows = PAST_INT32 - 65;
    const accel_examples validation = {VIEW(1, 2), .y = forbidden};
    accel_boosting_options o;
    ASSERT_OUT_OF_RANGE(BOOST(max_rows + 1, o.rounds = 1), "rows");
    ASSERT_OUT_OF_RANGE(BOOST(max_rows, o.validation = &validation), "rows");
    ASSERT_OUT_OF_RANGE(BOOST(5, o.classes = PAST_CLASSES), "classes");
    ASSERT_OUT_OF_RANGE(BOOST(5, o.edge_row_count = PAST_INT32), "edge_row_count");
    ASSERT_OUT_OF_RANGE(BOOST(5, o.max_bins = 256), "max_bins");
    ASSERT_STATUS(BOOST(max_rows, o.classes = PAST_CLASSES - 1), ACCEL_NO_SUCH_DEVICE);
}

Test(size_limits, of_an_ensemble)
{
    const accel_tree tree = {forbidden, forbidden, 1}, huge = {forbidden, forbidden, PAST_INT32};
    const accel_ensemble views[] = {
        {sizeof *views, &huge, 1, .features = 2, .outputs = 1},
        {sizeof *views, forbidden, PAST_INT32, .features = 2, .outputs = 1},
        {sizeof *views, &tree, 1, .features = PAST_INT32, .outputs = 1},
        {sizeof *views, &tree, 1, .features = 2, .outputs = 1 << 16, .classes = 1 << 15},
    };
    for (size_t i = 0; i < COUNT(views); i++) {
        ASSERT_INVALID(accel_ensemble_apply(context, &views[i], VIEW(5, 2), forbidden));
        assert_error_has("2147483647");
    }
}
