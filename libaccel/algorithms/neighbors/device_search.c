/* Searches an index on a device, in two brute-force passes for each batch of queries. The first
 * finds candidates, whose exact distances give a bound close to the true k-th distance. The second
 * reports every row that may be within it. A search by radius needs only the second. */
#include "libaccel/algorithms/neighbors/result_set.h"
#include "libaccel/ops/brute_force.h"

enum {
    MAX_QUERIES = 16384,
    BATCH_NEIGHBOURS = 1 << 20
};

typedef struct {
    const search_state *search;
    int32_t *leaves;
    int64_t leaf_count;
    brute_force_shape shape;
    int64_t first, count; /* the batch */
    result_set *results;
    float *norms, *limits;
    row_candidate *candidates; /* null when k is too large for a bound to help */
    neighbour *ranked;         /* for each worker: one query's candidates */
    const leaf_hit *hits;
    int64_t hit_count;
} device_search;

/* Lists the leaves to search, without those of identical rows that cannot win a tie. */
static void list_leaves(device_search *d, kd_node n)
{
    const search_state *s = d->search;
    if (node_is_leaf(n) || s->request->index->identical[node_index(n)]) {
        for (int32_t leaf = n.first; leaf < min(n.end, n.first + s->leaves_for_k); leaf++)
            d->leaves[d->leaf_count++] = leaf;
        return;
    }
    list_leaves(d, node_left(n));
    list_leaves(d, node_right(n));
}

/* Sets a query's bound from its best k candidates, and leaves its list empty. */
static void set_bound(const device_search *d, int64_t query, int worker)
{
    const search_state *s = d->search;
    result_set *rs = &d->results[query];
    const row_candidate *candidates = d->candidates + query * d->shape.candidates;
    neighbour *ranked = d->ranked + worker * d->shape.candidates;
    /* A device may use many more groups than are needed, to keep busy. Those are merged. */
    const int64_t count = min(d->shape.candidates, round_up(4 * s->k, PANEL));
    for (int64_t group = 0; group < count; group++)
        ranked[group] = (neighbour){INFINITY, INT32_MAX, UINT32_MAX};
    for (int64_t first = 0; first < d->shape.candidates; first += count)
        for (int64_t group = 0; group < min(count, d->shape.candidates - first); group++) {
            const row_candidate n = candidates[first + group];
            if (n.index >= 0 && n.sum <= ranked[group].distance)
                ranked[group] = (neighbour){n.sum, n.index, (uint32_t)n.index};
        }
    sort_neighbours(ranked, count, ACCEL_BY_DISTANCE, s, worker);
    for (int64_t i = 0; i < count && ranked[i].row != INT32_MAX && rs->count < s->k; i++) {
        result_set_offer_lanes(rs, s, d->leaves[ranked[i].row / PANEL],
                               lane_bit(ranked[i].row % PANEL), worker);
        if (i + 1 >= s->k)
            flush_offers(s, worker);
    }
    flush_offers(s, worker);
    result_set_clear(rs);
}

static void start_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const device_search *d = work;
    const search_state *s = d->search;
    for (int64_t query = begin; query < end; query++) {
        result_set *rs = &d->results[query];
        result_set_start(rs, s, (int32_t)(d->first + query), NULL);
        if (d->candidates)
            set_bound(d, query, worker);
        const double radius = metric_normalized_radius(s->queries, rs->bound.distance);
        d->limits[query] =
            rs->postponed ? -INFINITY : metric_outer_limit(s->queries, d->norms[query], radius);
    }
}

/* Each task owns a range of queries. */
static void offer_hits(void *work, int64_t begin, int64_t end, int worker)
{
    const device_search *d = work;
    for (int64_t i = 0; i < d->hit_count; i++) {
        const leaf_hit hit = d->hits[i];
        if (hit.query >= begin && hit.query < end)
            result_set_offer_lanes(&d->results[hit.query], d->search, d->leaves[hit.leaf],
                                   hit.lanes, worker);
        if (i % 4096 == 0 && job_should_stop(d->search->job, worker))
            break;
    }
    flush_offers(d->search, worker);
}

static accel_status receive_hits(void *state, const leaf_hit *hits, int64_t count)
{
    device_search *d = state;
    job *j = d->search->job;
    d->hits = hits;
    d->hit_count = count;
    const int owners = job_workers(j, count, step_for_cost(4 * d->search->queries->width + 64));
    return job_parallel(j, d->count, divide_up(d->count, owners), offer_hits, d);
}

static void finish_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const device_search *d = work;
    for (int64_t query = begin; query < end; query++)
        result_set_finish(&d->results[query], d->search, worker);
}

static accel_status run_batch(device_search *d, void *state)
{
    job *j = d->search->job;
    const brute_force_ops *ops = j->backend->brute_force;
    const int64_t step = step_for_cost((d->search->k + 8) * (d->search->queries->width + 64));
    TRY(ops->load(j, state, d->first, d->count, d->norms));
    if (d->candidates)
        TRY(ops->find_candidates(j, state, d->candidates));
    TRY(job_parallel(j, d->count, step, start_queries, d));
    for (int64_t unused = d->count; unused < round_up(d->count, PANEL); unused++)
        d->limits[unused] = -INFINITY;
    TRY(ops->find_hits(j, state, d->limits, receive_hits, d));
    return job_parallel(j, d->count, step, finish_queries, d);
}

accel_status search_on_device(const search_state *s, arena *memory)
{
    job *j = s->job;
    const int64_t queries = s->queries->X->rows;
    device_search d = {.search = s,
                       .leaves = arena_alloc(memory, s->tree->leaves, sizeof(int32_t))};
    TRY(job_check_memory(j, memory));
    list_leaves(&d, tree_root(s->tree));

    const bool uses_candidates = s->k > 0 && 2 * s->k < d.leaf_count * PANEL;
    const brute_force_problem problem = {
        .tree = s->tree,
        .queries = s->queries,
        .leaves = d.leaves,
        .leaf_count = d.leaf_count,
        .wanted = uses_candidates ? s->k + s->request->self_query : 0,
        .max_queries = clamp(BATCH_NEIGHBOURS / (s->k + PANEL), 1, min(queries, MAX_QUERIES))};
    void *state;
    TRY(j->backend->brute_force->open(j, memory, &problem, &state, &d.shape));
    const int64_t lanes = round_up(d.shape.batch, PANEL);
    d.results = arena_alloc_zeroed(memory, d.shape.batch, sizeof *d.results);
    d.norms = arena_alloc(memory, lanes, sizeof *d.norms);
    d.limits = arena_alloc(memory, lanes, sizeof *d.limits);
    if (uses_candidates) {
        d.candidates =
            arena_alloc(memory, d.shape.batch * d.shape.candidates, sizeof *d.candidates);
        d.ranked = arena_alloc(memory, job_workers(j, d.shape.batch, 1) * d.shape.candidates,
                               sizeof *d.ranked);
    }
    TRY(job_check_memory(j, memory));

    for (; d.first < queries; d.first += d.count) {
        d.count = min(d.shape.batch, queries - d.first);
        TRY(run_batch(&d, state));
    }
    return ACCEL_OK;
}
