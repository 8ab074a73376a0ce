#include "libaccel/algorithms/exact_trees/export.h"

#include "libaccel/model/forest.h"

typedef struct {
    const tree_problem *problem;
    tree_record *records;
    accel_tree *trees;
    int64_t first;        /* of the batch in hand */
    _Atomic bool refused; /* by the caller's storage */
} delivery;

static size_t value_bytes(const tree_problem *p)
{
    return (size_t)problem_width(p) * sizeof(double);
}

static accel_tree take_room(const tree_problem *p, arena *memory, int64_t nodes)
{
    return (accel_tree){arena_alloc(memory, nodes, (size_t)p->layout->stride),
                        arena_alloc(memory, nodes, value_bytes(p)), nodes};
}

static void expand(const tree_problem *p, tree_record *r, accel_tree *room)
{
    room->node_count = r->node_count;
    record_expand(r, p, (void *)room->nodes, (double *)room->values);
    arena_release(&r->memory);
}

static accel_status show(const tree_problem *p, int64_t index, const accel_tree *tree,
                         int64_t depth)
{
    if (p->options.taker && !p->options.taker(p->options.user, index, tree, depth))
        return job_fail(p->job, ACCEL_CANCELLED, "cancelled by the taker");
    return job_check_cancel(p->job);
}

static accel_status show_in_one_room(const tree_problem *p, tree_record *records, arena *memory)
{
    int64_t max_nodes = 0;
    for (int64_t t = 0; t < p->options.trees; t++)
        max_nodes = max(max_nodes, records[t].node_count);
    accel_tree room = take_room(p, memory, max_nodes);
    TRY(job_check_memory(p->job, memory));
    for (int64_t t = 0; t < p->options.trees; t++) {
        expand(p, &records[t], &room);
        TRY(show(p, t, &room, records[t].depth));
    }
    return ACCEL_OK;
}

static void expand_trees(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    delivery *d = work;
    const accel_forest_options *o = &d->problem->options;
    for (int64_t t = d->first + begin; t < d->first + end && !d->refused; t++) {
        const int64_t count = d->records[t].node_count;
        accel_node *nodes = (accel_node *)d->trees[t].nodes;
        double *values = (double *)d->trees[t].values;
        if (o->storage && !(o->storage(o->user, t, count, &nodes, &values) && nodes && values)) {
            d->refused = true;
            return;
        }
        prefault(nodes, (size_t)(count * d->problem->layout->stride));
        prefault(values, (size_t)count * value_bytes(d->problem));
        d->trees[t] = (accel_tree){nodes, values, count};
        expand(d->problem, &d->records[t], &d->trees[t]);
    }
}

static accel_status give_each_a_room(delivery *d, arena *memory)
{
    const tree_problem *p = d->problem;
    const int64_t trees = p->options.trees;
    d->trees = arena_alloc_zeroed(memory, trees, sizeof *d->trees);
    for (int64_t t = 0; t < trees && !p->options.storage && !memory->failed; t++)
        d->trees[t] = take_room(p, memory, d->records[t].node_count);
    TRY(job_check_memory(p->job, memory));
    const int64_t step = step_for_cost(d->records->node_count * (16 + problem_width(p)));
    /* A taker that prunes the caller's trees must get each before many more are written. */
    const int64_t batch = p->options.storage ? step * p->job->threads : trees;
    for (; d->first < trees; d->first += batch) {
        const int64_t count = min(batch, trees - d->first);
        TRY(job_parallel(p->job, count, step, expand_trees, d));
        if (d->refused)
            return job_fail(p->job, ACCEL_CANCELLED, "cancelled by the storage");
        for (int64_t t = d->first; t < d->first + count; t++)
            TRY(show(p, t, &d->trees[t], d->records[t].depth));
    }
    return ACCEL_OK;
}

/* Null if no feature is categorical, or with `memory` failed. */
static accel_category_list *list_categories(const tree_problem *p, arena *memory, int64_t features)
{
    const int64_t *counts = p->options.category_counts;
    accel_category_list *lists = counts ? arena_alloc(memory, features, sizeof *lists) : NULL;
    for (int64_t feature = 0; lists && feature < features; feature++)
        lists[feature] = (accel_category_list){counts[feature], NULL};
    return lists;
}

static accel_status make_forest(delivery *d, arena *memory, int64_t features, accel_forest **out)
{
    const tree_problem *p = d->problem;
    accel_forest *forest = arena_alloc_zeroed(memory, 1, sizeof *forest);
    const accel_category_list *lists = list_categories(p, memory, features);
    TRY(give_each_a_room(d, memory));
    forest->ensemble = (accel_ensemble){.size = forest_ensemble_size(lists != NULL),
                                        .trees = d->trees,
                                        .tree_count = p->options.trees,
                                        .features = features,
                                        .outputs = p->outputs,
                                        .classes = p->classes,
                                        .layout = lists ? p->layout : NULL,
                                        .category_lists = lists};
    arena_adopt(&forest->memory, memory);
    *out = forest;
    return ACCEL_OK;
}

accel_status deliver_trees(const tree_problem *p, tree_record *records, int64_t features,
                           accel_forest **forest)
{
    delivery d = {.problem = p, .records = records};
    arena memory = {0};
    const accel_status status = forest               ? make_forest(&d, &memory, features, forest)
                                : p->options.storage ? give_each_a_room(&d, &memory)
                                                     : show_in_one_room(p, records, &memory);
    arena_release(&memory);
    return status;
}
