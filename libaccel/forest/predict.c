/* Trees go in groups, in order, and rows in spans. One thread adds a span's leaves tree by tree, so
 * every sum has the same order under any threads and backend. */
#include "libaccel/forest/predict.h"

#include "libaccel/backend.h"
#include "libaccel/forest/ensemble.h"
#include "libaccel/forest/walk.h"

#include <inttypes.h>

enum {
    /* A span's keys and sums stay in a core's cache while the trees pass through. */
    SPAN_BYTES = 512 << 10,
    /* Likewise a group's packed trees, in the shared cache. */
    GROUP_NODES = 1 << 20,
    /* Relative times: of a step in place and a packed one, of packing a node, of making a key. */
    IN_PLACE_COST = 24,
    STEP_COST = 4,
    PACK_COST = 16,
    KEY_COST = 2
};

typedef struct {
    prediction asked;
    job *job;
    const accel_ensemble *ensemble;
    int64_t width; /* the values of a row */
    double *sums;

    key_layout layout;
    int64_t span_rows;
    row_key *keys; /* a span's for each worker, or a device's batch */

    int64_t most_trees, most_nodes; /* in a group */
    int64_t largest_tree;
    int64_t first_tree, tree_count; /* the group */
    packed_tree *packed;
    uint32_t *words;
    loose_node *scratch; /* largest_tree for each worker */

    int64_t first_row, row_count; /* a device's batch */
    int32_t *found;               /* and its leaves */

    _Atomic bool malformed;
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

static accel_status check_nodes_met(const predictor *p)
{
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
    p->most_nodes =
        least(ensemble_nodes(e), clamp(trees * p->largest_tree, GROUP_NODES, MOST_PACKED_NODES));
    p->most_trees = e->tree_count;
}

static bool can_pack(const predictor *p)
{
    return p->largest_tree <= MOST_PACKED_NODES && p->ensemble->features <= MOST_PACKED_FEATURES;
}

static accel_status allocate_groups(predictor *p, arena *memory)
{
    p->packed = arena_take(memory, p->most_trees, sizeof *p->packed);
    p->words = arena_take(memory, p->most_nodes, PAIR_WORDS * sizeof *p->words);
    p->scratch = arena_take(memory, job_workers(p->job, p->most_trees, 1),
                            (size_t)p->largest_tree * sizeof *p->scratch);
    return job_check_memory(p->job, memory);
}

static void pack_trees(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    for (int64_t t = begin; t < end; t++)
        if (!pack_tree(&p->ensemble->trees[p->first_tree + t], p->layout,
                       p->scratch + worker * p->largest_tree, &p->packed[t]))
            p->malformed = true;
}

static accel_status pack_next_group(predictor *p)
{
    p->first_tree += p->tree_count;
    const accel_tree *trees = p->ensemble->trees + p->first_tree;
    const int64_t most = least(p->most_trees, p->ensemble->tree_count - p->first_tree);
    int64_t count = 0, nodes = 0;
    for (; count < most && nodes + trees[count].node_count <= p->most_nodes; count++) {
        p->packed[count].words = p->words + nodes * PAIR_WORDS;
        nodes += trees[count].node_count;
    }
    p->tree_count = count;
    TRY(job_parallel(p->job, count, step_for_cost(PACK_COST * p->largest_tree), pack_trees, p));
    return check_nodes_met(p);
}

static bool groups_remain(const predictor *p)
{
    return p->first_tree + p->tree_count < p->ensemble->tree_count;
}

/* ---- On the host ---- */

static void walk_span_in_place(void *work, int64_t begin, int64_t end, int worker)
{
    predictor *p = work;
    const int64_t block_rows = least(WALKS, end - begin), together = WALKS / block_rows;
    int32_t leaves[WALKS];
    enter_span(p, begin, end);
    for (int64_t tree = 0; tree < p->tree_count; tree += together)
        for (int64_t first = begin; first < end; first += block_rows) {
            const int64_t trees = least(together, p->tree_count - tree);
            const int64_t rows = least(block_rows, end - first);
            if (p->malformed || job_should_stop(p->job, worker))
                return;
            if (!walk_in_place(p->ensemble->trees + tree, trees, p->asked.X, first, first + rows,
                               leaves)) {
                p->malformed = true;
                return;
            }
            for (int64_t t = 0; t < trees; t++)
                take_leaves(p, tree + t, first, rows, leaves + t * rows);
        }
    leave_span(p, begin, end);
}

static void walk_span_packed(void *work, int64_t begin, int64_t end, int worker)
{
    const predictor *p = work;
    const int64_t panel_keys = keys_per_panel(p->layout);
    row_key *keys = p->keys + worker * (p->span_rows / PANEL) * panel_keys;
    keys_write(p->job, p->asked.X, p->layout, begin, end, keys);
    int32_t leaves[WALKS];
    enter_span(p, begin, end);
    for (int64_t t = 0; t < p->tree_count; t++) {
        prefetch_packed(&p->packed[t], end - begin);
        for (int64_t first = begin; first < end; first += WALKS) {
            if (job_should_stop(p->job, worker))
                return;
            const int64_t rows = least(WALKS, end - first);
            walk_packed(&p->packed[t], keys + (first - begin) / PANEL * panel_keys, panel_keys,
                        rows, leaves);
            take_leaves(p, p->first_tree + t, first, rows, leaves);
        }
    }
    leave_span(p, begin, end);
}

/* A length for spans that fit the cache, repay a thread, and keep the threads evenly busy. */
static int64_t span_length(const predictor *p, int64_t rows, double row_cost)
{
    const int64_t row_bytes = keys_per_panel(p->layout) / PANEL * (int64_t)sizeof(row_key) +
                              p->width * (int64_t)sizeof(double);
    const int64_t longest = divide_up(SPAN_BYTES, row_bytes);
    const int64_t even = divide_up(rows, round_up(divide_up(rows, longest), p->job->threads));
    return clamp(step_for_cost((int64_t)row_cost), even, rows);
}

static bool packing_pays(const predictor *p, double steps)
{
    const double rows = (double)p->asked.X->rows, keys = (double)keys_per_panel(p->layout) / PANEL;
    return rows * steps * IN_PLACE_COST > (rows + PANEL) * (steps * STEP_COST + keys * KEY_COST) +
                                              (double)ensemble_nodes(p->ensemble) * PACK_COST;
}

static accel_status predict_on_host(predictor *p, arena *memory)
{
    job *j = p->job;
    const int64_t rows = p->asked.X->rows;
    const double steps = ensemble_steps(p->ensemble);
    if (!can_pack(p) || !packing_pays(p, steps)) {
        p->tree_count = p->ensemble->tree_count;
        TRY(job_parallel(j, rows, span_length(p, rows, steps * IN_PLACE_COST), walk_span_in_place,
                         p));
        return check_nodes_met(p);
    }
    p->span_rows = round_up(span_length(p, rows, steps * STEP_COST), PANEL);
    p->keys = arena_take(memory, job_workers(j, rows, p->span_rows) * (p->span_rows / PANEL),
                         (size_t)keys_per_panel(p->layout) * sizeof *p->keys);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(job_parallel(j, rows, p->span_rows, walk_span_packed, p));
    }
    return ACCEL_OK;
}

/* ---- With a backend's descents ---- */

static void stage_panels(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const predictor *p = work;
    keys_write(p->job, p->asked.X, p->layout, p->first_row + begin * PANEL,
               p->first_row + least(end * PANEL, p->row_count),
               p->keys + begin * keys_per_panel(p->layout));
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
    if (!can_pack(p))
        return job_fail(j, ACCEL_UNSUPPORTED, "the trees have too many nodes or features");
    const int64_t rows = p->asked.X->rows, panel_keys = keys_per_panel(p->layout);
    descent_shape shape = {panel_keys, round_up(rows, PANEL), p->most_trees, p->most_nodes};
    void *state = NULL;
    TRY(ops->open(j, memory, &shape, &state));
    p->most_trees = shape.trees;
    p->keys = arena_take(memory, shape.rows / PANEL, (size_t)panel_keys * sizeof *p->keys);
    p->found = arena_take(memory, shape.rows, (size_t)shape.trees * sizeof *p->found);
    TRY(allocate_groups(p, memory));
    while (groups_remain(p)) {
        TRY(pack_next_group(p));
        TRY(ops->load_trees(j, state, p->packed, p->tree_count));
        for (p->first_row = 0; p->first_row < rows; p->first_row += shape.rows) {
            p->row_count = least(shape.rows, rows - p->first_row);
            /* A single batch stays on the device for every group. */
            if (p->first_tree == 0 || shape.rows < rows) {
                TRY(job_parallel(j, divide_up(p->row_count, PANEL), step_for_cost(panel_keys),
                                 stage_panels, p));
                TRY(ops->load_rows(j, state, p->keys, p->row_count));
            }
            TRY(ops->descend(j, state, p->found));
            TRY(job_parallel(j, p->row_count,
                             span_length(p, p->row_count, (double)p->tree_count * STEP_COST),
                             take_found, p));
        }
    }
    return ACCEL_OK;
}

static accel_status predict(predictor *p, arena *memory)
{
    TRY(keys_survey(p->job, p->asked.X, &p->layout));
    plan_groups(p);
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
