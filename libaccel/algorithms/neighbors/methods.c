/* Chooses the search method for a range of queries, and then one for those that it postpones. */
#include "libaccel/algorithms/neighbors/search.h"
#include "libaccel/ops/backend.h"

#include <inttypes.h>

enum {
    /* For no more queries than this, a scan is quicker than encoding the rows. */
    MAX_SCANNED_QUERIES = 4,
    /* Wider rows are not given float64 boxes, unless brute force lacks their metric. */
    TRAVERSED_COLUMNS = 64
};

/* Runs one method on the active queries, and then makes those that it postponed the active ones. */
static accel_status run_filter(search_state *s, arena *memory,
                               accel_status (*method)(const search_state *, arena *),
                               int64_t max_misses)
{
    query_list *rest = arena_alloc_zeroed(memory, 1, sizeof *rest);
    int32_t *queries = arena_alloc(memory, s->active->count, sizeof *queries);
    TRY(job_check_memory(s->job, memory));
    rest->queries = queries;
    s->postponed = rest;
    s->max_misses = min(max_misses + 16 * s->k + 256, INT32_MAX / 2);
    /* Without boxes, a postponed query is measured against every row. A few copies of one row must
     * not cause that. */
    s->min_far_misses = s->tree->metric->width > TRAVERSED_COLUMNS ? s->tree->rows / 64 : 0;
    arena scratch = {0};
    const accel_status status = method(s, &scratch);
    arena_release(&scratch);
    s->active = rest;
    s->postponed = NULL;
    return status;
}

static accel_status run_brute_force(search_state *s, arena *memory)
{
    if (s->active->count > UNFILTERED_QUERIES && !prefers_exact_distances(s->tree->metric, s->k))
        TRY(run_filter(s, memory, search_by_products, s->tree->rows / 4));
    if (!s->active->count)
        return ACCEL_OK;
    return s->active->count > UNFILTERED_QUERIES ? search_by_exact_distances(s, memory)
                                                 : search_by_scan(s, memory);
}

int64_t search_visited(const search_state *s)
{
    int64_t visited = 0;
    for (int worker = 0; worker < s->job->threads; worker++)
        visited += s->workspaces[worker].visited;
    return visited;
}

/* Boxes rule out nearly all rows for a query that is far in a few columns, and few for one that is
 * far in many. So one query is tried first. */
static accel_status run_postponed(search_state *s, arena *memory)
{
    const accel_index *index = s->request->index;
    const metric *m = s->tree->metric;
    query_list *rest = s->active;
    job_log(s->job, ACCEL_LOG_DEBUG, "the filter left %" PRId64 " queries for the host to refine",
            (int64_t)rest->count);
    const double cost = brute_force_cost(m, rest->count, s->k);
    if (index->lazy_state || m->kind == ACCEL_COSINE ||
        (m->width > TRAVERSED_COLUMNS && cost < INFINITY))
        return run_brute_force(s, memory);
    const accel_binary_tree *boxes;
    TRY(index_float64_tree(s->job, index, &boxes));
    search_state trial = *s;
    trial.active = &(query_list){rest->queries + --rest->count, 1};
    TRY(search_binary_tree(&trial, memory, boxes));
    const bool skips_enough = (double)search_visited(s) * (double)(m->width + 2) < cost;
    return skips_enough ? search_binary_tree(s, memory, boxes) : run_brute_force(s, memory);
}

/* Searches by 8-bit codes if that is quicker than the other methods. Where boxes or a projection
 * skip most rows, the tree is quicker. */
static accel_status try_codes(search_state *s, arena *memory, bool has_tree)
{
    const metric *m = s->tree->metric;
    bool is_quicker = prefers_codes(m, s->active->count, s->k);
    if (is_quicker && has_tree)
        TRY(packets_cost_more(s, memory, code_cost(m, s->active->count, s->k), &is_quicker));
    return is_quicker ? run_filter(s, memory, search_by_codes, s->tree->rows / 48) : ACCEL_OK;
}

accel_status search_by_best_method(search_state *s, arena *memory)
{
    const accel_index *index = s->request->index;
    const metric *m = s->tree->metric;
    const bool on_device = s->job->backend->brute_force != NULL;
    if (searches_user_tree(index))
        return search_binary_tree(s, memory, &index->user_tree);
    if (!on_device) {
        const bool skips_tree = prefers_brute_force(m, s->active->count, s->k);
        if (skips_tree || !index->lazy_state || s->active->count > MAX_SCANNED_QUERIES)
            TRY(try_codes(s, memory, !index->lazy_state && !skips_tree));
        if (!s->active->count)
            return ACCEL_OK;
        const bool tried_codes = s->active->queries != NULL;
        if (skips_tree || (tried_codes && index->lazy_state))
            return run_brute_force(s, memory);
    }

    accel_status (*method)(const search_state *, arena *) = index->lazy_state ? search_by_scan
                                                            : on_device       ? search_on_device
                                                                              : search_by_packets;
    const bool is_unfiltered = index->lazy_state && s->active->count <= UNFILTERED_QUERIES;
    if (is_unfiltered || m->kind == ACCEL_HAVERSINE || (m->norm == NORM_LP && index->lazy_state))
        return method(s, memory);
    /* A projection is meant to pass many rows, and a quick test rules most of them out. */
    const bool is_projected = !on_device && s->tree->projection.count;
    TRY(run_filter(s, memory, method, s->tree->rows / (is_projected ? 3 : 32)));
    return s->active->count ? run_postponed(s, memory) : ACCEL_OK;
}
