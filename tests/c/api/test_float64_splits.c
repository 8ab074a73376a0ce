/* Prediction and argument checks for trees with float64 splits, as histogram boosting fits. */
#include "../support/random_trees.h"
#include "../support/support.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(float64_splits, .init = set_up, .fini = tear_down, .timeout = 120);

static accel_ensemble small_model(void)
{
    return random_float64_ensemble((accel_ensemble){.tree_count = 6, .features = 6, .rate = 1}, 30,
                                   80);
}

static accel_ensemble float64_chain(int64_t depth)
{
    accel_ensemble e = chain(depth);
    e.combination = ACCEL_BOOSTED;
    e.rate = 1;
    e.unrounded = true;
    return e;
}

/* Few rows take the partitioned traversal. Many take the predicated one, unless the trees are large
 * or have many thresholds. */
Test(float64_splits, every_kind_matches_the_definition)
{
    static const double start[] = {0.5, -1, 0.1};
    const struct {
        accel_ensemble shape;
        int splits, thresholds;
    } kinds[] = {
        {{.tree_count = 1, .features = 1, .rate = 1}, 0, 1},
        {{.tree_count = 9, .features = 40, .classes = 2, .rate = 0.7}, 30, 40},
        {{.tree_count = 9, .features = 13, .classes = 3, .rate = 1, .start = start}, 255, 254},
        {{.tree_count = 20, .features = 2, .rate = 1}, 200, 254},
        {{.tree_count = 20, .features = 2, .rate = 1}, 200, 9999},
        {{.tree_count = 3, .features = 13, .rate = 0.1, .start = start}, 256, 160},
    };
    for (size_t k = 0; k < COUNT(kinds); k++) {
        const accel_ensemble e =
            random_float64_ensemble(kinds[k].shape, kinds[k].splits, kinds[k].thresholds);
        for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++)
            for (int64_t rows = 1; rows < 2000; rows *= 33) {
                const accel_matrix X = edge_case_rows(type, rows, e.features);
                check_on_each_target(&e, &X);
            }
    }
}

Test(float64_splits, any_layout_of_X_will_do)
{
    const accel_ensemble e = small_model();
    for (accel_type type = ACCEL_FLOAT32; type <= ACCEL_FLOAT64; type++)
        for (int64_t rows = 1; rows < 1000; rows *= 19)
            for (layout how = 0; how < LAYOUT_COUNT; how++) {
                const accel_matrix X = edge_case_rows(type, rows, e.features);
                const accel_matrix view = with_layout(&X, how);
                check_on_each_target(&e, &view);
            }
}

Test(float64_splits, any_threshold_splits_exactly)
{
    static const double thresholds[] = {0,     DBL_TRUE_MIN, FLT_TRUE_MIN, 0.1,      0.1F, 1 + 1e-9,
                                        1e300, FLT_MAX,      DBL_MAX,      INFINITY, NAN};
    enum {
        TREES = 4 * COUNT(thresholds),
        ROWS = 3 * TREES
    };
    accel_ensemble e = random_float64_ensemble(
        (accel_ensemble){.tree_count = TREES, .features = 1, .rate = 1}, 1, 1);
    double values[ROWS];
    float rounded[ROWS];
    for (int t = 0; t < TREES; t++) {
        const double threshold = t % 2 ? -thresholds[t / 4] : thresholds[t / 4];
        ((accel_tree *)e.trees)[t] = chain(1).trees[0];
        ((accel_node *)e.trees[t].nodes)->threshold = threshold;
        ((accel_node *)e.trees[t].nodes)->missing_left = t / 2 % 2;
        const double towards[] = {threshold, INFINITY, -INFINITY};
        for (int i = 0; i < 3; i++) {
            values[3 * t + i] = nextafter(threshold, towards[i]);
            rounded[3 * t + i] = nextafterf((float)threshold, (float)towards[i]);
        }
    }
    const accel_matrix wide = accel_matrix_f64(values, ROWS, 1);
    const accel_matrix narrow = accel_matrix_f32(rounded, ROWS, 1);
    check_on_each_target(&e, &wide);
    check_on_each_target(&e, &narrow);
    use_target(0);
    for (int row = 0; row < ROWS; row += 3) {
        const accel_matrix few = accel_matrix_f64(values + row, 3, 1);
        check_predictions(&e, &few);
    }
}

Test(float64_splits, a_byte_holds_254_thresholds_and_NaN)
{
    enum {
        ROWS = 1200
    };
    double values[ROWS];
    for (int row = 0; row < ROWS; row++)
        values[row] = row % 300 == 299 ? NAN : (double)(row % 300);
    const accel_matrix X = accel_matrix_f64(values, ROWS, 1);
    for (int64_t depth = 254; depth <= 256; depth++) {
        const accel_ensemble e = float64_chain(depth);
        check_predictions(&e, &X);
        ((accel_node *)e.trees[0].nodes)[2 * depth - 2].threshold = INFINITY;
        check_predictions(&e, &X);
    }
}

Test(float64_splits, a_node_may_have_two_parents_or_none)
{
    const accel_ensemble e = float64_chain(5);
    const accel_matrix X = edge_case_rows(ACCEL_FLOAT32, 300, 1);
    accel_node *nodes = (accel_node *)e.trees[0].nodes;
    nodes[2].right = 6;
    check_on_each_target(&e, &X);
    nodes[0].left = 6;
    check_on_each_target(&e, &X);
}

Test(float64_splits, a_score_of_zero_means_class_0)
{
    accel_ensemble e = float64_chain(1);
    e.classes = 2;
    const accel_matrix X = accel_matrix_f32((const float[]){0, 1}, 2, 1);
    int64_t classes[2];
    ASSERT_OK(accel_ensemble_predict(context, &e, &X, NULL, NULL, classes));
    cr_assert(classes[0] == 0 && classes[1] == 1);
}

Test(float64_splits, a_reader_and_per_row_starts_give_the_same_scores)
{
    enum {
        ROWS = 300
    };
    accel_ensemble e = small_model(), with_reader = e;
    e.start = (const double[]){0.3};
    accel_tree *counts = scratch(e.tree_count, sizeof *counts);
    for (int64_t t = 0; t < e.tree_count; t++)
        counts[t].node_count = e.trees[t].node_count;
    with_reader.trees = counts;
    with_reader.reader = read_from_arrays;
    with_reader.user = e.trees;
    for (int t = 0; t < TARGET_COUNT; t++)
        for (int64_t rows = 3; rows <= ROWS; rows *= 100) {
            use_target(t);
            const accel_matrix X = edge_case_rows(ACCEL_FLOAT32, rows, e.features);
            double expected[ROWS], found[ROWS];
            for (int row = 0; row < ROWS; row++)
                found[row] = *e.start;
            ASSERT_OK(accel_ensemble_predict(context, &e, &X, NULL, expected, NULL));
            ASSERT_OK(accel_ensemble_predict(context, &with_reader, &X, found, found, NULL));
            cr_assert(same_bytes(found, expected, (size_t)rows * sizeof *found));
        }
}

Test(float64_splits, a_struct_that_ends_before_these_fields_is_rounded)
{
    accel_ensemble e = float64_chain(2);
    e.size = offsetof(accel_ensemble, unrounded);
    void *older = memcpy(scratch(1, e.size), &e, e.size);
    const accel_matrix X = accel_matrix_f64((const double[]){1 + 1e-9}, 1, 1);
    double value = 0;
    ASSERT_OK(accel_ensemble_predict(context, older, &X, NULL, &value, NULL));
    cr_assert_eq(value, 1);
    e.size = sizeof e;
    ASSERT_OK(accel_ensemble_predict(context, &e, &X, NULL, &value, NULL));
    cr_assert_eq(value, 2);
}

static void assert_rejected(const accel_ensemble *e, const char *words)
{
    double values[300];
    for (int t = 0; t < TARGET_COUNT; t++)
        for (int64_t rows = 3; rows <= 300; rows *= 100) {
            use_target(t);
            const accel_matrix X = edge_case_rows(ACCEL_FLOAT32, rows, e->features);
            ASSERT_INVALID(accel_ensemble_predict(context, e, &X, NULL, values, NULL));
            assert_error_has(words);
        }
    ASSERT_INVALID(accel_ensemble_save(context, e, "absent/model"));
}

#define ASSERT_REJECTED_WITH(change, words) \
    do {                                    \
        accel_ensemble e = small_model();   \
        change;                             \
        assert_rejected(&e, words);         \
    } while (0)

static accel_bins *categories_in(const accel_ensemble *e)
{
    return (accel_bins *)e->categories[2];
}

Test(float64_splits, malformed_fields_are_named)
{
    ASSERT_REJECTED_WITH(e.combination = ACCEL_MEAN, "only a boosted");
    ASSERT_REJECTED_WITH(e.sets = NULL, "sets are null");
    ASSERT_REJECTED_WITH(e.set_count = -1, "set_count");
    ASSERT_REJECTED_WITH(categories_in(&e)->count = 256, "256 categories");
    ASSERT_REJECTED_WITH(categories_in(&e)->count = -1, "-1 categories");
    ASSERT_REJECTED_WITH(categories_in(&e)->values[0] = NAN, "must ascend");
    ASSERT_REJECTED_WITH(categories_in(&e)->values[9] = 0, "must ascend");
}

Test(float64_splits, malformed_nodes_are_named)
{
    const accel_ensemble e = small_model();
    accel_node *root = (accel_node *)e.trees[0].nodes;
    root->feature = 2;
    const double no_sets[] = {-1, 0.5, (double)e.set_count, 1e300, NAN};
    for (size_t i = 0; i < COUNT(no_sets); i++) {
        root->threshold = no_sets[i];
        assert_rejected(&e, "node 0 of tree 0 splits categories");
    }
    root->feature = e.features;
    assert_rejected(&e, "node 0 of tree 0 has children");
    root->feature = root->right = 0;
    assert_rejected(&e, "node 0 of tree 0 has children");
}
