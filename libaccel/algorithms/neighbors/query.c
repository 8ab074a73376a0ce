/* Checks a request, and runs it. */
#include "libaccel/algorithms/neighbors/search.h"
#include "libaccel/ops/backend.h"

#include <inttypes.h>

enum {
    /* Cosine and haversine keep a few numbers for each query, for this many at a time. */
    ANGULAR_SPAN = 1 << 18,
    /* The queries that show what a search of the caller's tree costs. */
    TRIAL_QUERIES = 64
};

accel_status request_check(job *j, const request *r)
{
    const table *X = &r->index->X;
    if (r->queries->columns != X->columns)
        return job_reject(j, "queries has %" PRId64 " columns, but the index has %" PRId64,
                          r->queries->columns, X->columns);
    if (!r->radii) {
        const int64_t available = X->rows - r->self_query;
        if (r->k < 1 || r->k > available)
            return job_reject(
                j, "k is %" PRId64 "; it must be from 1 to the %" PRId64 " rows available", r->k,
                available);
        return ACCEL_OK;
    }
    if (r->radius_count != 1 && r->radius_count != r->queries->rows)
        return job_reject(j, "radius_count is %" PRId64 ", not 1 or the number of queries",
                          r->radius_count);
    for (int64_t i = 0; i < r->radius_count; i++)
        if (!(r->radii[i] >= 0))
            return job_reject(j, "a radius must be at least 0, not %g", r->radii[i]);
    if ((unsigned)r->order > ACCEL_ROWS_ONLY)
        return job_reject(j, "order is unknown: %d", (int)r->order);
    return ACCEL_OK;
}

static accel_status run_with_workspaces(search_state *s, arena *memory, search_method method)
{
    s->workspaces = arena_alloc_zeroed(memory, s->job->threads, sizeof *s->workspaces);
    TRY(job_check_memory(s->job, memory));
    accel_status status = method(s, memory);
    bool found_too_few = false;
    for (workspace *w = s->workspaces; w < s->workspaces + s->job->threads; w++) {
        if (status == ACCEL_OK)
            status = job_check_memory(s->job, &w->memory);
        found_too_few |= w->found_too_few;
        arena_release(&w->memory);
    }
    TRY(status);
    if (!found_too_few)
        return ACCEL_OK;
    return job_reject(s->job, searches_user_tree(s->request->index)
                                  ? "the tree lacks some rows of X, or they contain NaN"
                                  : "the index's rows have changed since it was built");
}

accel_status search_run(search_state s, arena *memory, search_method method)
{
    query_list all = {.count = s.request->queries->rows};
    s.active = s.request->subset ? s.request->subset : &all;
    return run_with_workspaces(&s, memory, method);
}

static accel_status run_span(search_state s, arena *memory, int64_t count, int64_t *visited)
{
    const request *r = s.request;
    table rows = *r->queries;
    rows.data = table_row(&rows, s.first_query);
    rows.rows = count;
    metric queries = *s.tree->metric;
    if (!r->self_query)
        TRY(metric_extend(&queries, s.tree->metric, s.job, memory, &rows));
    s.queries = &queries;
    s.active = &(query_list){.count = count};
    TRY(run_with_workspaces(&s, memory, search_by_best_method));
    *visited += search_visited(&s);
    return ACCEL_OK;
}

/* Searches for the queries from s.first_query to `end`, and adds to `visited`. */
static accel_status run_spans(search_state s, const kd_tree *t, int64_t end, int64_t *visited)
{
    const request *r = s.request;
    s.tree = t;
    s.leaves_for_k = s.k ? (int32_t)divide_up(s.k + r->self_query, PANEL) : t->leaves;
    const bool extends = metric_is_angular(t->metric) && !r->self_query;
    /* A device's buffers last for the call, so it takes all the queries in one span. */
    const int64_t span = extends && !s.job->backend->brute_force ? ANGULAR_SPAN : end;
    for (; s.first_query < end; s.first_query += span) {
        arena memory = {0};
        const accel_status status = run_span(s, &memory, min(span, end - s.first_query), visited);
        arena_release(&memory);
        TRY(status);
    }
    return ACCEL_OK;
}

static accel_status run_built(search_state s)
{
    request built = *s.request;
    if (built.index->lazy_state)
        TRY(index_complete(s.job, &built.index));
    s.request = &built;
    return run_spans(s, &built.index->tree, built.queries->rows, &(int64_t){0});
}

/* The rows are checked in each call, since they may have changed. */
static accel_status run_unbuilt(search_state s)
{
    const request *r = s.request;
    const accel_index_options *options = &r->index->lazy_state->options;
    table X = r->index->X;
    TRY(table_check_values(s.job, "X", &X));
    arena memory = {0};
    metric m;
    accel_status status = metric_create(&m, s.job, &memory, &X, options->metric, options->p);
    if (status == ACCEL_OK) {
        const kd_tree sizes = tree_sizes_only(&m);
        status = run_spans(s, &sizes, r->queries->rows, &(int64_t){0});
    }
    arena_release(&memory);
    return status;
}

static accel_status run_on_user_tree(search_state s)
{
    const accel_index *index = s.request->index;
    const kd_tree sizes = tree_sizes_only(&index->metric);
    const int64_t rows = s.request->queries->rows;
    for (int64_t end = min(rows, TRIAL_QUERIES); s.first_query < rows; end = rows) {
        int64_t visited = 0;
        TRY(run_spans(s, &sizes, end, &visited));
        const int64_t count = end - s.first_query;
        s.first_query = end;
        if (index_should_build(index, visited, count, rows - end))
            return run_built(s);
    }
    return ACCEL_OK;
}

static accel_status run_without_tree(search_state s)
{
    const bool precomputed = s.request->index->metric.kind == ACCEL_PRECOMPUTED;
    TRY(require_host(s.job, precomputed ? "precomputed input" : "sparse input"));
    arena memory = {0};
    s.queries = &s.request->index->metric;
    const accel_status status =
        precomputed ? search_run(s, &memory, search_precomputed) : search_sparse(s, &memory);
    arena_release(&memory);
    return status;
}

accel_status request_run(job *j, const request *r, list_callback on_list, void *callback_state)
{
    search_state s = {.job = j, .request = r, .on_list = on_list, .callback_state = callback_state};
    s.k = r->radii ? 0 : r->k;
    s.scramble_ties = s.k && r->index->scramble_ties;
    if (!index_has_dense_rows(r->index) || r->queries->row_starts)
        return run_without_tree(s);
    if (!r->index->lazy_state || j->backend->brute_force)
        return run_built(s);
    return searches_user_tree(r->index) ? run_on_user_tree(s) : run_unbuilt(s);
}
