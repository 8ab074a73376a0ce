/* Searches a k-d tree or a ball tree in float64, one query at a time and nearest child first. The
 * tree may be a caller's, so every index in it is checked as it is read. */
#include "libaccel/algorithms/neighbors/result_set.h"

enum {
    POLL_VALUES = 1 << 20
};

/* The tangent of gap^p at the query's gap to a box. Powers are convex, so it lies below them. */
typedef struct {
    double gap, value, slope;
} tangent;

typedef struct {
    _Alignas(64) result_set result;
    double *point;     /* the query */
    tangent *tangents; /* for each column, under NORM_LP */
    int64_t next_poll;
    bool stopped;
} traverser;

typedef struct {
    const search_state *search;
    const accel_binary_tree *tree;
    metric centres;
    traverser *traversers; /* for each worker */
    _Atomic bool malformed;
} traversal;

#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED double add_difference(filter_norm norm, double sum, double gap, double power)
{
    return norm == NORM_L2    ? sum + gap * gap
           : norm == NORM_L1  ? sum + gap
           : norm == NORM_MAX ? (gap > sum ? gap : sum)
                              : sum + (gap > 0 ? pow(gap, power) : 0);
}

static inline double box_gap(const traversal *t, const double *point, int64_t i, int64_t c)
{
    const double low = t->tree->bounds[i * t->centres.width + c];
    const double high = t->tree->bounds[(t->tree->node_count + i) * t->centres.width + c];
    const double raised = point[c] > low ? point[c] : low;
    return fabs(point[c] - (raised < high ? raised : high));
}

/* The exact reduced distance to the box's nearest point. Rounding keeps order, so no row in the box
 * gives less; pow() is given a margin, as it need not keep order. */
SPECIALISED double box_bound(filter_norm norm, const traversal *t, const double *point, int64_t i)
{
    const int64_t columns = t->centres.width;
    double sum = 0;
    for (int64_t c = 0; c < columns; c++)
        sum = add_difference(norm, sum, box_gap(t, point, i, c), t->centres.power);
    return norm == NORM_LP ? sum * (1 - 0x1p-52 * (double)(columns + 2)) - 0x1p-1040 : sum;
}

/* The distance to the ball, less margins for the rounding of that, the radius and a row's distance.
 * Haversine distances can be off by the root of float64's precision. Negative inside the ball. */
static double ball_gap(const traversal *t, int32_t query, int64_t i)
{
    const metric *m = t->search->queries;
    const double distance =
        metric_distance(m, metric_reduced(m, query, &t->centres, i, 1, INFINITY));
    const double margin = m->kind == ACCEL_HAVERSINE ? 0x1p-22 : 3 * m->underflow;
    const double relative = 0x1p-50 * (double)(m->width + 1024);
    return distance < INFINITY
               ? distance * (1 - relative) - t->tree->nodes[i].radius * (1 + relative) - margin
               : 0;
}

/* No row of node i has a lower reduced distance. It is negative inside a ball, and more so nearer
 * to its centre. */
SPECIALISED double lower_bound(filter_norm norm, const traversal *t, const traverser *own,
                               int64_t i)
{
    if (!t->tree->balls)
        return box_bound(norm, t, own->point, i);
    const double gap = ball_gap(t, own->result.query, i);
    return gap > 0 ? metric_reduce(t->search->queries, gap) : gap;
}

static void set_tangents(const traversal *t, traverser *own, int64_t i)
{
    const double power = t->centres.power;
    for (int64_t c = 0; c < t->centres.width; c++) {
        const double gap = box_gap(t, own->point, i, c), value = pow(gap, power);
        const bool is_normal = value > 0x1p-900 && value < 0x1p900 && power < 0x1p30;
        own->tangents[c] = is_normal ? (tangent){gap, value, power * (value / gap)} : (tangent){0};
    }
}

/* A lower bound on a Minkowski sum without any power, which is close for a far query. */
static double tangent_bound(const traverser *own, const table *X, const void *row)
{
    double sum = 0;
    for (int64_t c = 0; c < X->columns; c++) {
        const tangent line = own->tangents[c];
        const double gap = fabs(own->point[c] - load_value(row, X->type, c));
        sum += line.value + line.slope * (gap - line.gap);
    }
    return sum * (1 - 0x1p-52 * (double)(X->columns + 8));
}

SPECIALISED void search_leaf(filter_norm norm, traversal *t, int64_t i, int worker)
{
    const accel_binary_tree_node n = t->tree->nodes[i];
    const search_state *s = t->search;
    const metric *m = s->tree->metric;
    const table X = *m->X;
    const int64_t *order = t->tree->order;
    traverser *own = &t->traversers[worker];
    bool valid = n.start >= 0 && n.start <= n.end && n.end <= X.rows;
    for (int64_t at = n.start; valid && at < n.end; at++) {
        valid = (uint64_t)order[at] < (uint64_t)X.rows;
        __builtin_prefetch(table_row(&X, valid ? order[at] : 0));
    }
    if (!valid) {
        t->malformed = own->stopped = true;
        return;
    }
    const bool has_tangents = norm == NORM_LP && !t->tree->balls;
    if (has_tangents)
        set_tangents(t, own, i);
    for (int64_t at = n.start; at < n.end; at++) {
        const void *row = table_row(&X, order[at]);
        if (has_tangents && tangent_bound(own, &X, row) > own->result.bound.distance)
            continue;
        double sum = 0;
        if (norm == NORM_L2 && m->kind == ACCEL_HAVERSINE)
            sum = metric_reduced(s->queries, own->result.query, m, order[at], 1, INFINITY);
        else
            for (int64_t c = 0; c < X.columns; c++)
                sum = add_difference(norm, sum, fabs(own->point[c] - load_value(row, X.type, c)),
                                     m->power);
        if (sum <= own->result.bound.distance)
            result_set_offer_distance(&own->result, s, (int32_t)order[at], sum, worker);
    }
    s->workspaces[worker].visited += n.end - n.start;
}

SPECIALISED void search_tree(filter_norm norm, traversal *t, int worker)
{
    const search_state *s = t->search;
    traverser *own = &t->traversers[worker];
    int64_t *visited = &s->workspaces[worker].visited;
    /* A node's number doubles with each level, and is under 2^32. */
    struct {
        int64_t node;
        double bound;
    } pending[34] = {{0, 0}};
    for (int depth = 1; depth > 0 && !own->stopped;) {
        const int64_t i = pending[--depth].node, left = 2 * i + 1;
        if (pending[depth].bound > own->result.bound.distance)
            continue;
        if (t->tree->nodes[i].is_leaf) {
            search_leaf(norm, t, i, worker);
        } else if (left + 1 < t->tree->node_count) {
            const double bounds[] = {lower_bound(norm, t, own, left),
                                     lower_bound(norm, t, own, left + 1)};
            const int nearer = bounds[1] < bounds[0];
            pending[depth].node = left + !nearer;
            pending[depth++].bound = bounds[!nearer];
            pending[depth].node = left + nearer;
            pending[depth++].bound = bounds[nearer];
            *visited += 4;
        } else {
            t->malformed = own->stopped = true;
        }
        if (*visited > own->next_poll) {
            own->next_poll = *visited + POLL_VALUES / (t->centres.width + 16);
            own->stopped |= job_should_stop(s->job, worker);
        }
    }
}

static void search_queries(void *work, int64_t begin, int64_t end, int worker)
{
    traversal *t = work;
    const search_state *s = t->search;
    traverser *own = &t->traversers[worker];
    for (int64_t i = begin; i < end && !own->stopped; i++) {
        const int32_t query = listed_query(s->active, i);
        table_read_row(s->queries->X, query, own->point);
        result_set_start(&own->result, s, query, NULL);
        if (s->queries->norm == NORM_L2)
            search_tree(NORM_L2, t, worker);
        else if (s->queries->norm == NORM_L1)
            search_tree(NORM_L1, t, worker);
        else if (s->queries->norm == NORM_MAX)
            search_tree(NORM_MAX, t, worker);
        else
            search_tree(NORM_LP, t, worker);
        if (!own->stopped)
            result_set_finish(&own->result, s, worker);
    }
}

accel_status search_binary_tree(const search_state *s, arena *memory, const accel_binary_tree *b)
{
    job *j = s->job;
    const metric *m = s->tree->metric;
    const table bounds = binary_tree_bounds(b, m->X->columns);
    const int64_t step = m->X->columns > 4 ? 2 : 16;
    const int workers = job_workers(j, s->active->count, step);
    traversal t = {s, b, metric_define(&bounds, m->kind, m->power),
                   arena_alloc_zeroed(memory, workers, sizeof *t.traversers), false};
    TRY(job_check_memory(j, memory));
    for (traverser *own = t.traversers; own < t.traversers + workers; own++) {
        own->point = arena_alloc(memory, m->X->columns, sizeof *own->point);
        own->tangents = arena_alloc(memory, m->X->columns, sizeof *own->tangents);
    }
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, s->active->count, step, search_queries, &t));
    return t.malformed ? job_reject(j, "the tree refers to a row or node that does not exist")
                       : ACCEL_OK;
}
