/* DBSCAN on sparse rows. One radius search both finds the core rows and links them, and a second
 * attaches the border rows. No neighbour list is kept. */
#include "libaccel/algorithms/dbscan/by_rows.h"
#include "libaccel/algorithms/neighbors/search.h"
#include "libaccel/core/union_find.h"

typedef struct {
    const row_clustering *clustering;
    set_parent *parents;
    query_list borders; /* the rows that have neighbours, and are not core */
} linking;

static bool is_core_row(const core_rule *rule, int64_t row, const neighbour *list, int64_t count)
{
    if (!rule->weights)
        return count + 1 >= rule->min_samples;
    double total[MAX_SUM_BINS];
    memset(total, 0, (size_t)rule->bins.count * sizeof *total);
    core_rule_add(rule, total, row);
    for (int64_t i = 0; i < count; i++)
        core_rule_add(rule, total, list[i].row);
    return core_rule_holds(rule, total);
}

/* Each row is marked as core before it reads its neighbours' marks. So of two neighbouring core
 * rows, at least one sees that the other is. */
static void link_row(void *state, int64_t row, const neighbour *list, int64_t count, int worker)
{
    (void)worker;
    linking *l = state;
    const row_clustering *c = l->clustering;
    if (!is_core_row(c->rule, row, list, count)) {
        if (count)
            l->borders.queries[l->borders.count++] = (int32_t)row;
        return;
    }
    c->is_core[row] = true;
    for (int64_t i = 0; i < count; i++)
        if (c->is_core[list[i].row])
            set_join(l->parents, (int32_t)row, list[i].row);
}

static void attach_row(void *state, int64_t row, const neighbour *list, int64_t count, int worker)
{
    (void)worker;
    const row_clustering *c = ((const linking *)state)->clustering;
    int64_t lowest = INT32_MAX;
    for (int64_t i = 0; i < count; i++)
        if (c->is_core[list[i].row])
            lowest = min(lowest, c->labels[list[i].row]);
    c->labels[row] = lowest < INT32_MAX ? (int32_t)lowest : NOISE;
}

static accel_status search_twice(linking *l, const accel_index *index)
{
    const row_clustering *c = l->clustering;
    request r = {index,
                 &index->X,
                 .self_query = true,
                 .radii = &c->options->eps,
                 .radius_count = 1,
                 .omits_distances = true,
                 .is_unordered = true};
    TRY(request_run(c->job, &r, link_row, l));
    /* A set's root is its lowest row, so it is numbered before the others. */
    int32_t clusters = 0;
    for (int32_t row = 0; row < c->X->rows; row++) {
        const int32_t root = set_find(l->parents, row);
        c->labels[row] = !c->is_core[row] ? NOISE : root == row ? clusters++ : c->labels[root];
    }
    r.subset = &l->borders;
    return clusters && l->borders.count ? request_run(c->job, &r, attach_row, l) : ACCEL_OK;
}

accel_status cluster_sparse_rows(const row_clustering *c, arena *memory)
{
    const accel_dbscan_options *o = c->options;
    if (o->metric != ACCEL_COSINE && (o->eps < 1e-140 || o->eps > 1e150))
        return job_fail(c->job, ACCEL_UNSUPPORTED,
                        "eps is under 1e-140 or over 1e150, and X is sparse");
    linking l = {c,
                 arena_alloc(memory, c->X->rows, sizeof *l.parents),
                 {.queries = arena_alloc(memory, c->X->rows, sizeof(int32_t))}};
    TRY(job_check_memory(c->job, memory));
    for (int32_t row = 0; row < c->X->rows; row++)
        atomic_init(&l.parents[row], row);
    accel_index *index;
    TRY(index_create(c->job, c->X,
                     &(accel_index_options){.metric = o->metric, .borrow = true, .p = o->p},
                     &index));
    const accel_status status = search_twice(&l, index);
    index_destroy(index);
    return status;
}
