/* Searches the k-d tree for the components' lightest edges, a panel of rows at a time.
 *
 * Weights are compared as sums. A search skips the nodes that lie in the query's own component, and
 * those whose box or least floor is beyond the component's lightest edge so far. The least sum that
 * it meets or skips is the row's lower bound in later rounds. */
#include "libaccel/algorithms/hdbscan/boruvka.h"

enum {
    MIXED = -1,
    /* The leaves that are measured between checks for cancellation. */
    POLLED_LEAVES = 64,
    /* A packet that has offered more edges than this is taken to be meeting ties. */
    FEW_OFFERS = 8 * PANEL
};

struct edge_search {
    const boruvka *state;
    point_panels points;
    double *floors, *labels;           /* by position; a label is a component */
    double *node_floors, *node_labels; /* the least floor; the one label, or MIXED */
    int32_t *node_firsts;              /* the position of the lowest row */
    double *query_panels;              /* one for each thread */
    int64_t stride;
    _Atomic int64_t pairs;
};

typedef struct {
    const edge_search *search;
    labelled_queries queries;
    int32_t positions[PANEL];
    edge lightest[PANEL]; /* that the packet knows each query's component to have */
    int64_t offers;
    int count, worker;
    double shared_label; /* that of all the queries, or NaN */
    int64_t pairs;
    int64_t measured; /* leaves */
    bool stopped;
    point_tile tile;
} packet;

/* No edge of this weight or less has a greater sum. */
static double weight_limit(const boruvka *b, const point_panels *points, double weight)
{
    return point_limit(points, weight * b->alpha);
}

/* A row's *floor* is the sum that its core distance stands for: if that is over a weight's limit,
 * its edges are all heavier. It is lowered a little, since an angle's limit need not be monotonic
 * to the last bit. */
static double core_floor(const boruvka *b, const point_panels *points, int64_t position)
{
    return weight_limit(b, points, b->cores[position]) * (1 - 0x1p-40);
}

static double merge_floors(const edge_search *s, kd_node n)
{
    double floor = INFINITY;
    if (node_is_leaf(n))
        for (int lane = 0; lane < PANEL; lane++)
            floor = lesser_of(floor, s->floors[(int64_t)n.first * PANEL + lane]);
    else
        floor = lesser_of(merge_floors(s, node_left(n)), merge_floors(s, node_right(n)));
    return s->node_floors[node_index(n)] = floor;
}

static int32_t first_of(const edge_search *s, int32_t position, int32_t other)
{
    return s->state->order[other] < s->state->order[position] ? other : position;
}

static int32_t merge_firsts(const edge_search *s, kd_node n)
{
    int32_t first = n.first * PANEL;
    if (node_is_leaf(n))
        for (int lane = 1; lane < point_lanes(&s->points, n.first); lane++)
            first = first_of(s, first, n.first * PANEL + lane);
    else
        first = first_of(s, merge_firsts(s, node_left(n)), merge_firsts(s, node_right(n)));
    return s->node_firsts[node_index(n)] = first;
}

accel_status edge_search_create(const boruvka *b, arena *memory, const metric *m,
                                edge_search **search)
{
    job *j = b->job;
    edge_search *s = *search = arena_alloc(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    s->state = b;
    TRY(point_panels_create(&s->points, j, memory, m, b->order, b->rows));
    const int64_t leaves = s->points.leaves;
    s->floors = arena_alloc(memory, leaves, PANEL * sizeof(double));
    s->labels = arena_alloc(memory, leaves, PANEL * sizeof(double));
    s->node_floors = arena_alloc(memory, 2 * leaves, sizeof(double));
    s->node_labels = arena_alloc(memory, 2 * leaves, sizeof(double));
    s->node_firsts = arena_alloc(memory, 2 * leaves, sizeof *s->node_firsts);
    s->query_panels = arena_alloc_zeroed(memory, job_workers(j, leaves, 1),
                                         (size_t)point_panel_size(&s->points) * sizeof(double));
    TRY(point_panels_add_boxes(&s->points, j, memory));
    for (int64_t at = 0; at < leaves * PANEL; at++)
        s->floors[at] =
            at < b->rows && !b->is_duplicate[at] ? core_floor(b, &s->points, at) : INFINITY;
    (void)merge_floors(s, (kd_node){0, s->points.leaves});
    (void)merge_firsts(s, (kd_node){0, s->points.leaves});
    return ACCEL_OK;
}

static double merge_labels(const edge_search *s, kd_node n)
{
    const boruvka *b = s->state;
    double label;
    if (node_is_leaf(n)) {
        const int64_t first = (int64_t)n.first * PANEL;
        bool same = true;
        for (int64_t at = first; at < first + PANEL; at++) {
            const int32_t component = b->components[min(at, b->rows - 1)];
            s->labels[at] = component;
            same &= component == b->components[first];
        }
        label = same ? b->components[first] : MIXED;
    } else {
        label = merge_labels(s, node_left(n));
        label = merge_labels(s, node_right(n)) == label ? label : MIXED;
    }
    return s->node_labels[node_index(n)] = label;
}

/* Offers a query's edges to some lanes of a leaf, and tightens its component's limits. */
static void offer_lanes(packet *p, int query, int64_t leaf, panel_mask lanes)
{
    const edge_search *s = p->search;
    const boruvka *b = s->state;
    labelled_queries *q = &p->queries;
    const int32_t from = p->positions[query];
    while (lanes) {
        const int lane = take_lane(&lanes);
        const int32_t to = (int32_t)(leaf * PANEL + lane);
        const double sum = p->tile.values[query][lane];
        if (sum > q->limits[query] || b->is_duplicate[to])
            continue;
        const double reduced = point_reduced(&s->points, s->points.metric, b->order[from], to, sum);
        const edge e = edge_between(b, from, to, metric_distance(s->points.metric, reduced));
        p->offers++;
        if (!edge_is_lighter(b, e, p->lightest[query]))
            continue;
        offer_edge(b, e);
        const double limit = weight_limit(b, &s->points, upper_bound_of(b, from));
        for (int i = 0; i < p->count; i++)
            if (q->labels[i] == q->labels[query]) {
                q->limits[i] = lesser_of(q->limits[i], limit);
                p->lightest[i] = e;
            }
    }
}

static panel_mask lanes_in_reach(packet *p, int query, int64_t leaf, bool is_estimated)
{
    const edge_search *s = p->search;
    return first_lanes(point_lanes(&s->points, leaf)) &
           s->state->job->kernels->points->reach_labelled_lanes(
               &p->queries, query, p->tile.values[query], is_estimated ? 1 - 2 * ESTIMATE_ERROR : 1,
               s->floors + leaf * PANEL, s->labels + leaf * PANEL);
}

static void measure_leaf(packet *p, int64_t leaf, panel_mask asked)
{
    const point_panels *points = &p->search->points;
    job *j = p->search->state->job;
    const panel_mask estimated =
        point_tile_sums(points, j, p->queries.panel, asked, leaf, &p->tile);
    p->pairs += count_lanes(asked) * PANEL;
    while (asked) {
        const int query = take_lane(&asked);
        const bool is_estimated = estimated & lane_bit(query);
        panel_mask lanes = lanes_in_reach(p, query, leaf, is_estimated);
        if (lanes && is_estimated) {
            (void)j->kernels->points->sum_point(points->norm, point_panel(points, leaf),
                                                points->columns, p->queries.panel + query, PANEL,
                                                NULL, p->tile.values[query]);
            lanes = lanes_in_reach(p, query, leaf, false);
        }
        if (lanes)
            offer_lanes(p, query, leaf, lanes);
    }
    if (++p->measured % POLLED_LEAVES == 0)
        p->stopped = job_should_stop(j, p->worker);
}

/* Leaves out the queries for which a node can at best tie, and would lose by its rows. Groups that
 * are very far apart would otherwise have all their pairs measured. */
static panel_mask without_lost_ties(packet *p, kd_node n, panel_mask asked)
{
    const edge_search *s = p->search;
    const boruvka *b = s->state;
    for (panel_mask left = asked; left;) {
        const int query = take_lane(&left);
        const int32_t from = p->positions[query];
        const double sum = point_box_sum(&s->points, n, p->queries.panel + query, PANEL, false);
        const double distance = metric_distance(s->points.metric, sum);
        const edge least = {greater_of(b->cores[from], distance / b->alpha), distance, from,
                            s->node_firsts[node_index(n)]};
        if (edge_is_lighter(b, least, p->lightest[query]))
            continue;
        set_lane(&asked, query, false);
        p->queries.lowest[query] = lesser_of(p->queries.lowest[query], sum);
    }
    return asked;
}

static void visit(packet *p, kd_node n, panel_mask asked)
{
    const edge_search *s = p->search;
    const double label = s->node_labels[node_index(n)];
    if (label == p->shared_label || p->stopped)
        return;
    asked &= s->state->job->kernels->points->reach_labelled_box(
        &p->queries, point_box(&s->points, n), s->node_floors[node_index(n)], label);
    /* The test is scalar, so it is kept for nodes that are large enough to repay it. */
    if (p->offers > FEW_OFFERS && s->points.has_exact_sums &&
        n.end - n.first >= min(s->points.columns / 2, 16))
        asked = without_lost_ties(p, n, asked);
    if (!asked)
        return;
    if (node_is_leaf(n)) {
        measure_leaf(p, n.first, asked);
        return;
    }
    const double *point = p->queries.panel + __builtin_ctz(asked);
    const kd_node children[] = {node_left(n), node_right(n)};
    const double left = point_box_sum(&s->points, children[0], point, PANEL, false);
    const double right = point_box_sum(&s->points, children[1], point, PANEL, false);
    const int first =
        left != right ? right < left
                      : s->node_firsts[node_index(n)] == s->node_firsts[node_index(children[1])];
    visit(p, children[first], asked);
    visit(p, children[!first], asked);
}

static void search_packet(packet *p)
{
    const edge_search *s = p->search;
    labelled_queries *q = &p->queries;
    double *panel = s->query_panels + p->worker * point_panel_size(&s->points);
    q->panel = panel;
    p->offers = 0;
    p->shared_label = q->labels[0];
    for (int lane = 0; lane < PANEL; lane++) {
        q->lowest[lane] = INFINITY;
        if (lane >= p->count) {
            q->limits[lane] = q->labels[lane] = -INFINITY;
            continue;
        }
        p->lightest[lane] = s->state->lightest[(int32_t)q->labels[lane]];
        p->shared_label = q->labels[lane] == p->shared_label ? p->shared_label : NAN;
        const double *point = point_at(&s->points, p->positions[lane]);
        for (int64_t at = 0; at < point_panel_size(&s->points); at += PANEL)
            panel[at + lane] = point[at];
    }
    visit(p, (kd_node){0, s->points.leaves}, first_lanes(p->count));
    for (int lane = 0; lane < p->count; lane++)
        s->state->lower_bounds[p->positions[lane]] = q->lowest[lane];
    p->count = 0;
}

/* In few columns, a packet's rows must be close together for the boxes to skip much. In many, it
 * must be full, so that each leaf that is read serves many rows. */
static int64_t packet_leaves(const point_panels *points)
{
    return clamp(points->columns * points->columns / 8, 1, 64);
}

static void search_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    edge_search *s = work;
    const boruvka *b = s->state;
    const int64_t span = packet_leaves(&s->points) * PANEL, last = min(end * PANEL, b->rows);
    packet p;
    p.search = s;
    p.worker = worker;
    p.pairs = p.measured = p.count = p.stopped = 0;
    p.queries.columns = s->points.columns;
    p.queries.norm = s->points.norm;
    for (int64_t first = begin * PANEL; first < last && !p.stopped; first += span) {
        for (int32_t at = (int32_t)first; at < min(first + span, last); at++) {
            if ((s->stride > 1 && at / PANEL % s->stride) || !may_have_lightest_edge(b, at))
                continue;
            const double limit = weight_limit(b, &s->points, upper_bound_of(b, at));
            if (b->lower_bounds[at] > limit)
                continue;
            p.queries.labels[p.count] = b->components[at];
            p.queries.limits[p.count] = limit;
            p.positions[p.count++] = at;
            if (p.count == PANEL)
                search_packet(&p);
        }
        if (p.count)
            search_packet(&p);
    }
    s->pairs += p.pairs;
}

accel_status edge_search_run(edge_search *s, int64_t stride, int64_t *pairs)
{
    enum {
        TASK_LEAVES = 32,
        TASKS_PER_THREAD = 8
    };
    job *j = s->state->job;
    const int32_t leaves = s->points.leaves;
    (void)merge_labels(s, (kd_node){0, leaves});
    const int64_t step = clamp(leaves / (TASKS_PER_THREAD * j->threads), 4,
                               max(TASK_LEAVES, packet_leaves(&s->points)));
    s->stride = stride;
    s->pairs = 0;
    TRY(job_parallel(j, leaves, step, search_leaves, s));
    *pairs = s->pairs;
    return ACCEL_OK;
}
