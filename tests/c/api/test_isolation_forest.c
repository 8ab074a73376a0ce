/* accel_isolation_forest_fit(), against the definition of its scores. */
#include "../support/support.h"

#include <math.h>

enum {
    ROWS = 400,
    COLUMNS = 3,
    OUTLIER = 7
};

static accel_matrix X;
static accel_isolation_options options;
static accel_forest *forest;
static double scores[ROWS];

static void make_data(void)
{
    set_up();
    X = blobs(ACCEL_FLOAT32, ROWS, COLUMNS, 1, 1);
    for (int c = 0; c < COLUMNS; c++)
        set_value((void *)X.data, X.type, OUTLIER * COLUMNS + c, 50);
    accel_isolation_options_init(&options, sizeof options);
}

static void release_data(void)
{
    accel_forest_destroy(forest);
    tear_down();
}

TestSuite(isolation_forest, .init = make_data, .fini = release_data);

static void score_and_destroy(const accel_matrix *rows, double *out)
{
    accel_model model;
    ASSERT_OK(accel_forest_model(forest, &model, sizeof model));
    ASSERT_OK(accel_model_predict(context, &model, rows, NULL, out, NULL));
    accel_forest_destroy(forest);
    forest = NULL;
}

static double average_path(double n)
{
    return n <= 2 ? n - 1 : 2 * (log(n - 1) + 0.5772156649015329) - 2 * (n - 1) / n;
}

Test(isolation_forest, a_saved_forest_scores_by_the_mean_path_length)
{
    ASSERT_OK(accel_isolation_forest_fit(context, &X, &options, &forest));
    double expected[ROWS] = {0};
    const accel_ensemble *e = accel_forest_ensemble(forest);
    for (int row = 0; row < ROWS; row++) {
        const float *values = (const float *)X.data + (ptrdiff_t)row * COLUMNS;
        for (const accel_tree *t = e->trees; t < e->trees + options.trees; t++) {
            const accel_node *n = t->nodes;
            int depth = 0;
            cr_assert_eq(n->rows, 256);
            for (; n->left >= 0; depth++)
                n = t->nodes + (values[n->feature] <= n->threshold ? n->left : n->right);
            cr_assert_lt(depth, 9);
            expected[row] += depth + average_path((double)n->rows);
        }
    }
    const char *path = temporary_file();
    accel_model model;
    ASSERT_OK(accel_forest_model(forest, &model, sizeof model));
    ASSERT_OK(accel_model_save(context, &model, path));
    accel_forest_destroy(forest);
    ASSERT_OK(accel_forest_load(context, path, &forest));
    score_and_destroy(&X, scores);
    for (int row = 0; row < ROWS; row++) {
        cr_assert_float_eq(scores[row], -exp2(-expected[row] / 100 / average_path(256)), 1e-12);
        cr_assert(row == OUTLIER || scores[row] > scores[OUTLIER]);
    }
}

Test(isolation_forest, sparse_rows_give_the_forest_of_dense_ones)
{
    accel_csr csr;
    const accel_matrix dense = sparsify(&X, &csr);
    double from_sparse[ROWS];
    ASSERT_OK(accel_isolation_forest_fit(context, &dense, &options, &forest));
    score_and_destroy(&dense, scores);
    ASSERT_OK(accel_isolation_forest_fit_csr(context, &csr, &options, &forest));
    score_and_destroy(&dense, from_sparse);
    cr_assert(same_bytes(scores, from_sparse, sizeof scores));
}

Test(isolation_forest, one_row_makes_every_score_average)
{
    options.sample_rows = 1;
    ASSERT_OK(accel_isolation_forest_fit(context, &X, &options, &forest));
    score_and_destroy(&X, scores);
    cr_assert_eq(scores[OUTLIER], -0.5);
}

Test(isolation_forest, bad_input_is_refused)
{
#define FIT accel_isolation_forest_fit(context, &X, &options, &forest)
    ASSERT_REFUSES(options.trees, 0, FIT, "trees");
    ASSERT_REFUSES(options.sample_rows, 0, FIT, "sample_rows");
    ASSERT_REFUSES(((float *)X.data)[5], INFINITY, FIT, "infinity");
    ASSERT_INVALID(accel_isolation_forest_fit(context, &X, &options, NULL));
    ASSERT_INVALID(accel_isolation_forest_fit(context, NULL, &options, &forest));
    cr_assert_null(forest);
}
