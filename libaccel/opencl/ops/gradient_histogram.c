/* Partitions rows and builds gradient histograms on a device, one node at a time, for the fits that
 * boosting_round.c does not take. Each page of rows has its own `order` array, in which a leaf's
 * rows are one range. The array has two halves, and a split moves a range from one half to the
 * other. */
#include "libaccel/ops/gradient_histogram.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/binned_panels.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <string.h>

enum {
    WORD = sizeof(int32_t),
    PIECE_ROWS = 4096,
    MAX_PIECES = 1 << 15,
    MAX_PAGE_ROWS = 1 << 26
};

typedef struct {
    int32_t begin, end;
} run;

/* Up to PIECE_ROWS rows of one leaf, for one work-group. As in gradient_histogram.cl. */
typedef struct {
    run rows;
    int32_t leaf;
} leaf_piece;

typedef struct {
    device_buffer *gpairs, *order;
} buffer_slot;

typedef struct {
    const binned_rows *rows;
    arena *memory;
    binned_panels panels;
    int64_t page_rows;
    paged_array bins;
    buffer_slot *slots;
    int32_t *streamed_orders; /* the host's copy of `order` for the pages that are streamed */
    run *runs;                /* [leaf][page] */
    int64_t leaves, leaf_capacity;
    const gradient_pair *gpairs;
    gradient_quantizer quantizer;
    bool *sent_wanted;
    leaf_piece *staged_pieces;
    int64_t bin_capacity, piece_capacity;
    device_buffer *wanted, *hist, *partition_task, *build_task, *pieces, *leaf_indices;
} row_partitioner;

static int64_t first_position(const row_partitioner *s, int64_t page)
{
    return page * s->page_rows;
}

/* How many of a page's positions come before `limit`. */
static int32_t rows_before(const row_partitioner *s, int64_t page, int64_t limit)
{
    return (int32_t)clamp(limit - first_position(s, page), 0, s->page_rows);
}

static int32_t rows_in(const row_partitioner *s, int64_t page)
{
    return rows_before(s, page, s->rows->padded_rows);
}

static const buffer_slot *slot_of(const row_partitioner *s, int64_t page)
{
    return &s->slots[paged_array_slot(&s->bins, page)];
}

static run *run_of(const row_partitioner *s, int64_t leaf, int64_t page)
{
    return &s->runs[leaf * s->bins.count + page];
}

static bool is_streamed(const row_partitioner *s, int64_t page)
{
    return page >= s->bins.resident;
}

static accel_status open_histograms(job *j, row_partitioner *s)
{
    const binned_rows *b = s->rows;
    const int64_t bin_bytes = sizeof(histogram_bin);
    s->sent_wanted = arena_alloc_zeroed(s->memory, b->groups, sizeof *s->sent_wanted);
    TRY(job_check_memory(j, s->memory));
    s->bin_capacity = min(device_buffer_budget(j) / bin_bytes, b->group_offsets[b->groups]);
    for (int64_t group = 0; group < b->groups; group++)
        s->bin_capacity = max(s->bin_capacity, group_bin_count(b, group));
    TRY(device_allocate(j, "the histograms", s->bin_capacity * bin_bytes, &s->hist));
    TRY(device_allocate(j, "the histograms", sizeof(build_task), &s->build_task));
    return device_allocate(j, "the feature groups", b->groups, &s->wanted);
}

static accel_status open_slots(job *j, row_partitioner *s)
{
    const int64_t max_rows =
        min(MAX_PAGE_ROWS, j->session->launch_terms / TERMS_PER_BIN_INDEX / s->rows->features);
    const int64_t extra_bytes = sizeof(gradient_pair) + 2 * WORD;
    s->panels = binned_panels_plan(j, s->rows, extra_bytes);
    TRY(binned_panels_open(j, s->memory, &s->panels));
    const page_plan plan = {"the binned rows",
                            s->panels.count,
                            s->panels.panel_bytes,
                            binned_panels_write,
                            &s->panels,
                            .max_per_page = (max_rows >> s->panels.bits) + 1,
                            .extra_bytes = extra_bytes << s->panels.bits};
    TRY(paged_array_create(&s->bins, j, s->memory, &plan));
    s->page_rows = s->bins.per_page << s->panels.bits;
    const int64_t streamed = s->rows->padded_rows - first_position(s, s->bins.resident);
    s->slots = arena_alloc(s->memory, s->bins.slots, sizeof *s->slots);
    s->streamed_orders = arena_alloc(s->memory, max(streamed, 0), 2 * WORD);
    TRY(job_check_memory(j, s->memory));
    for (int64_t i = 0; i < s->bins.slots; i++) {
        const int64_t rows = rows_in(s, i);
        TRY(device_allocate(j, "the gradient pairs", rows * (int64_t)sizeof(gradient_pair),
                            &s->slots[i].gpairs));
        TRY(device_allocate(j, "the leaves' rows", 2 * rows * WORD, &s->slots[i].order));
    }
    return device_allocate(j, "the leaves", s->page_rows * WORD, &s->leaf_indices);
}

static accel_status open_rows(job *j, arena *memory, const binned_rows *rows, int64_t max_leaves,
                              void **state)
{
    row_partitioner *s = *state = arena_alloc(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    *s = (row_partitioner){rows, .memory = memory};
    s->piece_capacity = clamp(device_buffer_budget(j) / (int64_t)sizeof(leaf_piece), 1,
                              min(max_leaves, MAX_PIECES) + rows->padded_rows / PIECE_ROWS);
    s->staged_pieces = arena_alloc(memory, s->piece_capacity, sizeof *s->staged_pieces);
    TRY(device_allocate(j, "the leaves", s->piece_capacity * (int64_t)sizeof(leaf_piece),
                        &s->pieces));
    TRY(device_allocate(j, "the leaves", sizeof(partition_task), &s->partition_task));
    TRY(open_histograms(j, s));
    return open_slots(j, s);
}

static int32_t *streamed_order(const row_partitioner *s, int64_t page)
{
    return s->streamed_orders + 2 * first_position(s, page - s->bins.resident);
}

static accel_status restore_order(job *j, const row_partitioner *s, int64_t page)
{
    if (!is_streamed(s, page))
        return ACCEL_OK;
    return device_write(j, slot_of(s, page)->order, 0, streamed_order(s, page),
                        2 * (int64_t)rows_in(s, page) * WORD);
}

static accel_status save_order(job *j, const row_partitioner *s, int64_t page)
{
    if (!is_streamed(s, page))
        return ACCEL_OK;
    return device_read(j, slot_of(s, page)->order, streamed_order(s, page),
                       2 * (int64_t)rows_in(s, page) * WORD);
}

static accel_status send_gpairs(job *j, const row_partitioner *s, int64_t page)
{
    const int64_t count = rows_before(s, page, s->rows->training);
    return count ? device_write(j, slot_of(s, page)->gpairs, 0, s->gpairs + first_position(s, page),
                                count * (int64_t)sizeof(gradient_pair))
                 : ACCEL_OK;
}

static accel_status add_leaf(job *j, row_partitioner *s)
{
    s->runs = arena_reserve(s->memory, s->runs, &s->leaf_capacity, ++s->leaves,
                            (size_t)s->bins.count * sizeof *s->runs);
    return job_check_memory(j, s->memory);
}

static accel_status start_tree(job *j, void *state, const gradient_pair *gpairs,
                               const gradient_quantizer *quantizer)
{
    row_partitioner *s = state;
    s->gpairs = gpairs;
    s->quantizer = *quantizer;
    s->leaves = 0;
    TRY(add_leaf(j, s));
    for (int64_t page = 0; page < s->bins.count; page++) {
        const int32_t rows = rows_in(s, page);
        *run_of(s, 0, page) = (run){0, rows};
        const kernel_argument arguments[] = {
            {.buffer = slot_of(s, page)->order}, {.integer = rows}, {.integer = rows}};
        TRY(LAUNCH(j, "init_row_order", divide_up(rows, GROUP_SIZE), arguments));
        TRY(save_order(j, s, page));
        if (!is_streamed(s, page))
            TRY(send_gpairs(j, s, page));
    }
    return ACCEL_OK;
}

static accel_status partition_page(job *j, const row_partitioner *s, int64_t page,
                                   const leaf_split *split, run *left, run *right)
{
    const int32_t half = rows_in(s, page);
    partition_task task = {left->begin, left->end - left->begin,
                           left->begin < half ? left->begin + half : left->begin - half,
                           (int32_t)split->column, .left_bins = split->left};
    device_buffer *bins;
    TRY(paged_array_fetch(&s->bins, j, page, &bins));
    TRY(restore_order(j, s, page));
    TRY(device_write(j, s->partition_task, 0, &task, sizeof task));
    const kernel_argument arguments[] = {
        {.buffer = bins},
        {.integer = (int32_t)s->panels.tuples},
        {.integer = (int32_t)s->panels.bits},
        {.buffer = slot_of(s, page)->order},
        {.buffer = s->partition_task},
    };
    TRY(LAUNCH(j, "partition_leaf_rows", divide_up(task.count, PARTITION_ROWS), arguments));
    TRY(device_read(j, s->partition_task, &task, sizeof task));
    *left = (run){task.to, task.to + task.moved[0]};
    *right = (run){left->end, task.to + task.count};
    return save_order(j, s, page);
}

static accel_status partition_leaves(job *j, void *state, const leaf_split *splits, int count)
{
    row_partitioner *s = state;
    for (const leaf_split *split = splits; split < splits + count; split++) {
        TRY(add_leaf(j, s));
        for (int64_t page = 0; page < s->bins.count; page++) {
            run *left = run_of(s, split->leaf, page), *right = run_of(s, s->leaves - 1, page);
            *right = *left;
            if (left->begin < left->end)
                TRY(partition_page(j, s, page, split, left, right));
        }
    }
    return ACCEL_OK;
}

/* The length of a leaf's range in a page, or 0 if the page has only validation rows. */
static int64_t rows_to_visit(const row_partitioner *s, int32_t leaf, int64_t page)
{
    const run *r = run_of(s, leaf, page);
    return rows_before(s, page, s->rows->training) ? r->end - r->begin : 0;
}

/* Feature groups whose bins fit in the device's buffer together. */
typedef struct {
    int64_t first, end, bin_count;
} group_span;

static accel_status build_page(job *j, const row_partitioner *s, int32_t leaf, int64_t page,
                               const group_span *span)
{
    device_buffer *bins;
    TRY(paged_array_fetch(&s->bins, j, page, &bins));
    TRY(restore_order(j, s, page));
    if (is_streamed(s, page))
        TRY(send_gpairs(j, s, page));
    const run rows = *run_of(s, leaf, page);
    const build_task task = {rows.begin, rows.end,
                             .gradient_scale = (float)s->quantizer.gradient_scale,
                             .hessian_scale = (float)s->quantizer.hessian_scale};
    TRY(device_write(j, s->build_task, 0, &task, sizeof task));
    const histogram_launch launch = {.bins = bins,
                                     .gpairs = slot_of(s, page)->gpairs,
                                     .order = slot_of(s, page)->order,
                                     .tasks = s->build_task,
                                     .hist = s->hist,
                                     .wanted = s->wanted,
                                     .training = rows_before(s, page, s->rows->training),
                                     .task_count = 1,
                                     .max_task_rows = rows.end - rows.begin,
                                     .first_group = span->first,
                                     .end_group = span->end,
                                     .first_bin = s->rows->group_offsets[span->first],
                                     .slot_bins = span->bin_count};
    return launch_histograms(j, &s->panels, &launch);
}

static accel_status build_span(job *j, const row_partitioner *s, const leaf_request *request,
                               group_span span)
{
    histogram_bin *into = request->into + s->rows->group_offsets[span.first];
    const int64_t bytes = span.bin_count * (int64_t)sizeof *into;
    TRY(device_fill(j, s->hist, 0, bytes, 0));
    for (int64_t page = 0; page < s->bins.count; page++)
        if (rows_to_visit(s, request->leaf, page))
            TRY(build_page(j, s, request->leaf, page, &span));
    return device_read(j, s->hist, into, bytes);
}

static accel_status build_histogram(job *j, const row_partitioner *s, const leaf_request *request)
{
    const binned_rows *b = s->rows;
    if (memcmp(s->sent_wanted, request->wanted, (size_t)b->groups) != 0) {
        memcpy(s->sent_wanted, request->wanted, (size_t)b->groups);
        TRY(device_write(j, s->wanted, 0, request->wanted, b->groups));
    }
    for (int64_t first = 0; first < b->groups; first++) {
        if (!request->wanted[first])
            continue;
        const int64_t start = b->group_offsets[first];
        int64_t last = first;
        for (int64_t group = first;
             group < b->groups && b->group_offsets[group + 1] - start <= s->bin_capacity; group++)
            last = request->wanted[group] ? group : last;
        TRY(build_span(
            j, s, request,
            (group_span){first, last + 1, .bin_count = b->group_offsets[last + 1] - start}));
        first = last;
    }
    return ACCEL_OK;
}

static accel_status build_histograms(job *j, void *state, const leaf_request *requests, int count)
{
    for (int i = 0; i < count; i++)
        TRY(build_histogram(j, state, &requests[i]));
    return ACCEL_OK;
}

static accel_status write_piece_leaves(job *j, const row_partitioner *s, int64_t page,
                                       int64_t count)
{
    const kernel_argument arguments[] = {
        {.buffer = s->pieces}, {.buffer = slot_of(s, page)->order}, {.buffer = s->leaf_indices}};
    TRY(device_write(j, s->pieces, 0, s->staged_pieces, count * (int64_t)sizeof(leaf_piece)));
    return LAUNCH(j, "write_leaf_indices", count, arguments);
}

static accel_status write_page_leaves(job *j, const row_partitioner *s, int64_t page,
                                      int32_t *leaves)
{
    TRY(restore_order(j, s, page));
    int64_t count = 0;
    for (int32_t leaf = 0; leaf < s->leaves; leaf++)
        for (run r = *run_of(s, leaf, page); r.begin < r.end; r.begin += PIECE_ROWS) {
            if (count == s->piece_capacity) {
                TRY(write_piece_leaves(j, s, page, count));
                count = 0;
            }
            s->staged_pieces[count++] =
                (leaf_piece){{r.begin, (int32_t)min(r.begin + PIECE_ROWS, r.end)}, leaf};
        }
    TRY(write_piece_leaves(j, s, page, count));
    return device_read(j, s->leaf_indices, leaves, (int64_t)rows_in(s, page) * WORD);
}

static accel_status write_leaf_indices(job *j, void *state, int32_t *leaves)
{
    const row_partitioner *s = state;
    for (int64_t page = 0; page < s->bins.count; page++)
        TRY(write_page_leaves(j, s, page, leaves + first_position(s, page)));
    for (int64_t position = s->rows->training; position < s->rows->validation_begin; position++)
        leaves[position] = 0;
    return ACCEL_OK;
}

const gradient_histogram_ops device_gradient_histogram = {open_rows, start_tree, partition_leaves,
                                                          build_histograms, write_leaf_indices};
