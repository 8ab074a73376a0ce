#include "libaccel/algorithms/hist_gbdt/search_batch.h"

#include "libaccel/algorithms/hist_gbdt/constraints.h"
#include "libaccel/core/shards.h"

enum {
    /* The histogram_cost() for each thread from which joining them takes little of the time. */
    THREAD_COST = 1 << 17,
    /* Deferring a node from a batch with fewer other histograms would add allreduces. */
    MIN_OVERLAPPED = 3
};

typedef struct {
    _Alignas(64) split_info split;
} worker_best;

/* The split search of one child. */
typedef struct {
    node_search search;
    uint8_t *sampled;
    worker_best *bests; /* by worker */
    bool is_active;
} child_search;

/* The two children of a node, or the root alone. */
typedef struct {
    int32_t parent;
    child_search children[2];
    bool *wanted; /* by feature group: whether any of its features is allowed */
} sibling_pair;

/* The searches to run on each feature group of one built histogram. Unused members are null. */
typedef struct {
    const binned_rows *rows;
    const child_search *own, *sibling;
    histogram_bin *parent_histogram; /* subtraction turns this into the sibling's */
} group_searches;

typedef struct search_batch {
    int pair_count, pair_capacity, request_count;
    int built_count; /* of the requests, during the previous batch's allreduce */
    int64_t cost;
    sibling_pair pairs[MAX_BATCH];
    leaf_request requests[2 * MAX_BATCH];
    group_searches searches[2 * MAX_BATCH];
    histogram_exchange exchange;
    int64_t *path, path_capacity; /* the features split on above the node being added */
    uint8_t *allowed, *marks;     /* by feature; see constraints_allow() */
    struct search_batch *other;   /* is filled during this one's allreduce; or null */
} search_batch;

search_batch *search_batch_create(const job *j, boost_grower *g)
{
    const boost_problem *p = g->problem;
    search_batch *b = arena_alloc_zeroed(&g->memory, 1, sizeof *b);
    if (!b)
        return NULL;
    b->allowed = arena_alloc(&g->memory, p->features, sizeof *b->allowed);
    b->marks = arena_alloc_zeroed(&g->memory, p->features, sizeof *b->marks);
    if (j->shards)
        b->exchange = exchange_create(&g->memory, g->rows, p->all_training);
    /* A batch must have room for the children of the node built early, and of one more. */
    if (shards_can_overlap(j) && b->exchange.capacity >= 4)
        b->other = arena_alloc(&g->memory, 1, sizeof *b);
    if (b->other) {
        *b->other = *b;
        b->other->other = b;
        b->other->exchange.wanted =
            arena_alloc(&g->memory, b->exchange.capacity * g->rows->groups, sizeof(bool));
    }
    return b;
}

/* Returns the batch's next pair, which is given its memory when it is first used. */
static sibling_pair *next_pair(const job *j, boost_grower *g)
{
    search_batch *b = g->batch;
    sibling_pair *pair = &b->pairs[b->pair_count++];
    if (b->pair_count <= b->pair_capacity)
        return pair;
    b->pair_capacity++;
    pair->wanted = arena_alloc(&g->memory, g->rows->groups, sizeof *pair->wanted);
    for (child_search *c = pair->children; c < pair->children + 2; c++) {
        c->sampled = arena_alloc(&g->memory, g->rows->features, sizeof *c->sampled);
        c->bests = arena_alloc(&g->memory, j->threads, sizeof *c->bests);
        c->search = (node_search){j->kernels->boost, g->problem, g->rows, .sampled = c->sampled};
    }
    return pair;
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

/* Applies the interaction constraints for a node. The result also holds for its sibling. */
static accel_status allow_features(job *j, boost_grower *g, const grown_node *node,
                                   const sibling_pair *pair)
{
    search_batch *b = g->batch;
    b->path = arena_reserve(&g->memory, b->path, &b->path_capacity, node->depth, sizeof *b->path);
    TRY(job_check_memory(j, &g->memory));
    for (const grown_node *above = node; above->depth > 0;) {
        above = &g->nodes[above->parent];
        b->path[above->depth] = above->split.feature;
    }
    constraints_allow(g->problem, (split_path){b->path, node->depth}, b->marks, b->allowed);
    const bool allows_all = g->problem->options.group_count == 0;
    memset(pair->wanted, allows_all, (size_t)g->rows->groups);
    for (int64_t feature = 0; !allows_all && feature < g->rows->features; feature++)
        pair->wanted[g->rows->column_of[feature] / GROUP_FEATURES] |= b->allowed[feature];
    return ACCEL_OK;
}

static accel_status begin_search(job *j, boost_grower *g, const grown_node *node, child_search *c)
{
    const search_batch *b = g->batch;
    c->search.params = params_of(g, node);
    for (int worker = 0; worker < j->threads; worker++)
        c->bests[worker].split = (split_info){0};
    return constraints_draw(j, g->problem, (split_path){b->path, node->depth},
                            constraints_stream(g->problem, g->tree, node - g->nodes), b->allowed,
                            c->sampled);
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
        histogram_release(&g->pool, &node->histogram);
}

static void search_group_and_sibling(void *user, int64_t group, const histogram_bin *hist,
                                     int worker)
{
    const group_searches *w = user;
    const binned_rows *rows = w->rows;
    if (w->own)
        search_group(&w->own->search, group, hist, &w->own->bests[worker].split);
    if (!w->sibling)
        return;
    histogram_bin *rest = w->parent_histogram + rows->group_offsets[group];
    w->sibling->search.kernels->add(rest, hist, group_bin_count(rows, group), true);
    search_group(&w->sibling->search, group, rest, &w->sibling->bests[worker].split);
}

/* On one CPU, each feature group is searched as soon as it is built. */
static bool searches_while_building(const job *j)
{
    return j->backend->on_host && !j->shards;
}

/* Asks for a node's histogram. It is stored if it is searched later, or is worth caching. */
static accel_status add_request(job *j, boost_grower *g, grown_node *node, const sibling_pair *pair,
                                group_searches searches)
{
    search_batch *b = g->batch;
    const bool at_once = searches_while_building(j) && node->depth > 0;
    if (!at_once || (worth_caching(g, node) && g->pool.in_use < g->pool.max_cached))
        TRY(histogram_acquire(j, &g->pool, &node->histogram));
    if (j->shards)
        exchange_add(&b->exchange, node->histogram, searches.parent_histogram, pair->wanted);
    b->cost += histogram_cost(g->rows, node->total.rows);
    b->searches[b->request_count] = searches;
    b->requests[b->request_count] =
        (leaf_request){node->leaf, pair->wanted, node->histogram,
                       at_once ? search_group_and_sibling : NULL, &b->searches[b->request_count]};
    b->request_count++;
    return ACCEL_OK;
}

/* If the parent's histogram is cached, only the smaller child's is built, and the larger's comes
 * from subtraction. */
accel_status search_batch_add_children(job *j, boost_grower *g, int32_t parent)
{
    histogram_bin **cached = &g->nodes[parent].histogram;
    grown_node *children = &g->nodes[g->nodes[parent].left];
    const int small = children[0].total.rows >= children[1].total.rows, large = !small;
    if (!may_split(g, &children[large])) {
        histogram_release(&g->pool, cached);
        return ACCEL_OK;
    }
    sibling_pair *pair = next_pair(j, g);
    pair->parent = parent;
    TRY(allow_features(j, g, children, pair));
    const child_search *searches[2] = {0};
    for (int side = 0; side < 2; side++) {
        child_search *c = &pair->children[side];
        c->is_active = may_split(g, &children[side]);
        if (c->is_active) {
            TRY(begin_search(j, g, &children[side], c));
            searches[side] = c;
        }
    }
    if (*cached) {
        children[large].histogram = *cached;
        *cached = NULL;
        return add_request(
            j, g, &children[small], pair,
            (group_searches){g->rows, searches[small], searches[large], children[large].histogram});
    }
    for (int side = 0; side < 2; side++)
        if (searches[side])
            TRY(add_request(j, g, &children[side], pair,
                            (group_searches){g->rows, .own = searches[side]}));
    return ACCEL_OK;
}

bool search_batch_is_full(const job *j, const boost_grower *g)
{
    const search_batch *b = g->batch;
    return b->pair_count == MAX_BATCH ||
           (j->shards && b->exchange.count + 2 > b->exchange.capacity);
}

bool search_batch_can_overlap(const boost_grower *g)
{
    return g->batch->other && g->batch->exchange.count >= MIN_OVERLAPPED;
}

bool search_batch_is_small(const job *j, const boost_grower *g, const grown_node *parent)
{
    const int64_t left = parent->split.left.rows, smaller = min(left, parent->total.rows - left);
    return j->shards ||
           g->batch->cost + histogram_cost(g->rows, smaller) <= (int64_t)j->threads * THREAD_COST;
}

static void search_groups(void *work, int64_t begin, int64_t end, int worker)
{
    const boost_grower *g = work;
    for (int64_t task = begin; task < end; task++) {
        const leaf_request *r = &g->batch->requests[task / g->rows->groups];
        const int64_t group = task % g->rows->groups;
        if (r->wanted[group])
            search_group_and_sibling(r->user, group, r->into + g->rows->group_offsets[group],
                                     worker);
    }
}

accel_status search_batch_build(job *j, boost_grower *g)
{
    search_batch *b = g->batch;
    const int built = b->built_count;
    b->built_count = b->request_count;
    return g->ops->build_histograms(j, g->state, b->requests + built, b->request_count - built);
}

static accel_status build_and_sum(job *j, boost_grower *g, const overlapped_work *work)
{
    search_batch *b = g->batch;
    TRY(search_batch_build(j, g));
    g->batch = work ? b->other : b;
    const accel_status status = exchange_sum(j, &b->exchange, work);
    g->batch = b;
    return status;
}

static accel_status search_histograms(job *j, boost_grower *g)
{
    const int64_t mean_bins = g->pool.bin_count / g->rows->groups;
    return job_parallel(j, g->batch->request_count * g->rows->groups,
                        divide_up(2 * MAX_BINS, mean_bins), search_groups, g);
}

static void empty_batch(search_batch *b)
{
    b->pair_count = b->request_count = b->built_count = b->exchange.count = 0;
    b->cost = 0;
}

accel_status search_batch_run(job *j, boost_grower *g, const overlapped_work *work)
{
    search_batch *b = g->batch;
    TRY(build_and_sum(j, g, work));
    if (!searches_while_building(j))
        TRY(search_histograms(j, g));
    for (const sibling_pair *pair = b->pairs; pair < b->pairs + b->pair_count; pair++) {
        grown_node *children = &g->nodes[g->nodes[pair->parent].left];
        for (int side = 0; side < 2; side++)
            if (pair->children[side].is_active)
                TRY(end_search(j, g, &children[side], &pair->children[side]));
        const int small = children[0].total.rows >= children[1].total.rows;
        release_unless_cached(g, &children[small]);
        release_unless_cached(g, &children[!small]);
    }
    empty_batch(b);
    g->batch = work ? b->other : b;
    return ACCEL_OK;
}

accel_status search_root(job *j, boost_grower *g)
{
    grown_node *root = g->nodes;
    empty_batch(g->batch);
    sibling_pair *pair = next_pair(j, g);
    TRY(allow_features(j, g, root, pair));
    TRY(add_request(j, g, root, pair, (group_searches){g->rows, .own = pair->children}));
    TRY(build_and_sum(j, g, NULL));
    root->total = (gradient_stats){0};
    for (int64_t bin = 0; bin < group_bin_count(g->rows, 0); bin++)
        stats_add_bin(&root->total, &root->histogram[bin], 0);
    if (may_split(g, root) && root->total.hessian >= g->params.min_hessian) {
        TRY(begin_search(j, g, root, pair->children));
        TRY(search_histograms(j, g));
        TRY(end_search(j, g, root, pair->children));
    }
    release_unless_cached(g, root);
    empty_batch(g->batch);
    return ACCEL_OK;
}
