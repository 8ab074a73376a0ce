/* Growing trees on categorical features from C, and into a caller's layout. */
#include "../support/forest_checks.h"
#include "../support/random_trees.h"
#include "../support/support.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

TestSuite(forest_categories, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 400,
    COLUMNS = 4,
    NUMERIC = 1,
    /* Few enough to try every subset of them. */
    FEW_CATEGORIES = 6
};

static accel_matrix X, y;
static int64_t counts[COLUMNS];

/* The last column has `last_count` categories, and the first has one that no row has. */
static accel_forest_options make_problem(accel_criterion criterion, int last_count)
{
    double *values = scratch(ROWS * COLUMNS, sizeof *values);
    double *targets = scratch(ROWS, sizeof *targets);
    memcpy(counts, (int64_t[]){FEW_CATEGORIES, -1, 3, last_count}, sizeof counts);
    for (int row = 0; row < ROWS; row++) {
        double *own = values + row * COLUMNS;
        own[0] = 1 + floor(uniform() * (FEW_CATEGORIES - 1));
        own[NUMERIC] = floor(uniform() * 8);
        own[2] = uniform() < 0.2 ? NAN : floor(uniform() * 3);
        own[3] = floor(uniform() * last_count);
        const double signal = fmod(own[0], 2) + own[NUMERIC] / 8 + fmod(own[3], 3) + 2 * uniform();
        targets[row] = criterion <= ACCEL_ENTROPY ? signal > 3 : signal;
    }
    X = accel_matrix_f64(values, ROWS, COLUMNS);
    y = accel_matrix_f64(targets, ROWS, 1);
    accel_forest_options options;
    accel_forest_options_init(&options, sizeof options);
    options.criterion = criterion;
    options.trees = 3;
    options.category_counts = counts;
    return options;
}

static double x_at(int row, int64_t column)
{
    return ((const double *)X.data)[row * COLUMNS + column];
}

static double y_at(int row)
{
    return ((const double *)y.data)[row];
}

static const accel_categorical_node *nodes_of(const accel_tree *tree)
{
    return (const accel_categorical_node *)tree->nodes;
}

static bool goes_left(const accel_categorical_node *split, int row)
{
    const double value = x_at(row, split->node.feature);
    if (isnan(value))
        return split->node.missing_left;
    if (split->split_kind == ACCEL_SPLIT_NUMERIC)
        return value <= split->node.threshold;
    const uint32_t code = (uint32_t)value, *words = split->categories.words;
    return (split->split_kind == ACCEL_SPLIT_HASH ? lowbias32(code ^ words[0])
                                                  : words[code / 32] >> code % 32) &
           1;
}

/* Gini on two classes orders splits as squared error does. */
static double score(const accel_categorical_node *split, const bool *inside)
{
    double sums[2] = {0}, rows[2] = {0};
    for (int row = 0; row < ROWS; row++)
        if (inside[row]) {
            sums[goes_left(split, row)] += y_at(row);
            rows[goes_left(split, row)]++;
        }
    if (rows[0] == 0 || rows[1] == 0)
        return -1;
    return sums[0] * sums[0] / rows[0] + sums[1] * sums[1] / rows[1];
}

static double best_score(const bool *inside)
{
    double best = -1;
    for (int feature = 0; feature < COLUMNS; feature++)
        for (uint32_t choice = 0; choice < 2U << FEW_CATEGORIES; choice++) {
            const uint32_t subset = choice / 2;
            const accel_categorical_node split = {
                .node = {.feature = feature, .threshold = subset, .missing_left = choice % 2},
                .categories = {{subset}},
                .split_kind = feature == NUMERIC ? ACCEL_SPLIT_NUMERIC : ACCEL_SPLIT_BITSET};
            best = fmax(best, score(&split, inside));
        }
    return best;
}

static void check_subtree(const accel_tree *tree, int64_t index, const bool *inside,
                          accel_split_kind kind, int64_t *leaves)
{
    const accel_categorical_node *split = &nodes_of(tree)[index];
    int64_t count = 0;
    for (int row = 0; row < ROWS; row++) {
        count += inside[row];
        leaves[row] = inside[row] ? index : leaves[row];
    }
    cr_assert_eq(split->node.rows, count);
    if (split->node.left < 0) {
        cr_assert_eq(split->split_kind, ACCEL_SPLIT_LEAF);
        return;
    }
    cr_assert(split->split_kind ==
              (int)(split->node.feature == NUMERIC ? ACCEL_SPLIT_NUMERIC : kind));
    if (kind == ACCEL_SPLIT_BITSET)
        cr_assert_float_eq(score(split, inside), best_score(inside), 1e-9);
    for (int left = 0; left < 2; left++) {
        bool side[ROWS];
        for (int row = 0; row < ROWS; row++)
            side[row] = inside[row] && goes_left(split, row) == left;
        check_subtree(tree, left ? split->node.left : split->node.right, side, kind, leaves);
    }
}

/* Its nodes hold the rows that their splits send them, and prediction agrees. */
static void check_single_tree(accel_forest_options options, accel_split_kind kind)
{
    options.trees = 1;
    options.bootstrap_rows = 0;
    options.max_features = COLUMNS;
    bool all[ROWS];
    memset(all, true, sizeof all);
    for (int t = 0; t < TARGET_COUNT; t++) {
        const char *target = use_target(t);
        accel_forest *forest = NULL;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
        assert_ran_on(kind == ACCEL_SPLIT_HASH ? "cpu" : target);
        const accel_ensemble *ensemble = accel_forest_ensemble(forest);
        cr_assert_gt(ensemble->trees->node_count, 50);
        cr_assert_eq(ensemble->category_lists[3].count, counts[3]);
        int64_t expected[ROWS] = {0}, leaves[ROWS];
        check_subtree(ensemble->trees, 0, all, kind, expected);
        ASSERT_OK(accel_ensemble_apply(context, ensemble, &X, leaves));
        cr_assert(same_bytes(leaves, expected, sizeof leaves));
        accel_forest_destroy(forest);
    }
}

Test(forest_categories, every_split_is_the_best_of_all_subsets)
{
    check_single_tree(make_problem(ACCEL_SQUARED_ERROR, FEW_CATEGORIES), ACCEL_SPLIT_BITSET);
    check_single_tree(make_problem(ACCEL_GINI, FEW_CATEGORIES), ACCEL_SPLIT_BITSET);
}

Test(forest_categories, random_splits_hash_any_number_of_categories)
{
    accel_forest_options options = make_problem(ACCEL_SQUARED_ERROR, 1 << 24);
    options.splitter = ACCEL_RANDOM_SPLITS;
    check_single_tree(options, ACCEL_SPLIT_HASH);
}

Test(forest_categories, the_seed_alone_decides_the_forest)
{
    for (int variant = 0; variant < FIT_VARIANTS; variant++) {
        const accel_forest_options options = make_problem((accel_criterion)(variant % 4), 256);
        assert_seed_decides_forest(&X, &y, options, variant);
    }
}

Test(forest_categories, counts_of_only_numeric_features_give_plain_nodes)
{
    const accel_forest_options options = make_problem(ACCEL_GINI, 9);
    memset(counts, -1, sizeof counts);
    accel_forest *forest = NULL;
    ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
    cr_assert_null(accel_forest_ensemble(forest)->layout);
    cr_assert_null(accel_forest_ensemble(forest)->category_lists);
    accel_forest_destroy(forest);
}

/* Its fields are in another order than the library's, and none is aligned. */
typedef struct __attribute__((packed)) {
    int8_t split_kind;
    double weight, impurity, threshold;
    accel_category_set categories;
    uint8_t missing_left, unused;
    int64_t rows, feature, right, left;
} foreign_node;

static const accel_node_layout foreign_layout = {.size = sizeof foreign_layout,
                                                 .stride = sizeof(foreign_node),
                                                 .left = offsetof(foreign_node, left),
                                                 .right = offsetof(foreign_node, right),
                                                 .feature = offsetof(foreign_node, feature),
                                                 .threshold = offsetof(foreign_node, threshold),
                                                 .impurity = offsetof(foreign_node, impurity),
                                                 .rows = offsetof(foreign_node, rows),
                                                 .weight = offsetof(foreign_node, weight),
                                                 .missing_left =
                                                     offsetof(foreign_node, missing_left),
                                                 .split_kind = offsetof(foreign_node, split_kind),
                                                 .categories = offsetof(foreign_node, categories),
                                                 .numeric_kind = 10 + ACCEL_SPLIT_NUMERIC,
                                                 .bitset_kind = 10 + ACCEL_SPLIT_BITSET,
                                                 .hash_kind = 10 + ACCEL_SPLIT_HASH,
                                                 .leaf_kind = 10 + ACCEL_SPLIT_LEAF,
                                                 .categorical_threshold = -7};

typedef struct {
    accel_forest *expected;
    int64_t unapplied_splits;
} comparison;

static bool compare_foreign(void *user, int64_t index, const accel_tree *tree, int64_t depth)
{
    (void)depth;
    comparison *c = user;
    const accel_tree *expected = &accel_forest_ensemble(c->expected)->trees[index];
    cr_assert_eq(tree->node_count, expected->node_count);
    for (int64_t n = 0; n < tree->node_count; n++) {
        const accel_categorical_node *own = &nodes_of(expected)[n];
        const accel_node *node = &own->node;
        const bool categorical = node->left >= 0 && own->split_kind != ACCEL_SPLIT_NUMERIC;
        foreign_node wanted = {(int8_t)(10 + own->split_kind),
                               node->weight,
                               node->impurity,
                               categorical ? -7 : node->threshold,
                               own->categories,
                               node->missing_left,
                               0,
                               node->rows,
                               node->feature,
                               node->right,
                               node->left};
        const foreign_node *found = (const foreign_node *)tree->nodes + n;
        if (node->left < 0 && found->split_kind != wanted.split_kind) {
            c->unapplied_splits++;
            wanted.split_kind = found->split_kind;
            wanted.categories = found->categories;
            wanted.missing_left = found->missing_left;
        }
        cr_assert(same_bytes(found, &wanted, sizeof wanted));
    }
    return true;
}

Test(forest_categories, nodes_can_be_written_in_the_callers_layout)
{
    for (int variant = 0; variant < 8; variant++) {
        const bool classes = variant % 2, best_first = variant / 4;
        accel_forest_options options = make_problem(classes ? ACCEL_GINI : ACCEL_POISSON, 40);
        options.splitter = (accel_splitter)(variant / 2 % 2);
        options.max_leaf_nodes = best_first ? 12 : 0;
        comparison c = {0};
        ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &c.expected));
        options.layout = &foreign_layout;
        options.taker = compare_foreign;
        options.user = &c;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &options, NULL));
        cr_assert_eq(c.unapplied_splits > 0, classes && best_first);
        accel_forest_destroy(c.expected);
    }
}

Test(forest_categories, the_side_of_missing_values_can_be_drawn_first)
{
    accel_forest_options options = make_problem(ACCEL_SQUARED_ERROR, 9);
    options.splitter = ACCEL_RANDOM_SPLITS;
    accel_forest *forest = NULL;
    for (int numeric = 0; numeric < 2; numeric++) {
        counts[2] = numeric ? -1 : 3;
        options.missing_side_first = false;
        options.taker = NULL;
        ASSERT_OK(accel_forest_fit(context, &X, &y, &options, &forest));
        options.missing_side_first = true;
        options.taker = accept_if_same;
        options.user = forest;
        /* Only that column has missing values, and a split on categories draws no threshold. */
        ASSERT_STATUS(accel_forest_fit(context, &X, &y, &options, NULL),
                      numeric ? ACCEL_CANCELLED : ACCEL_OK);
        accel_forest_destroy(forest);
    }
}

static void assert_refused(const accel_forest_options *options, accel_status status,
                           const char *cause)
{
    accel_forest *forest = NULL;
    ASSERT_STATUS(accel_forest_fit(context, &X, &y, options, options->taker ? NULL : &forest),
                  status);
    assert_error_has(cause);
    cr_assert_null(forest);
}

Test(forest_categories, bad_counts_and_codes_are_named)
{
    accel_forest_options options = make_problem(ACCEL_GINI, 9);
    counts[3] = -2;
    assert_refused(&options, ACCEL_INVALID_ARGUMENT, "category_counts has -2 for feature 3");
    counts[3] = 257;
    assert_refused(&options, ACCEL_UNSUPPORTED, "257 categories, over the limit of 256 for best");
    counts[3] = (1 << 24) + 1;
    options.splitter = ACCEL_RANDOM_SPLITS;
    assert_refused(&options, ACCEL_UNSUPPORTED, "over the limit of 16777216 for random");
    counts[3] = 9;

    double *value = (double *)X.data + 7 * COLUMNS + 3;
    const double bad_codes[] = {-1, 0.5, 9, 1e30, INFINITY};
    for (size_t i = 0; i < COUNT(bad_codes); i++) {
        *value = bad_codes[i];
        assert_refused(&options, ACCEL_INVALID_ARGUMENT, "in row 7 of feature 3");
    }
    *value = 300;
    accel_columns *columns = NULL;
    ASSERT_OK(accel_columns_create(context, &X, &columns));
    *value = 0;
    options.columns = columns;
    assert_refused(&options, ACCEL_INVALID_ARGUMENT, "columns was not made from X");
    accel_columns_destroy(columns);
}

Test(forest_categories, settings_that_categories_rule_out_are_named)
{
    const accel_forest_options good = make_problem(ACCEL_SQUARED_ERROR, 9);
    accel_forest_options options = good;
    options.monotonic = (const int8_t[]){0, 1, -1, 0};
    assert_refused(&options, ACCEL_INVALID_ARGUMENT, "feature 2 is categorical");

    accel_node_layout nodes = foreign_layout;
    options = good;
    options.layout = &nodes;
    assert_refused(&options, ACCEL_INVALID_ARGUMENT, "forest must be null");
    options.taker = accept_if_same;
    nodes.split_kind = nodes.categories = ACCEL_NO_FIELD;
    assert_refused(&options, ACCEL_INVALID_ARGUMENT, "need a layout that has a split_kind");
    nodes.left = nodes.right;
    assert_refused(&options, ACCEL_INVALID_ARGUMENT, "overlaps");

    y = accel_matrix_f64(scratch(2 * ROWS, sizeof(double)), ROWS, 2);
    assert_refused(&good, ACCEL_UNSUPPORTED, "need one output");
    options = make_problem(ACCEL_GINI, 9);
    options.classes = 3;
    assert_refused(&options, ACCEL_UNSUPPORTED, "at most two classes");
}
