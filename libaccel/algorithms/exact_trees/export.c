#include "libaccel/algorithms/exact_trees/export.h"

#include "libaccel/model/forest.h"

typedef struct {
    const tree_problem *problem;
    compact_tree *grown;
    accel_tree *trees;
    int64_t first;        /* the current batch's first tree */
    _Atomic bool refused; /* by the caller's storage */
} tree_export;

static size_t value_bytes(const tree_problem *p)
{
    return (size_t)problem_width(p) * sizeof(double);
}

static accel_tree allocate_tree(const tree_problem *p, arena *memory, int64_t nodes)
{
    return (accel_tree){arena_alloc(memory, nodes, (size_t)p->layout->stride),
                        arena_alloc(memory, nodes, value_bytes(p)), nodes};
}

static void expand(const tree_problem *p, compact_tree *tree, accel_tree *out)
{
    out->node_count = tree->node_count;
    compact_tree_expand(tree, p, (void *)out->nodes, (double *)out->values);
    arena_release(&tree->memory);
}

static accel_status call_taker(const tree_problem *p, int64_t index, const accel_tree *tree,
                               int64_t depth)
{
    if (p->options.taker && !p->options.taker(p->options.user, index, tree, depth))
        return job_fail(p->job, ACCEL_CANCELLED, "cancelled by the taker");
    return job_check_cancel(p->job);
}

static accel_status export_through_one_buffer(const tree_problem *p, compact_tree *grown,
                                              arena *memory)
{
    int64_t max_nodes = 0;
    for (int64_t t = 0; t < p->options.trees; t++)
        max_nodes = max(max_nodes, grown[t].node_count);
    accel_tree out = allocate_tree(p, memory, max_nodes);
    TRY(job_check_memory(p->job, memory));
    for (int64_t t = 0; t < p->options.trees; t++) {
        expand(p, &grown[t], &out);
        TRY(call_taker(p, t, &out, grown[t].depth));
    }
    return ACCEL_OK;
}

static void expand_trees(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    tree_export *e = work;
    const accel_forest_options *o = &e->problem->options;
    for (int64_t t = e->first + begin; t < e->first + end && !e->refused; t++) {
        const int64_t count = e->grown[t].node_count;
        accel_node *nodes = (accel_node *)e->trees[t].nodes;
        double *values = (double *)e->trees[t].values;
        if (o->storage && !(o->storage(o->user, t, count, &nodes, &values) && nodes && values)) {
            e->refused = true;
            return;
        }
        prefault(nodes, (size_t)(count * e->problem->layout->stride));
        prefault(values, (size_t)count * value_bytes(e->problem));
        e->trees[t] = (accel_tree){nodes, values, count};
        expand(e->problem, &e->grown[t], &e->trees[t]);
    }
}

static accel_status export_to_own_arrays(tree_export *e, arena *memory)
{
    const tree_problem *p = e->problem;
    const int64_t trees = p->options.trees;
    e->trees = arena_alloc_zeroed(memory, trees, sizeof *e->trees);
    for (int64_t t = 0; t < trees && !p->options.storage && !memory->failed; t++)
        e->trees[t] = allocate_tree(p, memory, e->grown[t].node_count);
    TRY(job_check_memory(p->job, memory));
    const int64_t step = step_for_cost(e->grown->node_count * (16 + problem_width(p)));
    /* A callback that prunes the caller's trees must get each before many more are written. */
    const int64_t batch = p->options.storage ? step * p->job->threads : trees;
    for (; e->first < trees; e->first += batch) {
        const int64_t count = min(batch, trees - e->first);
        TRY(job_parallel(p->job, count, step, expand_trees, e));
        if (e->refused)
            return job_fail(p->job, ACCEL_CANCELLED, "cancelled by the storage");
        for (int64_t t = e->first; t < e->first + count; t++)
            TRY(call_taker(p, t, &e->trees[t], e->grown[t].depth));
    }
    return ACCEL_OK;
}

/* Null if no feature is categorical, or with `memory` failed. */
static accel_category_list *list_categories(const tree_problem *p, arena *memory)
{
    const int64_t features = p->view.columns;
    const int64_t *counts = p->options.category_counts;
    accel_category_list *lists = counts ? arena_alloc(memory, features, sizeof *lists) : NULL;
    for (int64_t feature = 0; lists && feature < features; feature++)
        lists[feature] = (accel_category_list){counts[feature], NULL};
    return lists;
}

static accel_status make_forest(tree_export *e, arena *memory, accel_forest **out)
{
    const tree_problem *p = e->problem;
    accel_forest *forest = arena_alloc_zeroed(memory, 1, sizeof *forest);
    const accel_category_list *lists = list_categories(p, memory);
    TRY(export_to_own_arrays(e, memory));
    forest->ensemble = (accel_ensemble){.size = forest_ensemble_size(lists != NULL),
                                        .trees = e->trees,
                                        .tree_count = p->options.trees,
                                        .features = p->view.columns,
                                        .outputs = p->outputs,
                                        .classes = p->classes,
                                        .layout = lists ? p->layout : NULL,
                                        .category_lists = lists};
    arena_adopt(&forest->memory, memory);
    *out = forest;
    return ACCEL_OK;
}

accel_status export_trees(const tree_problem *p, compact_tree *grown, accel_forest **forest)
{
    tree_export e = {.problem = p, .grown = grown};
    arena memory = {0};
    const accel_status status = forest               ? make_forest(&e, &memory, forest)
                                : p->options.storage ? export_to_own_arrays(&e, &memory)
                                                     : export_through_one_buffer(p, grown, &memory);
    arena_release(&memory);
    return status;
}
