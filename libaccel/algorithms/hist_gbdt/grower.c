#include "libaccel/algorithms/hist_gbdt/grower.h"

#include "libaccel/algorithms/hist_gbdt/search_batch.h"

#define MIN_LEAF_HESSIAN 1e-3

accel_status boost_grower_open(job *j, boost_grower *g, const boost_problem *p,
                               const binned_rows *rows)
{
    *g = (boost_grower){p, rows, .ops = j->backend->gradient_histogram};
    arena *memory = &g->memory;
    g->pool = histogram_pool_create(j, memory, p, rows);
    g->summaries = arena_alloc_zeroed(memory, p->scores, sizeof *g->summaries);
    g->batch = search_batch_create(j, g);
    /* Feature subsampling draws in the order of the nodes, which look-ahead would change. */
    const bool joins = j->shards || (j->backend->on_host && j->threads > 1);
    if (joins && !p->options.sampler && p->options.max_features == 1)
        g->lookahead.cutoffs = arena_alloc_zeroed(memory, p->scores, sizeof(double));
    TRY(job_check_memory(j, memory));
    return g->ops->open(j, memory, rows, p->options.max_leaf_nodes, &g->state);
}

/* The number of leaves that the backend has, which counts look-ahead splits. */
static int64_t backend_leaves(const boost_grower *g)
{
    return (g->node_count + 1) / 2;
}

static void add_children(boost_grower *g, int32_t index)
{
    grown_node *parent = &g->nodes[index], *children = &g->nodes[g->node_count];
    const gain_params params = params_of(g, parent);
    const gradient_stats totals[2] = {parent->split.left,
                                      stats_subtract(parent->total, parent->split.left)};
    for (int side = 0; side < 2; side++)
        children[side] = (grown_node){.total = totals[side],
                                      .value = child_value(&params, totals[side]),
                                      .lower_bound = parent->lower_bound,
                                      .upper_bound = parent->upper_bound,
                                      .parent = index,
                                      .depth = parent->depth + 1,
                                      .leaf = side ? (int32_t)backend_leaves(g) : parent->leaf,
                                      .path_gain = parent->path_gain};
    const int direction = monotonic_direction(g->problem, parent->split.feature);
    if (direction) {
        const double middle = (children[0].value + children[1].value) / 2;
        children[direction < 0].upper_bound = children[direction > 0].lower_bound = middle;
    }
    parent->left = (int32_t)g->node_count;
    g->node_count += 2;
}

static accel_status reserve_nodes(job *j, boost_grower *g)
{
    g->nodes =
        arena_reserve(&g->memory, g->nodes, &g->node_capacity, g->node_count + 2, sizeof *g->nodes);
    g->frontier.heap = arena_reserve(&g->memory, g->frontier.heap, &g->heap_capacity,
                                     g->frontier.count + 2, sizeof *g->frontier.heap);
    return job_check_memory(j, &g->memory);
}

/* Gives a node its children, and writes how its rows are to be partitioned. */
static accel_status split_node(job *j, boost_grower *g, int32_t index, leaf_split *rows)
{
    TRY(reserve_nodes(j, g));
    grown_node *node = &g->nodes[index];
    split_info *split = &node->split;
    /* If training saw no missing value, missing values go to the larger child. */
    if (!g->rows->has_missing[split->feature] && 2 * split->left.rows > node->total.rows)
        set_add(&split->left_bins, missing_bin(g->rows, split->feature));
    *rows = (leaf_split){node->leaf, g->rows->column_of[split->feature], split->left_bins};
    add_children(g, index);
    return search_batch_add_children(j, g, index);
}

/* Whether the first waiting node should be split ahead, in the current batch. */
static bool has_likely_split(const job *j, boost_grower *g)
{
    const int64_t remaining = g->problem->options.max_leaf_nodes - g->leaves;
    frontier *waiting = &g->lookahead.waiting;
    while (waiting->count && g->nodes[waiting->heap[0].node].left)
        (void)frontier_pop(waiting);
    if (!waiting->count || search_batch_is_full(j, g))
        return false;
    const bool is_cheap = search_batch_is_small(j, g, &g->nodes[waiting->heap[0].node]);
    return lookahead_is_likely(&g->lookahead, remaining, backend_leaves(g) - g->leaves, is_cheap);
}

static accel_status split_deferred(job *j, void *grower)
{
    boost_grower *g = grower;
    leaf_split split;
    TRY(split_node(j, g, g->deferred, &split));
    TRY(g->ops->partition(j, g->state, &split, 1));
    return search_batch_build(j, g);
}

/* Splits a node, unless it is the deferred one, and searches its children. With look-ahead, does
 * the same for other nodes in one batch. On a cluster, the last and least likely of those is
 * deferred: its histograms are built during this batch's allreduce, and summed in the next. */
static accel_status expand(job *j, boost_grower *g, int32_t index)
{
    leaf_split splits[MAX_BATCH];
    int count = 0;
    if (index != g->deferred)
        TRY(split_node(j, g, index, &splits[count++]));
    g->deferred = -1;
    while (count < MAX_BATCH && has_likely_split(j, g)) {
        index = frontier_pop(&g->lookahead.waiting);
        if (search_batch_can_overlap(g) && !has_likely_split(j, g))
            g->deferred = index;
        else
            TRY(split_node(j, g, index, &splits[count++]));
    }
    TRY(g->ops->partition(j, g->state, splits, count));
    if (g->leaves == g->problem->options.max_leaf_nodes)
        return ACCEL_OK;
    return search_batch_run(j, g, g->deferred < 0 ? NULL : &(overlapped_work){split_deferred, g});
}

static void add_to_tree(boost_grower *g, int32_t index)
{
    grown_node *node = &g->nodes[index];
    node->is_in_tree = true;
    /* The last split's children are searched only by look-ahead, which must not change the tree. */
    if (index > 0 && g->leaves == g->problem->options.max_leaf_nodes)
        node->split = (split_info){0};
    if (node->split.gain > 0)
        frontier_push(&g->frontier, index, node->split.gain);
}

static accel_status split_best_leaf(job *j, boost_grower *g)
{
    TRY(reserve_nodes(j, g));
    const int32_t index = frontier_pop(&g->frontier);
    g->leaves++;
    g->lookahead.min_path_gain = fmin(g->lookahead.min_path_gain, g->nodes[index].path_gain);
    if (!g->nodes[index].left || index == g->deferred)
        TRY(expand(j, g, index));
    for (int side = 0; side < 2; side++)
        add_to_tree(g, g->nodes[index].left + side);
    return ACCEL_OK;
}

/* Undoes the look-ahead splits that the tree did not take, and renumbers its leaves. */
static accel_status drop_unused_splits(job *j, boost_grower *g)
{
    g->final_leaves = arena_reserve(&g->memory, g->final_leaves, &g->final_leaf_capacity,
                                    backend_leaves(g), sizeof *g->final_leaves);
    TRY(job_check_memory(j, &g->memory));
    int32_t numbered = 0;
    for (grown_node *node = g->nodes; node < g->nodes + g->node_count; node++) {
        if (node->left && g->nodes[node->left].is_in_tree)
            continue;
        const int32_t leaf = node->is_in_tree ? numbered++ : g->nodes[node->parent].leaf;
        g->final_leaves[node->leaf] = leaf;
        node->leaf = leaf;
        node->left = 0;
    }
    return ACCEL_OK;
}

static void set_params(boost_grower *g, const gradient_quantizer *quantizer, double prescale)
{
    const accel_boosting_options *o = &g->problem->options;
    const double min_hessian = ceil(MIN_LEAF_HESSIAN * quantizer->hessian_scale);
    g->params =
        (gain_params){.gradient_step = 1 / quantizer->gradient_scale / prescale,
                      .hessian_step = 1 / quantizer->hessian_scale,
                      .l2 = o->l2_regularization,
                      .min_rows = o->min_samples_leaf,
                      .min_hessian = min_hessian < 0x1p63 ? (int64_t)min_hessian : INT64_MAX,
                      .negative_hessians = quantizer->hessian_bits == 64,
                      .lowest_of_equal_bins = o->lowest_of_equal_bins};
}

accel_status boost_grower_grow(job *j, boost_grower *g, const gradient_pair *gpairs,
                               const gradient_range *own_range, int64_t tree)
{
    const boost_problem *p = g->problem;
    gradient_summary *summary = &g->summaries[tree % p->scores];
    TRY(gradients_summarize(j, gpairs, g->rows->training, own_range, summary));
    const gradient_range *range = &summary->range;
    const double prescale = gradient_prescale(range);
    gradient_summary scaled = *summary;
    if (prescale != 1) {
        if (!g->prescaled)
            g->prescaled =
                arena_alloc_zeroed(&g->memory, g->rows->padded_rows, sizeof *g->prescaled);
        TRY(job_check_memory(j, &g->memory));
        prescale_gradients(gpairs, g->rows->training, g->prescaled, &scaled.range);
        gpairs = g->prescaled;
    }
    gradient_quantizer quantizer = {1, 1, 0};
    if (gradient_range_is_finite(range))
        TRY(quantizer_choose(j, gpairs, g->rows->training, p->all_training, scaled, &quantizer));
    set_params(g, &quantizer, prescale);
    g->tree = tree;
    g->node_count = g->leaves = 1;
    g->frontier.count = 0;
    g->deferred = -1;
    lookahead_start_tree(&g->lookahead, tree % p->scores);
    TRY(reserve_nodes(j, g));
    g->nodes[0] = (grown_node){{.rows = p->all_training},
                               .lower_bound = -INFINITY,
                               .upper_bound = INFINITY,
                               .path_gain = INFINITY};
    TRY(g->ops->start_tree(j, g->state, gpairs, &quantizer));
    if (gradient_range_is_finite(range))
        TRY(search_root(j, g));
    add_to_tree(g, 0);
    while (g->frontier.count > 0 && g->leaves < p->options.max_leaf_nodes)
        TRY(split_best_leaf(j, g));
    lookahead_end_tree(&g->lookahead, g->leaves == p->options.max_leaf_nodes);
    for (grown_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        histogram_release(&g->pool, &node->histogram);
    return backend_leaves(g) > g->leaves ? drop_unused_splits(j, g) : ACCEL_OK;
}

typedef struct {
    int32_t *leaves;
    const int32_t *final_leaves;
} renumbering;

static void renumber_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const renumbering r = *(const renumbering *)work;
    for (int64_t position = begin; position < end; position++)
        r.leaves[position] = r.final_leaves[r.leaves[position]];
}

accel_status boost_grower_leaf_indices(job *j, const boost_grower *g, int32_t *leaves)
{
    TRY(g->ops->write_leaf_indices(j, g->state, leaves));
    if (backend_leaves(g) == g->leaves)
        return ACCEL_OK;
    return job_parallel(j, g->rows->padded_rows, 1 << 16, renumber_leaves,
                        &(renumbering){leaves, g->final_leaves});
}
