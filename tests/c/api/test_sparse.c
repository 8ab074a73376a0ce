/* The _csr and _csc functions give their dense twins' results, and reject malformed matrices. */
#include "../support/forest_checks.h"
#include "../support/oracles.h"
#include "../support/support.h"

#include <math.h>
#include <string.h>

enum {
    ROWS = 700,
    COLUMNS = 40,
    CLASSES = 3,
    K = 6
};

static accel_matrix X, y;
static accel_csr csr;
static accel_csc csc;
static accel_forest_options forest_options;
static accel_forest *forest;
static accel_index *dense_index, *sparse_index;

/* Compresses X's rows, or its columns, into arrays of exactly the size needed. */
static accel_csr compress(const accel_matrix *matrix)
{
    int64_t entries = 0, *starts = scratch(matrix->rows + 1, sizeof *starts);
    for (int64_t i = 0; i < matrix->rows * matrix->columns; i++)
        entries += value_at(matrix, i / matrix->columns, i % matrix->columns) != 0;
    double *values = scratch(entries, sizeof *values);
    int32_t *indices = scratch(entries, sizeof *indices);
    for (int64_t row = 0, at = 0; row < matrix->rows; starts[++row] = at)
        for (int32_t column = 0; column < matrix->columns; column++)
            if (value_at(matrix, row, column) != 0) {
                values[at] = value_at(matrix, row, column);
                indices[at++] = column;
            }
    return (accel_csr){values,  ACCEL_FLOAT64, matrix->rows, matrix->columns,
                       entries, starts,        indices};
}

/* Whole numbers, so that every sum is exact. The first columns are the densest. */
static void make_data(void)
{
    set_up();
    double *values = scratch(ROWS * COLUMNS, sizeof *values),
           *labels = scratch(ROWS, sizeof *labels);
    for (int64_t i = COLUMNS; i < ROWS * COLUMNS; i++)
        if (uniform() * (double)(1 + i % COLUMNS) < 0.8)
            values[i] = floor(7 * uniform()) - 2;
    for (int64_t row = 0; row < ROWS; row++)
        labels[row] = floor(CLASSES * uniform());
    X = accel_matrix_f64(values, ROWS, COLUMNS);
    y = accel_matrix_f64(labels, ROWS, 1);
    csr = compress(&X);
    const accel_csr t = compress(&(accel_matrix){values, ACCEL_FLOAT64, COLUMNS, ROWS, 1, COLUMNS});
    csc = (accel_csc){t.values, t.type, ROWS, COLUMNS, t.entries, t.row_starts, t.indices};
    accel_forest_options_init(&forest_options, sizeof forest_options);
    forest_options.trees = 4;
}

static void release_data(void)
{
    accel_forest_destroy(forest);
    accel_index_destroy(dense_index);
    accel_index_destroy(sparse_index);
    tear_down();
}

TestSuite(sparse, .init = make_data, .fini = release_data);

Test(sparse, fits_give_the_dense_forest)
{
    static const accel_criterion criteria[] = {ACCEL_GINI, ACCEL_ENTROPY, ACCEL_ABSOLUTE_ERROR};
    accel_columns *by_rows, *by_columns;
    ASSERT_OK(accel_columns_create_csr(context, &csr, &by_rows));
    ASSERT_OK(accel_columns_create_csc(context, &csc, &by_columns));
    for (size_t variant = 0; variant < 4 * COUNT(criteria); variant++) {
        accel_forest_options o = forest_options;
        o.criterion = criteria[variant / 4];
        o.splitter = variant % 2 ? ACCEL_RANDOM_SPLITS : ACCEL_BEST_SPLITS;
        o.max_leaf_nodes = variant & 2 ? 30 : 0;
        o.max_features = 8;
        accel_forest *expected;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &o, &expected));
        o.taker = accept_if_same;
        o.user = expected;
        ASSERT_OK(accel_forest_fit_csr(context, &csr, &y, &o, NULL));
        ASSERT_OK(accel_forest_fit_csc(context, &csc, &y, &o, NULL));
        o.columns = variant % 3 ? by_rows : by_columns;
        ASSERT_OK(accel_forest_fit_csc(context, &csc, &y, &o, NULL));
        ASSERT_INVALID(accel_forest_fit(context, &X, &y, &o, NULL));
        assert_error_has("sparse matrix");
        accel_forest_destroy(expected);
    }
    accel_columns_destroy(by_rows);
    accel_columns_destroy(by_columns);
}

Test(sparse, predictions_are_the_dense_ones)
{
    ASSERT_OK(accel_forest_fit(context, &X, &y, &forest_options, &forest));
    const accel_ensemble *e = accel_forest_ensemble(forest);
    accel_model model;
    ASSERT_OK(accel_forest_model(forest, &model, sizeof model));
    const size_t bytes = ROWS * 4 * sizeof(double);
    void *expected = scratch(1, bytes), *found = scratch(4, bytes);
    char *part = found;
    ASSERT_OK(accel_ensemble_predict(context, e, &X, NULL, expected, NULL));
    ASSERT_OK(accel_ensemble_predict_csr(context, e, &csr, NULL, found, NULL));
    ASSERT_OK(accel_ensemble_predict_csc(context, e, &csc, NULL, (void *)(part + bytes), NULL));
    ASSERT_OK(
        accel_model_predict_csr(context, &model, &csr, NULL, (void *)(part + 2 * bytes), NULL));
    ASSERT_OK(
        accel_model_predict_csc(context, &model, &csc, NULL, (void *)(part + 3 * bytes), NULL));
    for (size_t i = 0; i < 4; i++)
        cr_assert(same_bytes(part + i * bytes, expected, bytes));
    ASSERT_OK(accel_ensemble_apply(context, e, &X, expected));
    ASSERT_OK(accel_ensemble_apply_csc(context, e, &csc, found));
    cr_assert(same_bytes(found, expected, bytes));
    X.rows = csr.rows = 3;
    ASSERT_OK(accel_ensemble_apply(context, e, &X, expected));
    ASSERT_OK(accel_ensemble_apply_csr(context, e, &csr, found));
    cr_assert(same_bytes(found, expected, bytes));

    ((accel_node *)e->trees[1].nodes)->left = 0;
    ASSERT_INVALID(accel_ensemble_apply_csr(context, e, &csr, found));
}

typedef struct {
    int64_t rows[ROWS][K], classes[ROWS], starts[ROWS + 1];
    double distances[ROWS][K], means[ROWS];
} answers;

/* Makes every kind of search, with dense queries or sparse ones. */
static answers *search(const accel_index *index, bool sparse)
{
    answers *a = scratch(1, sizeof *a);
    int64_t *labels = scratch(ROWS, sizeof *labels);
    for (int64_t row = 0; row < ROWS; row++)
        labels[row] = row % CLASSES;
    const double radius = 0.3;
    const accel_weighting w = ACCEL_INVERSE_DISTANCE;
    accel_lists *lists;
    if (sparse) {
        ASSERT_OK(accel_index_nearest_csr(context, index, &csr, K, *a->rows, *a->distances));
        ASSERT_OK(accel_index_classify_csr(context, index, &csr, K, w, labels, CLASSES, a->classes,
                                           NULL));
        ASSERT_OK(accel_index_regress_csr(context, index, NULL, K, w, &y, a->means));
        ASSERT_OK(accel_index_within_csr(context, index, &csr, &radius, 1, ACCEL_BY_ROW, &lists));
    } else {
        ASSERT_OK(accel_index_nearest(context, index, &X, K, *a->rows, *a->distances));
        ASSERT_OK(
            accel_index_classify(context, index, &X, K, w, labels, CLASSES, a->classes, NULL));
        ASSERT_OK(accel_index_regress(context, index, NULL, K, w, &y, a->means));
        ASSERT_OK(accel_index_within(context, index, &X, &radius, 1, ACCEL_BY_ROW, &lists));
    }
    ASSERT_OK(accel_lists_copy(lists, a->starts, NULL, NULL));
    accel_lists_destroy(lists);
    return a;
}

static const accel_metric metrics[] = {ACCEL_EUCLIDEAN, ACCEL_MANHATTAN, ACCEL_COSINE};

Test(sparse, searches_give_the_dense_answers)
{
    for (size_t variant = 0; variant < 2 * COUNT(metrics); variant++) {
        accel_index_options o;
        accel_index_options_init(&o, sizeof o);
        o.metric = metrics[variant / 2];
        o.lazy = o.borrow = variant % 2;
        o.ties = variant % 2 ? ACCEL_TIES_SCRAMBLED : ACCEL_TIES_BY_ROW;
        accel_index *dense, *inverted;
        ASSERT_OK(accel_index_create(context, &X, &o, &dense));
        ASSERT_OK(accel_index_create_csr(context, &csr, &o, &inverted));
        const answers *expected = search(dense, false);
        cr_assert(same_bytes(search(dense, true), expected, sizeof *expected));
        cr_assert(same_bytes(search(inverted, true), expected, sizeof *expected));
        cr_assert(same_bytes(search(inverted, false), expected, sizeof *expected));
        accel_index_destroy(dense);
        accel_index_destroy(inverted);
    }
}

Test(sparse, dbscan_follows_its_definition)
{
    int64_t expected[ROWS], labels[ROWS];
    uint8_t expected_cores[ROWS], cores[ROWS];
    accel_dbscan_options o;
    accel_dbscan_options_init(&o, sizeof o);
    for (size_t i = 0; i < COUNT(metrics); i++) {
        o.metric = metrics[i];
        o.eps = o.metric == ACCEL_COSINE ? 0.0401 : 1.5;
        oracle_dbscan(&X, &o, expected, expected_cores);
        ASSERT_OK(accel_dbscan_csr(context, &csr, &o, labels, cores));
        cr_assert(same_bytes(labels, expected, sizeof labels));
        cr_assert(same_bytes(cores, expected_cores, sizeof cores));
    }
    o.core_rows = labels;
    ASSERT_INVALID(accel_dbscan_csr(context, &csr, &o, labels, cores));
}

Test(sparse, precomputed_distances_may_be_dense_or_a_graph)
{
    double distances[] = {0, 1, 9, 9, /**/ 1, 0, 2, 9, /**/ 9, 2, 0, 9, /**/ 9, 9, 1, 0};
    double stored[] = {1, 0, 2, 1, 2, 1};
    int32_t columns[] = {1, 0, 2, 0, 1, 2};
    const int64_t starts[] = {0, 2, 4, 5, 6};
    const accel_matrix dense = accel_matrix_f64(distances, 4, 4);
    const accel_csr graph = {stored, ACCEL_FLOAT64, 4, 4, 6, starts, columns};
    accel_index_options o;
    accel_index_options_init(&o, sizeof o);
    o.metric = ACCEL_PRECOMPUTED;
    ASSERT_OK(accel_index_create(context, &dense, &o, &dense_index));
    ASSERT_OK(accel_index_create_csr(context, &graph, &o, &sparse_index));
    int64_t found[8];
    const int64_t nearest[] = {1, 0, 1, 2}, clusters[] = {0, 0, 1, 1};
    ASSERT_OK(accel_index_nearest(context, dense_index, NULL, 1, found, NULL));
    cr_assert(same_bytes(found, nearest, sizeof nearest));
    ASSERT_OK(accel_index_nearest(context, sparse_index, NULL, 1, found, NULL));
    cr_assert(same_bytes(found, nearest, sizeof nearest));
    ASSERT_INVALID(accel_index_nearest_csr(context, dense_index, &graph, 2, found, NULL));
    assert_error_has("fewer neighbours");

    accel_dbscan_options dbscan = {sizeof dbscan, 1, 2, ACCEL_PRECOMPUTED, .p = 2};
    ASSERT_OK(accel_dbscan(context, &dense, &dbscan, found, NULL));
    cr_assert(same_bytes(found, clusters, sizeof clusters));
    ASSERT_OK(accel_dbscan_csr(context, &graph, &dbscan, found, NULL));
    cr_assert(same_bytes(found, clusters, sizeof clusters));

    distances[2] = -1;
    ASSERT_INVALID(accel_dbscan(context, &dense, &dbscan, found, NULL));
    ASSERT_INVALID(accel_index_nearest(context, dense_index, &dense, 1, found, NULL));
    assert_error_has("negative");
    ASSERT_INVALID(accel_dbscan(context, &X, &dbscan, found, NULL));
    assert_error_has("square");
    static const int32_t bad_columns[] = {0, -1, 4};
    for (size_t i = 0; i < COUNT(bad_columns); i++) {
        columns[0] = bad_columns[i];
        ASSERT_INVALID(accel_dbscan_csr(context, &graph, &dbscan, found, NULL));
        assert_error_has("distinct");
    }
}

static void prepare_every_call(void)
{
    accel_index_options o;
    accel_index_options_init(&o, sizeof o);
    ASSERT_OK(accel_forest_fit(context, &X, &y, &forest_options, &forest));
    ASSERT_OK(accel_index_create(context, &X, &o, &dense_index));
    ASSERT_OK(accel_index_create_csr(context, &csr, &o, &sparse_index));
}

static void assert_every_call_gives(accel_status status)
{
    const accel_ensemble *e = accel_forest_ensemble(forest);
    accel_index_options index_options;
    accel_dbscan_options dbscan;
    accel_index_options_init(&index_options, sizeof index_options);
    accel_dbscan_options_init(&dbscan, sizeof dbscan);
    void *out = scratch(ROWS * K, sizeof(double));
    ASSERT_STATUS(accel_forest_fit_csr(context, &csr, &y, &forest_options, out), status);
    ASSERT_STATUS(accel_forest_fit_csc(context, &csc, &y, &forest_options, out), status);
    ASSERT_STATUS(accel_ensemble_predict_csr(context, e, &csr, NULL, out, NULL), status);
    ASSERT_STATUS(accel_ensemble_apply_csc(context, e, &csc, out), status);
    ASSERT_STATUS(accel_index_create_csr(context, &csr, &index_options, out), status);
    ASSERT_STATUS(accel_index_nearest_csr(context, dense_index, &csr, K, out, NULL), status);
    ASSERT_STATUS(accel_index_nearest_csr(context, sparse_index, &csr, K, out, NULL), status);
    ASSERT_STATUS(accel_dbscan_csr(context, &csr, &dbscan, out, NULL), status);
}

/* Sets the same element of a CSR array and a CSC array, and then restores them. */
#define ASSERT_MALFORMED(type, first, second, index, value)             \
    do {                                                                \
        const type kept[] = {(first)[index], (second)[index]};          \
        ((type *)(first))[index] = ((type *)(second))[index] = (value); \
        assert_every_call_gives(ACCEL_INVALID_ARGUMENT);                \
        ((type *)(first))[index] = kept[0];                             \
        ((type *)(second))[index] = kept[1];                            \
    } while (0)

Test(sparse, malformed_arrays_are_invalid)
{
    prepare_every_call();
    static const int64_t starts[] = {-1, INT64_MIN, INT64_MAX, 1 << 20};
    static const int32_t indices[] = {-1, INT32_MIN, INT32_MAX, ROWS};
    for (size_t i = 0; i < COUNT(starts); i++) {
        ASSERT_MALFORMED(int64_t, csr.row_starts, csc.column_starts, 0, starts[i]);
        ASSERT_MALFORMED(int64_t, csr.row_starts, csc.column_starts, 7, starts[i]);
        ASSERT_MALFORMED(int64_t, csr.row_starts, csc.column_starts, COLUMNS, starts[i]);
        ASSERT_MALFORMED(int32_t, csr.indices, csc.indices, 0, indices[i]);
        ASSERT_MALFORMED(int32_t, csr.indices, csc.indices, csr.entries - 1, indices[i]);
    }
    ASSERT_MALFORMED(double, (const double *)csr.values, (const double *)csc.values, 5, NAN);
    csr.entries--;
    csc.entries--;
    assert_every_call_gives(ACCEL_INVALID_ARGUMENT);
    csr.row_starts = csc.column_starts = NULL;
    assert_every_call_gives(ACCEL_INVALID_ARGUMENT);
    ASSERT_INVALID(accel_forest_fit_csc(context, NULL, &y, &forest_options, &forest));
    ASSERT_INVALID(accel_columns_create_csr(context, NULL, NULL));
}

Test(sparse, what_has_no_sparse_form_is_unsupported)
{
    accel_dbscan_options dbscan = {sizeof dbscan, 1, 2, ACCEL_CHEBYSHEV, .p = 2};
    int64_t out[ROWS * 4], counts[COLUMNS] = {7};
    ASSERT_STATUS(accel_dbscan_csr(context, &csr, &dbscan, out, NULL), ACCEL_UNSUPPORTED);
    forest_options.category_counts = counts;
    ASSERT_STATUS(accel_forest_fit_csr(context, &csr, &y, &forest_options, &forest),
                  ACCEL_UNSUPPORTED);
    assert_error_has("categorical");
}

Test(sparse, a_device_refuses_it)
{
    prepare_every_call();
    require_device();
    assert_every_call_gives(ACCEL_UNSUPPORTED);
    assert_error_has("sparse input runs only on cpu");
}
