/* Checks a request, and runs it. */
#include "libaccel/algorithms/neighbors/collector.h"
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
        const int64_t available = X->rows - r->among_themselves;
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
    if (r->order != ACCEL_BY_ROW && r->order != ACCEL_BY_DISTANCE)
        return job_reject(j, "order is unknown: %d", (int)r->order);
    return ACCEL_OK;
}

static accel_status run_span(hunt h, arena *memory, int64_t count, int64_t *measured)
{
    const request *r = h.request;
    table rows = *r->queries;
    rows.data = table_row(&rows, h.first_query);
    rows.rows = count;
    metric queries = *h.tree->metric;
    if (!r->among_themselves)
        TRY(metric_extend(&queries, h.tree->metric, h.job, memory, &rows));
    h.queries = &queries;
    h.wanted = &(query_list){.count = count};
    h.workspaces = arena_alloc_zeroed(memory, h.job->threads, sizeof *h.workspaces);
    TRY(job_check_memory(h.job, memory));

    accel_status status = hunt_run(&h, memory);
    *measured += hunt_measured(&h);
    bool came_short = false;
    for (workspace *w = h.workspaces; w < h.workspaces + h.job->threads; w++) {
        if (status == ACCEL_OK)
            status = job_check_memory(h.job, &w->memory);
        came_short |= w->came_short;
        arena_release(&w->memory);
    }
    TRY(status);
    if (!came_short)
        return ACCEL_OK;
    return job_reject(h.job, searches_given_tree(r->index)
                                 ? "the tree lacks some rows of X, or they contain NaN"
                                 : "the index's rows have changed since it was built");
}

/* Searches for the queries from h.first_query to `end`, and adds to `measured`. */
static accel_status run_spans(hunt h, const tree *t, int64_t end, int64_t *measured)
{
    const request *r = h.request;
    h.tree = t;
    h.telling_leaves = h.k ? (int32_t)divide_up(h.k + r->among_themselves, PANEL) : t->leaves;
    const bool extends = metric_is_angular(t->metric) && !r->among_themselves;
    const int64_t span = extends ? ANGULAR_SPAN : end;
    for (; h.first_query < end; h.first_query += span) {
        arena memory = {0};
        const accel_status status = run_span(h, &memory, min(span, end - h.first_query), measured);
        arena_release(&memory);
        TRY(status);
    }
    return ACCEL_OK;
}

static accel_status run_built(hunt h)
{
    request built = *h.request;
    if (built.index->deferral)
        TRY(index_complete(h.job, &built.index));
    h.request = &built;
    return run_spans(h, &built.index->tree, built.queries->rows, &(int64_t){0});
}

/* The rows are checked in each call, since they may have changed. */
static accel_status run_unbuilt(hunt h)
{
    const request *r = h.request;
    const accel_index_options *options = &r->index->deferral->options;
    table X = r->index->X;
    TRY(table_check_values(h.job, "X", &X));
    arena memory = {0};
    metric m;
    accel_status status = metric_create(&m, h.job, &memory, &X, options->metric, options->p);
    if (status == ACCEL_OK) {
        const tree outline = tree_outline(&m);
        status = run_spans(h, &outline, r->queries->rows, &(int64_t){0});
    }
    arena_release(&memory);
    return status;
}

static accel_status run_on_given_tree(hunt h)
{
    const accel_index *index = h.request->index;
    const accel_index_options *options = &index->deferral->options;
    const metric m = metric_define(&index->X, options->metric, options->p);
    const tree outline = tree_outline(&m);
    const int64_t rows = h.request->queries->rows;
    for (int64_t end = min(rows, TRIAL_QUERIES); h.first_query < rows; end = rows) {
        int64_t measured = 0;
        TRY(run_spans(h, &outline, end, &measured));
        const int64_t count = end - h.first_query;
        h.first_query = end;
        if (index_repays_building(index, measured, count, rows - end))
            return run_built(h);
    }
    return ACCEL_OK;
}

accel_status request_run(job *j, const request *r, list_taker take, void *taker)
{
    hunt h = {.job = j, .request = r, .take = take, .taker = taker};
    h.k = r->radii ? 0 : r->k;
    h.scrambles = h.k && r->index->scrambles;
    if (!r->index->deferral || j->backend->brute_force)
        return run_built(h);
    return searches_given_tree(r->index) ? run_on_given_tree(h) : run_unbuilt(h);
}
