/* Chooses how to search for a span of queries, and then for those that this postpones. */
#include "libaccel/algorithms/neighbors/collector.h"
#include "libaccel/ops/backend.h"

#include <inttypes.h>

enum {
    /* Wider rows are not given float64 boxes, unless brute force lacks their metric. */
    TRAVERSED_COLUMNS = 64,
    /* From this width on, rows that no projection suits are rows that a tree cannot skip. */
    WIDE_COLUMNS = 256,
    MANY_QUERIES = 128
};

/* Runs one method on the wanted queries, and then makes those that it postponed the wanted ones. */
static accel_status run_filter(hunt *h, arena *memory,
                               accel_status (*method)(const hunt *, arena *), int64_t max_misses)
{
    query_list *rest = arena_alloc_zeroed(memory, 1, sizeof *rest);
    int32_t *queries = arena_alloc(memory, h->wanted->count, sizeof *queries);
    TRY(job_check_memory(h->job, memory));
    rest->queries = queries;
    h->postponed = rest;
    h->max_misses = min(max_misses + 16 * h->k + 256, INT32_MAX / 2);
    arena scratch = {0};
    const accel_status status = method(h, &scratch);
    arena_release(&scratch);
    h->wanted = rest;
    h->postponed = NULL;
    return status;
}

static accel_status run_brute_force(hunt *h, arena *memory)
{
    if (h->wanted->count > UNFILTERED_QUERIES && !prefers_measuring(h->tree->metric, h->k))
        TRY(run_filter(h, memory, hunt_by_products, h->tree->rows / 4));
    if (!h->wanted->count)
        return ACCEL_OK;
    return h->wanted->count > UNFILTERED_QUERIES ? hunt_by_measuring(h, memory)
                                                 : hunt_by_scanning(h, memory);
}

int64_t hunt_measured(const hunt *h)
{
    int64_t measured = 0;
    for (int worker = 0; worker < h->job->threads; worker++)
        measured += h->workspaces[worker].measured;
    return measured;
}

/* Boxes rule out nearly all rows for a query that is far in a few columns, and few for one that is
 * far in many. So one query is tried first. */
static accel_status run_postponed(hunt *h, arena *memory)
{
    const accel_index *index = h->request->index;
    const metric *m = h->tree->metric;
    query_list *rest = h->wanted;
    job_log(h->job, ACCEL_LOG_DEBUG, "the filter left %" PRId64 " queries for the host to refine",
            (int64_t)rest->count);
    const double cost = brute_force_cost(m, rest->count, h->k);
    if (index->deferral || m->kind == ACCEL_COSINE ||
        (m->width > TRAVERSED_COLUMNS && cost < INFINITY))
        return run_brute_force(h, memory);
    const accel_binary_tree *boxes;
    TRY(index_float64_tree(h->job, index, &boxes));
    hunt trial = *h;
    trial.wanted = &(query_list){rest->queries + --rest->count, 1};
    TRY(hunt_by_traversal(&trial, memory, boxes));
    const bool skips_enough = (double)hunt_measured(h) * (double)(m->width + 2) < cost;
    return skips_enough ? hunt_by_traversal(h, memory, boxes) : run_brute_force(h, memory);
}

/* Brute force keeps the processor busier than a search of a tree that skips nothing. */
static bool skips_nothing(const hunt *h)
{
    const accel_index *index = h->request->index;
    const tree *t = h->tree;
    return !index->deferral && t->metric->norm == NORM_L2 && t->metric->width >= WIDE_COLUMNS &&
           !t->projection.count && !t->zooms && !index->lowest_ranks && h->k &&
           h->wanted->count >= MANY_QUERIES;
}

accel_status hunt_run(hunt *h, arena *memory)
{
    const accel_index *index = h->request->index;
    const metric *m = h->tree->metric;
    const bool on_device = h->job->backend->brute_force != NULL;
    if (searches_given_tree(index))
        return hunt_by_traversal(h, memory, &index->given);
    if (!on_device && (prefers_brute_force(m, h->wanted->count, h->k) || skips_nothing(h)))
        return run_brute_force(h, memory);

    accel_status (*method)(const hunt *, arena *) = index->deferral ? hunt_by_scanning
                                                    : on_device     ? hunt_by_sweeping
                                                                    : hunt_by_walking;
    const bool is_unfiltered = index->deferral && h->wanted->count <= UNFILTERED_QUERIES;
    if (is_unfiltered || m->kind == ACCEL_HAVERSINE || (m->norm == NORM_LP && index->deferral))
        return method(h, memory);
    /* A projection is meant to pass many rows, and a quick test rules most of them out. */
    const bool is_projected = !on_device && h->tree->projection.count;
    TRY(run_filter(h, memory, method, h->tree->rows / (is_projected ? 3 : 32)));
    return h->wanted->count ? run_postponed(h, memory) : ACCEL_OK;
}
