/* Searching an index on a device, in two sweeps of all rows for each batch of queries. The first
 * nominates rows, whose exact distances set a bar close to the true k-th distance. The second
 * reports every row that may clear it. A search by radius needs only the second. */
#include "libaccel/algorithms/neighbors/collector.h"
#include "libaccel/ops/brute_force.h"

enum {
    MAX_QUERIES = 16384,
    BATCH_NEIGHBOURS = 1 << 20
};

typedef struct {
    const hunt *hunt;
    int32_t *leaves;
    int64_t leaf_count;
    sweep_shape shape;
    int64_t first, count; /* the batch */
    collector *collectors;
    float *norms, *limits;
    nominee *nominees; /* null when too many rows are wanted for a bar to help */
    neighbour *ranked; /* for each worker: one query's nominees */
    const sweep_hit *hits;
    int64_t hit_count;
} sweep;

static void list_leaves(sweep *s, node n)
{
    const hunt *h = s->hunt;
    if (node_is_leaf(n) || h->request->index->repeats[node_index(n)]) {
        for (int32_t leaf = n.first; leaf < min(n.end, n.first + h->telling_leaves); leaf++)
            s->leaves[s->leaf_count++] = leaf;
        return;
    }
    list_leaves(s, node_left(n));
    list_leaves(s, node_right(n));
}

static void set_bar(const sweep *s, int64_t query, int worker)
{
    const hunt *h = s->hunt;
    collector *c = &s->collectors[query];
    const nominee *nominees = s->nominees + query * s->shape.nominees;
    neighbour *ranked = s->ranked + worker * s->shape.nominees;
    /* A device may use many more groups than are needed, to keep busy. Those are merged. */
    const int64_t count = min(s->shape.nominees, round_up(4 * h->k, PANEL));
    for (int64_t group = 0; group < count; group++)
        ranked[group] = (neighbour){INFINITY, INT32_MAX, UINT32_MAX};
    for (int64_t first = 0; first < s->shape.nominees; first += count)
        for (int64_t group = 0; group < min(count, s->shape.nominees - first); group++) {
            const nominee n = nominees[first + group];
            if (n.place >= 0 && n.sum <= ranked[group].distance)
                ranked[group] = (neighbour){n.sum, n.place, (uint32_t)n.place};
        }
    sort_neighbours(ranked, count, ACCEL_BY_DISTANCE, h, worker);
    for (int64_t i = 0; i < count && ranked[i].row != INT32_MAX && c->count < h->k; i++) {
        collector_offer(c, h, s->leaves[ranked[i].row / PANEL], lane_bit(ranked[i].row % PANEL),
                        worker);
        if (i + 1 >= h->k)
            collectors_settle(h, worker);
    }
    collectors_settle(h, worker);
    collector_forget(c);
}

static void start_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const sweep *s = work;
    const hunt *h = s->hunt;
    for (int64_t query = begin; query < end; query++) {
        collector *c = &s->collectors[query];
        collector_start(c, h, (int32_t)(s->first + query), NULL);
        if (s->nominees)
            set_bar(s, query, worker);
        const double reach = metric_image_reach(h->queries, c->bar.distance);
        s->limits[query] =
            c->postponed ? -INFINITY : metric_outer_limit(h->queries, s->norms[query], reach);
    }
}

/* Each task owns a range of queries. */
static void offer_hits(void *work, int64_t begin, int64_t end, int worker)
{
    const sweep *s = work;
    for (int64_t i = 0; i < s->hit_count; i++) {
        const sweep_hit hit = s->hits[i];
        if (hit.query >= begin && hit.query < end)
            collector_offer(&s->collectors[hit.query], s->hunt, s->leaves[hit.leaf], hit.lanes,
                            worker);
        if (i % 4096 == 0 && job_should_stop(s->hunt->job, worker))
            break;
    }
    collectors_settle(s->hunt, worker);
}

static accel_status take_hits(void *state, const sweep_hit *hits, int64_t count)
{
    sweep *s = state;
    job *j = s->hunt->job;
    s->hits = hits;
    s->hit_count = count;
    const int owners = job_workers(j, count, step_for_cost(4 * s->hunt->queries->width + 64));
    return job_parallel(j, s->count, divide_up(s->count, owners), offer_hits, s);
}

static void finish_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const sweep *s = work;
    for (int64_t query = begin; query < end; query++)
        collector_finish(&s->collectors[query], s->hunt, worker);
}

static accel_status run_batch(sweep *s, void *state)
{
    job *j = s->hunt->job;
    const brute_force_ops *ops = j->backend->brute_force;
    const int64_t step = step_for_cost((s->hunt->k + 8) * (s->hunt->queries->width + 64));
    TRY(ops->load(j, state, s->first, s->count, s->norms));
    if (s->nominees)
        TRY(ops->nominate(j, state, s->nominees));
    TRY(job_parallel(j, s->count, step, start_queries, s));
    for (int64_t spare = s->count; spare < round_up(s->count, PANEL); spare++)
        s->limits[spare] = -INFINITY;
    TRY(ops->screen(j, state, s->limits, take_hits, s));
    return job_parallel(j, s->count, step, finish_queries, s);
}

accel_status hunt_by_sweeping(const hunt *h, arena *memory)
{
    job *j = h->job;
    const int64_t queries = h->queries->X->rows;
    sweep s = {.hunt = h, .leaves = arena_alloc(memory, h->tree->leaves, sizeof(int32_t))};
    TRY(job_check_memory(j, memory));
    list_leaves(&s, tree_root(h->tree));

    const bool nominates = h->k > 0 && 2 * h->k < s.leaf_count * PANEL;
    const sweep_problem problem = {
        .tree = h->tree,
        .queries = h->queries,
        .leaves = s.leaves,
        .leaf_count = s.leaf_count,
        .wanted = nominates ? h->k + h->request->among_themselves : 0,
        .max_queries = clamp(BATCH_NEIGHBOURS / (h->k + PANEL), 1, min(queries, MAX_QUERIES))};
    void *state;
    TRY(j->backend->brute_force->open(j, memory, &problem, &state, &s.shape));
    const int64_t lanes = round_up(s.shape.batch, PANEL);
    s.collectors = arena_alloc_zeroed(memory, s.shape.batch, sizeof *s.collectors);
    s.norms = arena_alloc(memory, lanes, sizeof *s.norms);
    s.limits = arena_alloc(memory, lanes, sizeof *s.limits);
    if (nominates) {
        s.nominees = arena_alloc(memory, s.shape.batch * s.shape.nominees, sizeof *s.nominees);
        s.ranked = arena_alloc(memory, job_workers(j, s.shape.batch, 1) * s.shape.nominees,
                               sizeof *s.ranked);
    }
    TRY(job_check_memory(j, memory));

    for (; s.first < queries; s.first += s.count) {
        s.count = min(s.shape.batch, queries - s.first);
        TRY(run_batch(&s, state));
    }
    return ACCEL_OK;
}
