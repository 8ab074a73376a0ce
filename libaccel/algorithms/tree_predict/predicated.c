#include "libaccel/algorithms/tree_predict/predicated.h"

#include <string.h>

enum {
    UNREACHED = -1,
    NODE_COST = 32
};

typedef struct {
    const accel_ensemble *ensemble;
    const threshold_bins *bins;
    predicated_tree *trees;
    _Atomic bool unsupported;
} builder;

static int64_t max_leaves(const accel_tree *tree)
{
    return (tree->node_count + 1) / 2;
}

/* Lists a tree's splits in order, and gives each leaf its label. Returns false if a node is
 * malformed or has two parents. With one parent each, there are at most max_leaves() labels. */
static bool label_tree(const builder *b, int64_t t)
{
    const accel_ensemble *e = b->ensemble;
    const threshold_bins *bins = b->bins;
    predicated_tree *tree = &b->trees[t];
    int16_t labels[MAX_PREDICATED_NODES];
    memset(labels, UNREACHED, (size_t)e->trees[t].node_count * sizeof *labels);
    labels[0] = 0;
    for (int32_t i = 0; i < e->trees[t].node_count; i++) {
        const int16_t label = labels[i];
        if (label == UNREACHED)
            continue;
        accel_node n;
        tree->values[label] = e->rate * ensemble_read_node(e, t, i, &n);
        tree->nodes[label] = i;
        if (n.left == NO_CHILD)
            continue;
        binned_split s;
        if (!threshold_bins_translate(bins, e, t, i, &n, &s) || s.left == s.right ||
            labels[s.left] != UNREACHED || labels[s.right] != UNREACHED)
            return false;
        tree->splits[tree->split_count++] =
            (predicated_split){s.column < bins->first_set_column ? NULL : &bins->sets[s.threshold],
                               s.column, (int8_t)(s.threshold - BIN_BIAS), (uint8_t)label};
        labels[s.left] = label;
        labels[s.right] = (int16_t)tree->split_count;
    }
    return true;
}

static void label_trees(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    builder *b = work;
    for (int64_t t = begin; t < end; t++)
        if (!label_tree(b, t))
            b->unsupported = true;
}

accel_status predicated_trees_create(job *j, arena *memory, const accel_ensemble *e,
                                     const threshold_bins *bins, const predicated_tree **trees)
{
    *trees = NULL;
    if (bins->max_thresholds > MAX_PREDICATED_THRESHOLDS)
        return ACCEL_OK;
    int64_t leaves = 0;
    for (int64_t t = 0; t < e->tree_count; t++) {
        if (e->trees[t].node_count > MAX_PREDICATED_NODES)
            return ACCEL_OK;
        leaves += max_leaves(&e->trees[t]);
    }
    builder b = {e, bins, .trees = arena_alloc(memory, e->tree_count, sizeof *b.trees)};
    predicated_split *splits = arena_alloc(memory, leaves, sizeof *splits);
    double *values = arena_alloc(memory, leaves, sizeof *values);
    int32_t *nodes = arena_alloc(memory, leaves, sizeof *nodes);
    TRY(job_check_memory(j, memory));
    for (int64_t t = 0, first = 0; t < e->tree_count; first += max_leaves(&e->trees[t++]))
        b.trees[t] = (predicated_tree){splits + first, 0, values + first, nodes + first};
    TRY(job_parallel(j, e->tree_count, step_for_cost(NODE_COST * leaves / e->tree_count),
                     label_trees, &b));
    *trees = b.unsupported ? NULL : b.trees;
    return ACCEL_OK;
}
