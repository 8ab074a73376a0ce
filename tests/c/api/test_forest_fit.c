/* Growing trees from C: the splits against their definition, the callbacks, and bad arguments. */
#include "../support/forest_checks.h"
#include "../support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(forest_fit, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 500,
    COLUMNS = 4
};

static accel_matrix X, y;

static accel_forest_options make_problem(accel_criterion criterion)
{
    double *values = scratch(ROWS * COLUMNS, sizeof *values);
    double *targets = scratch(ROWS, sizeof *targets);
    for (int row = 0; row < ROWS; row++) {
        double *own = values + row * COLUMNS;
        for (int c = 0; c < COLUMNS; c++)
            own[c] = floor(uniform() * (c ? 1000 : 5));
        targets[row] = floor(own[0] + own[1] / 400 + uniform());
        own[2] = uniform() < 0.2 ? NAN : own[2];
    }
    X = accel_matrix_f64(values, ROWS, COLUMNS);
    y = accel_matrix_f64(targets, ROWS, 1);
    accel_forest_options options;
    accel_forest_options_init(&options, sizeof options);
    options.criterion = criterion;
    options.trees = 3;
    return options;
}

static double x_at(int row, int64_t column)
{
    return ((const double *)X.data)[row * COLUMNS + column];
}

static bool goes_left(int row, int64_t column, double threshold, bool missing_left)
{
    return isnan(x_at(row, column)) ? missing_left : x_at(row, column) <= threshold;
}

static double score(const bool *inside, int64_t column, double threshold, bool missing_left)
{
    double sums[2] = {0}, counts[2] = {0};
    for (int row = 0; row < ROWS; row++) {
        const int side = goes_left(row, column, threshold, missing_left);
        sums[side] += inside[row] * ((const double *)y.data)[row];
        counts[side] += inside[row];
    }
    if (counts[0] == 0 || counts[1] == 0)
        return -1;
    return sums[0] * sums[0] / counts[0] + sums[1] * sums[1] / counts[1];
}

static void check_subtree(const accel_tree *tree, int64_t index, const bool *inside)
{
    const accel_node *node = &tree->nodes[index];
    double best = -1, sum = 0;
    int64_t count = 0;
    for (int row = 0; row < ROWS; row++) {
        sum += inside[row] * ((const double *)y.data)[row];
        count += inside[row];
        for (int c = 0; inside[row] && node->left >= 0 && c < 2 * COLUMNS; c++)
            best = fmax(best, score(inside, c / 2, x_at(row, c / 2), c % 2));
    }
    cr_assert_eq(node->rows, count);
    cr_assert_float_eq(tree->values[index], sum / count, 1e-12);
    if (node->left < 0)
        return;
    cr_assert_float_eq(score(inside, node->feature, node->threshold, node->missing_left), best,
                       1e-9);
    for (int left = 0; left < 2; left++) {
        bool side[ROWS];
        for (int row = 0; row < ROWS; row++)
            side[row] = inside[row] &&
                        goes_left(row, node->feature, node->threshold, node->missing_left) == left;
        check_subtree(tree, left ? node->left : node->right, side);
    }
}

Test(forest_fit, every_split_is_a_best_one)
{
    accel_forest_options options = make_problem(ACCEL_SQUARED_ERROR);
    options.trees = 1;
    options.bootstrap_rows = 0;
    bool all[ROWS];
    memset(all, true, sizeof all);
    for (int t = 0; t < TARGET_COUNT; t++) {
        const char *target = use_target(t);
        accel_forest *forest = NULL;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
        assert_ran_on(target);
        cr_assert_gt(accel_forest_ensemble(forest)->trees[0].node_count, 100);
        check_subtree(accel_forest_ensemble(forest)->trees, 0, all);
        accel_forest_destroy(forest);
    }
}

Test(forest_fit, the_seed_alone_decides_the_forest)
{
    for (int variant = 0; variant < FIT_VARIANTS; variant++) {
        const accel_forest_options options = make_problem((accel_criterion)(variant % 4));
        assert_seed_decides_forest(&X, &y, options, variant);
    }
}

enum {
    STORED_TREES = 9
};

typedef struct {
    accel_forest *expected;
    int64_t width, refused_tree;
    accel_node *nodes[STORED_TREES];
    double *values[STORED_TREES];
} store;

static bool allocate_arrays(void *user, int64_t index, int64_t count, accel_node **nodes,
                            double **values)
{
    store *s = user;
    *nodes = s->nodes[index] = realloc(s->nodes[index], (size_t)count * sizeof **nodes);
    *values = s->values[index] =
        realloc(s->values[index], (size_t)(count * s->width) * sizeof **values);
    return index != s->refused_tree;
}

static bool accept_if_in_storage(void *user, int64_t index, const accel_tree *tree, int64_t depth)
{
    const store *s = user;
    return tree->nodes == s->nodes[index] && tree->values == s->values[index] &&
           accept_if_same(s->expected, index, tree, depth);
}

Test(forest_fit, trees_can_be_written_to_the_callers_storage)
{
    accel_forest_options options = make_problem(ACCEL_SQUARED_ERROR);
    options.trees = STORED_TREES;
    store s = {.width = y.columns, .refused_tree = -1};
    ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &s.expected));
    ASSERT_OK(accel_context_set_threads(context, 3));
    options.storage = allocate_arrays;
    options.taker = accept_if_in_storage;
    options.user = &s;
    ASSERT_OK(accel_forest_fit(context, &X, &y, &options, NULL));

    accel_forest *none = NULL;
    ASSERT_STATUS(accel_forest_fit(context, &X, &y, &options, &none), ACCEL_INVALID_ARGUMENT);
    s.refused_tree = 4;
    ASSERT_STATUS(accel_forest_fit(context, &X, &y, &options, NULL), ACCEL_CANCELLED);
    for (int t = 0; t < STORED_TREES; t++) {
        free(s.nodes[t]);
        free(s.values[t]);
    }
    accel_forest_destroy(s.expected);
}

/* Tree i gets the first 10 i rows, and there is no tree 4. */
static bool sample_first_rows(void *user, int64_t index, double *weights, uint32_t *seed)
{
    for (int row = 0; row < ROWS; row++)
        weights[row] = row < 10 * (index + *(const int *)user) ? 2 : 0;
    *seed = 1;
    return index < 4;
}

Test(forest_fit, a_sampler_chooses_the_rows)
{
    accel_forest_options options = make_problem(ACCEL_GINI);
    int first = 1;
    options.sampler = sample_first_rows;
    options.user = &first;
    accel_forest *forest = NULL, *none = NULL;
    ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
    cr_assert_eq(accel_forest_ensemble(forest)->trees[2].nodes->rows, 30);
    cr_assert_eq(accel_forest_ensemble(forest)->trees[2].nodes->weight, 60);
    accel_forest_destroy(forest);
    options.trees = 9;
    ASSERT_STATUS(accel_forest_fit(context, &X, &y, &options, &none), ACCEL_CANCELLED);
    options.trees = 3;
    first = 0;
    ASSERT_INVALID(accel_forest_fit(context, &X, &y, &options, &none));
    cr_assert_null(none);
}

Test(forest_fit, a_bootstrap_finds_the_one_row_with_weight)
{
    accel_forest_options options = make_problem(ACCEL_SQUARED_ERROR);
    double *weights = scratch(ROWS, sizeof *weights);
    weights[7] = 0.5;
    options.weights = weights;
    options.trees = 20;
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
    for (int t = 0; t < 20; t++)
        cr_assert_eq(accel_forest_ensemble(forest)->trees[t].values[0],
                     ((const double *)y.data)[7]);
    accel_forest_destroy(forest);
}

static bool cancel_on_second_call(void *user)
{
    return ++*(int *)user > 1;
}

Test(forest_fit, a_long_fit_can_be_cancelled)
{
    accel_forest_options options = make_problem(ACCEL_ENTROPY);
    options.trees = 1000000;
    for (int t = 0; t < TARGET_COUNT; t++) {
        int calls = 0;
        accel_forest *forest = NULL;
        use_target(t);
        ASSERT_OK(accel_context_set_cancel(context, cancel_on_second_call, &calls));
        ASSERT_STATUS(accel_forest_fit(context, &X, &y, &options, &forest), ACCEL_CANCELLED);
        cr_assert_null(forest);
    }
}

static void assert_refused(const accel_forest_options *options, const char *cause)
{
    accel_forest *forest = NULL;
    cr_assert_neq(accel_forest_fit(context, &X, &y, options, &forest), ACCEL_OK, "%s", cause);
    assert_error_has(cause);
    cr_assert_null(forest);
}

#define ASSERT_FIELD_REFUSED(field, value)  \
    do {                                    \
        accel_forest_options bad = options; \
        bad.field = value;                  \
        assert_refused(&bad, #field);       \
    } while (0)

Test(forest_fit, an_infinity_that_no_node_reads_is_refused_unless_assumed_away)
{
    for (int variant = 0; variant < 2 * LAYOUT_COUNT; variant++) {
        accel_forest_options options = make_problem(ACCEL_GINI);
        options.splitter = (accel_splitter)(variant % 2);
        options.trees = options.max_features = options.max_depth = 1;
        options.bootstrap_rows = 0;
        double *weights = scratch(ROWS, sizeof *weights);
        for (int row = 0; row < ROWS; row++)
            weights[row] = row < 20;
        options.weights = weights;
        use_target(0);
        accel_forest *expected = NULL;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &expected));

        const accel_matrix plain = X;
        ((double *)plain.data)[ROWS * COLUMNS - 2] = -1e300;
        X = with_layout(&plain, (layout)(variant / 2));
        assert_refused(&options, "at index 1998");
        accel_forest_options trusting = options;
        trusting.assume_finite = true;
        trusting.taker = accept_if_same;
        trusting.user = expected;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &trusting, NULL));

        for (int c = 0; c < COLUMNS; c++)
            ((double *)plain.data)[COLUMNS + c] = INFINITY;
        X = with_layout(&plain, (layout)(variant / 2));
        options.assume_finite = true;
        assert_refused(&options, "at index 4");
        accel_forest_destroy(expected);
    }
}

Test(forest_fit, bad_arguments_are_named)
{
    accel_forest_options options = make_problem(ACCEL_GINI);
    ASSERT_FIELD_REFUSED(trees, 0);
    ASSERT_FIELD_REFUSED(classes, -1);
    ASSERT_FIELD_REFUSED(bootstrap_rows, -2);
    ASSERT_FIELD_REFUSED(max_features, -1);
    ASSERT_FIELD_REFUSED(max_depth, -1);
    ASSERT_FIELD_REFUSED(max_leaf_nodes, 1);
    ASSERT_FIELD_REFUSED(min_samples_split, 1);
    ASSERT_FIELD_REFUSED(min_samples_leaf, 0);
    ASSERT_FIELD_REFUSED(min_weight_fraction_leaf, 0.6);
    ASSERT_FIELD_REFUSED(min_impurity_decrease, NAN);
    ASSERT_FIELD_REFUSED(monotonic, scratch(COLUMNS, 1));
    ASSERT_FIELD_REFUSED(weights, scratch(ROWS, sizeof(double)));
    ASSERT_INVALID(accel_forest_fit(context, &X, &y, &options, NULL));
    ASSERT_INVALID(accel_columns_create(context, &X, NULL));
    ASSERT_INVALID(accel_columns_create(context, NULL, NULL));
    assert_refused(NULL, "options is null");

    accel_columns *columns = NULL;
    ASSERT_OK(accel_columns_create(context, &y, &columns));
    ASSERT_FIELD_REFUSED(columns, columns);
    accel_columns_destroy(columns);

    ((double *)X.data)[9] = 1e300;
    assert_refused(&options, "too large for float32, at index 9");
    ((double *)y.data)[3] = -1;
    assert_refused(&options, "not a class number");
    options.criterion = ACCEL_POISSON;
    assert_refused(&options, "negative in row 3");
    y.rows--;
    assert_refused(&options, "y has 499 rows");
}
