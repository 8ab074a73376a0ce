/* Prediction from views of trees against the definition, and its argument checks. */
#include "../support/random_trees.h"
#include "../support/support.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(ensemble, .init = set_up, .fini = tear_down, .timeout = 120);

/* Few rows are traversed in place, and many through packed trees. */
static const int64_t row_counts[] = {1, 3, 33, 1001};

static accel_ensemble small_forest(void)
{
    return random_ensemble(
        (accel_ensemble){.tree_count = 5, .features = 4, .outputs = 1, .classes = 3}, 60);
}

static accel_matrix with_missing(int64_t rows, int64_t columns)
{
    const accel_matrix X = blobs(ACCEL_FLOAT32, rows, columns, 50, 3);
    for (int64_t i = 0; i < rows * columns; i += 5)
        ((float *)X.data)[i] = i % 2 ? NAN : -NAN;
    return X;
}

Test(ensemble, every_kind_matches_the_definition)
{
    static const double start[] = {0.5, -1, 0.1, 3};
    const accel_ensemble shapes[] = {
        {.tree_count = 1, .features = 1, .outputs = 1},
        {.tree_count = 300, .features = 7, .outputs = 3},
        {.tree_count = 9, .features = 40, .outputs = 1, .classes = 2},
        {.tree_count = 9, .features = 5, .outputs = 2, .classes = 7},
        {0, NULL, 8, 5, 1, 0, ACCEL_BOOSTED, 0.1, .start = NULL},
        {0, NULL, 8, 5, 1, 2, ACCEL_BOOSTED, 0.7, .start = start + 2},
        {0, NULL, 12, 5, 1, 4, ACCEL_BOOSTED, 0.3, .start = start},
    };
    for (size_t s = 0; s < COUNT(shapes); s++) {
        const accel_ensemble e = random_ensemble(shapes[s], 200);
        for (size_t r = 0; r < COUNT(row_counts); r++) {
            const accel_matrix whole = blobs(ACCEL_FLOAT64, row_counts[r], e.features, 50, 3);
            const accel_matrix missing = with_missing(row_counts[r], e.features);
            check_on_each_target(&e, &whole);
            check_on_each_target(&e, &missing);
        }
    }
}

/* Rows this wide are never packed. They outnumber the nodes, so the traversal is partitioned. */
Test(ensemble, wide_rows_in_small_trees_are_rounded)
{
    const accel_ensemble shape = {.tree_count = 3, .features = 300, .outputs = 2, .classes = 3};
    const accel_ensemble e = random_ensemble(shape, 15);
    accel_node *root = (accel_node *)e.trees[0].nodes;
    root->threshold = 1;
    for (size_t r = 0; r < COUNT(row_counts); r++) {
        const accel_matrix X = blobs(ACCEL_FLOAT64, row_counts[r], e.features, 50, 3);
        const accel_matrix missing = with_missing(row_counts[r], e.features);
        ((double *)X.data)[root->feature] = 1 + 1e-9;
        check_on_each_target(&e, &X);
        check_on_each_target(&e, &missing);
    }
}

Test(ensemble, any_layout_of_X_will_do)
{
    const accel_ensemble e = small_forest();
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++)
        for (size_t r = 0; r < COUNT(row_counts); r++)
            for (layout how = 0; how < LAYOUT_COUNT; how++) {
                const accel_matrix X = blobs(type, row_counts[r], e.features, 50, 3);
                const accel_matrix view = with_layout(&X, how);
                check_on_each_target(&e, &view);
            }
}

Test(ensemble, thresholds_that_float32_cannot_hold_split_exactly)
{
    static const double thresholds[] = {0,        1e-300,   FLT_TRUE_MIN, FLT_MIN,  0.1,   0.1F, 1,
                                        1 + 1e-9, 1 - 1e-9, FLT_MAX,      INFINITY, 1e300, NAN};
    const accel_ensemble shape = {.tree_count = 2 * COUNT(thresholds), .features = 1, .outputs = 1};
    accel_ensemble e = random_ensemble(shape, 1);
    enum {
        ROWS = 6 * COUNT(thresholds)
    };
    float values[ROWS];
    for (int t = 0; t < e.tree_count; t++) {
        const double threshold = t % 2 ? -thresholds[t / 2] : thresholds[t / 2];
        ((accel_tree *)e.trees)[t] = chain(1).trees[0];
        ((accel_node *)e.trees[t].nodes)->threshold = threshold;
        ((accel_node *)e.trees[t].nodes)->missing_left = t % 2;
        values[3 * t] = isinf((float)threshold) ? 2 : (float)threshold;
        values[3 * t + 1] = nextafterf(values[3 * t], FLT_MAX);
        values[3 * t + 2] = nextafterf(values[3 * t], -FLT_MAX);
    }
    const accel_matrix X = accel_matrix_f32(values, ROWS, 1);
    check_on_each_target(&e, &X);
    use_target(0);
    for (int row = 0; row < ROWS; row++) {
        const accel_matrix one = accel_matrix_f32(values + row, 1, 1);
        check_predictions(&e, &one);
    }
}

Test(ensemble, a_tree_may_be_100000_levels_deep)
{
    const accel_ensemble e = chain(100000);
    enum {
        ROWS = 20000
    };
    float *values = scratch(ROWS, sizeof *values);
    for (int row = 0; row < ROWS; row++)
        values[row] = (float)(row % 1000 ? row % 70 : 120000 - 5 * row);
    for (int64_t rows = 1; rows <= ROWS; rows *= ROWS) {
        const accel_matrix X = accel_matrix_f32(values, rows, 1);
        check_on_each_target(&e, &X);
    }
}

Test(ensemble, trees_too_many_to_pack_at_once_keep_their_order)
{
    const accel_ensemble few =
        random_ensemble((accel_ensemble){.tree_count = 7, .features = 3, .outputs = 1}, 2000);
    accel_ensemble e = few;
    e.tree_count = 700;
    accel_tree *trees = scratch(e.tree_count, sizeof *trees);
    for (int64_t t = 0; t < e.tree_count; t++)
        trees[t] = few.trees[t % few.tree_count];
    e.trees = trees;
    const accel_matrix X = blobs(ACCEL_FLOAT32, 500, e.features, 50, 3);
    for (int threads = 1; threads <= 5; threads += 4) {
        ASSERT_OK(accel_context_set_threads(context, threads));
        check_on_each_target(&e, &X);
    }
}

Test(ensemble, a_device_with_small_buffers_takes_trees_and_rows_in_parts)
{
    setenv("ACCEL_DEVICE_MAX_BUFFER", "2000", 1);
    renew_context();
    const char *device = require_device();
    const accel_ensemble e = random_ensemble(
        (accel_ensemble){.tree_count = 20, .features = 4, .outputs = 1, .classes = 3}, 400);
    const accel_matrix X = with_missing(100, e.features);
    check_predictions(&e, &X);
    assert_ran_on(device);

    const accel_ensemble wide =
        random_ensemble((accel_ensemble){.tree_count = 1, .features = 1000, .outputs = 1}, 3);
    const accel_matrix row = with_missing(1, wide.features);
    double value;
    ASSERT_STATUS(accel_ensemble_predict(context, &wide, &row, NULL, &value, NULL),
                  ACCEL_UNSUPPORTED);
}

Test(ensemble, each_row_may_have_its_own_start)
{
    accel_ensemble e = chain(4);
    e.combination = ACCEL_BOOSTED;
    e.rate = 0.5;
    e.start = (const double[]){100};
    const accel_matrix X = accel_matrix_f32((const float[]){1, 9}, 2, 1);
    for (int t = 0; t < TARGET_COUNT; t++) {
        use_target(t);
        double scores[2];
        int64_t classes[2];
        e.classes = 2;
        ASSERT_OK(
            accel_ensemble_predict(context, &e, &X, (const double[]){-0.5, -3}, scores, classes));
        cr_assert(scores[0] == 0 && scores[1] == -1 && classes[0] == 1 && classes[1] == 0);
    }
}

Test(ensemble, a_view_from_before_boosting_is_a_mean)
{
    accel_ensemble e = chain(4);
    e.size = offsetof(accel_ensemble, combination);
    e.rate = NAN;
    double value;
    const accel_matrix X = accel_matrix_f32((const float[]){3}, 1, 1);
    ASSERT_OK(accel_ensemble_predict(context, &e, &X, NULL, &value, NULL));
    cr_assert_eq(value, 3);
}

static void assert_rejected(const accel_ensemble *e, const accel_matrix *X, const char *words)
{
    double *values = scratch(X->rows * 3, sizeof *values);
    int64_t *leaves = scratch(X->rows * 5, sizeof *leaves);
    for (int t = 0; t < TARGET_COUNT; t++) {
        use_target(t);
        ASSERT_INVALID(accel_ensemble_predict(context, e, X, NULL, values, NULL));
        assert_error_has(words);
        ASSERT_INVALID(accel_ensemble_apply(context, e, X, leaves));
    }
}

Test(ensemble, malformed_nodes_are_named)
{
    const accel_ensemble e = small_forest();
    accel_node *root = (accel_node *)e.trees[0].nodes;
    const accel_node valid = *root;
    int64_t *const fields[] = {&root->left, &root->right, &root->feature};
    const int64_t bad_values[] = {-2, e.trees[0].node_count, (1LL << 32) + 1, INT64_MAX, INT64_MIN};
    for (size_t r = 0; r < COUNT(row_counts); r++) {
        const accel_matrix X = blobs(ACCEL_FLOAT32, row_counts[r], e.features, 50, 3);
        for (size_t f = 0; f < COUNT(fields); f++)
            for (size_t i = 0; i < COUNT(bad_values); i++) {
                *fields[f] = bad_values[i];
                assert_rejected(&e, &X, "node 0 of tree 0");
                *root = valid;
            }
        root->left = root->right = 0;
        assert_rejected(&e, &X, "later nodes");
        *root = valid;
    }
}

Test(ensemble, shared_and_unreachable_nodes_do_no_harm)
{
    const accel_ensemble e = small_forest();
    accel_node *nodes = (accel_node *)e.trees[0].nodes;
    nodes[0].right = nodes[0].left;
    nodes[5].left = -1;
    nodes[0].rows = INT64_MIN;
    nodes[1].rows = INT64_MAX;
    const accel_matrix X = blobs(ACCEL_FLOAT32, 500, e.features, 50, 3);
    check_on_each_target(&e, &X);
}

#define ASSERT_REJECTS(change, words)   \
    do {                                \
        accel_ensemble e = valid;       \
        change;                         \
        assert_rejected(&e, &X, words); \
    } while (0)

Test(ensemble, malformed_views_are_rejected)
{
    const accel_ensemble valid = small_forest();
    const accel_matrix X = blobs(ACCEL_FLOAT32, 10, valid.features, 5, 3);
    assert_rejected(NULL, &X, "null");
    ASSERT_REJECTS(e.size = 0, "size");
    ASSERT_REJECTS(e.trees = NULL, "null");
    ASSERT_REJECTS(e.tree_count = 0, "tree_count");
    ASSERT_REJECTS(e.features = 5, "columns");
    ASSERT_REJECTS(e.outputs = 0, "outputs");
    ASSERT_REJECTS(e.outputs = INT32_MAX, "outputs x classes");
    ASSERT_REJECTS(e.classes = -1, "classes");
    ASSERT_REJECTS(e.rate = 1, "boosted");
    ASSERT_REJECTS(e.combination = ACCEL_BOOSTED, "divide");
    ASSERT_REJECTS(memset(&e.combination, 1, sizeof e.combination), "combination");

    accel_tree *last = (accel_tree *)&valid.trees[4];
    last->node_count = 0;
    assert_rejected(&valid, &X, "tree 4");
    *last = (accel_tree){last->nodes, NULL, 1};
    assert_rejected(&valid, &X, "tree 4");
}

Test(ensemble, infinity_and_missing_arguments_are_rejected)
{
    const accel_ensemble e = small_forest(), regressor = chain(2);
    const accel_matrix X = blobs(ACCEL_FLOAT64, 100, e.features, 5, 3);
    const accel_matrix column = blobs(ACCEL_FLOAT64, 100, 1, 5, 3);
    double *values = scratch(300, sizeof *values);
    int64_t *classes = scratch(100, sizeof *classes);
    ASSERT_INVALID(accel_ensemble_predict(context, &e, NULL, NULL, values, NULL));
    ASSERT_INVALID(accel_ensemble_predict(context, &e, &X, NULL, NULL, NULL));
    ASSERT_INVALID(accel_ensemble_predict(context, &e, &X, values, NULL, classes));
    ASSERT_INVALID(accel_ensemble_predict(context, &regressor, &column, NULL, NULL, classes));
    ASSERT_INVALID(accel_ensemble_apply(context, &e, &X, NULL));
    cr_assert_eq(accel_ensemble_apply(NULL, &e, &X, classes), ACCEL_INVALID_ARGUMENT);

    static const double too_large[] = {INFINITY, -INFINITY, 1e39};
    for (size_t i = 0; i < COUNT(too_large); i++) {
        ((double *)X.data)[399] = too_large[i];
        for (layout how = 0; how < LAYOUT_COUNT; how++) {
            const accel_matrix view = with_layout(&X, how);
            assert_rejected(&e, &view, "row 99, column 3");
        }
    }
}
