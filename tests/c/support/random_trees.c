#include "random_trees.h"

#include "oracles.h"
#include "support.h"

#include <math.h>
#include <string.h>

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

accel_ensemble random_ensemble(accel_ensemble shape, int64_t max_splits)
{
    accel_tree *trees = scratch(shape.tree_count, sizeof *trees);
    for (int64_t t = 0; t < shape.tree_count; t++)
        trees[t] = random_tree(&shape, t == 0   ? max_splits
                                       : t == 1 ? 0
                                                : (int64_t)(uniform() * (double)max_splits));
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

accel_ensemble random_float64_ensemble(accel_ensemble shape, int64_t max_splits, int thresholds)
{
    enum {
        SETS = 40
    };
    shape.outputs = 1;
    shape.combination = ACCEL_BOOSTED;
    shape.unrounded = true;
    accel_ensemble e = random_ensemble(shape, max_splits);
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
                n->threshold = categories[n->feature]
                                   ? floor(SETS * uniform())
                                   : floor(thresholds * uniform()) * 10 / thresholds;
    return e;
}

static accel_category_list random_list(int64_t count, bool has_values)
{
    double *values = has_values ? scratch(count + 1, sizeof *values) : NULL;
    for (int64_t i = 0; has_values && i < count; i++)
        values[i] = floor(1.2 * (double)i) * (count % 2 ? 1 : 0.1) - 3;
    return (accel_category_list){count, values};
}

accel_ensemble random_categorical(accel_ensemble shape, int64_t max_splits, double hash_share)
{
    static const int64_t counts[] = {256, 5, 31, 32, 0, 1, 255, 70, 1000, 1 << 24};
    accel_ensemble e = random_ensemble(shape, max_splits);
    accel_category_list *lists = scratch(e.features, sizeof *lists);
    for (int64_t f = 0; f < e.features; f++) {
        const int64_t count = counts[f / 2 % (int64_t)(COUNT(counts) - (hash_share > 0 ? 0 : 2))];
        lists[f] = f % 2 ? (accel_category_list){-1, NULL}
                         : random_list(count, count <= 1000 && uniform() < 0.5);
    }
    for (accel_tree *t = (accel_tree *)e.trees; t < e.trees + e.tree_count; t++) {
        accel_categorical_node *nodes = scratch(t->node_count, sizeof *nodes);
        for (int64_t i = 0; i < t->node_count; i++) {
            accel_categorical_node *n = &nodes[i];
            n->node = t->nodes[i];
            n->split_kind = n->node.left < 0 ? ACCEL_SPLIT_LEAF : ACCEL_SPLIT_NUMERIC;
            if (n->node.left < 0 || lists[n->node.feature].count < 0)
                continue;
            const bool hashed = lists[n->node.feature].count > 256 || uniform() < hash_share;
            n->split_kind = hashed ? ACCEL_SPLIT_HASH : ACCEL_SPLIT_BITSET;
            n->node.threshold = 0;
            for (int word = 0; word < (hashed ? 1 : 8); word++)
                n->categories.words[word] = (uint32_t)(uniform() * 0x1p32);
        }
        t->nodes = &nodes->node;
    }
    accel_node_layout *own = scratch(1, sizeof *own);
    cr_assert_eq(accel_node_layout_init(own, sizeof *own), ACCEL_OK);
    e.layout = own;
    e.category_lists = lists;
    return e;
}

accel_matrix categorical_rows(const accel_ensemble *e, accel_type type, int64_t rows)
{
    const accel_matrix X = blobs(type, rows, e->features, 1, 1);
    for (int64_t i = 0; i < rows * e->features; i++) {
        const accel_category_list list = e->category_lists[i % e->features];
        const double count = (double)list.count;
        const double special[] = {NAN, -1, -0.0, 0.5, count - 1, count, 257, 0x1p32, -3e38};
        const size_t kind = (size_t)(40 * uniform());
        const int64_t code = (int64_t)(uniform() * count);
        const double value = kind < COUNT(special) ? special[kind]
                             : list.count < 0      ? 10 * uniform()
                             : list.values         ? list.values[code]
                                                   : (double)code;
        set_value((void *)X.data, type, i, value);
    }
    return X;
}

accel_matrix edge_case_rows(accel_type type, int64_t rows, int64_t columns)
{
    const accel_matrix X = blobs(type, rows, columns, 1, 1);
    for (int64_t i = 0; i < rows * columns; i++) {
        const double special[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 10 * uniform()};
        const size_t kind = (size_t)(30 * uniform());
        const double value = kind < COUNT(special) ? special[kind] : floor(320 * uniform()) / 32;
        set_value((void *)X.data, type, i, value);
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

accel_categorical_node node_of(const accel_ensemble *e, int64_t tree, int64_t index)
{
    const accel_node_layout *at = e->layout;
    if (!at)
        return (accel_categorical_node){.node = e->trees[tree].nodes[index]};
    const char *bytes = (const char *)e->trees[tree].nodes + index * at->stride;
    accel_categorical_node n = {.node.missing_left = (uint8_t)bytes[at->missing_left]};
    memcpy(&n.node.left, bytes + at->left, 8);
    memcpy(&n.node.right, bytes + at->right, 8);
    memcpy(&n.node.feature, bytes + at->feature, 8);
    memcpy(&n.node.threshold, bytes + at->threshold, 8);
    memcpy(&n.node.impurity, bytes + at->impurity, 8);
    memcpy(&n.node.rows, bytes + at->rows, 8);
    memcpy(&n.node.weight, bytes + at->weight, 8);
    if (at->split_kind == ACCEL_NO_FIELD)
        return n;
    memcpy(&n.categories, bytes + at->categories, sizeof n.categories);
    const int8_t kind = ((const int8_t *)bytes)[at->split_kind];
    n.split_kind = kind == at->numeric_kind  ? ACCEL_SPLIT_NUMERIC
                   : kind == at->bitset_kind ? ACCEL_SPLIT_BITSET
                   : kind == at->hash_kind   ? ACCEL_SPLIT_HASH
                                             : ACCEL_SPLIT_LEAF;
    return n;
}

/* The value's position among the categories, or -1. */
static int64_t code_of(const double *categories, int64_t count, double value)
{
    if (!categories)
        return value >= 0 && value < (double)count && value == floor(value) ? (int64_t)value : -1;
    for (int64_t i = 0; i < count; i++)
        if (categories[i] == value)
            return i;
    return -1;
}

uint32_t lowbias32(uint32_t x)
{
    const uint32_t factors[] = {0x7FEB352D, 0x846CA68B, 1};
    for (int round = 0; round < 3; round++)
        x = (x ^ x >> (round == 1 ? 15 : 16)) * factors[round];
    return x;
}

static bool goes_left(const accel_ensemble *e, const accel_categorical_node *split, double value)
{
    const accel_node *n = &split->node;
    const accel_bins *bins = e->categories ? e->categories[n->feature] : NULL;
    if (!bins && split->split_kind == ACCEL_SPLIT_NUMERIC)
        return isnan(value) ? n->missing_left
                            : (e->unrounded ? value : (float)value) <= n->threshold;
    const accel_category_list list =
        bins ? (accel_category_list){bins->count, bins->values} : e->category_lists[n->feature];
    const accel_category_set *set = bins ? &e->sets[(int)n->threshold] : &split->categories;
    const int64_t code = code_of(list.values, list.count, value);
    if (code < 0)
        return n->missing_left;
    if (split->split_kind == ACCEL_SPLIT_HASH)
        return lowbias32(set->words[0] ^ (uint32_t)code) & 1;
    return set->words[code / 32] >> code % 32 & 1;
}

static int64_t leaf_of(const accel_ensemble *e, int64_t tree, const accel_matrix *X, int64_t row)
{
    for (int64_t index = 0;;) {
        const accel_categorical_node n = node_of(e, tree, index);
        if (n.node.left < 0)
            return index;
        index = goes_left(e, &n, value_at(X, row, n.node.feature)) ? n.node.left : n.node.right;
    }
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

void check_on_each_target(const accel_ensemble *e, const accel_matrix *X)
{
    for (int t = 0; t < TARGET_COUNT; t++) {
        const char *target = use_target(t);
        check_predictions(e, X);
        assert_ran_on(target);
    }
}

double read_from_arrays(const void *user, int64_t tree, int64_t index, accel_node *node)
{
    const accel_tree *trees = user;
    *node = trees[tree].nodes[index];
    return trees[tree].values[index];
}
