/* Searches an index on a device, by brute force.
 *
 * The device gives each query a shortlist of about 2k rows. The host computes exact distances for
 * the best of them, and so gets a bound. If every row outside the shortlist lies beyond that bound,
 * the query is done. Otherwise it is *doubtful*, and a second pass reports all rows that may be
 * within the bound. A search by radius needs only that pass. */
#include "libaccel/algorithms/neighbors/result_set.h"
#include "libaccel/algorithms/neighbors/shuffled_rows.h"
#include "libaccel/ops/brute_force.h"
#include "libaccel/spatial/selection.h"

#include <inttypes.h>

enum {
    MAX_QUERIES = 16384,
    BATCH_NEIGHBOURS = 1 << 20,
    /* A shortlist has 2k rows, and this many more. */
    SPARE_ROWS = 7,
    /* One work-group selects a query's shortlist, and a longer one could trip a watchdog. */
    MAX_SHORTLIST = 1 << 18
};

typedef struct {
    int32_t *queries;
    int64_t count;
    float *norms;
    shortlists shortlists;
} query_batch;

typedef struct {
    const search_state *search;
    const brute_force_ops *ops;
    void *state;
    brute_force_problem problem;
    brute_force_shape shape;
    int64_t batches, distances; /* for the log */

    const query_batch *batch; /* the one that the host is working on */
    result_set *results;
    float *limits;
    const sort_item *hits;
    int64_t hit_count;

    query_list doubtful;
    /* For each query, if it is doubtful; null if there are no shortlists. */
    double *doubtful_bounds;
    /* The batch's doubtful queries for which products are too imprecise. */
    _Atomic int64_t imprecise;
} device_search;

/* Returns a value that is over the sum of every row within a query's bound. */
static float limit_of(const device_search *d, int64_t query)
{
    const metric *m = d->search->queries;
    const result_set *rs = &d->results[query];
    if (rs->postponed)
        return -INFINITY;
    const double radius = metric_normalized_radius(m, rs->bound.distance);
    return nextafterf(metric_outer_limit(m, d->batch->norms[query], radius), INFINITY);
}

/* Whether the error of a query's sums by products is under about 0.4% of its limit. */
static bool products_are_precise(const device_search *d, int64_t query, float limit)
{
    const float norm = d->batch->norms[query];
    return 512 * d->search->queries->relative * norm * norm < limit;
}

static int64_t query_step(const search_state *s)
{
    return step_for_cost((s->k + 8) * (s->queries->width + 64));
}

/* Loads a batch of the listed queries, from `first` on. It is empty if there are no more. */
static accel_status load_batch(device_search *d, query_batch *b, const query_list *list,
                               int64_t first)
{
    b->count = clamp(list->count - first, 0, d->shape.batch);
    if (!b->count)
        return ACCEL_OK;
    for (int64_t i = 0; i < b->count; i++)
        b->queries[i] = listed_query(list, first + i);
    d->batches++;
    return d->ops->load(d->search->job, d->state, b->queries, b->count, b->norms);
}

static void offer_item(const device_search *d, int64_t query, sort_item item, int worker)
{
    result_set_offer_row(&d->results[query], d->search, d->problem.order[sort_item_index(item)],
                         worker);
}

/* Finishes a query whose shortlist has been offered, unless another row may be within its bound. */
static void finish_or_doubt(device_search *d, int64_t query, int worker)
{
    result_set *rs = &d->results[query];
    const float limit = limit_of(d, query);
    if (limit <= d->batch->shortlists.cutoffs[query]) {
        result_set_finish(rs, d->search, worker);
        return;
    }
    d->doubtful.queries[d->doubtful.count++] = rs->query;
    d->doubtful_bounds[rs->query] = rs->bound.distance;
    d->imprecise += !products_are_precise(d, query, limit);
}

/* Offers each query the best k rows of its shortlist, and then any others within the bound. */
static void refine_shortlists(void *work, int64_t begin, int64_t end, int worker)
{
    device_search *d = work;
    const search_state *s = d->search;
    const int64_t length = d->problem.shortlist, best = s->k + s->request->self_query;
    for (int64_t query = begin; query < end; query++) {
        sort_item *items = d->batch->shortlists.items + query * length;
        result_set_start(&d->results[query], s, d->batch->queries[query], NULL);
        select_rank(items, length, best);
        for (int64_t i = 0; i < best; i++)
            offer_item(d, query, items[i], worker);
    }
    flush_offers(s, worker);
    for (int64_t query = begin; query < end; query++) {
        const sort_item *items = d->batch->shortlists.items + query * length;
        const float limit = limit_of(d, query);
        for (int64_t i = best; i < length; i++)
            if (float_from_sortable(sort_item_key(items[i])) < limit)
                offer_item(d, query, items[i], worker);
    }
    flush_offers(s, worker);
    for (int64_t query = begin; query < end; query++)
        finish_or_doubt(d, query, worker);
}

static accel_status start_shortlists(device_search *d, query_batch *b, int64_t first,
                                     bool by_products)
{
    TRY(load_batch(d, b, d->search->active, first));
    if (!b->count)
        return ACCEL_OK;
    return d->ops->find_shortlists(d->search->job, d->state, by_products, &b->shortlists);
}

/* The device works on the next batch while the host refines one. */
static accel_status search_by_shortlists(device_search *d, query_batch batches[2])
{
    job *j = d->search->job;
    bool by_products = d->shape.has_products;
    TRY(start_shortlists(d, &batches[0], 0, by_products));
    for (int64_t turn = 0; batches[turn % 2].count; turn++) {
        TRY(start_shortlists(d, &batches[(turn + 1) % 2], (turn + 1) * d->shape.batch,
                             by_products));
        d->batch = &batches[turn % 2];
        d->imprecise = 0;
        TRY(d->ops->await_shortlists(j, &d->batch->shortlists));
        TRY(job_parallel(j, d->batch->count, query_step(d->search), refine_shortlists, d));
        /* One pass by differences is then quicker than a pass of each kind. */
        by_products &= 2 * d->imprecise <= d->batch->count;
    }
    return ACCEL_OK;
}

/* Each task owns a range of queries. */
static void offer_hits(void *work, int64_t begin, int64_t end, int worker)
{
    const device_search *d = work;
    for (int64_t i = 0; i < d->hit_count; i++) {
        const int64_t query = sort_item_key(d->hits[i]);
        if (query >= begin && query < end)
            offer_item(d, query, d->hits[i], worker);
        if (i % 4096 == 0 && job_should_stop(d->search->job, worker))
            break;
    }
    flush_offers(d->search, worker);
    for (int64_t query = begin; query < end; query++)
        d->limits[query] = limit_of(d, query);
}

static accel_status receive_hits(void *state, const sort_item *hits, int64_t count)
{
    device_search *d = state;
    job *j = d->search->job;
    d->hits = hits;
    d->hit_count = count;
    const int owners = job_workers(j, count, step_for_cost(d->search->queries->width + 16));
    return job_parallel(j, d->batch->count, divide_up(d->batch->count, owners), offer_hits, d);
}

static void finish_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const device_search *d = work;
    for (int64_t query = begin; query < end; query++)
        result_set_finish(&d->results[query], d->search, worker);
}

/* Offers each of the listed queries all rows that may be within its bound. */
static accel_status search_by_hits(device_search *d, query_batch *b, const query_list *list)
{
    const search_state *s = d->search;
    d->batch = b;
    for (int64_t first = 0; first < list->count; first += b->count) {
        TRY(load_batch(d, b, list, first));
        bool by_products = d->shape.has_products;
        for (int64_t query = 0; query < b->count; query++) {
            result_set_start(&d->results[query], s, b->queries[query], NULL);
            if (d->doubtful_bounds)
                d->results[query].bound.distance = d->doubtful_bounds[b->queries[query]];
            d->limits[query] = limit_of(d, query);
            by_products &= products_are_precise(d, query, d->limits[query]);
        }
        TRY(d->ops->find_hits(s->job, d->state, by_products, d->limits, receive_hits, d));
        TRY(job_parallel(s->job, b->count, query_step(s), finish_queries, d));
    }
    return ACCEL_OK;
}

static accel_status open_search(device_search *d, arena *memory, query_batch batches[2])
{
    const search_state *s = d->search;
    const shuffled_rows *rows;
    TRY(index_shuffled_rows(s->job, s->request->index, &rows));
    const int64_t searched = shuffled_rows_needed(rows, s->leaves_for_k);
    const int64_t queries = s->queries->X->rows, length = 2 * s->k + SPARE_ROWS;
    d->problem = (brute_force_problem){
        .rows = s->tree->metric,
        .order = rows->order,
        .searched = searched,
        .queries = s->queries,
        .max_queries = clamp(BATCH_NEIGHBOURS / (s->k + PANEL), 1, min(queries, MAX_QUERIES)),
        .shortlist = s->k && length < min(searched, MAX_SHORTLIST) ? length : 0,
        .distances = &d->distances};
    TRY(d->ops->open(s->job, memory, &d->problem, &d->state, &d->shape));

    const int64_t size = d->shape.batch;
    d->results = arena_alloc_zeroed(memory, size, sizeof *d->results);
    d->limits = arena_alloc(memory, size, sizeof *d->limits);
    for (query_batch *b = batches; b < batches + 2; b++) {
        b->queries = arena_alloc(memory, size, sizeof *b->queries);
        b->norms = arena_alloc(memory, round_up(size, PANEL), sizeof *b->norms);
        b->shortlists.items = arena_alloc(memory, size * d->problem.shortlist, sizeof(sort_item));
        b->shortlists.cutoffs = arena_alloc(memory, size, sizeof(float));
    }
    if (d->problem.shortlist) {
        d->doubtful.queries = arena_alloc(memory, queries, sizeof *d->doubtful.queries);
        d->doubtful_bounds = arena_alloc(memory, queries, sizeof *d->doubtful_bounds);
    }
    return job_check_memory(s->job, memory);
}

accel_status search_on_device(const search_state *s, arena *memory)
{
    if (!s->active->count)
        return ACCEL_OK;
    device_search d = {.search = s, .ops = s->job->backend->brute_force};
    query_batch batches[2];
    TRY(open_search(&d, memory, batches));
    if (d.problem.shortlist)
        TRY(search_by_shortlists(&d, batches));
    TRY(search_by_hits(&d, &batches[0], d.problem.shortlist ? &d.doubtful : s->active));
    job_log(s->job, ACCEL_LOG_DEBUG,
            "the device computed %" PRId64 " distances for %" PRId64 " pairs, in %" PRId64
            " batches; %" PRId64 " queries took a second pass",
            d.distances, s->active->count * s->tree->rows, d.batches, (int64_t)d.doubtful.count);
    return ACCEL_OK;
}
