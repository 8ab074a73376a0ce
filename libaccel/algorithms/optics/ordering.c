/* Visits the rows in the cluster ordering: always the one whose reachability is least, and of those
 * the lowest row. Each visit lowers the reachabilities of the rows that are still waiting.
 *
 * The k-d tree's nodes are also the priority queue, since each knows its next row. A visit skips
 * the nodes whose greatest reachability it cannot lower. Input with no points has the same nodes,
 * over its rows in their own order, but a visit reads a whole row of distances. */
#include "libaccel/algorithms/neighbors/core_distances.h"
#include "libaccel/algorithms/optics/optics.h"
#include "libaccel/spatial/distance_rows.h"
#include "libaccel/spatial/point_panels.h"

#include <inttypes.h>

/* What a node's waiting rows have. */
typedef struct {
    double least, greatest; /* reachabilities */
    double limit;           /* the greatest */
    int32_t row, position;  /* the next to visit */
} waiting_rows;

static const waiting_rows none_waiting = {INFINITY, -1, -1, INT32_MAX, -1};

typedef struct {
    job *job;
    const metric *metric;
    const accel_optics_graph *graph;
    int64_t rows;
    const int32_t *order;
    point_panels points;
    distance_rows distances;
    double max_eps, max_reduced;
    /* By position, and negative unless the row is waiting. No sum over a row's limit can lower its
     * reachability. */
    double *reachabilities, *limits;
    double *predecessors; /* by position; rows, as the kernel blends them */
    waiting_rows *nodes;
    /* The row that is being visited. */
    int32_t row;
    const double *point;
    reachability_offer offer;
    double least_offered;
} ordering;

/* scikit-learn rounds distances to 15 decimal places, so that more of those that should tie do. */
static double rounded(double distance)
{
    return rint(distance * REACHABILITY_SCALE) / REACHABILITY_SCALE;
}

static void summarize(const ordering *o, kd_node n)
{
    waiting_rows w = none_waiting;
    if (node_is_leaf(n)) {
        const int32_t first = n.first * PANEL;
        const double *reachabilities = o->reachabilities + first;
        double extremes[3];
        for (panel_mask least = o->job->kernels->points->find_extremes(reachabilities,
                                                                       o->limits + first, extremes);
             least;) {
            const int32_t at = first + take_lane(&least);
            if (o->order[at] < w.row)
                w = (waiting_rows){extremes[0], extremes[1], extremes[2], o->order[at], at};
        }
    } else {
        const waiting_rows *left = &o->nodes[node_index(node_left(n))],
                           *right = &o->nodes[node_index(node_right(n))];
        w = left->least < right->least || (left->least == right->least && left->row < right->row)
                ? *left
                : *right;
        w.greatest = greater_of(left->greatest, right->greatest);
        w.limit = greater_of(left->limit, right->limit);
    }
    o->nodes[node_index(n)] = w;
}

static void summarize_all(const ordering *o, kd_node n)
{
    if (!node_is_leaf(n)) {
        summarize_all(o, node_left(n));
        summarize_all(o, node_right(n));
    }
    summarize(o, n);
}

/* Summarizes the nodes that hold a position, from its leaf up. */
static void summarize_path(const ordering *o, kd_node n, int64_t position)
{
    if (!node_is_leaf(n))
        summarize_path(o, position / PANEL < node_left(n).end ? node_left(n) : node_right(n),
                       position);
    summarize(o, n);
}

static kd_node root_of(const ordering *o)
{
    return (kd_node){0, (int32_t)divide_up(o->rows, PANEL)};
}

/* Returns whether a reduced distance from the visited row lowers a position's reachability. */
static bool offer(const ordering *o, int64_t position, double reduced)
{
    const double reachability =
        rounded(greater_of(metric_distance(o->metric, reduced), o->offer.core));
    if (reduced > o->max_reduced || reachability >= o->reachabilities[position])
        return false;
    o->reachabilities[position] = reachability;
    o->predecessors[position] = o->row;
    return true;
}

/* Returns whether it may have changed anything. */
static bool update_leaf(const ordering *o, int64_t leaf)
{
    const point_panels *p = &o->points;
    const point_panel_kernels *kernels = o->job->kernels->points;
    const int64_t first = leaf * PANEL;
    double sums[PANEL];
    const panel_mask lanes = kernels->sum_point(p->norm, point_panel(p, leaf), p->columns, o->point,
                                                PANEL, o->limits + first, sums);
    if (lanes && p->has_exact_sums)
        kernels->lower_reachabilities(&o->offer, sums, o->reachabilities + first,
                                      o->predecessors + first, o->limits + first);
    for (panel_mask left = p->has_exact_sums ? 0 : lanes; left;) {
        const int64_t at = first + take_lane(&left);
        if (o->reachabilities[at] > o->least_offered &&
            offer(o, at, point_reduced(p, o->metric, o->row, at, 0)))
            o->limits[at] = point_limit(p, lesser_of(o->reachabilities[at], o->max_eps));
    }
    return lanes;
}

/* In many columns, the box of a small node costs more than it skips. */
static bool box_is_worth_testing(const ordering *o, kd_node n)
{
    return 2 * (n.end - n.first) >= min(o->points.columns, 16);
}

static bool update_node(const ordering *o, kd_node n)
{
    const waiting_rows *w = &o->nodes[node_index(n)];
    if (w->greatest <= o->least_offered ||
        (box_is_worth_testing(o, n) &&
         point_box_sum(&o->points, n, o->point, PANEL, false) > w->limit))
        return false;
    bool changed = node_is_leaf(n) ? update_leaf(o, n.first) : update_node(o, node_left(n));
    if (!node_is_leaf(n))
        changed |= update_node(o, node_right(n));
    if (changed)
        summarize(o, n);
    return changed;
}

static void update_from_row(const ordering *o)
{
    const distance_row r = distance_rows_read(&o->distances, o->row, 0);
    int64_t changed = -1; /* a position in the last leaf that has changed */
    for (int64_t i = 0; i < r.count; i++) {
        const int32_t other = distance_row_index(r, i);
        const double least = greater_of(r.values[i] * (1 - 2 * ESTIMATE_ERROR), o->least_offered);
        if ((least >= o->reachabilities[other]) | (least > o->max_eps) ||
            !offer(o, other, distance_rows_reduced(&o->distances, o->row, other, r.values[i])))
            continue;
        if (changed >= 0 && changed / PANEL != other / PANEL)
            summarize_path(o, root_of(o), changed);
        changed = other;
    }
    if (changed >= 0)
        summarize_path(o, root_of(o), changed);
}

static accel_status visit_rows(ordering *o)
{
    const accel_optics_graph *g = o->graph;
    const kd_node root = root_of(o);
    summarize_all(o, root);
    for (int64_t step = 0; step < o->rows; step++) {
        TRY(job_check_cancel(o->job));
        const waiting_rows next = o->nodes[node_index(root)];
        g->ordering[step] = o->row = next.row;
        g->reachability[o->row] = next.least;
        g->predecessor[o->row] = (int64_t)o->predecessors[next.position];
        o->reachabilities[next.position] = o->limits[next.position] = -1;
        summarize_path(o, root, next.position);
        o->offer.row = o->row;
        o->offer.core = g->core_distances[o->row];
        o->least_offered = rounded(o->offer.core);
        if (isinf(o->offer.core))
            continue;
        if (!metric_has_points(o->metric)) {
            update_from_row(o);
        } else if (step == 0 || !table_rows_equal(o->metric->X, o->row, g->ordering[step - 1])) {
            o->point = point_at(&o->points, next.position);
            o->offer.core_limit = point_limit(&o->points, o->offer.core);
            (void)update_node(o, root);
        }
    }
    return ACCEL_OK;
}

static accel_status order_rows(ordering *o, arena *memory, const accel_index *index,
                               int64_t min_samples)
{
    job *j = o->job;
    const int64_t padded = round_up(o->rows, PANEL);
    o->reachabilities = arena_alloc(memory, padded, sizeof(double));
    o->limits = arena_alloc(memory, padded, sizeof(double));
    o->predecessors = arena_alloc(memory, padded, sizeof(double));
    o->nodes = arena_alloc(memory, 2 * padded / PANEL, sizeof *o->nodes);
    double limit = INFINITY;
    if (metric_has_points(o->metric)) {
        o->order = index->tree.order;
        TRY(point_panels_create(&o->points, j, memory, o->metric, o->order, o->rows));
        TRY(point_panels_add_boxes(&o->points, j, memory));
        limit = o->points.has_exact_sums ? o->max_reduced : point_limit(&o->points, o->max_eps);
        o->offer.takes_roots = o->points.norm == NORM_L2;
    } else {
        int32_t *order = arena_alloc(memory, o->rows, sizeof *order);
        TRY(distance_rows_create(&o->distances, j, memory, o->metric));
        for (int32_t row = 0; row < o->rows; row++)
            order[row] = row;
        o->order = order;
    }
    double *cores = o->graph->core_distances;
    TRY(find_core_distances(j, index, min_samples, cores, 0, NULL, NULL));
    for (int64_t row = 0; row < o->rows; row++)
        cores[row] = cores[row] > o->max_eps ? INFINITY : rounded(cores[row]);
    for (int64_t at = 0; at < padded; at++) {
        o->reachabilities[at] = at < o->rows ? INFINITY : -1;
        o->limits[at] = at < o->rows ? limit : -1;
        o->predecessors[at] = -1;
    }
    return visit_rows(o);
}

accel_status optics_order(job *j, const table *X, const accel_optics_options *options,
                          const accel_optics_graph *graph)
{
    if (options->min_samples < 2)
        return job_reject(j, "min_samples must be at least 2, not %" PRId64, options->min_samples);
    if (!(options->max_eps >= 0))
        return job_reject(j, "max_eps must be at least 0, not %g", options->max_eps);
    accel_index *index;
    TRY(core_index_create(j, X, options->metric, options->p, options->min_samples, &index));
    ordering o = {.job = j,
                  .metric = &index->metric,
                  .graph = graph,
                  .rows = X->rows,
                  .max_eps = options->max_eps};
    o.max_reduced = metric_reduce(o.metric, o.max_eps);
    arena memory = {0};
    const accel_status status = order_rows(&o, &memory, index, options->min_samples);
    arena_release(&memory);
    index_destroy(index);
    return status;
}
