/* Partitions rows and builds gradient histograms on a device. Each page of rows has its own `order`
 * array, in which a leaf's rows are one range. The array has two halves, and a split moves a range
 * from one half to the other. */
#include "libaccel/ops/gradient_histogram.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <string.h>

enum {
    WORD = sizeof(int32_t),
    GROUP_TUPLES = GROUP_FEATURES / TUPLE_FEATURES,
    SPLIT_ROWS = 16 * GROUP_SIZE, /* as in gradient_histogram.cl */
    PIECE_ROWS = 4096,
    MAX_PIECES = 1 << 15,
    /* Long columns suit a CPU's prefetching. */
    MAX_PANEL_BITS = 12,
    MAX_PANEL_BYTES = 1 << 20,
    MAX_PAGE_ROWS = 1 << 26,
    TERMS_PER_VALUE = 16,
    /* A leaf's rows are cut into parts until there are this many work-groups, or parts are this
     * short. */
    GPU_WORK_GROUPS = 2048,
    GPU_PART_ROWS = 1024,
    CPU_WORK_GROUPS = 64,
    CPU_PART_ROWS = 16384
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
    int64_t tuples, panel_bits, page_rows;
    paged_array bins; /* panels of 2^panel_bits rows, with a column per feature tuple */
    buffer_slot *slots;
    int32_t *streamed_orders; /* the host's copy of `order` for the pages that are streamed */
    run *runs;                /* [leaf][page] */
    int64_t leaves, leaf_capacity;
    const gradient_pair *gpairs;
    gradient_quantizer quantizer;
    /* How many rows all splits so far have sent left and right. Only differences are used, so they
     * are never reset. */
    uint32_t moved[2];
    bool *sent_wanted;
    leaf_piece *staged_pieces;
    int64_t bin_capacity, piece_capacity;
    device_buffer *group_offsets, *wanted, *hist, *moved_counts, *pieces, *leaf_indices;
} row_partitioner;

static void write_bins(const void *source, int64_t index, void *panel, void *scratch)
{
    (void)scratch;
    const row_partitioner *s = source;
    const binned_rows *b = s->rows;
    const int64_t first = index << s->panel_bits,
                  count = min(1 << s->panel_bits, b->padded_rows - first);
    uint32_t *words = memset(panel, 0, (size_t)s->bins.plan.item_bytes);
    for (int64_t feature = 0; feature < b->features; feature++) {
        const uint8_t *bins = b->columns + feature * b->padded_rows + first;
        uint32_t *column = words + (feature / TUPLE_FEATURES << s->panel_bits);
        for (int64_t lane = 0; lane < count; lane++)
            column[lane] |= (uint32_t)bins[lane] << feature % TUPLE_FEATURES * 8;
    }
}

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

static int64_t max_parts(const job *j, int64_t groups, int64_t rows)
{
    const bool gpu = j->session->is_gpu;
    return clamp(rows / (gpu ? GPU_PART_ROWS : CPU_PART_ROWS), 1,
                 divide_up(gpu ? GPU_WORK_GROUPS : CPU_WORK_GROUPS, groups * GROUP_TUPLES));
}

static accel_status open_histograms(job *j, row_partitioner *s)
{
    const binned_rows *b = s->rows;
    const int64_t bin_bytes = sizeof(histogram_bin), bin_count = b->group_offsets[b->groups];
    if (bin_count > INT32_MAX)
        return job_fail(j, ACCEL_UNSUPPORTED, "a histogram has over 2^31 bins");
    int32_t *starts = arena_alloc(s->memory, b->groups + 1, sizeof *starts);
    s->sent_wanted = arena_alloc_zeroed(s->memory, b->groups, sizeof *s->sent_wanted);
    TRY(job_check_memory(j, s->memory));
    s->bin_capacity =
        min(device_buffer_budget(j) / bin_bytes, bin_count * max_parts(j, b->groups, b->training));
    for (int64_t group = 0; group < b->groups; group++)
        s->bin_capacity = max(s->bin_capacity, group_bin_count(b, group));
    for (int64_t group = 0; group <= b->groups; group++)
        starts[group] = (int32_t)b->group_offsets[group];
    TRY(device_allocate(j, "the histograms", s->bin_capacity * bin_bytes, &s->hist));
    TRY(device_allocate(j, "the feature groups", b->groups, &s->wanted));
    TRY(device_allocate(j, "the feature groups", (b->groups + 1) * WORD, &s->group_offsets));
    return device_write(j, s->group_offsets, 0, starts, (b->groups + 1) * WORD);
}

static accel_status open_slots(job *j, row_partitioner *s)
{
    const int64_t max_rows =
        min(MAX_PAGE_ROWS, j->session->launch_terms / TERMS_PER_VALUE / s->rows->features);
    const int64_t row_bytes = s->tuples * WORD, extra_bytes = sizeof(gradient_pair) + 2 * WORD;
    const int64_t fitting =
        min(device_buffer_budget(j), MAX_PANEL_BYTES) / max(row_bytes, extra_bytes);
    while (s->panel_bits < MAX_PANEL_BITS &&
           2 << s->panel_bits <= min(fitting, s->rows->padded_rows))
        s->panel_bits++;
    const page_plan plan = {"the binned rows",
                            divide_up(s->rows->padded_rows, 1 << s->panel_bits),
                            row_bytes << s->panel_bits,
                            write_bins,
                            s,
                            .max_per_page = (max_rows >> s->panel_bits) + 1,
                            .extra_bytes = extra_bytes << s->panel_bits};
    TRY(paged_array_create(&s->bins, j, s->memory, &plan));
    s->page_rows = s->bins.per_page << s->panel_bits;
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
    *s = (row_partitioner){rows, memory, .tuples = divide_up(rows->features, TUPLE_FEATURES)};
    s->piece_capacity = clamp(device_buffer_budget(j) / (int64_t)sizeof(leaf_piece), 1,
                              min(max_leaves, MAX_PIECES) + rows->padded_rows / PIECE_ROWS);
    s->staged_pieces = arena_alloc(memory, s->piece_capacity, sizeof *s->staged_pieces);
    TRY(device_allocate(j, "the leaves", s->piece_capacity * (int64_t)sizeof(leaf_piece),
                        &s->pieces));
    TRY(device_allocate(j, "the leaves", sizeof s->moved, &s->moved_counts));
    TRY(device_write(j, s->moved_counts, 0, s->moved, sizeof s->moved));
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
        const kernel_argument arguments[] = {{.buffer = slot_of(s, page)->order},
                                             {.integer = rows}};
        TRY(LAUNCH(j, "init_row_order", divide_up(rows, GROUP_SIZE), arguments));
        TRY(save_order(j, s, page));
        if (!is_streamed(s, page))
            TRY(send_gpairs(j, s, page));
    }
    return ACCEL_OK;
}

static accel_status partition_page(job *j, row_partitioner *s, int64_t page, int64_t feature,
                                   const accel_category_set *left_bins, run *left, run *right)
{
    const int32_t count = left->end - left->begin, half = rows_in(s, page);
    const int32_t to = left->begin < half ? left->begin + half : left->begin - half;
    device_buffer *bins;
    TRY(paged_array_fetch(&s->bins, j, page, &bins));
    TRY(restore_order(j, s, page));
    enum {
        LEADING = 11
    };
    kernel_argument arguments[LEADING + SET_WORDS] = {
        {.buffer = bins},
        {.integer = (int32_t)s->tuples},
        {.integer = (int32_t)s->panel_bits},
        {.integer = (int32_t)feature},
        {.buffer = slot_of(s, page)->order},
        {.integer = left->begin},
        {.integer = count},
        {.integer = to},
        {.buffer = s->moved_counts},
        {.integer = (int32_t)s->moved[0]},
        {.integer = (int32_t)s->moved[1]},
    };
    for (int word = 0; word < SET_WORDS; word++)
        arguments[LEADING + word].integer = (int32_t)left_bins->words[word];
    TRY(LAUNCH(j, "partition_leaf_rows", divide_up(count, SPLIT_ROWS), arguments));
    const uint32_t before = s->moved[0];
    TRY(device_read(j, s->moved_counts, s->moved, sizeof s->moved));
    *left = (run){to, to + (int32_t)(s->moved[0] - before)};
    *right = (run){left->end, to + count};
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
                TRY(partition_page(j, s, page, split->column, &split->left, left, right));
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

/* Feature groups whose bins fit in the device's buffer together, once for each part of the rows. */
typedef struct {
    int64_t first, end, bin_count, parts;
    bool started; /* the histogram already holds an earlier page */
} group_span;

static accel_status build_page(job *j, const row_partitioner *s, int32_t leaf, int64_t page,
                               const group_span *span)
{
    device_buffer *bins;
    TRY(paged_array_fetch(&s->bins, j, page, &bins));
    TRY(restore_order(j, s, page));
    if (is_streamed(s, page))
        TRY(send_gpairs(j, s, page));
    const kernel_argument arguments[] = {
        {.buffer = bins},
        {.integer = (int32_t)s->tuples},
        {.integer = (int32_t)s->panel_bits},
        {.buffer = slot_of(s, page)->gpairs},
        {.real = (float)s->quantizer.gradient_scale},
        {.real = (float)s->quantizer.hessian_scale},
        {.integer = rows_before(s, page, s->rows->training)},
        {.buffer = slot_of(s, page)->order},
        {.integer = run_of(s, leaf, page)->begin},
        {.integer = run_of(s, leaf, page)->end},
        {.buffer = s->group_offsets},
        {.buffer = s->wanted},
        {.integer = (int32_t)span->first},
        {.integer = (int32_t)span->end},
        {.integer = span->started},
        {.buffer = s->hist},
    };
    return LAUNCH(
        j, j->session->is_gpu ? "build_gradient_histogram_gpu" : "build_gradient_histogram_cpu",
        span->parts * (span->end - span->first) * GROUP_TUPLES, arguments);
}

static accel_status build_span(job *j, const row_partitioner *s, const leaf_request *request,
                               group_span span)
{
    histogram_bin *into = request->into + s->rows->group_offsets[span.first];
    const int64_t bytes = span.bin_count * (int64_t)sizeof *into;
    int64_t longest = 0;
    for (int64_t page = 0; page < s->bins.count; page++)
        longest = max(longest, rows_to_visit(s, request->leaf, page));
    if (longest == 0) {
        memset(into, 0, (size_t)bytes);
        return ACCEL_OK;
    }
    span.parts =
        min(max_parts(j, span.end - span.first, longest), s->bin_capacity / span.bin_count);
    for (int64_t page = 0; page < s->bins.count; page++)
        if (rows_to_visit(s, request->leaf, page)) {
            TRY(build_page(j, s, request->leaf, page, &span));
            span.started = true;
        }
    if (span.parts > 1) {
        const int64_t sums = bytes / (int64_t)sizeof(int64_t);
        const kernel_argument arguments[] = {
            {.buffer = s->hist}, {.integer = (int32_t)sums}, {.integer = (int32_t)span.parts}};
        TRY(LAUNCH(j, "sum_partial_histograms", divide_up(sums, GROUP_SIZE), arguments));
    }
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
