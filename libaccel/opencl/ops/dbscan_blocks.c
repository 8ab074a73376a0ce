/* DBSCAN on more rows than the device holds. The host builds the tree, divides its leaves into
 * *parts*, and keeps every row's state. Each pass visits each part alone, and each pair of nearby
 * parts together.
 *
 * A part has a power of two of leaves, and the earlier of a pair comes first in the block. So the
 * cursors from that power on are just those that pair a leaf with one of the other part. In a
 * block, a row's id is its position. */
#include "libaccel/core/union_find.h"
#include "libaccel/opencl/ops/dbscan.h"
#include "libaccel/spatial/tree.h"

#include <inttypes.h>
#include <string.h>

enum {
    NO_PART = -1,
    /* Panels are written and sent this many bytes at a time. */
    STAGED_BYTES = 4 << 20
};

typedef struct {
    dbscan_block *block;
    kd_tree tree;
    int64_t part_leaves, parts;
    float *part_boxes;
    int64_t visited[2]; /* the parts in the block; the second may be NO_PART */
    int64_t loaded[2];  /* those whose rows each half of the buffers holds */
    /* By position in the tree, as in the buffers of these names, but a root is a row of X. */
    int32_t *counts, *roots, *borders;
    double *weights, *totals;
    set_parent *parents; /* by row of X */
    int32_t *words;      /* one for each row of a block */
    /* For writing panels. */
    int64_t staged_leaves, first_staged;
    float *panels, *norms, *scratch;
} streamed_fit;

static int64_t first_position(const streamed_fit *f, int64_t part)
{
    return part * f->part_leaves * PANEL;
}

static int64_t part_rows(const streamed_fit *f, int64_t part)
{
    return part == NO_PART ? 0
                           : min(f->part_leaves * PANEL, f->tree.rows - first_position(f, part));
}

/* The position in the tree of a row of the block. */
static int64_t tree_position(const streamed_fit *f, int64_t id)
{
    const int64_t half = f->part_leaves * PANEL;
    return id < half ? first_position(f, f->visited[0]) + id
                     : first_position(f, f->visited[1]) + id - half;
}

/* ---- Parts ---- */

static float *part_box(const streamed_fit *f, int64_t part)
{
    return f->part_boxes + part * 2 * f->tree.columns;
}

static void bound_parts(const streamed_fit *f)
{
    const int64_t columns = f->tree.columns;
    for (int32_t leaf = 0; leaf < f->tree.leaves; leaf++) {
        const float *own = tree_box(&f->tree, (kd_node){leaf, leaf + 1});
        float *box = part_box(f, leaf / f->part_leaves);
        if (leaf % f->part_leaves == 0)
            memcpy(box, own, 2 * (size_t)columns * sizeof *box);
        for (int64_t c = 0; c < columns; c++) {
            box[c] = fminf(box[c], own[c]);
            box[columns + c] = fmaxf(box[columns + c], own[columns + c]);
        }
    }
}

static bool parts_are_near(const streamed_fit *f, int64_t part, int64_t other)
{
    const int64_t end = min((part + 1) * f->part_leaves, f->tree.leaves);
    for (int64_t leaf = part * f->part_leaves; leaf < end; leaf++) {
        const radius_queries queries = tree_leaf_queries(&f->tree, leaf);
        if (f->block->job->kernels->panels->reach_box(&queries, part_box(f, other)))
            return true;
    }
    return false;
}

/* ---- Copies ---- */

static int64_t panel_size(const streamed_fit *f)
{
    return f->block->metric->width * PANEL;
}

static void write_panels(void *work, int64_t begin, int64_t end, int worker)
{
    const streamed_fit *f = work;
    for (int64_t i = begin; i < end; i++)
        metric_panel(f->block->metric, f->block->job,
                     f->block->rows + (f->first_staged + i) * PANEL, f->panels + i * panel_size(f),
                     f->norms + (f->first_staged + i) * PANEL, f->scratch + worker * panel_size(f));
}

/* Sends the rows of one half of the block. The last leaf repeats its last row. */
static accel_status load_half(streamed_fit *f, int half)
{
    dbscan_block *b = f->block;
    job *j = b->job;
    const int64_t part = f->visited[half], rows = part_rows(f, part),
                  start = first_position(f, part);
    const int64_t first = half * f->part_leaves, end = first + divide_up(rows, PANEL);
    for (int64_t i = 0; i < round_up(rows, PANEL); i++)
        b->rows[first * PANEL + i] = f->tree.order[start + min(i, rows - 1)];
    for (f->first_staged = first; f->first_staged < end; f->first_staged += f->staged_leaves) {
        const int64_t count = min(f->staged_leaves, end - f->first_staged);
        TRY(job_parallel(j, count, step_for_cost(panel_size(f)), write_panels, f));
        TRY(device_write(j, b->buffers[DB_PANELS], 4 * f->first_staged * panel_size(f), f->panels,
                         4 * count * panel_size(f)));
    }
    f->loaded[half] = part;
    if (f->weights)
        TRY(device_write(j, b->buffers[DB_WEIGHTS], 8 * first * PANEL, f->weights + start,
                         8 * rows));
    return device_write(j, b->buffers[DB_NORMS], 4 * first * PANEL, f->norms + first * PANEL,
                        4 * rows);
}

typedef enum {
    SEND,
    FETCH
} direction;

/* Copies the block's share of an array that is indexed by position in the tree. */
static accel_status copy_state(const streamed_fit *f, direction way, dbscan_buffer which,
                               void *array, int64_t row_bytes)
{
    job *j = f->block->job;
    device_buffer *buffer = f->block->buffers[which];
    for (int half = 0; half < 2 && f->visited[half] != NO_PART && row_bytes > 0; half++) {
        char *host = (char *)array + first_position(f, f->visited[half]) * row_bytes;
        const int64_t offset = first_position(f, half) * row_bytes;
        const int64_t bytes = part_rows(f, f->visited[half]) * row_bytes;
        TRY(way == SEND ? device_write(j, buffer, offset, host, bytes)
                        : device_fetch(j, buffer, offset, host, bytes));
    }
    return ACCEL_OK;
}

/* ---- The passes, on one block ---- */

/* A row's last block decides whether it is core. Until the links, its root says only that. */
static accel_status count_block(streamed_fit *f, int64_t first_cursor)
{
    const int64_t total_bytes = 8 * (int64_t)f->block->settings.bins;
    TRY(copy_state(f, SEND, DB_COUNTS, f->counts, 4));
    TRY(copy_state(f, SEND, DB_TOTALS, f->totals, total_bytes));
    TRY(dbscan_run_pass(f->block, PASS_COUNT, first_cursor));
    TRY(copy_state(f, FETCH, DB_COUNTS, f->counts, 4));
    TRY(copy_state(f, FETCH, DB_TOTALS, f->totals, total_bytes));
    TRY(copy_state(f, FETCH, DB_ROOTS, f->roots, 4));
    return device_finish(f->block->job);
}

static accel_status link_block(streamed_fit *f, int64_t first_cursor)
{
    dbscan_block *b = f->block;
    const int64_t rows = b->settings.rows;
    for (int32_t id = 0; id < rows; id++)
        f->words[id] = f->roots[tree_position(f, id)] == NO_CLUSTER ? NO_CLUSTER : id;
    TRY(device_write(b->job, b->buffers[DB_ROOTS], 0, f->words, 4 * rows));
    TRY(device_write(b->job, b->buffers[DB_PARENTS], 0, f->words, 4 * rows));
    TRY(dbscan_run_pass(b, PASS_LINK, first_cursor));
    TRY(device_read(b->job, b->buffers[DB_ROOTS], f->words, 4 * rows));
    for (int32_t id = 0; id < rows; id++)
        if (f->words[id] < id)
            set_join(f->parents, b->rows[id], b->rows[f->words[id]]);
    return ACCEL_OK;
}

static accel_status attach_block(streamed_fit *f, int64_t first_cursor)
{
    TRY(copy_state(f, SEND, DB_COUNTS, f->counts, 4));
    TRY(copy_state(f, SEND, DB_ROOTS, f->roots, 4));
    TRY(copy_state(f, SEND, DB_BORDERS, f->borders, 4));
    TRY(dbscan_run_pass(f->block, PASS_BORDER, first_cursor));
    TRY(copy_state(f, FETCH, DB_BORDERS, f->borders, 4));
    return device_finish(f->block->job);
}

typedef accel_status (*block_pass)(streamed_fit *f, int64_t first_cursor);

static accel_status visit_block(streamed_fit *f, block_pass pass, int64_t first, int64_t second)
{
    f->visited[0] = first;
    f->visited[1] = second;
    for (int half = 0; half < 2; half++)
        if (f->visited[half] != NO_PART && f->visited[half] != f->loaded[half])
            TRY(load_half(f, half));
    TRY(dbscan_send_settings(f->block, part_rows(f, first) + part_rows(f, second)));
    TRY(dbscan_bound_nodes(f->block));
    return pass(f, second == NO_PART ? 0 : f->part_leaves);
}

static accel_status visit_blocks(streamed_fit *f, block_pass pass)
{
    for (int64_t part = 0; part < f->parts; part++) {
        TRY(visit_block(f, pass, part, NO_PART));
        for (int64_t earlier = part - 1; earlier >= 0; earlier--)
            if (parts_are_near(f, part, earlier))
                TRY(visit_block(f, pass, earlier, part));
    }
    return ACCEL_OK;
}

/* ---- The whole operation ---- */

/* Plans the largest parts that fit. If none do, allocating the smallest gives the error. */
static void divide_into_parts(streamed_fit *f)
{
    const int64_t rows = f->block->metric->X->rows;
    f->part_leaves = 1;
    while (f->part_leaves * PANEL < rows)
        f->part_leaves *= 2;
    while (!dbscan_plan(f->block, min(2 * f->part_leaves * PANEL, rows)) && f->part_leaves > 1)
        f->part_leaves /= 2;
    f->parts = divide_up(rows, f->part_leaves * PANEL);
    if (f->parts > 1)
        job_log(f->block->job, ACCEL_LOG_DEBUG,
                "the rows are streamed: the device keeps 2 of %" PRId64 " parts", f->parts);
}

static accel_status prepare_state(streamed_fit *f, arena *memory)
{
    const dbscan_block *b = f->block;
    job *j = b->job;
    const int64_t rows = f->tree.rows, block_rows = b->settings.rows;
    const size_t panel_bytes = (size_t)panel_size(f) * sizeof(float);
    f->staged_leaves = clamp(STAGED_BYTES / (int64_t)panel_bytes, 1, f->part_leaves);
    f->panels = arena_alloc(memory, f->staged_leaves, panel_bytes);
    f->scratch = arena_alloc(memory, job_workers(j, f->staged_leaves, step_for_cost(panel_size(f))),
                             panel_bytes);
    f->norms = arena_alloc(memory, b->settings.leaves, PANEL * sizeof *f->norms);
    f->words = arena_alloc(memory, block_rows, sizeof *f->words);
    f->part_boxes = arena_alloc(memory, f->parts, 2 * (size_t)f->tree.columns * sizeof(float));
    f->counts = arena_alloc_zeroed(memory, rows, sizeof *f->counts);
    f->roots = arena_alloc(memory, rows, sizeof *f->roots);
    f->borders = arena_alloc(memory, rows, sizeof *f->borders);
    f->parents = arena_alloc(memory, rows, sizeof *f->parents);
    if (b->settings.bins) {
        f->weights = arena_alloc(memory, rows, sizeof *f->weights);
        f->totals = arena_alloc_zeroed(memory, rows, (size_t)b->settings.bins * sizeof *f->totals);
    }
    TRY(job_check_memory(j, memory));
    bound_parts(f);
    for (int32_t i = 0; i < rows; i++) {
        atomic_init(&f->parents[i], i);
        f->borders[i] = NO_CLUSTER;
        if (f->weights)
            f->weights[i] = b->problem->weights[f->tree.order[i]];
    }
    for (int32_t id = 0; id < block_rows; id++)
        f->words[id] = id;
    return device_write(j, b->buffers[DB_IDS], 0, f->words, 4 * block_rows);
}

accel_status dbscan_cluster_in_blocks(dbscan_block *b, arena *memory, uint32_t *clusters)
{
    streamed_fit f = {b, .loaded = {NO_PART, NO_PART}};
    divide_into_parts(&f);
    TRY(dbscan_allocate(b, memory));
    job_log(b->job, ACCEL_LOG_DEBUG, "the host builds the tree, because X does not fit");
    TRY(tree_build(&f.tree, b->job, memory, b->metric, b->problem->predicate));
    TRY(prepare_state(&f, memory));
    const int32_t *order = f.tree.order;

    TRY(visit_blocks(&f, count_block));
    TRY(visit_blocks(&f, link_block));
    for (int64_t position = 0; position < f.tree.rows; position++)
        if (f.roots[position] != NO_CLUSTER)
            f.roots[position] = set_find(f.parents, order[position]);
    TRY(visit_blocks(&f, attach_block));
    for (int64_t position = 0; position < f.tree.rows; position++)
        clusters[order[position]] = f.roots[position] != NO_CLUSTER
                                        ? (uint32_t)f.roots[position]
                                        : NOT_CORE | (uint32_t)f.borders[position];
    return ACCEL_OK;
}
