#include "libaccel/algorithms/neighbors/core_distances.h"

#include <inttypes.h>

accel_status core_index_create(job *j, const table *X, accel_metric kind, double p,
                               int64_t min_samples, accel_index **index)
{
    if (min_samples < 1 || min_samples > X->rows)
        return job_reject(j,
                          "min_samples is %" PRId64 "; it must be from 1 to the %" PRId64 " rows",
                          min_samples, X->rows);
    const accel_index_options options = {.metric = kind, .p = p, .borrow = true};
    return index_create(j, X, &options, index);
}

typedef struct {
    const accel_index *index;
    double *distances;
    int32_t *originals;
    int64_t needed; /* the length of a list that ends at the core distance */
    list_callback on_list;
    void *callback_state;
} core_search;

bool rows_are_equal(const table *X, int64_t row, int64_t other)
{
    for (int64_t c = 0; c < X->columns; c++)
        if (load_value(table_row(X, row), X->type, c) !=
            load_value(table_row(X, other), X->type, c))
            return false;
    return true;
}

static void take_list(void *state, int64_t query, const neighbour *list, int64_t count, int worker)
{
    const core_search *c = state;
    c->distances[query] = c->needed ? list[c->needed - 1].distance : 0;
    const bool is_copy = index_has_dense_rows(c->index) && list->row < query &&
                         list->distance == 0 && rows_are_equal(&c->index->X, query, list->row);
    c->originals[query] = is_copy ? list->row : (int32_t)query;
    if (c->on_list)
        c->on_list(c->callback_state, query, list, count, worker);
}

accel_status find_core_distances(job *j, const accel_index *index, int64_t min_samples,
                                 double *distances, int32_t *originals, int64_t listed,
                                 list_callback on_list, void *callback_state)
{
    const bool self_query = index->metric.kind != ACCEL_PRECOMPUTED;
    const bool is_graph = !self_query && index->X.row_starts;
    core_search c = {index,   distances,     originals, min_samples - self_query,
                     on_list, callback_state};
    const int64_t k =
        is_graph ? c.needed : max(c.needed, clamp(listed, 1, index->X.rows - self_query));
    const request r = {.index = index, .queries = &index->X, .self_query = self_query, .k = k};
    TRY(request_check(j, &r));
    return request_run(j, &r, take_list, &c);
}
