/* Writes an index's tree in the layout of scikit-learn's KDTree or BallTree, with float64
 * bounds. */
#include "libaccel/algorithms/neighbors/neighbors.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

accel_status binary_tree_check(job *j, const accel_binary_tree *b, accel_metric kind)
{
    if (!b->order || !b->nodes || !b->bounds)
        return job_reject(j, "the order, nodes or bounds of tree are null");
    if (b->node_count < 1 || b->node_count > UINT32_MAX)
        return job_reject(j, "tree cannot have %" PRId64 " nodes", b->node_count);
    if (kind == ACCEL_COSINE)
        return job_reject(j, "cosine distances have no tree");
    if (kind == ACCEL_HAVERSINE && !b->balls)
        return job_reject(j, "a tree for haversine distances needs balls");
    return ACCEL_OK;
}

table binary_tree_bounds(const accel_binary_tree *b, int64_t columns)
{
    return (table){.data = (const char *)b->bounds,
                   .type = ACCEL_FLOAT64,
                   .rows = b->balls ? b->node_count : 2 * b->node_count,
                   .columns = columns,
                   .row_bytes = columns * (int64_t)sizeof(double)};
}

typedef struct {
    const accel_binary_tree *tree;
    const metric *rows;
    metric bounds;
    const int32_t *order;
    int64_t columns;
    int64_t first_node; /* of the level that is being bounded */
} tree_export;

static double value_at(const tree_export *e, int64_t position, int64_t column)
{
    return load_value(table_row(e->rows->X, e->tree->order[position]), e->rows->X->type, column);
}

/* The index leaves the rows of one of its leaves in no order, so these few are sorted here. */
static void sort_by_widest_column(const tree_export *e, int64_t start, int64_t end)
{
    int64_t *order = e->tree->order, widest = 0;
    double largest = -1;
    for (int64_t c = 0; c < e->columns; c++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t at = start; at < end; at++) {
            low = fmin(low, value_at(e, at, c));
            high = fmax(high, value_at(e, at, c));
        }
        widest = high - low > largest ? c : widest;
        largest = fmax(largest, high - low);
    }
    for (int64_t i = start + 1; i < end; i++) {
        const int64_t moved = order[i];
        const double value = value_at(e, i, widest);
        int64_t at = i;
        for (; at > start && value < value_at(e, at - 1, widest); at--)
            order[at] = order[at - 1];
        order[at] = moved;
    }
}

/* Follows the index's own split where that leaves a row for each of the `leaves` below. */
static void set_ranges(const tree_export *e, int64_t i, int64_t start, int64_t end, int64_t leaves)
{
    e->tree->nodes[i] = (accel_binary_tree_node){start, end, leaves == 1, 0};
    if (leaves == 1)
        return;
    int64_t middle = (start / PANEL + divide_up(end, PANEL)) / 2 * PANEL;
    if (min(middle - start, end - middle) < leaves / 2) {
        middle = (start + end) / 2;
        if (end - start <= 2 * PANEL)
            sort_by_widest_column(e, start, end);
    }
    set_ranges(e, 2 * i + 1, start, middle, leaves / 2);
    set_ranges(e, 2 * i + 2, middle, end, leaves / 2);
}

static void copy_order(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tree_export *e = work;
    for (int64_t at = begin; at < end; at++)
        e->tree->order[at] = e->order[at];
}

/* A ball's centre, or a box's lowest values. */
static double *lows_of(const tree_export *e, int64_t i)
{
    return e->tree->bounds + i * e->columns;
}

static double *highs_of(const tree_export *e, int64_t i)
{
    return lows_of(e, e->tree->node_count + i);
}

static double distance_from_bound(const tree_export *e, int64_t bound, const metric *m, int64_t row)
{
    return metric_distance(m, metric_reduced(&e->bounds, bound, m, row, 1, INFINITY));
}

static double half_diagonal(const tree_export *e, int64_t i)
{
    return 0.5 * distance_from_bound(e, i, &e->bounds, e->tree->node_count + i);
}

static void bound_by_box(const tree_export *e, int64_t i)
{
    const table *X = e->rows->X;
    const int64_t *rows = e->tree->order + e->tree->nodes[i].start;
    const int64_t count = e->tree->nodes[i].end - e->tree->nodes[i].start;
    for (int64_t c = 0; c < e->columns; c++) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t at = 0; at < count; at++) {
            const double value = load_value(table_row(X, rows[at]), X->type, c);
            low = low < value ? low : value;
            high = high > value ? high : value;
        }
        lows_of(e, i)[c] = low;
        highs_of(e, i)[c] = high;
    }
    e->tree->nodes[i].radius = half_diagonal(e, i);
}

/* For averaging: moves a longitude by a full turn, if the date line lies between it and `other`. */
static double unwrap_longitude(const tree_export *e, int64_t column, double value, double other)
{
    const bool wraps =
        e->rows->kind == ACCEL_HAVERSINE && column == 1 && fabs(value - other) > M_PI;
    return wraps && fabs(value - other) < 3 * M_PI ? value - copysign(2 * M_PI, value - other)
                                                   : value;
}

static double farthest_in_leaf(const tree_export *e, int64_t i, const accel_binary_tree_node *leaf)
{
    double largest = 0;
    for (int64_t at = leaf->start; at < leaf->end; at++) {
        const double reduced =
            metric_reduced(&e->bounds, i, e->rows, e->tree->order[at], 1, INFINITY);
        largest = reduced > largest ? reduced : largest;
    }
    return metric_distance(e->rows, largest);
}

static void bound_by_ball(const tree_export *e, int64_t i)
{
    accel_binary_tree_node *n = &e->tree->nodes[i];
    const double share = 1 / (double)(n->end - n->start);
    double *centre = memset(lows_of(e, i), 0, (size_t)e->columns * sizeof(double));
    for (int64_t at = n->start; at < n->end; at++)
        for (int64_t c = 0; c < e->columns; c++)
            centre[c] +=
                share * unwrap_longitude(e, c, value_at(e, at, c), value_at(e, n->start, c));
    n->radius = farthest_in_leaf(e, i, n);
}

static void bound_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tree_export *e = work;
    const table *X = e->rows->X;
    for (int64_t i = e->first_node + begin; i < e->first_node + end; i++) {
        const accel_binary_tree_node n = e->tree->nodes[i];
        for (int64_t at = n.start; at < n.end; at++)
            table_prefetch(X, e->order[min(at + n.end - n.start, X->rows - 1)]);
        (e->tree->balls ? bound_by_ball : bound_by_box)(e, i);
    }
}

static void merge_children(const tree_export *e, int64_t i)
{
    const accel_binary_tree_node *nodes = e->tree->nodes;
    const int64_t left = 2 * i + 1, right = left + 1;
    const double share =
        (double)(nodes[left].end - nodes[i].start) / (double)(nodes[i].end - nodes[i].start);
    for (int64_t c = 0; c < e->columns; c++) {
        const double a = lows_of(e, left)[c], b = lows_of(e, right)[c];
        lows_of(e, i)[c] = e->tree->balls ? share * a + (1 - share) * unwrap_longitude(e, c, b, a)
                           : a < b        ? a
                                          : b;
    }
    for (int64_t c = 0; !e->tree->balls && c < e->columns; c++) {
        const double a = highs_of(e, left)[c], b = highs_of(e, right)[c];
        highs_of(e, i)[c] = a > b ? a : b;
    }
}

/* The larger of `farthest` and the distance from node i's centre to any row of node `below`. It
 * skips a child whose ball cannot reach that far, with a margin for rounding. */
static double farthest_row(const tree_export *e, int64_t i, int64_t below, double farthest)
{
    const accel_binary_tree_node *nodes = e->tree->nodes;
    if (nodes[below].is_leaf)
        return fmax(farthest, farthest_in_leaf(e, i, &nodes[below]));
    double reaches[2];
    for (int side = 0; side < 2; side++) {
        const int64_t child = 2 * below + 1 + side;
        const double reach = distance_from_bound(e, i, &e->bounds, child) + nodes[child].radius;
        reaches[side] = (reach + 2 * e->rows->underflow) * (1 + 0x1p-24);
    }
    for (int turn = 0; turn < 2; turn++) {
        const int side = turn ^ (reaches[1] > reaches[0]);
        if (!(reaches[side] <= farthest))
            farthest = farthest_row(e, i, 2 * below + 1 + side, farthest);
    }
    return farthest;
}

static void bound_inner_nodes(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const tree_export *e = work;
    const accel_binary_tree *b = e->tree;
    for (int64_t i = e->first_node + begin; i < e->first_node + end; i++) {
        merge_children(e, i);
        b->nodes[i].radius = b->balls ? farthest_row(e, i, i, 0) : half_diagonal(e, i);
    }
}

accel_status index_export_tree(job *j, const accel_index *index, const accel_binary_tree *b)
{
    const metric *m = &index->metric;
    const int64_t rows = index->X.rows, columns = index->X.columns;
    TRY(binary_tree_check(j, b, m->kind));
    if (b->node_count & (b->node_count + 1) || b->node_count >= 2 * rows)
        return job_reject(j,
                          "tree has %" PRId64 " nodes; that must be 1 less than a power of two, "
                          "and under twice the %" PRId64 " rows",
                          b->node_count, rows);
    const table bounds = binary_tree_bounds(b, columns);
    const int64_t leaves = b->node_count / 2 + 1;
    tree_export e = {
        b, m, metric_define(&bounds, m->kind, m->power), index->tree.order, columns, leaves - 1};
    TRY(job_parallel(j, rows, step_for_cost(0) * 8, copy_order, &e));
    set_ranges(&e, 0, 0, rows, leaves);
    TRY(job_parallel(j, leaves, step_for_cost(rows / leaves * (columns + 4)), bound_leaves, &e));
    for (int64_t count = leaves / 2; count > 0; count /= 2) {
        const int64_t distances = b->balls ? rows / count : 4;
        e.first_node = count - 1;
        TRY(job_parallel(j, count, step_for_cost(distances * (columns + 4)), bound_inner_nodes,
                         &e));
    }
    return ACCEL_OK;
}

/* Threads that come at once each make a tree, and the first one's is kept. */
accel_status index_float64_tree(job *j, const accel_index *index, const accel_binary_tree **b)
{
    *b = &index->user_tree;
    if (index->user_tree.node_count)
        return ACCEL_OK;
    owned_tree *kept = *index->float64_tree;
    if (!kept) {
        accel_binary_tree made = {.size = sizeof made, .node_count = 1};
        while (made.node_count + 1 < 2 * (int64_t)index->tree.leaves)
            made.node_count = 2 * made.node_count + 1;
        arena memory = {0};
        owned_tree *own = arena_alloc(&memory, 1, sizeof *own);
        made.order = arena_alloc(&memory, index->X.rows, sizeof *made.order);
        made.nodes = arena_alloc(&memory, made.node_count, sizeof *made.nodes);
        made.bounds =
            arena_alloc(&memory, 2 * made.node_count, (size_t)index->X.columns * sizeof(double));
        accel_status status = job_check_memory(j, &memory);
        if (status == ACCEL_OK)
            status = index_export_tree(j, index, &made);
        if (status == ACCEL_OK)
            *own = (owned_tree){memory, made};
        if (status == ACCEL_OK && atomic_compare_exchange_strong(index->float64_tree, &kept, own))
            kept = own;
        else
            arena_release(&memory);
        TRY(status);
    }
    *b = &kept->tree;
    return ACCEL_OK;
}
