#include "libaccel/algorithms/hist_gbdt/grower.h"

#include "libaccel/algorithms/hist_gbdt/constraints.h"
#include "libaccel/core/shards.h"

#define MIN_LEAF_HESSIAN 1e-3

enum {
    /* Cached histograms may take this much. A fit with no shards and no row reader may instead use
     * the size of its binned rows, if that is more. */
    POOL_BYTES = 64 << 20,
    /* A larger histogram does not stay in the processor's cache, so reusing it costs more. */
    CPU_CACHE_BYTES = 1 << 19
};

typedef struct worker_best {
    _Alignas(64) split_info split;
} worker_best;

/* Decides how many histograms to cache, and for which nodes. If a node has few rows for its bins,
 * building both children's histograms is cheaper than subtracting. Sums are exact, so the choice
 * changes no result; but all shards must make the same one. */
static void size_pool(const job *j, boost_grower *g)
{
    const boost_problem *p = g->problem;
    histogram_pool *pool = &g->pool;
    pool->bin_count = g->rows->group_offsets[g->rows->groups];
    const int64_t bytes = pool->bin_count * (int64_t)sizeof(histogram_bin);
    const int64_t budget =
        max(POOL_BYTES, j->shards || p->reader ? 0 : p->all_training * p->features);
    pool->max_cached = clamp(budget / bytes, 1, p->options.max_leaf_nodes);
    if (j->backend->on_host && !j->shards)
        pool->min_cached_rows =
            pool->bin_count / g->rows->groups * (bytes > CPU_CACHE_BYTES ? 6 : 1);
    pool->idle = arena_alloc(&g->memory, pool->max_cached + MAX_EXCHANGED + 2, sizeof *pool->idle);
}

accel_status boost_grower_open(job *j, boost_grower *g, const boost_problem *p,
                               const binned_rows *rows)
{
    *g = (boost_grower){p, rows, .ops = j->backend->gradient_histogram};
    arena *memory = &g->memory;
    size_pool(j, g);
    g->summaries = arena_alloc_zeroed(memory, p->scores, sizeof *g->summaries);
    g->allowed = arena_alloc(memory, p->features, sizeof *g->allowed);
    g->marks = arena_alloc_zeroed(memory, p->features, sizeof *g->marks);
    g->wanted = arena_alloc(memory, rows->groups, sizeof *g->wanted);
    for (child_search *c = g->searches; c < g->searches + 2; c++) {
        c->sampled = arena_alloc(memory, p->features, sizeof *c->sampled);
        c->bests = arena_alloc(memory, j->threads, sizeof *c->bests);
        c->search = (node_search){j->kernels->boost, p, rows, .sampled = c->sampled};
    }
    if (j->shards)
        g->exchange = exchange_create(memory, rows, p->all_training);
    /* Feature subsampling draws in the order of the nodes, which look-ahead would change. */
    if (j->shards && !p->options.sampler && p->options.max_features == 1)
        g->lookahead.cutoffs = arena_alloc_zeroed(memory, p->scores, sizeof(double));
    TRY(job_check_memory(j, memory));
    return g->ops->open(j, memory, rows, p->options.max_leaf_nodes, &g->state);
}

static accel_status acquire_histogram(job *j, boost_grower *g, grown_node *node)
{
    histogram_pool *pool = &g->pool;
    node->histogram = pool->idle_count
                          ? pool->idle[--pool->idle_count]
                          : arena_alloc(&g->memory, pool->bin_count, sizeof(histogram_bin));
    pool->in_use++;
    return job_check_memory(j, &g->memory);
}

static void release_histogram(histogram_pool *pool, grown_node *node)
{
    if (!node->histogram)
        return;
    pool->idle[pool->idle_count++] = node->histogram;
    pool->in_use--;
    node->histogram = NULL;
}

static bool may_split(const boost_grower *g, const grown_node *node)
{
    const accel_boosting_options *o = &g->problem->options;
    return node->total.rows >= 2 * o->min_samples_leaf && node->depth < o->max_depth &&
           g->leaves < o->max_leaf_nodes;
}

/* Whether the node has enough rows, and a child of it might need a histogram. */
static bool worth_caching(const boost_grower *g, const grown_node *node)
{
    const accel_boosting_options *o = &g->problem->options;
    return node->total.rows >= max(g->pool.min_cached_rows, 3 * o->min_samples_leaf) &&
           node->depth + 1 < o->max_depth && g->leaves + 1 < o->max_leaf_nodes;
}

static gain_params params_of(const boost_grower *g, const grown_node *node)
{
    gain_params params = g->params;
    params.total = node->total;
    params.loss = gradient_of(&params, node->total) * node->value;
    params.lower_bound = node->lower_bound;
    params.upper_bound = node->upper_bound;
    return params;
}

/* The searches to run on each feature group of a node's histogram. Unused members are null. */
typedef struct {
    const boost_grower *grower;
    const child_search *own, *sibling;
    histogram_bin *parent_histogram; /* subtraction turns this into the sibling's */
    const histogram_bin *built;
} group_searches;

static void search_group_and_sibling(void *user, int64_t group, const histogram_bin *hist,
                                     int worker)
{
    const group_searches *w = user;
    const binned_rows *rows = w->grower->rows;
    if (w->own)
        search_group(&w->own->search, group, hist, &w->own->bests[worker].split);
    if (!w->sibling)
        return;
    histogram_bin *rest = w->parent_histogram + rows->group_offsets[group];
    w->sibling->search.kernels->add(rest, hist, group_bin_count(rows, group), true);
    search_group(&w->sibling->search, group, rest, &w->sibling->bests[worker].split);
}

static void search_groups(void *work, int64_t begin, int64_t end, int worker)
{
    const group_searches *w = work;
    for (int64_t group = begin; group < end; group++)
        if (w->grower->wanted[group])
            search_group_and_sibling(work, group, w->built + w->grower->rows->group_offsets[group],
                                     worker);
}

static accel_status search_histogram(job *j, const boost_grower *g, group_searches *w)
{
    return job_parallel(j, g->rows->groups, 2, search_groups, w);
}

/* Builds a node's histogram. With shards, it is complete only after the next exchange_sum(). */
static accel_status build_histogram(job *j, boost_grower *g, grown_node *node)
{
    TRY(acquire_histogram(j, g, node));
    TRY(g->ops->build_histogram(j, g->state,
                                &(leaf_request){node->leaf, g->wanted, .into = node->histogram}));
    if (j->shards)
        exchange_add(&g->exchange, node->histogram,
                     node->depth ? g->nodes[node->parent].histogram : NULL, g->wanted);
    return ACCEL_OK;
}

/* With shards, the histogram has been built already. On one CPU, each feature group is searched as
 * soon as it is built, and is stored only if it is worth caching. */
static accel_status build_and_search(job *j, boost_grower *g, grown_node *node, group_searches w)
{
    if (j->shards || !j->backend->on_host) {
        if (!j->shards)
            TRY(build_histogram(j, g, node));
        w.built = node->histogram;
        return search_histogram(j, g, &w);
    }
    if (worth_caching(g, node) && g->pool.in_use < g->pool.max_cached)
        TRY(acquire_histogram(j, g, node));
    return g->ops->build_histogram(
        j, g->state,
        &(leaf_request){node->leaf, g->wanted, node->histogram, search_group_and_sibling, &w});
}

/* Applies the interaction constraints for a node. The result also holds for its sibling. */
static accel_status allow_features(job *j, boost_grower *g, const grown_node *node)
{
    g->path = arena_reserve(&g->memory, g->path, &g->path_capacity, node->depth, sizeof *g->path);
    TRY(job_check_memory(j, &g->memory));
    for (const grown_node *above = node; above->depth > 0;) {
        above = &g->nodes[above->parent];
        g->path[above->depth] = above->split.feature;
    }
    constraints_allow(g->problem, (split_path){g->path, node->depth}, g->marks, g->allowed);
    for (int64_t group = 0, first = 0; group < g->rows->groups; group++, first += GROUP_FEATURES)
        g->wanted[group] =
            memchr(g->allowed + first, 1, min(GROUP_FEATURES, g->rows->features - first)) != NULL;
    return ACCEL_OK;
}

static accel_status begin_search(job *j, boost_grower *g, const grown_node *node, child_search *c)
{
    c->search.params = params_of(g, node);
    for (int worker = 0; worker < j->threads; worker++)
        c->bests[worker].split = (split_info){0};
    memcpy(c->sampled, g->allowed, g->rows->features);
    TRY(constraints_draw(j, g->problem, (split_path){g->path, node->depth},
                         random_bits(g->stream, node - g->nodes), c->sampled));
    /* A sampler cannot add to what is allowed. */
    for (int64_t feature = 0; g->problem->options.sampler && feature < g->rows->features; feature++)
        c->sampled[feature] = c->sampled[feature] && g->allowed[feature];
    return ACCEL_OK;
}

static accel_status end_search(job *j, boost_grower *g, grown_node *node, const child_search *c)
{
    for (const worker_best *best = c->bests; best < c->bests + j->threads; best++)
        if (split_beats(best->split.gain, best->split.feature, &node->split))
            node->split = best->split;
    if (node->split.gain == 0)
        return ACCEL_OK;
    node->path_gain = fmin(node->path_gain, node->split.gain);
    return lookahead_push(j, &g->memory, &g->lookahead, (int32_t)(node - g->nodes),
                          node->path_gain);
}

static void release_unless_cached(boost_grower *g, grown_node *node)
{
    if (node->split.gain == 0 || !worth_caching(g, node) || g->pool.in_use > g->pool.max_cached)
        release_histogram(&g->pool, node);
}

static int smaller_of(const grown_node children[2])
{
    return children[0].total.rows >= children[1].total.rows;
}

/* With shards: builds the histograms that search_children() will read, and adds them to the
 * batch. */
static accel_status build_child_histograms(job *j, boost_grower *g, const grown_node *parent)
{
    grown_node *children = &g->nodes[parent->left];
    const int small = smaller_of(children), large = !small;
    if (!may_split(g, &children[large]))
        return ACCEL_OK;
    TRY(allow_features(j, g, children));
    if (parent->histogram || may_split(g, &children[small]))
        TRY(build_histogram(j, g, &children[small]));
    return parent->histogram ? ACCEL_OK : build_histogram(j, g, &children[large]);
}

/* Finds each child's best split. If the parent's histogram is cached, only the smaller child's is
 * built, and the larger's comes from subtraction. */
static accel_status search_children(job *j, boost_grower *g, grown_node *parent)
{
    grown_node *children = &g->nodes[parent->left];
    const int small = smaller_of(children), large = !small;
    if (!may_split(g, &children[large]))
        return ACCEL_OK;
    TRY(allow_features(j, g, children));
    const child_search *searches[2] = {0};
    for (int side = 0; side < 2; side++)
        if (may_split(g, &children[side])) {
            TRY(begin_search(j, g, &children[side], &g->searches[side]));
            searches[side] = &g->searches[side];
        }

    group_searches w = {g, searches[small], .parent_histogram = parent->histogram};
    if (w.parent_histogram)
        children[large].histogram = w.parent_histogram;
    parent->histogram = NULL;
    w.sibling = w.parent_histogram ? searches[large] : NULL;
    if (w.own || w.sibling)
        TRY(build_and_search(j, g, &children[small], w));
    if (!w.sibling)
        TRY(build_and_search(j, g, &children[large], (group_searches){g, .own = searches[large]}));
    for (int side = 0; side < 2; side++)
        if (searches[side])
            TRY(end_search(j, g, &children[side], searches[side]));
    release_unless_cached(g, &children[small]);
    release_unless_cached(g, &children[large]);
    return ACCEL_OK;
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

static accel_status split_rows(job *j, boost_grower *g, int32_t index)
{
    TRY(reserve_nodes(j, g));
    grown_node *node = &g->nodes[index];
    split_info *split = &node->split;
    /* If training saw no missing value, missing values go to the larger child. */
    if (!g->rows->has_missing[split->feature] && 2 * split->left.rows > node->total.rows)
        set_add(&split->left_bins, missing_bin(g->rows, split->feature));
    TRY(g->ops->partition(j, g->state, node->leaf, split->feature, &split->left_bins));
    add_children(g, index);
    return j->shards ? build_child_histograms(j, g, node) : ACCEL_OK;
}

/* Returns a node to split ahead in the current batch, which has `batch` nodes so far; or -1. */
static int32_t next_ahead(boost_grower *g, int batch)
{
    const int64_t remaining = g->problem->options.max_leaf_nodes - g->leaves;
    if (batch == MAX_EXCHANGED || g->exchange.count + 2 > g->exchange.capacity)
        return -1;
    int32_t node;
    do
        node = lookahead_next(&g->lookahead, remaining, backend_leaves(g) - g->leaves);
    while (node >= 0 && g->nodes[node].left);
    return node;
}

/* Splits a node and searches its children. With look-ahead, does the same for other nodes in one
 * batch. */
static accel_status expand(job *j, boost_grower *g, int32_t index)
{
    int32_t batch[MAX_EXCHANGED];
    int count = 0;
    for (; index >= 0; index = next_ahead(g, count)) {
        TRY(split_rows(j, g, index));
        batch[count++] = index;
    }
    TRY(exchange_sum(j, &g->exchange));
    for (int i = 0; i < count; i++) {
        TRY(search_children(j, g, &g->nodes[batch[i]]));
        release_histogram(&g->pool, &g->nodes[batch[i]]);
    }
    return ACCEL_OK;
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
    if (!g->nodes[index].left)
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

static accel_status search_root(job *j, boost_grower *g)
{
    grown_node *root = g->nodes;
    TRY(allow_features(j, g, root));
    TRY(build_histogram(j, g, root));
    TRY(exchange_sum(j, &g->exchange));
    root->total = (gradient_stats){0};
    for (int64_t bin = 0; bin < group_bin_count(g->rows, 0); bin++)
        stats_add_bin(&root->total, &root->histogram[bin], 0);
    if (may_split(g, root) && root->total.hessian >= g->params.min_hessian) {
        TRY(begin_search(j, g, root, g->searches));
        TRY(search_histogram(j, g, &(group_searches){g, g->searches, .built = root->histogram}));
        TRY(end_search(j, g, root, g->searches));
    }
    release_unless_cached(g, root);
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
    g->stream = random_bits(~p->options.seed, tree);
    g->node_count = g->leaves = 1;
    g->frontier.count = 0;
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
        release_histogram(&g->pool, node);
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
