/* Trees go in groups, in order, and rows in spans. One thread adds a span's leaves tree by tree, so
 * every sum has the same order under any threads and backend. */
#include "libaccel/forest/predict.h"

#include "libaccel/backend.h"
#include "libaccel/forest/ensemble.h"
#include "libaccel/forest/walk.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    /* A span's rows and sums stay in a core's cache while the trees pass through. */
    SPAN_BYTES = 384 << 10,
    FEWEST_SPAN_ROWS = 16,
    /* Likewise a group's packed trees, in the shared cache. */
    GROUP_NODES = 1 << 20,
    /* A packed step saves about as much time as packing this many nodes takes. */
    NODES_PER_STEP = 1,
    STEP_COST = 8
};

typedef struct {
    prediction asked;
    job *job;
    const accel_ensemble *ensemble;
    int64_t width; /* the values of a row */
    double *sums;

    int64_t span_rows;
    float *room; /* for rounded rows: a span for each worker, or a device's batch */

    int64_t most_trees, most_nodes; /* in a group */
    int64_t largest_tree;
    int64_t first_tree, tree_count; /* the group */
    packed_tree *packed;            /* null if the trees are walked in place */
    packed_split *splits;
    int32_t *links; /* largest_tree for each worker */

    int64_t first_row, row_count; /* a device's batch */
    int32_t *found;               /* and its leaves */

    _Atomic bool malformed, infinite;
} predictor;

double ensemble_steps(const accel_ensemble *e)
{
    return (double)e->tree_count * log2(1 + (double)ensemble_nodes(e) / (double)e->tree_count);
}

/* ---- From leaves to results ---- */

static void start_sums(const predictor *p, int64_t begin, int64_t end)
{
    const size_t bytes = (size_t)p->width * sizeof(double);
    double *sums = p->sums + begin * p->width;
    if (p->asked.starts)
        memmove(sums, p->asked.starts + begin * p->width, (size_t)(end - begin) * bytes);
    else if (!p->ensemble->start)
        memset(sums, 0, (size_t)(end - begin) * bytes);
    else
        for (int64_t row = begin; row < end; row++, sums += p->width)
            memcpy(sums, p->ensemble->start, bytes);
}

static inline void add_leaves(double *restrict sums, const double *restrict values, int64_t width,
                              const int32_t *leaves, int64_t count)
{
    for (int64_t row = 0; row < count; row++)
        for (int64_t k = 0; k < width; k++)
            sums[row * width + k] += values[leaves[row] * width + k];
}

static void take_leaves(const predictor *p, int64_t tree, int64_t first_row, int64_t count,
                        const int32_t *leaves)
{
    if (p->asked.leaves) {
        int64_t *out = p->asked.leaves + tree * p->asked.X->rows + first_row;
        for (int64_t row = 0; row < count; row++)
            out[row] = leaves[row];
        return;
    }
    const int64_t width = p->width;
    const double *values = p->ensemble->trees[tree].values;
    double *sums = p->sums + first_row * width;
    if (p->ensemble->combination == ACCEL_BOOSTED) {
        const double rate = p->ensemble->rate;
        sums += tree % width;
        for (int64_t row = 0; row < count; row++)
            sums[row * width] += rate * values[leaves[row]];
    } else if (width == 1) {
        add_leaves(sums, values, 1, leaves, count);
    } else if (width == 2) {
        add_leaves(sums, values, 2, leaves, count);
    } else {
        for (int64_t row = 0; row < count; row++)
            prefetch_bytes(values + leaves[row] * width, width * (int64_t)sizeof *values);
        add_leaves(sums, values, width, leaves, count);
    }
}

static int64_t first_greatest(const double *values, int64_t count)
{
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        best = values[k] > values[best] ? k : best;
    return best;
}

static void finish_sums(const predictor *p, int64_t begin, int64_t end)
{
    const accel_ensemble *e = p->ensemble;
    if (e->combination == ACCEL_MEAN)
        for (int64_t i = begin * p->width; i < end * p->width; i++)
            p->sums[i] /= (double)e->tree_count;
    if (!p->asked.classes)
        return;
    const bool single_score = e->combination == ACCEL_BOOSTED && p->width == 1;
    for (int64_t i = begin * e->outputs; i < end * e->outputs; i++)
        p->asked.classes[i] =
            single_score ? p->sums[i] >= 0 : first_greatest(p->sums + i * e->classes, e->classes);
}

static void enter_span(const predictor *p, int64_t begin, int64_t end)
{
    if (p->sums && p->first_tree == 0)
        start_sums(p, begin, end);
}

static void leave_span(const predictor *p, int64_t begin, int64_t end)
{
    if (p->sums && p->first_tree + p->tree_count == p->ensemble->tree_count)
        finish_sums(p, begin, end);
}

static accel_status check_findings(const predictor *p)
{
    if (p->infinite)
        return reject_infinity(p->job, p->asked.X);
    if (!p->malformed)
        return ACCEL_OK;
    TRY(ensemble_check_nodes(p->job, p->ensemble));
    return job_reject(p->job, "the trees changed during the call");
}

/* ---- Groups of packed trees ---- */

static void plan_groups(predictor *p)
{
    const accel_ensemble *e = p->ensemble;
    for (int64_t t = 0; t < e->tree_count; t++)
        p->largest_tree = greatest(p->largest_tree, e->trees[t].node_count);
    /* Each group reads X again, which should cost less than the group's walks. */
    const int64_t trees = greatest(p->job->threads, e->features / 8);
    p->most_nodes = least(ensemble_nodes(e), greatest(GROUP_NODES, trees * p->largest_tree));
    p->most_trees = e->tree_count;
}

static accel_status allocate_groups(predictor *p, arena *memory)
{
    p->packed = arena_take(memory, p->most_trees, sizeof *p->packed);
    p->splits = arena_take(memory, p->most_nodes, sizeof *p->splits);
    p->links = arena_take(memory, job_workers(p->job, p->most_trees, 1),
                          (size_t)p->largest_tree * sizeof *p->links);
    return job_check_memory(p->job, memory);
}

static void pack_trees(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    for (int64_t t = begin; t < end; t++)
        if (!pack_tree(&p->ensemble->trees[p->first_tree + t], p->ensemble->features,
                       p->links + worker * p->largest_tree, &p->packed[t]))
            p->malformed = true;
}

static accel_status pack_next_group(predictor *p)
{
    p->first_tree += p->tree_count;
    const accel_tree *trees = p->ensemble->trees + p->first_tree;
    const int64_t most = least(p->most_trees, p->ensemble->tree_count - p->first_tree);
    int64_t count = 0, nodes = 0;
    for (; count < most && nodes + trees[count].node_count <= p->most_nodes; count++) {
        p->packed[count].splits = p->splits + nodes;
        nodes += trees[count].node_count;
    }
    p->tree_count = count;
    TRY(job_parallel(p->job, count, step_for_cost(STEP_COST * p->largest_tree), pack_trees, p));
    return check_findings(p);
}

static bool groups_remain(const predictor *p)
{
    return p->first_tree + p->tree_count < p->ensemble->tree_count;
}

/* ---- On the host ---- */

static rounded_rows some_rows(const rounded_rows *rows, int64_t first, int64_t most)
{
    rounded_rows some = *rows;
    some.values += first * rows->columns;
    some.count = least(most, rows->count - first);
    return some;
}

static void walk_span(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    const accel_matrix *X = p->asked.X;
    const rounded_rows span =
        round_rows(X, begin, end, p->room + worker * p->span_rows * X->columns);
    if (span.infinite)
        p->infinite = true;
    enter_span(p, begin, end);
    const int64_t block_rows = divide_up(span.count, divide_up(span.count, WALKS));
    const int64_t together = p->packed ? 1 : WALKS / block_rows;
    int32_t leaves[WALKS];
    for (int64_t t = 0; t < p->tree_count; t += together) {
        if (p->infinite || p->malformed || job_should_stop(p->job, worker))
            return;
        const int64_t tree = p->first_tree + t, trees = least(together, p->tree_count - t);
        for (int64_t first = 0; first < span.count; first += block_rows) {
            const rounded_rows block = some_rows(&span, first, block_rows);
            if (p->packed) {
                walk_packed(&p->packed[t], &block, leaves);
            } else if (!walk_in_place(p->ensemble->trees + tree, trees, &block, leaves)) {
                p->malformed = true;
                return;
            }
            for (int64_t i = 0; i < trees; i++)
                take_leaves(p, tree + i, begin + first, block.count, leaves + i * block.count);
        }
    }
    leave_span(p, begin, end);
}

/* Spans of one length, as many as keeps the threads evenly busy. */
static int64_t plan_spans(const predictor *p, int64_t rows, double steps)
{
    const int64_t columns = p->ensemble->features, threads = p->job->threads;
    const int64_t row_bytes = columns * (int64_t)sizeof(float) + p->width * (int64_t)sizeof(double);
    const int64_t longest = greatest(FEWEST_SPAN_ROWS, SPAN_BYTES / row_bytes);
    const int64_t shortest = least(longest, step_for_cost(STEP_COST * (int64_t)steps + columns));
    const int64_t even = divide_up(rows, round_up(divide_up(rows, longest), threads));
    return least(rows, greatest(even, shortest));
}

static accel_status walk_spans(predictor *p)
{
    TRY(job_parallel(p->job, p->asked.X->rows, p->span_rows, walk_span, p));
    return check_findings(p);
}

static accel_status predict_on_host(predictor *p, arena *memory)
{
    const accel_ensemble *e = p->ensemble;
    const int64_t rows = p->asked.X->rows;
    const double steps = ensemble_steps(e);
    p->span_rows = plan_spans(p, rows, steps);
    p->room = arena_take(memory, job_workers(p->job, rows, p->span_rows) * p->span_rows,
                         (size_t)e->features * sizeof *p->room);
    TRY(job_check_memory(p->job, memory));
    if (NODES_PER_STEP * (double)rows * steps < (double)ensemble_nodes(e)) {
        p->tree_count = e->tree_count;
        return walk_spans(p);
    }
    plan_groups(p);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(walk_spans(p));
    }
    return ACCEL_OK;
}

/* ---- With a backend's descents ---- */

static void stage_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    predictor *p = work;
    float *room = p->room + begin * p->asked.X->columns;
    const rounded_rows rows =
        round_rows(p->asked.X, p->first_row + begin, p->first_row + end, room);
    if (rows.values != room)
        memcpy(room, rows.values, (size_t)(rows.count * rows.columns) * sizeof *room);
    if (rows.infinite)
        p->infinite = true;
}

static void take_found(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const predictor *p = work;
    enter_span(p, p->first_row + begin, p->first_row + end);
    for (int64_t t = 0; t < p->tree_count; t++)
        for (int64_t first = begin; first < end; first += WALKS)
            take_leaves(p, p->first_tree + t, p->first_row + first, least(WALKS, end - first),
                        p->found + t * p->row_count + first);
    leave_span(p, p->first_row + begin, p->first_row + end);
}

static accel_status predict_on_device(predictor *p, arena *memory, const descent_ops *ops)
{
    job *j = p->job;
    const int64_t rows = p->asked.X->rows, columns = p->ensemble->features;
    plan_groups(p);
    descent_shape shape = {columns, rows, p->most_trees, p->most_nodes};
    void *state = NULL;
    TRY(ops->open(j, memory, &shape, &state));
    p->most_trees = shape.trees;
    p->room = arena_take(memory, shape.rows, (size_t)columns * sizeof *p->room);
    p->found = arena_take(memory, shape.rows, (size_t)shape.trees * sizeof *p->found);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(ops->load_trees(j, state, p->packed, p->tree_count));
        for (p->first_row = 0; p->first_row < rows; p->first_row += shape.rows) {
            p->row_count = least(shape.rows, rows - p->first_row);
            /* A single batch stays on the device for every group. */
            if (p->first_tree == 0 || shape.rows < rows) {
                TRY(job_parallel(j, p->row_count, step_for_cost(columns), stage_rows, p));
                TRY(check_findings(p));
                TRY(ops->load_rows(j, state, p->room, p->row_count));
            }
            TRY(ops->descend(j, state, p->found));
            TRY(job_parallel(j, p->row_count, plan_spans(p, p->row_count, (double)p->tree_count),
                             take_found, p));
        }
    }
    return ACCEL_OK;
}

static accel_status predict(predictor *p, arena *memory)
{
    if (p->asked.classes && !p->sums)
        p->sums = arena_take(memory, p->asked.X->rows, (size_t)p->width * sizeof *p->sums);
    TRY(job_check_memory(p->job, memory));
    const descent_ops *ops = p->job->backend->descent;
    return ops ? predict_on_device(p, memory, ops) : predict_on_host(p, memory);
}

accel_status ensemble_predict(job *j, const prediction *asked)
{
    const accel_ensemble *e = asked->ensemble;
    if (asked->X->columns != e->features)
        return job_reject(j, "X has %" PRId64 " columns, but the trees have %" PRId64 " features",
                          asked->X->columns, e->features);
    predictor p = {.asked = *asked,
                   .job = j,
                   .ensemble = e,
                   .width = values_per_row(e),
                   .sums = asked->values};
    arena memory = {0};
    const accel_status status = predict(&p, &memory);
    arena_release(&memory);
    return status;
}
