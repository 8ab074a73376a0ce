#include "libaccel/neighbors/neighbors.h"

#include <string.h>

static size_t row_size(const table *X)
{
    return (size_t)X->columns * type_bytes(X->type);
}

typedef struct {
    const table *from;
    char *to;
} copying;

static void copy_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const copying *c = work;
    for (int64_t row = begin; row < end; row++)
        memcpy(c->to + (size_t)row * row_size(c->from), table_row(c->from, row), row_size(c->from));
}

static bool same_row(const accel_index *index, int64_t position, int64_t other)
{
    const int32_t *order = index->tree.order;
    return memcmp(table_row(&index->X, order[position]), table_row(&index->X, order[other]),
                  row_size(&index->X)) == 0;
}

static bool mark_repeats(const accel_index *index, node n)
{
    const tree *t = &index->tree;
    const int64_t first = (int64_t)n.first * PANEL;
    bool repeats;
    if (node_is_leaf(n)) {
        const float *box = tree_box(t, n);
        repeats = box[0] == box[t->columns];
        for (int64_t at = first + 1; repeats && at < least(first + PANEL, t->rows); at++)
            repeats = same_row(index, first, at);
    } else {
        const bool left = mark_repeats(index, node_left(n));
        const bool right = mark_repeats(index, node_right(n));
        repeats = left && right && same_row(index, first, (int64_t)node_right(n).first * PANEL);
    }
    return index->repeats[node_index(n)] = repeats;
}

static accel_status build(accel_index *index, job *j, bool borrow, accel_metric kind, double p)
{
    table *X = &index->X;
    if (!borrow) {
        copying c = {X, arena_take(&index->memory, X->rows, row_size(X))};
        TRY(job_check_memory(j, &index->memory));
        TRY(job_parallel(j, X->rows, 4 * step_for_cost(X->columns), copy_rows, &c));
        X->data = c.to;
        X->row_bytes = (int64_t)row_size(X);
    }
    TRY(metric_create(&index->metric, j, &index->memory, X, kind, p));
    TRY(tree_build(&index->tree, j, &index->memory, &index->metric, NULL));
    index->repeats = arena_take(&index->memory, 2 * (int64_t)index->tree.leaves, sizeof(bool));
    TRY(job_check_memory(j, &index->memory));
    (void)mark_repeats(index, tree_root(&index->tree));
    return ACCEL_OK;
}

accel_status index_create(job *j, const table *X, bool borrow, accel_metric kind, double p,
                          accel_index **out)
{
    if (!out)
        return job_reject(j, "index is null");
    arena memory = {0};
    accel_index *index = arena_take(&memory, 1, sizeof *index);
    TRY(job_check_memory(j, &memory));
    *index = (accel_index){.memory = memory, .X = *X};
    const accel_status status = build(index, j, borrow, kind, p);
    if (status == ACCEL_OK)
        *out = index;
    else
        index_destroy(index);
    return status;
}

void index_destroy(accel_index *index)
{
    arena_release(&index->memory);
}
