#include "libaccel/algorithms/neighbors/weighted_tree.h"

#include <inttypes.h>
#include <stdatomic.h>

static double weigh_node(const weighted_tree *t, const double *given, kd_node n)
{
    double total = 0;
    if (!node_is_leaf(n))
        total = weigh_node(t, given, node_left(n)) + weigh_node(t, given, node_right(n));
    for (int64_t at = (int64_t)n.first * PANEL; node_is_leaf(n) && at < (int64_t)n.end * PANEL;
         at++) {
        const double weight = at >= t->points.rows ? 0 : given ? given[t->points.order[at]] : 1;
        total += t->weights[at] = weight;
        t->log_weights[at] = weight == 1 ? 0 : log(weight);
    }
    return t->node_weights[node_index(n)] = total;
}

/* ---- Balls ---- */

typedef struct {
    job *job;
    const weighted_tree *tree;
    kd_node *nodes;
    int64_t count;
} ball_pass;

static void list_large_nodes(ball_pass *b, kd_node n)
{
    if (n.end - n.first < BALL_LEAVES)
        return;
    b->nodes[b->count++] = n;
    list_large_nodes(b, node_left(n));
    list_large_nodes(b, node_right(n));
}

static double norm_of(const point_panels *p, double sum)
{
    return p->norm == NORM_L2 ? sqrt(sum) : sum;
}

/* A centre is the mean of the rows of a few leaves. */
static void find_balls(void *work, int64_t begin, int64_t end, int worker)
{
    const ball_pass *b = work;
    const point_panels *p = &b->tree->points;
    for (const kd_node *n = b->nodes + begin; n < b->nodes + end; n++) {
        double *centre = b->tree->centres + split_index(*n) * p->columns, greatest = 0;
        for (int64_t c = 0; c < p->columns; c++) {
            centre[c] = 0;
            for (int64_t i = 0; i < BALL_LEAVES; i++) {
                const int64_t leaf =
                    n->first + (2 * i + 1) * (n->end - n->first) / (2 * (int64_t)BALL_LEAVES);
                for (int lane = 0; lane < PANEL; lane++)
                    centre[c] += point_panel(p, leaf)[c * PANEL + lane] / (BALL_LEAVES * PANEL);
            }
        }
        for (int32_t leaf = n->first; leaf < n->end; leaf++) {
            if (leaf % 1024 == 1023 && job_should_stop(b->job, worker))
                return;
            double sums[PANEL];
            (void)b->job->kernels->points->sum_point(p->norm, point_panel(p, leaf), p->columns,
                                                     centre, 1, NULL, sums);
            for (int lane = 0; lane < PANEL; lane++)
                greatest = greater_of(greatest, sums[lane]);
        }
        b->tree->radii[split_index(*n)] = norm_of(p, greatest);
    }
}

static accel_status add_balls(job *j, weighted_tree *t)
{
    enum {
        MIN_COLUMNS = 8
    };
    const point_panels *p = &t->points;
    if (p->columns < MIN_COLUMNS || p->norm == NORM_MAX)
        return ACCEL_OK;
    ball_pass b = {j, t, arena_alloc(&t->memory, p->leaves, sizeof *b.nodes), 0};
    t->centres = arena_alloc(&t->memory, p->leaves * p->columns, sizeof *t->centres);
    t->radii = arena_alloc(&t->memory, p->leaves, sizeof *t->radii);
    TRY(job_check_memory(j, &t->memory));
    list_large_nodes(&b, (kd_node){0, p->leaves});
    return job_parallel(j, b.count, step_for_cost(16 * p->columns * PANEL), find_balls, &b);
}

double walk_ball_sum(const tree_walk *w, kd_node n, bool farthest)
{
    const point_panels *p = &w->tree->points;
    const double *centre = w->tree->centres + split_index(n) * p->columns;
    double sum = 0;
    if (p->norm == NORM_L2)
        sum = p->metric->point_kernels->point_distance(w->point, 1, centre, p->columns, INFINITY);
    for (int64_t c = 0; p->norm == NORM_L1 && c < p->columns; c++)
        sum += fabs(w->point[c] - centre[c]);
    const double distance = norm_of(p, sum), radius = w->tree->radii[split_index(n)];
    /* It covers the rounding and the underflow of the sums. If one overflows, so does this. */
    const double margin = (distance + radius) * (double)(p->columns + 8) * 0x1p-51 + 0x1p-500;
    const double bound = farthest ? distance + radius + margin : distance - radius - margin;
    return !(bound > 0) ? 0 : p->norm == NORM_L2 ? bound * bound : bound;
}

/* ---- Building and walking ---- */

static accel_status build(job *j, const accel_index *index, weighted_tree *t)
{
    const int64_t leaves = index->tree.leaves;
    t->weights = arena_alloc(&t->memory, leaves, PANEL * sizeof(double));
    t->log_weights = arena_alloc(&t->memory, leaves, PANEL * sizeof(double));
    t->node_weights = arena_alloc(&t->memory, 2 * leaves, sizeof(double));
    TRY(point_panels_create(&t->points, j, &t->memory, &index->metric, index->tree.order,
                            index->X.rows));
    TRY(point_panels_add_boxes(&t->points, j, &t->memory));
    (void)weigh_node(t, index->weights, tree_root(&index->tree));
    return add_balls(j, t);
}

/* Threads that come at once each make a tree, and the first one's is kept. */
static accel_status weighted_tree_of(job *j, const accel_index *index, const weighted_tree **tree)
{
    weighted_tree *kept = *index->weighted_tree;
    if (!kept) {
        arena memory = {0};
        weighted_tree *own = arena_alloc(&memory, 1, sizeof *own);
        TRY(job_check_memory(j, &memory));
        *own = (weighted_tree){.memory = memory};
        const accel_status status = build(j, index, own);
        if (status == ACCEL_OK && atomic_compare_exchange_strong(index->weighted_tree, &kept, own))
            kept = own;
        else
            arena_release(&own->memory);
        TRY(status);
    }
    *tree = kept;
    return ACCEL_OK;
}

typedef struct {
    tree_walk shared;
    double *points; /* one for each worker, `points_size` apart */
    int64_t points_size;
    void (*walk)(const tree_walk *, const void *);
    const void *state;
} walks;

static void walk_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const walks *all = work;
    double *point = all->points + worker * all->points_size;
    tree_walk w = all->shared;
    w.point = point;
    w.worker = worker;
    for (w.query = begin; w.query < end; w.query++) {
        metric_point(w.queries, w.query, point);
        all->walk(&w, all->state);
    }
}

accel_status walk_for_each_query(job *j, const accel_index *index, const table *queries,
                                 void (*walk)(const tree_walk *, const void *), const void *state)
{
    if (!index_has_dense_rows(index) || index->metric.kind == ACCEL_COSINE)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "densities and counts need dense rows, and a metric other than cosine");
    if (queries->columns != index->X.columns)
        return job_reject(j, "queries has %" PRId64 " columns, but the index has %" PRId64,
                          queries->columns, index->X.columns);
    if (index->lazy_state)
        TRY(index_complete(j, &index));
    metric query_metric;
    walks all = {{.job = j, .queries = &query_metric},
                 .points_size = round_up(index->metric.width, 8),
                 .walk = walk,
                 .state = state};
    TRY(weighted_tree_of(j, index, &all.shared.tree));
    /* A walk is taken to measure an eighth of the rows. */
    const int64_t step = step_for_cost(index->X.rows / 8 * index->metric.width + 256);
    arena memory = {0};
    all.points = arena_alloc(&memory, job_workers(j, queries->rows, step),
                             (size_t)all.points_size * sizeof(double));
    accel_status status = job_check_memory(j, &memory);
    if (status == ACCEL_OK)
        status = metric_extend(&query_metric, &index->metric, j, &memory, queries);
    if (status == ACCEL_OK)
        status = job_parallel(j, queries->rows, step, walk_queries, &all);
    arena_release(&memory);
    return status;
}
