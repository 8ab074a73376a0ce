/* Builds and destroys a neighbour index, with what it needs to skip rows that tie. */
#include "libaccel/algorithms/neighbors/neighbors.h"

#include "libaccel/algorithms/neighbors/shuffled_rows.h"
#include "libaccel/algorithms/neighbors/weighted_tree.h"
#include "libaccel/core/sparse.h"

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
    return table_rows_equal(&index->X, order[position], order[other]);
}

static bool mark_identical(const accel_index *index, kd_node n)
{
    const kd_tree *t = &index->tree;
    const int64_t first = (int64_t)n.first * PANEL;
    bool identical;
    if (node_is_leaf(n)) {
        const float *box = tree_box(t, n);
        identical = box[0] == box[t->columns];
        for (int64_t at = first + 1; identical && at < min(first + PANEL, t->rows); at++)
            identical = same_row(index, first, at);
    } else {
        const bool left = mark_identical(index, node_left(n));
        const bool right = mark_identical(index, node_right(n));
        identical = left && right && same_row(index, first, (int64_t)node_right(n).first * PANEL);
    }
    return index->identical[node_index(n)] = identical;
}

static void order_by_rank(sort_item *items, int64_t count, kd_node n)
{
    if (node_is_leaf(n))
        return;
    const int64_t left = (int64_t)(node_left(n).end - n.first) * PANEL;
    select_rank(items, count, left);
    order_by_rank(items, left, node_left(n));
    order_by_rank(items + left, count - left, node_right(n));
}

/* A search reads only the first leaves of a subtree of identical rows, so this moves the rows that
 * win ties there. Their order changes no coordinate or box. */
static accel_status scramble_identical(job *j, const accel_index *index, kd_node n)
{
    if (node_is_leaf(n))
        return ACCEL_OK;
    if (!index->identical[node_index(n)]) {
        TRY(scramble_identical(j, index, node_left(n)));
        return scramble_identical(j, index, node_right(n));
    }
    const int64_t first = (int64_t)n.first * PANEL;
    const int64_t count = min((int64_t)n.end * PANEL, index->tree.rows) - first;
    int32_t *order = index->tree.order + first;
    arena memory = {0};
    sort_item *items = arena_alloc(&memory, count, sizeof *items);
    TRY(job_check_memory(j, &memory));
    for (int64_t i = 0; i < count; i++)
        items[i] = sort_item_make(tie_rank(true, order[i]), order[i]);
    order_by_rank(items, count, n);
    for (int64_t i = 0; i < count; i++)
        order[i] = sort_item_index(items[i]);
    arena_release(&memory);
    return job_check_cancel(j);
}

static uint32_t mark_lowest_ranks(const accel_index *index, kd_node n)
{
    const kd_tree *t = &index->tree;
    int64_t lowest = UINT32_MAX;
    if (node_is_leaf(n))
        for (panel_mask lanes = tree_lanes(t, n.first); lanes;) {
            const int32_t row = t->order[(int64_t)n.first * PANEL + take_lane(&lanes)];
            lowest = min(lowest, tie_rank(index->scramble_ties, row));
        }
    else
        lowest =
            min(mark_lowest_ranks(index, node_left(n)), mark_lowest_ranks(index, node_right(n)));
    return index->lowest_ranks[node_index(n)] = (uint32_t)lowest;
}

typedef struct {
    const table *X;
    _Atomic bool whole;
} wholeness;

static void check_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    wholeness *w = work;
    for (int64_t row = begin; row < end && w->whole; row++)
        if (!table_row_is_whole(w->X, row))
            w->whole = false;
}

/* Sets `lowest_ranks`, if all reduced distances are integers. A projection's bounds are too loose
 * to tell a tie from a win. */
static accel_status prepare_for_ties(accel_index *index, job *j)
{
    const table *X = &index->X;
    if (metric_is_angular(&index->metric) || index->metric.norm == NORM_LP ||
        index->tree.projection.count || !table_row_is_whole(X, 0))
        return ACCEL_OK;
    wholeness w = {X, true};
    TRY(job_parallel(j, X->rows, 4 * step_for_cost(X->columns), check_rows, &w));
    if (!w.whole)
        return ACCEL_OK;
    index->lowest_ranks =
        arena_alloc(&index->memory, 2 * (int64_t)index->tree.leaves, sizeof(uint32_t));
    TRY(job_check_memory(j, &index->memory));
    (void)mark_lowest_ranks(index, tree_root(&index->tree));
    return ACCEL_OK;
}

static accel_status make_lazy(accel_index *index, job *j, const accel_index_options *options)
{
    index->lazy_state = arena_alloc(&index->memory, 1, sizeof *index->lazy_state);
    TRY(job_check_memory(j, &index->memory));
    *index->lazy_state = (lazy_state){.options = *options};
    accel_index_options *later = &index->lazy_state->options;
    later->borrow = true;
    later->lazy = false;
    later->tree = NULL;
    later->weights = index->weights;
    return options->tree ? binary_tree_check(j, options->tree, options->metric) : ACCEL_OK;
}

static accel_status copy_table(job *j, arena *memory, table *X)
{
    if (X->row_starts)
        return table_copy_csr(j, memory, X);
    copying c = {X, arena_alloc(memory, X->rows, row_size(X))};
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, X->rows, 4 * step_for_cost(X->columns), copy_rows, &c));
    X->data = c.to;
    X->row_bytes = (int64_t)row_size(X);
    return ACCEL_OK;
}

/* Only densities use the weights, so only they refuse bad ones. */
static accel_status copy_weights(accel_index *index, job *j, const double *weights)
{
    double *copy = arena_alloc(&index->memory, index->X.rows, sizeof *copy), total = 0;
    TRY(job_check_memory(j, &index->memory));
    for (int64_t row = 0; row < index->X.rows; row++) {
        total += copy[row] = weights[row];
        index->has_unusable_weights |= weights[row] < 0;
    }
    index->has_unusable_weights |= !(total > 0 && total < INFINITY);
    index->weights = copy;
    return ACCEL_OK;
}

static accel_status build(accel_index *index, job *j, const accel_index_options *options)
{
    table *X = &index->X;
    TRY(metric_check(j, X, options->metric, options->p));
    index->metric = metric_define(X, options->metric, options->p);
    if (options->tree && !index_has_dense_rows(index))
        return job_reject(j, "a tree needs dense rows, and cannot hold precomputed distances");
    if (!options->borrow)
        TRY(copy_table(j, &index->memory, X));
    if (options->weights)
        TRY(copy_weights(index, j, options->weights));
    if (options->metric == ACCEL_PRECOMPUTED)
        return ACCEL_OK;
    if (X->row_starts)
        TRY(sparse_metric_check(j, &index->metric, X));
    if (options->tree)
        index->user_tree = *options->tree;
    if (options->lazy)
        return make_lazy(index, j, options);
    if (X->row_starts)
        return inverted_index_build(&index->inverted, j, &index->memory, &index->metric,
                                    index->scramble_ties);
    TRY(metric_create(&index->metric, j, &index->memory, X, options->metric, options->p));
    TRY(tree_build(&index->tree, j, &index->memory, &index->metric, NULL));
    index->identical = arena_alloc(&index->memory, 2 * (int64_t)index->tree.leaves, sizeof(bool));
    index->float64_tree = arena_alloc_zeroed(&index->memory, 1, sizeof *index->float64_tree);
    index->weighted_tree = arena_alloc_zeroed(&index->memory, 1, sizeof *index->weighted_tree);
    index->shuffled_rows = arena_alloc_zeroed(&index->memory, 1, sizeof *index->shuffled_rows);
    index->list_length = arena_alloc_zeroed(&index->memory, 1, sizeof *index->list_length);
    TRY(job_check_memory(j, &index->memory));
    (void)mark_identical(index, tree_root(&index->tree));
    if (index->scramble_ties)
        TRY(scramble_identical(j, index, tree_root(&index->tree)));
    TRY(prepare_for_ties(index, j));
    return options->tree ? index_export_tree(j, index, options->tree) : ACCEL_OK;
}

accel_status index_create(job *j, const table *X, const accel_index_options *options,
                          accel_index **out)
{
    if (!out)
        return job_reject(j, "index is null");
    if (options->ties != ACCEL_TIES_BY_ROW && options->ties != ACCEL_TIES_SCRAMBLED)
        return job_reject(j, "ties is unknown: %d", (int)options->ties);
    arena memory = {0};
    accel_index *index = arena_alloc(&memory, 1, sizeof *index);
    TRY(job_check_memory(j, &memory));
    *index = (accel_index){
        .memory = memory, .X = *X, .scramble_ties = options->ties == ACCEL_TIES_SCRAMBLED};
    const accel_status status = build(index, j, options);
    if (status == ACCEL_OK)
        *out = index;
    else
        index_destroy(index);
    return status;
}

void index_destroy(accel_index *index)
{
    if (index->lazy_state && index->lazy_state->built)
        index_destroy(index->lazy_state->built);
    owned_tree *float64_tree = index->float64_tree ? *index->float64_tree : NULL;
    if (float64_tree)
        arena_release(&float64_tree->memory);
    weighted_tree *weighted = index->weighted_tree ? *index->weighted_tree : NULL;
    if (weighted)
        arena_release(&weighted->memory);
    shuffled_rows *shuffled = index->shuffled_rows ? *index->shuffled_rows : NULL;
    if (shuffled)
        arena_release(&shuffled->memory);
    arena_release(&index->memory);
}
