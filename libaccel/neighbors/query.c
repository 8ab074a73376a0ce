/* Checks a request, and runs it. */
#include "libaccel/backend.h"
#include "libaccel/neighbors/collector.h"

#include <inttypes.h>

enum {
    /* Cosine and haversine keep a few numbers for each query, for this many at a time. */
    ANGULAR_SPAN = 1 << 18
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

static accel_status run_span(hunt h, arena *memory, int64_t count)
{
    const request *r = h.request;
    table rows = *r->queries;
    rows.data = table_row(&rows, h.first_query);
    rows.rows = count;
    metric queries = *h.tree->metric;
    if (!r->among_themselves)
        TRY(metric_extend(&queries, h.tree->metric, h.job, memory, &rows));
    h.queries = &queries;
    h.workspaces = arena_take_zeroed(memory, h.job->threads, sizeof *h.workspaces);
    TRY(job_check_memory(h.job, memory));

    accel_status status = r->index->deferral      ? hunt_by_scanning(&h, memory)
                          : h.job->backend->sweep ? hunt_by_sweeping(&h, memory)
                                                  : hunt_by_walking(&h, memory);
    bool came_short = false;
    for (workspace *w = h.workspaces; w < h.workspaces + h.job->threads; w++) {
        if (status == ACCEL_OK)
            status = job_check_memory(h.job, &w->memory);
        came_short |= w->came_short;
        arena_release(&w->memory);
    }
    TRY(status);
    return came_short ? job_reject(h.job, "the index's rows have changed since it was built")
                      : ACCEL_OK;
}

static accel_status run_spans(job *j, const request *r, const tree *t, list_taker take, void *taker)
{
    hunt h = {.job = j, .request = r, .tree = t, .take = take, .taker = taker};
    h.k = r->radii ? 0 : r->k;
    h.telling_leaves = h.k ? (int32_t)divide_up(h.k + r->among_themselves, PANEL) : h.tree->leaves;
    const int64_t rows = r->queries->rows;
    const bool extends = metric_is_angular(t->metric) && !r->among_themselves;
    const int64_t span = extends ? ANGULAR_SPAN : rows;
    for (; h.first_query < rows; h.first_query += span) {
        arena memory = {0};
        const accel_status status = run_span(h, &memory, least(span, rows - h.first_query));
        arena_release(&memory);
        TRY(status);
    }
    return ACCEL_OK;
}

static accel_status run_unbuilt(job *j, const request *r, list_taker take, void *taker)
{
    const accel_index_options *options = &r->index->deferral->options;
    arena memory = {0};
    metric m;
    accel_status status = metric_create(&m, j, &memory, &r->index->X, options->metric, options->p);
    if (status == ACCEL_OK) {
        const tree outline = tree_outline(&m);
        status = run_spans(j, r, &outline, take, taker);
    }
    arena_release(&memory);
    return status;
}

accel_status request_run(job *j, const request *r, list_taker take, void *taker)
{
    request own = *r;
    if (own.index->deferral && j->backend->sweep)
        TRY(index_complete(j, &own.index));
    return own.index->deferral ? run_unbuilt(j, &own, take, taker)
                               : run_spans(j, &own, &own.index->tree, take, taker);
}
