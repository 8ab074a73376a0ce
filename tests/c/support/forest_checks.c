#include "forest_checks.h"

#include "support.h"

static bool same_tree(const accel_ensemble *ensemble, int64_t index, const accel_tree *tree)
{
    const accel_tree *expected = &ensemble->trees[index];
    const size_t stride = ensemble->layout ? (size_t)ensemble->layout->stride : sizeof(accel_node);
    return tree->node_count == expected->node_count &&
           same_bytes(tree->nodes, expected->nodes, (size_t)tree->node_count * stride);
}

bool accept_if_same(void *user, int64_t index, const accel_tree *tree, int64_t depth)
{
    return depth > 0 && same_tree(accel_forest_ensemble(user), index, tree);
}

void assert_seed_decides_forest(const accel_matrix *X, const accel_matrix *y,
                                accel_forest_options options, int variant)
{
    options.splitter = (accel_splitter)(variant / 4 % 2);
    double *weights = scratch(X->rows, sizeof *weights);
    for (int row = 0; row < X->rows; row++)
        weights[row] = row % 7 * uniform();
    if (variant >= FIT_VARIANTS / 2) {
        options.weights = weights;
        options.max_leaf_nodes = 30;
        options.min_samples_leaf = 3;
    }
    accel_forest *forest = NULL;
    use_target(0);
    ASSERT_OK(accel_context_set_threads(context, 1));
    ASSERT_OK(accel_forest_fit(context, X, y, &options, &forest));
    const accel_ensemble *ensemble = accel_forest_ensemble(forest);
    cr_assert(!same_tree(ensemble, 0, &ensemble->trees[1]));

    const accel_matrix other = with_layout(X, (layout)(variant % LAYOUT_COUNT));
    accel_columns *columns = NULL;
    ASSERT_OK(accel_columns_create(context, &other, &columns));
    ASSERT_OK(accel_context_set_threads(context, 7));
    options.taker = accept_if_same;
    options.user = forest;
    for (int t = 0; t < TARGET_COUNT; t++) {
        use_target(t);
        options.columns = t ? NULL : columns;
        ASSERT_OK(accel_forest_fit(context, &other, y, &options, NULL));
    }
    options.seed++;
    ASSERT_STATUS(accel_forest_fit(context, X, y, &options, NULL), ACCEL_CANCELLED);
    accel_columns_destroy(columns);
    accel_forest_destroy(forest);
}
