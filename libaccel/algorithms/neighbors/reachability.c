/* Each visit to a row lowers the reachabilities of the rows that are still waiting.
 *
 * The k-d tree's nodes are also the priority queue, since each knows its next row. A visit skips
 * the nodes whose greatest reachability it cannot lower. It *defers* those that are far off, until
 * the least reachability has risen to their distance, by when most have no waiting row left.
 *
 * Input with no points has the same nodes, over its rows in their own order, but a visit reads a
 * whole row of distances. */
#include "libaccel/algorithms/neighbors/reachability.h"

#include "libaccel/core/frontier.h"
#include "libaccel/spatial/distance_rows.h"
#include "libaccel/spatial/point_panels.h"

/* A visit defers the nodes beyond this many times the least reachability. */
#define REACH_FACTOR 2.5

/* What a node's waiting rows have. */
typedef struct {
    double least, greatest; /* reachabilities; the greatest is of those over their floors */
    double limit;           /* the greatest */
    int32_t row, position;  /* the next to visit */
} waiting_rows;

static const waiting_rows none_waiting = {INFINITY, -1, -1, INT32_MAX, -1};

/* How far a row's visit has got. */
typedef struct {
    double reached;  /* it has entered the boxes with sums up to this */
    double deferred; /* the least sum to a box that it has deferred */
    int32_t position;
} visit;

typedef struct {
    job *job;
    const metric *metric;
    reachability_rules rules;
    const accel_optics_graph *graph;
    int64_t rows;
    const int32_t *order;
    point_panels points;
    distance_rows distances;
    double max_reduced;
    /* By position. A reachability and its limit are negative unless the row is waiting. No sum over
     * the limit can equal or lower the reachability. A floor is the least that one can be, and a
     * predecessor is a step of the ordering. */
    double *reachabilities, *limits, *floors, *predecessors;
    waiting_rows *nodes;
    visit *visits;     /* by step */
    frontier deferred; /* steps, by the least reachability that they have yet to offer, negated */
    /* The visit under way. It enters the boxes with sums over `reached`, up to `reach`. */
    int32_t row;
    const double *point;
    reachability_offer offer;
    double useless_up_to; /* it cannot be the predecessor of a row with such a reachability */
    double reached, reach, nearest_deferred;
} ordering;

static void summarize(const ordering *o, kd_node n)
{
    waiting_rows w = none_waiting;
    if (node_is_leaf(n)) {
        const int32_t first = n.first * PANEL;
        const double *reachabilities = o->reachabilities + first;
        double extremes[3];
        for (panel_mask least = o->job->kernels->points->find_extremes(
                 reachabilities, o->floors + first, o->limits + first, extremes);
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

static double reachability_at(const ordering *o, double distance, double floor)
{
    const double value = greater_of(greater_of(distance / o->rules.alpha, o->offer.core), floor);
    return o->rules.is_mutual ? value : rounded_reachability(value);
}

/* As the lower_reachabilities() kernel, for one position and its reduced distance. */
static bool offer(const ordering *o, int64_t position, double reduced)
{
    const double offered =
                     reachability_at(o, metric_distance(o->metric, reduced), o->floors[position]),
                 before = o->reachabilities[position];
    if (reduced > o->max_reduced || offered > before ||
        (offered == before && o->offer.step >= o->predecessors[position]))
        return false;
    o->reachabilities[position] = offered;
    o->predecessors[position] = o->offer.step;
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
        return kernels->lower_reachabilities(&o->offer, sums, o->floors + first,
                                             o->reachabilities + first, o->predecessors + first,
                                             o->limits + first);
    for (panel_mask left = lanes; left;) {
        const int64_t at = first + take_lane(&left);
        if (o->reachabilities[at] > o->useless_up_to &&
            offer(o, at, point_reduced(p, o->metric, o->row, at, 0))) {
            const double distance =
                (o->reachabilities[at] + o->offer.rounding) * o->rules.alpha * REACHABILITY_MARGIN;
            o->limits[at] = point_limit(p, lesser_of(distance, o->rules.max_eps));
        }
    }
    return lanes;
}

/* In many columns, the box of a small node costs more than it skips. */
static bool box_is_worth_testing(const ordering *o, kd_node n)
{
    return 2 * (n.end - n.first) >= min(o->points.columns, 16);
}

/* `sum` is that to the last box that was tested on the way to the node. */
static bool update_node(ordering *o, kd_node n, double sum)
{
    const waiting_rows *w = &o->nodes[node_index(n)];
    if (w->greatest <= o->useless_up_to)
        return false;
    if (box_is_worth_testing(o, n))
        sum = point_box_sum(&o->points, n, o->point, PANEL, false);
    if (sum > w->limit)
        return false;
    if (sum > o->reach) {
        o->nearest_deferred = lesser_of(o->nearest_deferred, sum);
        return false;
    }
    bool changed = node_is_leaf(n) ? sum > o->reached && update_leaf(o, n.first)
                                   : update_node(o, node_left(n), sum);
    if (!node_is_leaf(n))
        changed |= update_node(o, node_right(n), sum);
    if (changed)
        summarize(o, n);
    return changed;
}

static void update_from_row(const ordering *o)
{
    const distance_row r = distance_rows_read(&o->distances, o->row, 0);
    const double per_alpha = 1 / o->rules.alpha;
    int64_t changed = -1; /* a position in the last leaf that has changed */
    for (int64_t i = 0; i < r.count; i++) {
        const int32_t other = distance_row_index(r, i);
        const double distance = r.values[i] * (1 - 2 * ESTIMATE_ERROR);
        const double least =
            greater_of(greater_of(distance * per_alpha, o->useless_up_to), o->floors[other]);
        if ((least >= o->reachabilities[other]) | (distance > o->rules.max_eps) ||
            !offer(o, other, distance_rows_reduced(&o->distances, o->row, other, r.values[i])))
            continue;
        if (changed >= 0 && changed / PANEL != other / PANEL)
            summarize_path(o, root_of(o), changed);
        changed = other;
    }
    if (changed >= 0)
        summarize_path(o, root_of(o), changed);
}

static void start_offering(ordering *o, int32_t step)
{
    o->row = (int32_t)o->graph->ordering[step];
    o->offer.step = step;
    o->offer.core = o->graph->core_distances[o->row];
    o->useless_up_to = reachability_at(o, 0, 0);
}

/* Offers to the nodes within some multiple of a reachability, and at least to those within
 * `least_reach`, and defers the others. */
static void extend_visit(ordering *o, double reachability, double least_reach)
{
    visit *v = &o->visits[(int32_t)o->offer.step];
    const double distance = REACH_FACTOR * greater_of(reachability, o->offer.core) * o->rules.alpha;
    o->point = point_at(&o->points, v->position);
    o->reached = v->reached;
    o->reach = v->reached = greater_of(point_limit(&o->points, distance), least_reach);
    o->nearest_deferred = INFINITY;
    (void)update_node(o, root_of(o), 0);
    if (o->nearest_deferred == INFINITY)
        return;
    v->deferred = o->nearest_deferred;
    const double least = point_distance_bound(&o->points, v->deferred, false);
    frontier_push(&o->deferred, (int32_t)o->offer.step, -reachability_at(o, least, 0));
}

/* Afterwards, no deferred offer can change which row is next, or its predecessor. */
static accel_status resume_visits(ordering *o)
{
    const waiting_rows *all = &o->nodes[node_index(root_of(o))];
    while (o->deferred.count && -o->deferred.heap[0].gain <= all->least) {
        TRY(job_check_cancel(o->job));
        const double reachability = -o->deferred.heap[0].gain;
        const int32_t step = frontier_pop(&o->deferred);
        start_offering(o, step);
        /* It comes before later visits, so an equal reachability counts too. */
        o->useless_up_to = -INFINITY;
        extend_visit(o, reachability, o->visits[step].deferred);
    }
    return ACCEL_OK;
}

static accel_status visit_rows(ordering *o, const int32_t *originals, bool *has_offered)
{
    const accel_optics_graph *g = o->graph;
    const kd_node root = root_of(o);
    summarize_all(o, root);
    for (int32_t step = 0; step < o->rows; step++) {
        TRY(job_check_cancel(o->job));
        TRY(resume_visits(o));
        const waiting_rows next = o->nodes[node_index(root)];
        const int64_t predecessor = (int64_t)o->predecessors[next.position];
        g->ordering[step] = next.row;
        g->reachability[next.row] = next.least;
        g->predecessor[next.row] = predecessor < 0 ? -1 : g->ordering[predecessor];
        o->reachabilities[next.position] = o->limits[next.position] = -1;
        summarize_path(o, root, next.position);
        /* A copy of a visited row has nothing new to offer. */
        if (isinf(g->core_distances[next.row]) || has_offered[originals[next.row]])
            continue;
        has_offered[originals[next.row]] = true;
        start_offering(o, step);
        if (metric_has_points(o->metric)) {
            o->visits[step] = (visit){.reached = -1, .position = next.position};
            extend_visit(o, next.least < INFINITY ? next.least : 0, 0);
        } else {
            update_from_row(o);
        }
    }
    return ACCEL_OK;
}

static accel_status order_rows(ordering *o, arena *memory, const accel_index *index,
                               const int32_t *originals)
{
    job *j = o->job;
    const int64_t padded = round_up(o->rows, PANEL);
    o->reachabilities = arena_alloc(memory, padded, sizeof(double));
    o->limits = arena_alloc(memory, padded, sizeof(double));
    o->floors = arena_alloc(memory, padded, sizeof(double));
    o->predecessors = arena_alloc(memory, padded, sizeof(double));
    o->nodes = arena_alloc(memory, 2 * padded / PANEL, sizeof *o->nodes);
    bool *has_offered = arena_alloc_zeroed(memory, o->rows, sizeof *has_offered);
    double limit = INFINITY;
    if (metric_has_points(o->metric)) {
        o->order = index->tree.order;
        o->visits = arena_alloc(memory, o->rows, sizeof *o->visits);
        o->deferred.heap = arena_alloc(memory, o->rows, sizeof *o->deferred.heap);
        TRY(point_panels_create(&o->points, j, memory, o->metric, o->order, o->rows));
        TRY(point_panels_add_boxes(&o->points, j, memory));
        limit =
            o->points.has_exact_sums ? o->max_reduced : point_limit(&o->points, o->rules.max_eps);
        o->offer.takes_roots = o->points.norm == NORM_L2;
    } else {
        int32_t *order = arena_alloc(memory, o->rows, sizeof *order);
        TRY(distance_rows_create(&o->distances, j, memory, o->metric));
        for (int32_t row = 0; row < o->rows; row++)
            order[row] = row;
        o->order = order;
    }
    for (int64_t at = 0; at < padded; at++) {
        const bool is_row = at < o->rows;
        o->reachabilities[at] = is_row ? INFINITY : -1;
        o->limits[at] = is_row ? limit : -1;
        o->floors[at] = is_row && o->rules.is_mutual ? o->graph->core_distances[o->order[at]] : 0;
        o->predecessors[at] = -1;
    }
    return visit_rows(o, originals, has_offered);
}

accel_status order_by_reachability(job *j, const accel_index *index, reachability_rules rules,
                                   const int32_t *originals, const accel_optics_graph *graph)
{
    ordering o = {
        .job = j,
        .metric = &index->metric,
        .rules = rules,
        .graph = graph,
        .rows = index->X.rows,
        .max_reduced = metric_reduce(&index->metric, rules.max_eps),
        .offer = {.alpha = rules.alpha, .rounding = rules.is_mutual ? 0 : 1 / REACHABILITY_SCALE}};
    arena memory = {0};
    const accel_status status = order_rows(&o, &memory, index, originals);
    arena_release(&memory);
    return status;
}
