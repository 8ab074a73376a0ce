/* Predicting on a device. Rows go in *batches*. Each is encoded, and then taken through the trees
 * in order, a *group* at a time: one kernel finds every path's leaf, and another adds up each row's
 * leaves. The host enqueues all of this, and waits only for the outputs. */
#include "libaccel/core/table.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/tree_rows.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    /* A batch is this small, so that the next one's copy overlaps its kernels; but wide rows or
     * large trees may take more, to keep a GPU full. */
    BATCH_BYTES = 8 << 20,
    MIN_BATCH_ROWS = 2048,
    BUFFER_BYTES = 64 << 20,
    /* Streamed trees are sent again for each batch, so then batches are as large as they can be. */
    STREAMING_BUFFER_BYTES = 256 << 20,
    /* About as many work-items as a large GPU runs at once. */
    FULL_LAUNCH_ITEMS = 1 << 18,
    /* Terms for a load whose address depends on another's result, and for one that does not. */
    STEP_TERMS = 32,
    LOAD_TERMS = 8
};

typedef struct {
    job *job;
    const traversal_request *request;
    tree_model *model;
    int64_t width;                   /* sums for each row; 0 if leaves are asked for */
    int64_t batch_rows, group_trees; /* the most in one */
    int32_t *page_scratch;           /* if the trees are streamed */

    /* Batches alternate between two of each buffer that the host writes. */
    device_buffer *rows[2], *sums[2];
    device_buffer *encoded, *refused, *classes;
    /* Both are [tree mod group_trees][row], so a tree keeps its place from one page to the next.
     * `reached` has the position in the page of the node at which each path stopped. */
    device_buffer *reached, *leaves;

    int64_t first_row, row_count; /* the current batch */
    int slot;                     /* its index into `rows` and `sums` */
} traversal;

/* Consecutive trees of one page. */
typedef struct {
    const tree_page *page;
    int64_t first, count;
} tree_group;

static kernel_argument int_argument(int64_t value)
{
    return (kernel_argument){.integer = (int32_t)value};
}

static int64_t row_bytes(const traversal_request *r)
{
    return r->X->columns * (int64_t)type_bytes(tree_rows_type(r));
}

/* A panel has fewer lanes if a whole batch has fewer rows. */
static int64_t panel_lanes(const traversal *t)
{
    return min(PANEL, t->batch_rows);
}

static int64_t add_terms_per_tree(const traversal *t, int64_t rows)
{
    return rows * values_per_node(t->request->ensemble) * (f64_cost(t->job) + LOAD_TERMS);
}

static void plan_batches(traversal *t)
{
    const traversal_request *r = t->request;
    const bool streamed = tree_model_is_streamed(t->model);
    const int64_t budget =
        min(device_buffer_budget(t->job), streamed ? STREAMING_BUFFER_BYTES : BUFFER_BYTES);
    const int64_t bytes = max(row_bytes(r), max(t->width, 1) * (int64_t)sizeof(double));
    int64_t rows = max(1, budget / bytes);
    /* A launch takes the trees of one page, so large trees need more rows to fill a GPU. */
    const int64_t filling_rows =
        FULL_LAUNCH_ITEMS * (t->model->page_count - 1) / r->ensemble->tree_count;
    if (!streamed)
        rows = min(rows, max(BATCH_BYTES / bytes, max(filling_rows, MIN_BATCH_ROWS)));
    if (rows > PANEL)
        rows = rows / PANEL * PANEL;
    t->batch_rows = clamp(r->X->rows, 1, rows);
    const int64_t path_bytes = r->leaves ? sizeof(int64_t) : sizeof(uint32_t);
    const int64_t trees = min(budget / (t->batch_rows * path_bytes),
                              t->job->session->launch_terms / add_terms_per_tree(t, t->batch_rows));
    t->group_trees = clamp(trees, 1, r->ensemble->tree_count);
}

static accel_status allocate_buffers(traversal *t)
{
    job *j = t->job;
    const traversal_request *r = t->request;
    const int64_t rows = t->batch_rows, paths = rows * t->group_trees;
    const int64_t word = sizeof(uint32_t), wide_word = sizeof(int64_t);
    for (int slot = 0; slot < (rows < r->X->rows ? 2 : 1); slot++) {
        TRY(device_allocate(j, "the rows", rows * row_bytes(r), &t->rows[slot]));
        if (slot && !r->starts)
            t->sums[slot] = t->sums[0];
        else if (t->width)
            TRY(device_allocate(j, "the outputs", rows * t->width * wide_word, &t->sums[slot]));
    }
    TRY(device_allocate(j, "the rows", round_up(rows, panel_lanes(t)) * r->X->columns * word,
                        &t->encoded));
    TRY(device_allocate(j, "the leaves", paths * word, &t->reached));
    if (r->leaves)
        TRY(device_allocate(j, "the leaves", paths * wide_word, &t->leaves));
    if (r->classes)
        TRY(device_allocate(j, "the outputs", rows * r->ensemble->outputs * wide_word,
                            &t->classes));
    TRY(device_allocate(j, "the outputs", word, &t->refused));
    return device_fill(j, t->refused, 0, word, 0);
}

/* The strides of the current batch, as it was sent. */
static int64_t row_stride(const traversal *t)
{
    return tree_rows_are_column_major(t->request) ? 1 : t->request->X->columns;
}

static int64_t column_stride(const traversal *t)
{
    return tree_rows_are_column_major(t->request) ? t->row_count : 1;
}

static accel_status encode_batch(const traversal *t)
{
    const traversal_request *r = t->request;
    const tree_model *m = t->model;
    /* Without categories the kernel reads neither list, so any buffer will do. */
    const kernel_argument arguments[] = {
        {.buffer = t->rows[t->slot]},
        int_argument(tree_rows_type(r) == ACCEL_FLOAT64),
        int_argument(t->row_count),
        int_argument(r->X->columns),
        int_argument(row_stride(t)),
        int_argument(column_stride(t)),
        int_argument(m->lists != NULL),
        {.buffer = m->lists ? m->lists : m->start},
        {.buffer = m->lists ? m->categories : m->start},
        int_argument(r->refusals),
        {.buffer = t->refused},
        int_argument(panel_lanes(t)),
        {.buffer = t->encoded},
    };
    const int64_t tiles = divide_up(t->row_count, PANEL) * divide_up(r->X->columns, PANEL);
    return LAUNCH(t->job, "encode_tree_rows", tiles, arguments,
                  .terms = t->row_count * r->X->columns * (f64_cost(t->job) + LOAD_TERMS));
}

/* The index of a group's first path in `reached` and `leaves`. */
static int64_t first_path(const traversal *t, tree_group g)
{
    return g.first % t->group_trees * t->row_count;
}

static accel_status traverse_group(const traversal *t, tree_group g)
{
    const traversal_request *r = t->request;
    const int64_t launch_terms = t->job->session->launch_terms;
    const int64_t tree_terms = GROUP_SIZE * g.page->max_path * STEP_TERMS; /* in a work-group */
    /* A work-item takes its row down as many trees as leave the device full, since the row is then
     * in its cache. */
    const int64_t item_trees = clamp(
        min(g.count * t->row_count / FULL_LAUNCH_ITEMS, launch_terms / tree_terms), 1, g.count);
    const int64_t groups = divide_up(t->row_count, GROUP_SIZE) * divide_up(g.count, item_trees);
    const int64_t per_launch = max(1, launch_terms / (item_trees * tree_terms));
    const int64_t first_root = tree_page_roots(t->model, g.page) / (int64_t)sizeof(uint32_t) +
                               g.first - g.page->first_tree;
    for (int64_t first = 0; first < groups; first += per_launch) {
        const kernel_argument arguments[] = {
            int_argument(first),
            {.buffer = g.page->buffer},
            int_argument(g.page->node_count),
            int_argument(t->model->page_nodes),
            int_argument(t->model->payload_words),
            int_argument(first_root),
            int_argument(g.count),
            int_argument(item_trees),
            {.buffer = t->encoded},
            int_argument(t->row_count),
            int_argument(r->X->columns),
            int_argument(panel_lanes(t)),
            int_argument(r->ensemble->unrounded && r->X->type == ACCEL_FLOAT64),
            {.buffer = t->rows[t->slot]},
            int_argument(row_stride(t)),
            int_argument(column_stride(t)),
            {.buffer = t->reached},
            int_argument(first_path(t, g)),
        };
        const int64_t count = min(per_launch, groups - first);
        TRY(LAUNCH(t->job, "traverse_trees", count, arguments,
                   .terms = count * item_trees * tree_terms));
    }
    return ACCEL_OK;
}

/* Returns how many of a group's trees end in its page: all, or all but the last. */
static int64_t finished_trees(const traversal *t, tree_group g)
{
    const int64_t page_end = g.page->first_node + g.page->node_count;
    return g.count - (t->model->tree_starts[g.first + g.count] > page_end);
}

static accel_status add_group(const traversal *t, tree_group g)
{
    const accel_ensemble *e = t->request->ensemble;
    const bool is_first = g.first == 0 && g.page->first_node == 0;
    const bool is_last = g.first + finished_trees(t, g) == e->tree_count;
    /* Where the leaves' values are, in 64-bit words: in the payloads, or else in the nodes. */
    const int64_t node_words = sizeof(tree_node) / sizeof(double);
    const bool in_payloads = values_per_node(e) > 1;
    const kernel_argument arguments[] = {
        {.buffer = g.page->buffer},
        int_argument(g.page->node_count),
        int_argument(in_payloads ? g.page->node_count * node_words : node_words - 1),
        int_argument(in_payloads ? t->model->payload_words : node_words),
        {.buffer = t->reached},
        int_argument(first_path(t, g)),
        int_argument(g.count),
        int_argument(e->combination == ACCEL_BOOSTED ? g.first % t->width : -1),
        int_argument(t->row_count),
        int_argument(t->width),
        int_argument(is_first && !t->request->starts),
        {.buffer = t->model->start},
        int_argument(is_last && e->combination == ACCEL_MEAN ? e->tree_count : 1),
        {.buffer = t->sums[t->slot]},
    };
    return LAUNCH(t->job, "add_tree_leaves", divide_up(t->row_count * t->width, GROUP_SIZE),
                  arguments, .terms = g.count * add_terms_per_tree(t, t->row_count));
}

static accel_status fetch_group_leaves(const traversal *t, tree_group g)
{
    const int64_t paths = g.count * t->row_count, all_rows = t->request->X->rows;
    const kernel_argument arguments[] = {
        {.buffer = g.page->buffer}, int_argument(g.page->node_count),
        {.buffer = t->reached},     int_argument(first_path(t, g)),
        int_argument(paths),        {.buffer = t->leaves},
    };
    TRY(LAUNCH(t->job, "index_tree_leaves", divide_up(paths, GROUP_SIZE), arguments,
               .terms = paths * STEP_TERMS));
    /* The trees' leaves are contiguous in the output only if the batch has every row. */
    const int64_t finished = finished_trees(t, g), step = t->row_count == all_rows ? finished : 1;
    const int64_t bytes = sizeof(int64_t);
    for (int64_t i = 0; i < finished; i += step)
        TRY(device_fetch(t->job, t->leaves, (first_path(t, g) + i * t->row_count) * bytes,
                         t->request->leaves + (g.first + i) * all_rows + t->first_row,
                         step * t->row_count * bytes));
    return ACCEL_OK;
}

static accel_status visit_page(const traversal *t, const tree_page *page)
{
    const int64_t end = page->first_tree + page->tree_count;
    for (tree_group g = {page, page->first_tree, 0}; g.first < end; g.first += g.count) {
        g.count = min(t->group_trees - g.first % t->group_trees, end - g.first);
        TRY(traverse_group(t, g));
        TRY(t->leaves ? fetch_group_leaves(t, g) : add_group(t, g));
    }
    return ACCEL_OK;
}

static accel_status fetch_classes(const traversal *t)
{
    const accel_ensemble *e = t->request->ensemble;
    const int64_t count = t->row_count * e->outputs;
    const kernel_argument arguments[] = {
        {.buffer = t->sums[t->slot]},
        int_argument(count),
        int_argument(t->width / e->outputs),
        int_argument(e->combination == ACCEL_BOOSTED && t->width == 1),
        int_argument(!e->unrounded),
        {.buffer = t->classes},
    };
    TRY(LAUNCH(t->job, "choose_tree_classes", divide_up(count, GROUP_SIZE), arguments,
               .terms = t->row_count * t->width * (f64_cost(t->job) + LOAD_TERMS)));
    return device_fetch(t->job, t->classes, 0, t->request->classes + t->first_row * e->outputs,
                        count * (int64_t)sizeof(int64_t));
}

static accel_status predict_batch(const traversal *t)
{
    job *j = t->job;
    const traversal_request *r = t->request;
    const tree_model *m = t->model;
    const int64_t first_sum = t->first_row * t->width;
    const int64_t sum_bytes = t->row_count * t->width * (int64_t)sizeof(double);
    TRY(tree_rows_send(j, r, m, t->first_row, t->row_count, t->rows[t->slot]));
    if (r->starts)
        TRY(device_write(j, t->sums[t->slot], 0, r->starts + first_sum, sum_bytes));
    TRY(encode_batch(t));
    for (int64_t p = 0; p < m->page_count; p++) {
        if (p >= m->resident_pages)
            TRY(tree_model_send_page(j, r->ensemble, m, &m->pages[p], t->page_scratch));
        TRY(visit_page(t, &m->pages[p]));
    }
    if (r->values)
        TRY(device_fetch(j, t->sums[t->slot], 0, r->values + first_sum, sum_bytes));
    return r->classes ? fetch_classes(t) : ACCEL_OK;
}

static accel_status predict(job *j, arena *memory, const traversal_request *r, bool *refused)
{
    traversal t = {j, r, .width = r->leaves ? 0 : values_per_row(r->ensemble)};
    TRY(tree_model_open(j, memory, r->ensemble, r->fingerprint, &t.model));
    if (t.model->host_finds_codes)
        job_log(j, ACCEL_LOG_DEBUG,
                "the categories do not fit in a buffer: the host looks them up");
    if (tree_model_is_streamed(t.model))
        t.page_scratch = arena_alloc(memory, t.model->page_nodes, sizeof *t.page_scratch);
    TRY(job_check_memory(j, memory));
    plan_batches(&t);
    TRY(allocate_buffers(&t));
    for (; t.first_row < r->X->rows; t.first_row += t.batch_rows, t.slot ^= 1) {
        t.row_count = min(t.batch_rows, r->X->rows - t.first_row);
        TRY(predict_batch(&t));
    }
    if (!r->refusals)
        return device_finish(j);
    uint32_t found;
    TRY(device_read(j, t.refused, &found, sizeof found));
    *refused = found != 0;
    return ACCEL_OK;
}

const traversal_ops device_traversal = {predict};
