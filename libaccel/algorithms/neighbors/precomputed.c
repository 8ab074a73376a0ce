/* Selecting neighbours from precomputed distances: each query is a row of them, dense or CSR. */
#include "libaccel/algorithms/neighbors/result_set.h"

#include <inttypes.h>

enum {
    /* Values are compared with the bound this many at a time, in a loop that vectorises. */
    RUN = 16
};

typedef struct {
    const search_state *search;
    result_set *sets; /* for each worker */
    _Atomic int64_t negative_row, short_row;
} selection;

/* Whether none of RUN values is at or under the bound. `type` is a compile-time constant. */
static inline __attribute__((always_inline)) bool all_exceed(const void *values, accel_type type,
                                                             int64_t first, double bound)
{
    double lowest[RUN / 4];
    for (int i = 0; i < RUN / 4; i++)
        lowest[i] = INFINITY;
    for (int i = 0; i < RUN; i++) {
        const double value = load_value(values, type, first + i);
        lowest[i % 4] = value < lowest[i % 4] ? value : lowest[i % 4];
    }
    return (lowest[0] > bound) & (lowest[1] > bound) & (lowest[2] > bound) & (lowest[3] > bound);
}

/* Negative values are under every bound, so none is missed. */
static inline __attribute__((always_inline)) void offer_row(selection *c, accel_type type,
                                                            int32_t query, int worker)
{
    const search_state *s = c->search;
    const table X = *s->request->queries;
    result_set *found = &c->sets[worker];
    const int64_t first = X.row_starts ? X.row_starts[query] : 0;
    const int64_t count = X.row_starts ? X.row_starts[query + 1] - first : X.columns;
    const void *values = X.row_starts ? X.data : table_row(&X, query);
    for (int64_t begin = 0; begin < count; begin += RUN) {
        if (begin + RUN <= count && all_exceed(values, type, first + begin, found->bound.distance))
            continue;
        for (int32_t i = (int32_t)begin; i < min(begin + RUN, count); i++) {
            const double distance = load_value(values, type, first + i);
            if (distance > found->bound.distance)
                continue;
            if (!(distance >= 0))
                c->negative_row = query;
            const int32_t row = X.row_starts ? X.indices[first + i] : i;
            const uint32_t rank = X.row_starts ? (uint32_t)i : tie_rank(s->scramble_ties, row);
            if (!s->request->self_query || row != query)
                result_set_offer(found, s, (neighbour){distance, row, rank}, worker);
        }
    }
}

static void select_neighbours(void *work, int64_t begin, int64_t end, int worker)
{
    selection *c = work;
    result_set *found = &c->sets[worker];
    for (int32_t query = (int32_t)begin; query < end; query++) {
        result_set_start(found, c->search, query, NULL);
        if (c->search->request->queries->type == ACCEL_FLOAT32)
            offer_row(c, ACCEL_FLOAT32, query, worker);
        else
            offer_row(c, ACCEL_FLOAT64, query, worker);
        if (found->count < c->search->k)
            c->short_row = query;
        else
            result_set_finish(found, c->search, worker);
    }
}

accel_status search_precomputed(search_state *s, arena *memory)
{
    const table *queries = s->request->queries;
    selection c = {s, arena_alloc_zeroed(memory, s->job->threads, sizeof *c.sets), -1, -1};
    TRY(job_check_memory(s->job, memory));
    TRY(job_parallel(s->job, queries->rows, step_for_cost(table_row_cost(queries) + 8 * s->k),
                     select_neighbours, &c));
    for (int worker = 0; worker < s->job->threads; worker++)
        TRY(job_check_memory(s->job, &s->workspaces[worker].memory));
    if (c.negative_row >= 0)
        return job_reject(s->job, "the precomputed distances have a negative value in row %" PRId64,
                          (int64_t)c.negative_row);
    if (c.short_row >= 0)
        return job_reject(s->job,
                          "k is %" PRId64 ", but row %" PRId64 " of the graph has fewer neighbours",
                          s->k, (int64_t)c.short_row);
    return ACCEL_OK;
}
