/* Chooses how to run a request in which the indexed rows or the queries are sparse, and converts
 * whichever side is not in the form that the method needs. */
#include "libaccel/algorithms/neighbors/result_set.h"
#include "libaccel/core/sparse.h"

#include <stdatomic.h>

enum {
    /* Building an inverted index costs about as much as merging each of its rows this many times.
     */
    BUILD_MERGES = 4,
    /* Queries are made dense this many values at a time, or at least this many rows. */
    DENSE_VALUES = 1 << 21,
    MIN_DENSE_ROWS = 8,
    /* Dense rows are given an inverted index for this many queries, if those have under one value
     * in so many columns. */
    MIN_INVERTING_QUERIES = 32,
    MIN_INVERTING_SPARSITY = 32,
    POLL_ROWS = 1 << 10
};

static void compare_with_all_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const search_state *s = work;
    const metric *m = &s->request->index->metric;
    result_set found = {0};
    for (int64_t i = begin; i < end; i++) {
        const sparse_row query =
            sparse_row_read(m, s->request->queries, listed_query(s->active, i));
        result_set_start(&found, s, listed_query(s->active, i), NULL);
        for (int32_t row = 0; row < m->X->rows; row++) {
            if (row % POLL_ROWS == POLL_ROWS - 1 && job_should_stop(s->job, worker))
                return;
            const sparse_row other = sparse_row_read(m, m->X, row);
            result_set_offer_distance(&found, s, row, sparse_reduced(m, &query, &other), worker);
        }
        result_set_finish(&found, s, worker);
    }
}

static accel_status search_by_merging(search_state *s, arena *memory)
{
    (void)memory;
    return job_parallel(s->job, s->active->count,
                        step_for_cost(4 * table_entries(&s->request->index->X)),
                        compare_with_all_rows, s);
}

/* Whether a lazy index's searches, with this one, have so far cost less than building would. */
static bool merging_is_cheaper(const accel_index *index, const table *queries)
{
    const table *X = &index->X;
    const double own = (double)(table_entries(X) + 4 * X->rows);
    const double cost =
        (double)queries->rows * own + (double)X->rows * (double)table_entries(queries);
    const double budget = BUILD_MERGES * own + (double)X->columns / 2;
    return cost < budget &&
           (double)atomic_fetch_add(&index->lazy_state->scanned, (int64_t)cost) + cost < budget;
}

static accel_status search_sparse_index(search_state s, arena *memory)
{
    request r = *s.request;
    table queries;
    TRY(sparse_metric_check(s.job, &r.index->metric, r.queries));
    TRY(table_as_csr(s.job, memory, r.queries, &queries));
    r.queries = &queries;
    const lazy_state *lazy = r.index->lazy_state;
    const bool merges = lazy && !lazy->built && merging_is_cheaper(r.index, &queries);
    if (lazy && !merges)
        TRY(index_complete(s.job, &r.index));
    s.request = &r;
    s.queries = &r.index->metric;
    return search_run(s, memory, merges ? search_by_merging : search_inverted_index);
}

static accel_status invert_and_search(search_state s, arena *memory)
{
    const accel_index *dense = s.request->index;
    table X = dense->X, csr;
    TRY(table_check_values(s.job, "X", &X));
    TRY(table_as_csr(s.job, memory, &X, &csr));
    const accel_index_options options = {.metric = dense->metric.kind,
                                         .p = dense->metric.power,
                                         .borrow = true,
                                         .ties = dense->scramble_ties ? ACCEL_TIES_SCRAMBLED
                                                                      : ACCEL_TIES_BY_ROW};
    accel_index *index;
    TRY(index_create(s.job, &csr, &options, &index));
    request r = *s.request;
    r.index = index;
    s.request = &r;
    const accel_status status = search_sparse_index(s, memory);
    index_destroy(index);
    return status;
}

/* Passes on the lists of a chunk of queries, under their numbers in the whole request. */
static void renumber_list(void *state, int64_t query, const neighbour *list, int64_t count,
                          int worker)
{
    const search_state *s = state;
    s->on_list(s->callback_state, s->first_query + query, list, count, worker);
}

static accel_status search_as_dense(search_state s, arena *memory)
{
    const table *queries = s.request->queries;
    request r = *s.request;
    TRY(index_choose(s.job, &r.index, queries->rows, r.k));
    const int64_t step = min(queries->rows, max(DENSE_VALUES / queries->columns, MIN_DENSE_ROWS));
    double *values = arena_alloc(memory, step * queries->columns, sizeof *values);
    TRY(job_check_memory(s.job, memory));
    table chunk = {(const char *)values,
                   ACCEL_FLOAT64,
                   step,
                   queries->columns,
                   queries->columns * (int64_t)sizeof *values,
                   .range = queries->range};
    r.queries = &chunk;
    for (; s.first_query < queries->rows; s.first_query += step) {
        chunk.rows = min(step, queries->rows - s.first_query);
        for (int64_t row = 0; row < chunk.rows; row++)
            table_read_row(queries, s.first_query + row, values + row * queries->columns);
        if (r.radius_count > 1)
            r.radii = s.request->radii + s.first_query;
        TRY(request_run(s.job, &r, renumber_list, &s));
    }
    return ACCEL_OK;
}

accel_status search_sparse(search_state s, arena *memory)
{
    const accel_index *index = s.request->index;
    const table *queries = s.request->queries;
    if (index->X.row_starts)
        return search_sparse_index(s, memory);
    const bool inverts = metric_takes_sparse_rows(&index->metric) &&
                         queries->rows >= MIN_INVERTING_QUERIES &&
                         MIN_INVERTING_SPARSITY * (table_row_cost(queries) + 1) <= queries->columns;
    return inverts ? invert_and_search(s, memory) : search_as_dense(s, memory);
}
