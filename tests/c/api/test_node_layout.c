/* Prediction through node layouts and readers, and with splits on categories. */
#include "../support/random_trees.h"
#include "../support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(node_layout, .init = set_up, .fini = tear_down, .timeout = 120);

/* Few rows are traversed in place, and many through packed trees. */
static const int64_t row_counts[] = {1, 3, 33, 700};

/* Packed, in another order than any real one, and with no field aligned. */
static const accel_node_layout foreign = {.size = sizeof foreign,
                                          .stride = 99,
                                          .split_kind = 0,
                                          .weight = 1,
                                          .categories = 9,
                                          .threshold = 41,
                                          .missing_left = 50,
                                          .right = 51,
                                          .rows = 59,
                                          .feature = 67,
                                          .impurity = 75,
                                          .left = 91,
                                          .numeric_kind = 100,
                                          .bitset_kind = -7,
                                          .hash_kind = 0,
                                          .leaf_kind = 1,
                                          .categorical_threshold = 9};

static accel_node_layout without_kinds(void)
{
    accel_node_layout at = foreign;
    at.split_kind = at.categories = ACCEL_NO_FIELD;
    return at;
}

static void write_node(const accel_node_layout *at, const accel_categorical_node *n, char *bytes)
{
    memset(bytes, 0xA5, (size_t)at->stride);
    memcpy(bytes + at->left, &n->node.left, 8);
    memcpy(bytes + at->right, &n->node.right, 8);
    memcpy(bytes + at->feature, &n->node.feature, 8);
    memcpy(bytes + at->threshold, &n->node.threshold, 8);
    memcpy(bytes + at->impurity, &n->node.impurity, 8);
    memcpy(bytes + at->rows, &n->node.rows, 8);
    memcpy(bytes + at->weight, &n->node.weight, 8);
    bytes[at->missing_left] = (char)(n->node.missing_left ? 0x80 : 0);
    if (at->split_kind == ACCEL_NO_FIELD)
        return;
    const int64_t kinds[] = {at->numeric_kind, at->bitset_kind, at->hash_kind, at->leaf_kind};
    bytes[at->split_kind] = (char)kinds[n->split_kind];
    memcpy(bytes + at->categories, &n->categories, sizeof n->categories);
}

static accel_ensemble in_layout(const accel_ensemble *e, const accel_node_layout *at)
{
    accel_tree *trees = scratch(e->tree_count, sizeof *trees);
    for (int64_t t = 0; t < e->tree_count; t++) {
        char *bytes = scratch(e->trees[t].node_count, (size_t)at->stride);
        trees[t] = (accel_tree){(void *)bytes, e->trees[t].values, e->trees[t].node_count};
        for (int64_t i = 0; i < trees[t].node_count; i++) {
            const accel_categorical_node n = node_of(e, t, i);
            write_node(at, &n, bytes + i * at->stride);
        }
    }
    accel_ensemble moved = *e;
    moved.trees = trees;
    moved.layout = at;
    return moved;
}

/* edge_case_rows() without its infinities. */
static accel_matrix finite_rows(int64_t rows, int64_t columns)
{
    const accel_matrix X = edge_case_rows(ACCEL_FLOAT64, rows, columns);
    for (double *value = (double *)X.data; value < (double *)X.data + rows * columns; value++)
        *value = isinf(*value) ? 3 : *value;
    return X;
}

static const accel_ensemble shapes[] = {
    {.tree_count = 7, .features = 20, .outputs = 1},
    {.tree_count = 5, .features = 21, .outputs = 2, .classes = 3},
    {0, NULL, 6, 3, 1, 3, ACCEL_BOOSTED, .rate = 0.3},
};

Test(node_layout, numeric_trees_predict_alike_in_any_layout)
{
    const accel_node_layout plain = without_kinds();
    for (size_t s = 0; s < COUNT(shapes); s++)
        for (size_t r = 0; r < COUNT(row_counts); r++) {
            const accel_ensemble e = random_ensemble(shapes[s], 200);
            const accel_ensemble narrow = in_layout(&e, &plain), wide = in_layout(&e, &foreign);
            const accel_matrix X = finite_rows(row_counts[r], e.features);
            check_on_each_target(&narrow, &X);
            check_on_each_target(&wide, &X);
        }
}

Test(node_layout, float64_splits_take_a_layout_too)
{
    const accel_node_layout plain = without_kinds();
    for (size_t r = 0; r < COUNT(row_counts); r++) {
        const accel_ensemble e = random_float64_ensemble(shapes[2], 30, 50),
                             moved = in_layout(&e, &plain);
        const accel_matrix X = edge_case_rows(ACCEL_FLOAT64, row_counts[r], e.features);
        check_on_each_target(&moved, &X);
    }
}

Test(node_layout, splits_by_bitset_and_by_hash_match_the_definition)
{
    static const double hash_shares[] = {0, 0.5, 1};
    for (size_t s = 0; s < COUNT(shapes); s++)
        for (size_t h = 0; h < COUNT(hash_shares); h++) {
            const accel_ensemble own = random_categorical(shapes[s], 200, hash_shares[h]);
            const accel_ensemble moved = in_layout(&own, &foreign);
            for (size_t r = 0; r < COUNT(row_counts); r++) {
                const accel_matrix doubles = categorical_rows(&own, ACCEL_FLOAT64, row_counts[r]);
                const accel_matrix floats = categorical_rows(&own, ACCEL_FLOAT32, row_counts[r]);
                const accel_matrix view = with_layout(&floats, (layout)(r % LAYOUT_COUNT));
                check_on_each_target(&own, &view);
                check_on_each_target(&moved, &doubles);
            }
        }
}

/* Rows this wide are never packed. They outnumber the nodes, so the traversal is partitioned. */
Test(node_layout, wide_rows_split_on_categories_in_small_trees)
{
    const accel_ensemble shape = {.tree_count = 3, .features = 300, .outputs = 1, .classes = 3};
    const accel_ensemble own = random_categorical(shape, 15, 0.5),
                         moved = in_layout(&own, &foreign);
    const accel_matrix X = categorical_rows(&own, ACCEL_FLOAT64, 200);
    check_on_each_target(&moved, &X);
}

Test(node_layout, a_device_with_small_buffers_takes_the_sets_in_parts)
{
    setenv("ACCEL_DEVICE_MAX_BUFFER", "8000", 1);
    renew_context();
    const char *device = require_device();
    const accel_ensemble shape = {.tree_count = 20, .features = 4, .outputs = 1};
    const accel_ensemble e = random_categorical(shape, 100, 0.2);
    const accel_matrix X = categorical_rows(&e, ACCEL_FLOAT32, 100);
    check_predictions(&e, &X);
    assert_ran_on(device);
}

static void assert_reads_alike(const accel_ensemble *e, const accel_matrix *X)
{
    accel_tree *bare = scratch(e->tree_count, sizeof *bare);
    for (int64_t t = 0; t < e->tree_count; t++)
        bare[t] = (accel_tree){NULL, node_width(e) > 1 ? e->trees[t].values : NULL,
                               e->trees[t].node_count};
    accel_ensemble read = *e;
    read.trees = bare;
    read.reader = read_from_arrays;
    read.user = e->trees;
    const int64_t count = X->rows * row_width(e);
    double *expected = scratch(count, sizeof *expected), *found = scratch(count, sizeof *found);
    for (int t = 0; t < TARGET_COUNT; t++) {
        use_target(t);
        ASSERT_OK(accel_ensemble_predict(context, e, X, NULL, expected, NULL));
        ASSERT_OK(accel_ensemble_predict(context, &read, X, NULL, found, NULL));
        cr_assert(same_bytes(found, expected, (size_t)count * sizeof *found));
    }
}

Test(node_layout, float32_trees_take_a_reader_and_shared_sets)
{
    for (size_t r = 0; r < COUNT(row_counts); r++) {
        for (size_t s = 0; s < COUNT(shapes); s++) {
            const accel_ensemble e = random_ensemble(shapes[s], 100);
            const accel_matrix X = finite_rows(row_counts[r], e.features);
            assert_reads_alike(&e, &X);
        }
        accel_ensemble e = random_float64_ensemble(shapes[0], 100, 77);
        e.unrounded = false;
        e.combination = ACCEL_MEAN;
        const accel_matrix X = finite_rows(row_counts[r], e.features);
        check_on_each_target(&e, &X);
        assert_reads_alike(&e, &X);
    }
}

static void assert_fails(const accel_ensemble *e, const accel_matrix *X, accel_status status,
                         const char *words)
{
    int64_t *leaves = scratch(X->rows * e->tree_count, sizeof *leaves);
    for (int t = 0; t < TARGET_COUNT; t++) {
        use_target(t);
        ASSERT_STATUS(accel_ensemble_apply(context, e, X, leaves), status);
        assert_error_has(words);
    }
}

#define ASSERT_REJECTS(change, words)                        \
    do {                                                     \
        accel_ensemble e = valid;                            \
        accel_node_layout at = foreign;                      \
        accel_category_list lists[3];                        \
        memcpy(lists, valid.category_lists, sizeof lists);   \
        e.layout = &at;                                      \
        e.category_lists = lists;                            \
        change;                                              \
        assert_fails(&e, &X, ACCEL_INVALID_ARGUMENT, words); \
    } while (0)

Test(node_layout, malformed_layouts_and_lists_are_named)
{
    const accel_ensemble own = random_categorical(shapes[2], 20, 0),
                         valid = in_layout(&own, &foreign);
    const accel_matrix X = categorical_rows(&own, ACCEL_FLOAT32, 5);
    ASSERT_REJECTS(at.size = 0, "layout.size");
    ASSERT_REJECTS(at.size = SIZE_MAX, "layout.size");
    ASSERT_REJECTS(at.stride = 0, "layout.stride");
    ASSERT_REJECTS(at.stride = INT64_MAX, "layout.stride");
    ASSERT_REJECTS(at.stride = 98, "layout.left");
    ASSERT_REJECTS(at.rows = ACCEL_NO_FIELD, "layout.rows");
    ASSERT_REJECTS(at.feature = INT64_MAX, "layout.feature");
    ASSERT_REJECTS(at.split_kind = INT64_MIN, "layout.split_kind");
    ASSERT_REJECTS(at.categories = ACCEL_NO_FIELD, "layout.categories");
    ASSERT_REJECTS(at.split_kind = ACCEL_NO_FIELD, "needs a split_kind");
    ASSERT_REJECTS(at.threshold = 40, "layout.categories overlaps layout.threshold");
    ASSERT_REJECTS(at.hash_kind = 128, "int8_t");
    ASSERT_REJECTS(at.hash_kind = at.leaf_kind, "two of");
    ASSERT_REJECTS(at = without_kinds(), "category_lists need");
    ASSERT_REJECTS(e.layout = NULL, "category_lists need");
    ASSERT_REJECTS(e.reader = read_from_arrays, "both");
    ASSERT_REJECTS(e.unrounded = true, "unrounded");
    ASSERT_REJECTS(e.set_count = 1, "in place of");
    ASSERT_REJECTS(lists[1].count = -2, "-2 categories");
    ASSERT_REJECTS(lists[1].count = (1 << 24) + 1, "16777217 categories");
    ASSERT_REJECTS(lists[2].values = ((const double[]){0, 1, 1, 2, 3}), "must ascend");
    ASSERT_REJECTS(lists[2].values = ((const double[]){0, 1, 2, 3, NAN}), "must ascend");
}

Test(node_layout, a_newer_layout_works_until_it_sets_an_unknown_field)
{
    struct {
        accel_node_layout known;
        int64_t added;
    } newer = {.added = -1};
    ASSERT_OK(accel_node_layout_init(&newer.known, sizeof newer));
    accel_ensemble e = random_categorical(shapes[2], 20, 0);
    e.layout = &newer.known;
    const accel_matrix X = categorical_rows(&e, ACCEL_FLOAT32, 5);
    check_on_each_target(&e, &X);
    newer.added = 1;
    assert_fails(&e, &X, ACCEL_UNSUPPORTED, "lacks");
    cr_assert_eq(accel_node_layout_init(NULL, sizeof newer), ACCEL_INVALID_ARGUMENT);
}

Test(node_layout, a_kind_that_does_not_suit_its_feature_is_named)
{
    static const struct {
        int64_t feature;
        int8_t kind;
        const char *words;
    } cases[] = {{0, ACCEL_SPLIT_NUMERIC, "by bitset or by hash"},
                 {0, ACCEL_SPLIT_LEAF, "node 0 of tree 0 has split kind 3"},
                 {0, -100, "split kind -100"},
                 {1, ACCEL_SPLIT_BITSET, "needs a numeric split"},
                 {1, ACCEL_SPLIT_HASH, "needs a numeric split"},
                 {16, ACCEL_SPLIT_BITSET, "too many categories"}};
    for (int64_t splits = 3; splits <= 300; splits *= 100) {
        accel_ensemble e = random_categorical(shapes[0], splits, 0.5);
        accel_categorical_node *root = (accel_categorical_node *)e.trees[0].nodes;
        for (size_t r = 0; r < COUNT(row_counts); r++) {
            const accel_matrix X = categorical_rows(&e, ACCEL_FLOAT32, row_counts[r]);
            for (size_t f = 0; f < COUNT(cases); f++) {
                root->node.feature = cases[f].feature;
                root->split_kind = cases[f].kind;
                assert_fails(&e, &X, ACCEL_INVALID_ARGUMENT, cases[f].words);
            }
            accel_ensemble numeric = e;
            numeric.category_lists = NULL;
            assert_fails(&numeric, &X, ACCEL_INVALID_ARGUMENT, "needs a numeric split");
        }
    }
}

Test(node_layout, a_category_may_be_too_large_for_float32_but_not_infinite)
{
    accel_ensemble e = random_categorical(shapes[2], 50, 0);
    ((accel_category_list *)e.category_lists)[2].values =
        (const double[]){-1e300, 1, 1 + 1e-12, 1e39, 1e40};
    for (size_t r = 0; r < COUNT(row_counts); r++) {
        const accel_matrix X = categorical_rows(&e, ACCEL_FLOAT64, row_counts[r]);
        double *first = (double *)X.data;
        first[2] = 1e40;
        check_on_each_target(&e, &X);
        first[2] = INFINITY;
        assert_fails(&e, &X, ACCEL_INVALID_ARGUMENT, "row 0, column 2");
        first[1] = 1e40;
        assert_fails(&e, &X, ACCEL_INVALID_ARGUMENT, "row 0, column 1");
    }
}
