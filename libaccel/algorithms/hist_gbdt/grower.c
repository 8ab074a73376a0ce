#include "libaccel/algorithms/hist_gbdt/grower.h"

#include "libaccel/algorithms/hist_gbdt/constraints.h"
#include "libaccel/algorithms/hist_gbdt/units.h"
#include "libaccel/core/shards.h"

#define MIN_LEAF_HESSIAN 1e-3

enum {
    /* Kept histograms may take this much, or as much as the binned rows if they are all at hand. */
    KEPT_BYTES = 64 << 20,
    /* Past this size a histogram is kept in memory, not in the cache. */
    CACHED_BYTES = 1 << 19
};

typedef struct worker_best {
    _Alignas(64) bin_split split;
} worker_best;

/* Counting a node's two children afresh is cheaper than keeping its histogram, if its rows are few
 * beside its bins. Sums are exact, so the choice changes no result; but shards must agree on it. */
static void size_pool(const job *j, boost_grower *g)
{
    const boost_problem *p = g->problem;
    histogram_pool *pool = &g->pool;
    pool->lines = g->rows->band_starts[g->rows->bands];
    const int64_t bytes = pool->lines * (int64_t)sizeof(histogram_line);
    const int64_t budget =
        max(KEPT_BYTES, j->shards || p->reader ? 0 : p->all_training * p->features);
    pool->max_kept = clamp(budget / bytes, 1, p->options.max_leaf_nodes);
    if (j->backend->on_host && !j->shards)
        pool->min_kept_rows = pool->lines / g->rows->bands * (bytes > CACHED_BYTES ? 6 : 1);
    pool->idle = arena_alloc(&g->memory, pool->max_kept + MAX_EXCHANGED + 2, sizeof *pool->idle);
}

accel_status boost_grower_open(job *j, boost_grower *g, const boost_problem *p,
                               const binned_rows *rows)
{
    *g = (boost_grower){p, rows, .ops = j->backend->gradient_histogram};
    arena *memory = &g->memory;
    size_pool(j, g);
    g->allowed = arena_alloc(memory, p->features, sizeof *g->allowed);
    g->marks = arena_alloc_zeroed(memory, p->features, sizeof *g->marks);
    g->wanted = arena_alloc(memory, rows->bands, sizeof *g->wanted);
    for (child_search *c = g->searches; c < g->searches + 2; c++) {
        c->tried = arena_alloc(memory, p->features, sizeof *c->tried);
        c->bests = arena_alloc(memory, j->threads, sizeof *c->bests);
        c->search = (node_search){j->kernels->boost, p, rows, .tried = c->tried};
    }
    if (j->shards)
        g->exchange = exchange_create(memory, rows);
    /* Features are drawn for the nodes in their order. */
    if (j->shards && !p->options.sampler && p->options.max_features == 1)
        g->lookahead.bars = arena_alloc_zeroed(memory, p->scores, sizeof(double));
    TRY(job_check_memory(j, memory));
    return g->ops->open(j, memory, rows, p->options.max_leaf_nodes, &g->state);
}

static accel_status borrow_histogram(job *j, boost_grower *g, grown_node *node)
{
    histogram_pool *pool = &g->pool;
    node->histogram = pool->idle_count
                          ? pool->idle[--pool->idle_count]
                          : arena_alloc(&g->memory, pool->lines, sizeof(histogram_line));
    pool->lent++;
    return job_check_memory(j, &g->memory);
}

static void return_histogram(histogram_pool *pool, grown_node *node)
{
    if (!node->histogram)
        return;
    pool->idle[pool->idle_count++] = node->histogram;
    pool->lent--;
    node->histogram = NULL;
}

static bool may_split(const boost_grower *g, const grown_node *node)
{
    const accel_boosting_options *o = &g->problem->options;
    return node->total.rows >= 2 * o->min_samples_leaf && node->depth < o->max_depth &&
           g->leaves < o->max_leaf_nodes;
}

/* Whether its children could be searched, and it has rows enough. */
static bool repays_keeping(const boost_grower *g, const grown_node *node)
{
    const accel_boosting_options *o = &g->problem->options;
    return node->total.rows >= max(g->pool.min_kept_rows, 3 * o->min_samples_leaf) &&
           node->depth + 1 < o->max_depth && g->leaves + 1 < o->max_leaf_nodes;
}

static split_terms terms_of(const boost_grower *g, const grown_node *node)
{
    split_terms terms = g->terms;
    terms.total = node->total;
    terms.loss = gradient_of(&terms, node->total) * node->value;
    terms.low = node->low;
    terms.high = node->high;
    return terms;
}

/* What becomes of each band of a node's histogram. Any part may be null. */
typedef struct {
    const boost_grower *grower;
    const child_search *own, *sibling;
    histogram_line *parents; /* turns into the sibling's */
    const histogram_line *counted;
} band_work;

static void take_band(void *user, int64_t band, const histogram_line *lines, int worker)
{
    const band_work *w = user;
    const binned_rows *rows = w->grower->rows;
    if (w->own)
        search_band(&w->own->search, band, lines, &w->own->bests[worker].split);
    if (!w->sibling)
        return;
    histogram_line *rest = w->parents + rows->band_starts[band];
    w->sibling->search.kernels->add(rest, lines, band_lines(rows, band), true);
    search_band(&w->sibling->search, band, rest, &w->sibling->bests[worker].split);
}

static void take_bands(void *work, int64_t begin, int64_t end, int worker)
{
    const band_work *w = work;
    for (int64_t band = begin; band < end; band++)
        if (w->grower->wanted[band])
            take_band(work, band, w->counted + w->grower->rows->band_starts[band], worker);
}

static accel_status take_histogram(job *j, const boost_grower *g, band_work *w)
{
    return job_parallel(j, g->rows->bands, 2, take_bands, w);
}

/* With shards, the histogram is whole only after the next exchange. */
static accel_status count_whole(job *j, boost_grower *g, grown_node *node)
{
    TRY(borrow_histogram(j, g, node));
    TRY(g->ops->count(j, g->state,
                      &(count_request){node->leaf, g->wanted, .into = node->histogram}));
    if (j->shards)
        exchange_add(&g->exchange, node->histogram, g->wanted);
    return ACCEL_OK;
}

static accel_status count_and_search(job *j, boost_grower *g, grown_node *node, band_work w)
{
    if (j->shards || !j->backend->on_host) {
        if (!j->shards)
            TRY(count_whole(j, g, node));
        w.counted = node->histogram;
        return take_histogram(j, g, &w);
    }
    if (repays_keeping(g, node) && g->pool.lent < g->pool.max_kept)
        TRY(borrow_histogram(j, g, node));
    return g->ops->count(j, g->state,
                         &(count_request){node->leaf, g->wanted, node->histogram, take_band, &w});
}

/* Sets the features that a node, and so its sibling, may use. */
static accel_status allow_features(job *j, boost_grower *g, const grown_node *node)
{
    g->path = arena_reserve(&g->memory, g->path, &g->path_capacity, node->depth, sizeof *g->path);
    TRY(job_check_memory(j, &g->memory));
    for (const grown_node *above = node; above->depth > 0;) {
        above = &g->nodes[above->parent];
        g->path[above->depth] = above->split.feature;
    }
    constraints_allow(g->problem, (split_path){g->path, node->depth}, g->marks, g->allowed);
    for (int64_t band = 0, first = 0; band < g->rows->bands; band++, first += BAND_FEATURES)
        g->wanted[band] =
            memchr(g->allowed + first, 1, min(BAND_FEATURES, g->rows->features - first)) != NULL;
    return ACCEL_OK;
}

static accel_status begin_search(job *j, boost_grower *g, const grown_node *node, child_search *c)
{
    c->search.terms = terms_of(g, node);
    for (int worker = 0; worker < j->threads; worker++)
        c->bests[worker].split = (bin_split){0};
    memcpy(c->tried, g->allowed, g->rows->features);
    TRY(constraints_draw(j, g->problem, (split_path){g->path, node->depth},
                         random_bits(g->stream, node - g->nodes), c->tried));
    /* A sampler cannot add to what is allowed. */
    for (int64_t feature = 0; g->problem->options.sampler && feature < g->rows->features; feature++)
        c->tried[feature] = c->tried[feature] && g->allowed[feature];
    return ACCEL_OK;
}

static accel_status end_search(job *j, boost_grower *g, grown_node *node, const child_search *c)
{
    for (const worker_best *best = c->bests; best < c->bests + j->threads; best++)
        if (split_beats(best->split.gain, best->split.feature, &node->split))
            node->split = best->split;
    if (node->split.gain == 0)
        return ACCEL_OK;
    node->reach = fmin(node->reach, node->split.gain);
    return lookahead_offer(j, &g->memory, &g->lookahead, (int32_t)(node - g->nodes), node->reach);
}

static void settle_histogram(boost_grower *g, grown_node *node)
{
    if (node->split.gain == 0 || !repays_keeping(g, node) || g->pool.lent > g->pool.max_kept)
        return_histogram(&g->pool, node);
}

static int smaller_of(const grown_node children[2])
{
    return children[0].total.rows >= children[1].total.rows;
}

/* Counts, for the next exchange, the children that search_children() will read. */
static accel_status count_children(job *j, boost_grower *g, const grown_node *parent)
{
    grown_node *children = &g->nodes[parent->left];
    const int small = smaller_of(children), large = !small;
    if (!may_split(g, &children[large]))
        return ACCEL_OK;
    TRY(allow_features(j, g, children));
    if (parent->histogram || may_split(g, &children[small]))
        TRY(count_whole(j, g, &children[small]));
    return parent->histogram ? ACCEL_OK : count_whole(j, g, &children[large]);
}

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

    band_work w = {g, searches[small], .parents = parent->histogram};
    if (w.parents)
        children[large].histogram = w.parents;
    parent->histogram = NULL;
    w.sibling = w.parents ? searches[large] : NULL;
    if (w.own || w.sibling)
        TRY(count_and_search(j, g, &children[small], w));
    if (!w.sibling)
        TRY(count_and_search(j, g, &children[large], (band_work){g, .own = searches[large]}));
    for (int side = 0; side < 2; side++)
        if (searches[side])
            TRY(end_search(j, g, &children[side], searches[side]));
    settle_histogram(g, &children[small]);
    settle_histogram(g, &children[large]);
    return ACCEL_OK;
}

static int64_t backend_leaves(const boost_grower *g)
{
    return (g->node_count + 1) / 2;
}

static void add_children(boost_grower *g, int32_t index)
{
    grown_node *parent = &g->nodes[index], *children = &g->nodes[g->node_count];
    const split_terms terms = terms_of(g, parent);
    const node_sums totals[2] = {parent->split.left, sums_less(parent->total, parent->split.left)};
    for (int side = 0; side < 2; side++)
        children[side] = (grown_node){.total = totals[side],
                                      .value = child_value(&terms, totals[side]),
                                      .low = parent->low,
                                      .high = parent->high,
                                      .parent = index,
                                      .depth = parent->depth + 1,
                                      .leaf = side ? (int32_t)backend_leaves(g) : parent->leaf,
                                      .reach = parent->reach};
    const int direction = direction_of(g->problem, parent->split.feature);
    if (direction) {
        const double middle = (children[0].value + children[1].value) / 2;
        children[direction < 0].high = children[direction > 0].low = middle;
    }
    parent->left = (int32_t)g->node_count;
    g->node_count += 2;
}

static accel_status make_room(job *j, boost_grower *g)
{
    g->nodes =
        arena_reserve(&g->memory, g->nodes, &g->node_capacity, g->node_count + 2, sizeof *g->nodes);
    g->frontier.heap = arena_reserve(&g->memory, g->frontier.heap, &g->prospect_capacity,
                                     g->frontier.count + 2, sizeof *g->frontier.heap);
    return job_check_memory(j, &g->memory);
}

static accel_status split_rows(job *j, boost_grower *g, int32_t index)
{
    TRY(make_room(j, g));
    grown_node *node = &g->nodes[index];
    bin_split *split = &node->split;
    /* With no missing value to learn from, those met later follow the majority. */
    if (!g->rows->has_missing[split->feature] && 2 * split->left.rows > node->total.rows)
        set_add(&split->left_bins, missing_bin(g->rows, split->feature));
    TRY(g->ops->split(j, g->state, node->leaf, split->feature, &split->left_bins));
    add_children(g, index);
    return j->shards ? count_children(j, g, node) : ACCEL_OK;
}

/* Returns a node to split along with a batch of others, or -1. */
static int32_t next_ahead(boost_grower *g, int batch)
{
    const int64_t left = g->problem->options.max_leaf_nodes - g->leaves;
    if (batch == MAX_EXCHANGED || g->exchange.count + 2 > g->exchange.room)
        return -1;
    int32_t node;
    do
        node = lookahead_next(&g->lookahead, left, backend_leaves(g) - g->leaves);
    while (node >= 0 && g->nodes[node].left);
    return node;
}

/* Gives the node its children, with their own best splits; and perhaps some other nodes too. */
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
        return_histogram(&g->pool, &g->nodes[batch[i]]);
    }
    return ACCEL_OK;
}

static void take_into_tree(boost_grower *g, int32_t index)
{
    grown_node *node = &g->nodes[index];
    node->is_in_tree = true;
    /* The last split's children have no search, unless it was made ahead. */
    if (index > 0 && g->leaves == g->problem->options.max_leaf_nodes)
        node->split = (bin_split){0};
    if (node->split.gain > 0)
        frontier_push(&g->frontier, index, node->split.gain);
}

static accel_status split_best_leaf(job *j, boost_grower *g)
{
    TRY(make_room(j, g));
    const int32_t index = frontier_pop(&g->frontier);
    g->leaves++;
    g->lookahead.min_reach = fmin(g->lookahead.min_reach, g->nodes[index].reach);
    if (!g->nodes[index].left)
        TRY(expand(j, g, index));
    for (int side = 0; side < 2; side++)
        take_into_tree(g, g->nodes[index].left + side);
    return ACCEL_OK;
}

/* Undoes the splits made ahead that the tree never came to, and numbers its leaves anew. */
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
    TRY(count_whole(j, g, root));
    TRY(exchange_sum(j, &g->exchange));
    root->total = (node_sums){0};
    for (int64_t bin = 0; bin < band_lines(g->rows, 0); bin++)
        sums_add(&root->total, &root->histogram[bin], 0);
    if (may_split(g, root) && root->total.hessian >= g->terms.min_hessian) {
        TRY(begin_search(j, g, root, g->searches));
        TRY(take_histogram(j, g, &(band_work){g, g->searches, .counted = root->histogram}));
        TRY(end_search(j, g, root, g->searches));
    }
    settle_histogram(g, root);
    return ACCEL_OK;
}

static void set_terms(boost_grower *g, const slope_units *units, double prescale)
{
    const accel_boosting_options *o = &g->problem->options;
    const double min_hessian = ceil(MIN_LEAF_HESSIAN * units->hessian_scale);
    g->terms = (split_terms){.gradient_unit = 1 / units->gradient_scale / prescale,
                             .hessian_unit = 1 / units->hessian_scale,
                             .l2 = o->l2_regularization,
                             .min_rows = o->min_samples_leaf,
                             .min_hessian = min_hessian < 0x1p63 ? (int64_t)min_hessian : INT64_MAX,
                             .negative_hessians = units->hessian_bits == 64,
                             .lowest_of_equal_bins = o->lowest_of_equal_bins};
}

accel_status boost_grower_grow(job *j, boost_grower *g, const slope *slopes,
                               const slope_range *range, int64_t tree)
{
    const boost_problem *p = g->problem;
    const double prescale = gradient_prescale(range);
    slope_range scaled_range = *range;
    if (prescale != 1) {
        if (!g->prescaled)
            g->prescaled = arena_alloc_zeroed(&g->memory, g->rows->places, sizeof *g->prescaled);
        TRY(job_check_memory(j, &g->memory));
        prescale_gradients(slopes, g->rows->training, g->prescaled, &scaled_range);
        slopes = g->prescaled;
    }
    slope_units units = {1, 1, 0};
    if (slope_range_is_finite(range))
        TRY(units_choose(j, slopes, g->rows->training, p->all_training, &scaled_range, &units));
    set_terms(g, &units, prescale);
    g->stream = random_bits(~p->options.seed, tree);
    g->node_count = g->leaves = 1;
    g->frontier.count = 0;
    lookahead_start_tree(&g->lookahead, tree % p->scores);
    TRY(make_room(j, g));
    g->nodes[0] = (grown_node){
        {.rows = p->all_training}, .low = -INFINITY, .high = INFINITY, .reach = INFINITY};
    TRY(g->ops->start_tree(j, g->state, slopes, &units));
    if (slope_range_is_finite(range))
        TRY(search_root(j, g));
    take_into_tree(g, 0);
    while (g->frontier.count > 0 && g->leaves < p->options.max_leaf_nodes)
        TRY(split_best_leaf(j, g));
    lookahead_end_tree(&g->lookahead, g->leaves == p->options.max_leaf_nodes);
    for (grown_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        return_histogram(&g->pool, node);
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
    for (int64_t place = begin; place < end; place++)
        r.leaves[place] = r.final_leaves[r.leaves[place]];
}

accel_status boost_grower_label(job *j, const boost_grower *g, int32_t *leaves)
{
    TRY(g->ops->label(j, g->state, leaves));
    if (backend_leaves(g) == g->leaves)
        return ACCEL_OK;
    return job_parallel(j, g->rows->places, 1 << 16, renumber_leaves,
                        &(renumbering){leaves, g->final_leaves});
}
