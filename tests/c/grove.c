#include "grove.h"

#include "support.h"

#include <math.h>

static const accel_node leaf = {.left = -1, .right = -1, .feature = -2, .threshold = -2, .rows = 1};

int64_t node_width(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED || !e->classes ? e->outputs : e->outputs * e->classes;
}

int64_t row_width(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED && e->classes > 2 ? e->classes : node_width(e);
}

static accel_tree random_tree(const accel_ensemble *e, int64_t splits)
{
    const int64_t count = 2 * splits + 1;
    accel_node *nodes = scratch(count, sizeof *nodes);
    double *values = scratch(count * node_width(e), sizeof *values);
    nodes[0] = leaf;
    for (int64_t used = 1; used < count;) {
        accel_node *n = &nodes[(int64_t)(uniform() * (double)used)];
        if (n->left >= 0)
            continue;
        *n = (accel_node){.left = used, .right = used + 1, .impurity = 0.25, .weight = 3};
        n->feature = (int64_t)(uniform() * (double)e->features);
        n->threshold = 10 * uniform();
        n->missing_left = uniform() < 0.5;
        n->rows = (int64_t)(100 * uniform());
        nodes[used++] = leaf;
        nodes[used++] = leaf;
    }
    for (int64_t i = 0; i < count * node_width(e); i++)
        values[i] = uniform() - 0.5;
    return (accel_tree){nodes, values, count};
}

accel_ensemble random_ensemble(accel_ensemble shape, int64_t most_splits)
{
    accel_tree *trees = scratch(shape.tree_count, sizeof *trees);
    for (int64_t t = 0; t < shape.tree_count; t++)
        trees[t] = random_tree(&shape, t == 0   ? most_splits
                                       : t == 1 ? 0
                                                : (int64_t)(uniform() * (double)most_splits));
    shape.size = sizeof shape;
    shape.trees = trees;
    return shape;
}

static const accel_bins *random_categories(int64_t count)
{
    accel_bins *categories = scratch(1, sizeof *categories);
    categories->count = count;
    const int64_t step = count > 100 ? 1 : 3;
    for (int64_t i = 0; i < count; i++)
        categories->values[i] = (double)(i * step) / 32;
    return categories;
}

accel_ensemble random_unrounded(accel_ensemble shape, int64_t most_splits, int edges)
{
    enum {
        SETS = 40
    };
    shape.outputs = 1;
    shape.combination = ACCEL_BOOSTED;
    shape.unrounded = true;
    accel_ensemble e = random_ensemble(shape, most_splits);
    const accel_bins **categories = scratch(e.features, sizeof(accel_bins *));
    for (int64_t f = 2; f < e.features; f += 3) {
        categories[f] = random_categories((const int[]){255, 70, 0, 1}[f / 3 % 4]);
        e.categories = categories;
    }
    accel_category_set *sets = scratch(SETS, sizeof *sets);
    for (int i = 0; i < SETS * 8; i++)
        sets[i / 8].words[i % 8] = (uint32_t)(uniform() * 0x1p32);
    e.sets = sets;
    e.set_count = SETS;
    for (const accel_tree *t = e.trees; t < e.trees + e.tree_count; t++)
        for (accel_node *n = (accel_node *)t->nodes; n < t->nodes + t->node_count; n++)
            if (n->left >= 0)
                n->threshold = categories[n->feature] ? floor(SETS * uniform())
                                                      : floor(edges * uniform()) * 10 / edges;
    return e;
}

accel_matrix awkward_rows(accel_type type, int64_t rows, int64_t columns)
{
    const accel_matrix X = blobs(type, rows, columns, 1, 1);
    for (int64_t i = 0; i < rows * columns; i++) {
        const double odd[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 10 * uniform()};
        const size_t kind = (size_t)(30 * uniform());
        const double value = kind < COUNT(odd) ? odd[kind] : floor(320 * uniform()) / 32;
        if (type == ACCEL_FLOAT32)
            ((float *)X.data)[i] = (float)value;
        else
            ((double *)X.data)[i] = value;
    }
    return X;
}

accel_ensemble chain(int64_t depth)
{
    const int64_t count = 2 * depth + 1;
    accel_node *nodes = scratch(count, sizeof *nodes);
    double *values = scratch(count, sizeof *values);
    for (int64_t d = 0; d < depth; d++) {
        nodes[2 * d] = (accel_node){.left = 2 * d + 1, .right = 2 * d + 2, .threshold = (double)d};
        nodes[2 * d + 1] = leaf;
        values[2 * d + 1] = (double)d;
    }
    nodes[count - 1] = leaf;
    values[count - 1] = (double)depth;
    accel_tree *tree = scratch(1, sizeof *tree);
    *tree = (accel_tree){nodes, values, count};
    return (accel_ensemble){sizeof(accel_ensemble), tree, 1, .features = 1, .outputs = 1};
}

static bool goes_left(const accel_ensemble *e, const accel_node *n, double value)
{
    const accel_bins *categories = e->categories ? e->categories[n->feature] : NULL;
    if (!categories)
        return isnan(value) ? n->missing_left : value <= n->threshold;
    for (int i = 0; i < categories->count; i++)
        if (categories->values[i] == value)
            return e->sets[(int)n->threshold].words[i / 32] >> i % 32 & 1;
    return n->missing_left;
}

static int64_t leaf_of(const accel_ensemble *e, int64_t tree, const accel_matrix *X, int64_t row)
{
    const accel_node *nodes = e->trees[tree].nodes, *n = nodes;
    while (n->left >= 0) {
        const int64_t at = row * X->row_stride + n->feature * X->column_stride;
        const double value =
            X->type == ACCEL_FLOAT32 ? ((const float *)X->data)[at] : ((const double *)X->data)[at];
        n = &nodes[goes_left(e, n, e->unrounded ? value : (float)value) ? n->left : n->right];
    }
    return n - nodes;
}

static void combine(const accel_ensemble *e, const int64_t *leaves, int64_t stride, double *out)
{
    const int64_t width = row_width(e);
    for (int64_t k = 0; k < width; k++) {
        double sum = e->start ? e->start[k] : 0;
        for (int64_t t = 0; t < e->tree_count; t++) {
            const double *values = e->trees[t].values + leaves[t * stride] * node_width(e);
            if (e->combination == ACCEL_MEAN)
                sum += values[k];
            else if (t % width == k)
                sum += e->rate * values[0];
        }
        out[k] = e->combination == ACCEL_MEAN ? sum / (double)e->tree_count : sum;
    }
}

static void check_classes(const accel_ensemble *e, const accel_matrix *X, const double *values)
{
    int64_t *classes = scratch(X->rows * e->outputs, sizeof *classes), wrong = 0;
    ASSERT_OK(accel_ensemble_predict(context, e, X, NULL, NULL, classes));
    const int64_t width = row_width(e) / e->outputs;
    for (int64_t i = 0; i < X->rows * e->outputs; i++, values += width) {
        int64_t best = width < e->classes && (e->unrounded ? values[0] > 0 : values[0] >= 0);
        for (int64_t k = 1; k < width; k++)
            best = values[k] > values[best] ? k : best;
        wrong += classes[i] != best;
    }
    cr_assert_eq(wrong, 0);
}

void check_predictions(const accel_ensemble *e, const accel_matrix *X)
{
    const int64_t rows = X->rows, width = row_width(e);
    int64_t *leaves = scratch(e->tree_count * rows, sizeof *leaves), wrong = 0;
    ASSERT_OK(accel_ensemble_apply(context, e, X, leaves));
    for (int64_t i = 0; i < e->tree_count * rows; i++)
        wrong += leaves[i] != leaf_of(e, i / rows, X, i % rows);
    cr_assert_eq(wrong, 0);

    double *values = scratch(rows * width, sizeof *values);
    double *expected = scratch(rows * width, sizeof *expected);
    ASSERT_OK(accel_ensemble_predict(context, e, X, NULL, values, NULL));
    for (int64_t row = 0; row < rows; row++)
        combine(e, leaves + row, rows, expected + row * width);
    cr_assert(same_bytes(values, expected, (size_t)(rows * width) * sizeof *values));
    if (e->classes)
        check_classes(e, X, expected);
}
