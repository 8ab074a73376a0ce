/* Histogram boosting's rows on a device. Each page of rows keeps its own order, in which a leaf's
 * rows are a run. The order has two halves, and a split moves a run from one to the other. */
#include "libaccel/ops/gradient_histogram.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <string.h>

enum {
    WORD = sizeof(int32_t),
    QUAD_FEATURES = 4, /* share a word, and a work-group */
    BAND_QUADS = BAND_FEATURES / QUAD_FEATURES,
    SPLIT_ROWS = 16 * GROUP_SIZE, /* as in boost.cl */
    PIECE_ROWS = 4096,
    MAX_PIECES = 1 << 15,
    /* Long columns suit a CPU's prefetching. */
    MAX_PANEL_BITS = 12,
    MAX_PANEL_BYTES = 1 << 20,
    MAX_PAGE_ROWS = 1 << 26,
    TERMS_PER_CELL = 16,
    /* Parts of a leaf are counted apart, to make this many groups, unless they would be shorter. */
    GPU_GROUPS = 2048,
    GPU_PART_ROWS = 1024,
    CPU_GROUPS = 64,
    CPU_PART_ROWS = 16384
};

typedef struct {
    int32_t begin, end;
} run;

/* As in boost.cl. */
typedef struct {
    run rows;
    int32_t leaf;
} leaf_piece;

typedef struct {
    device_buffer *slopes, *order;
} slot;

typedef struct {
    const binned_rows *rows;
    arena *memory;
    int64_t quads, panel_bits, page_rows;
    paged_array bins; /* panels of 2^panel_bits rows, with a column for each quad of features */
    slot *slots;
    int32_t *streamed_orders; /* wait here between their turns in the window */
    run *runs;                /* [leaf][page] */
    int64_t leaves, leaf_capacity;
    const slope *slopes;
    slope_units units;
    /* How many rows all splits have sent each way. They only grow, so they are never cleared. */
    uint32_t moved[2];
    bool *sent_wanted;
    leaf_piece *staged_pieces;
    int64_t line_room, piece_room;
    device_buffer *band_starts, *wanted, *lines, *tallies, *pieces, *labels;
} leaf_rows;

static void write_bins(const void *source, int64_t index, void *panel, void *scratch)
{
    (void)scratch;
    const leaf_rows *s = source;
    const binned_rows *b = s->rows;
    const int64_t first = index << s->panel_bits,
                  count = min(1 << s->panel_bits, b->places - first);
    uint32_t *words = memset(panel, 0, (size_t)s->bins.plan.item_bytes);
    for (int64_t feature = 0; feature < b->features; feature++) {
        const uint8_t *bins = b->columns + feature * b->places + first;
        uint32_t *column = words + (feature / QUAD_FEATURES << s->panel_bits);
        for (int64_t lane = 0; lane < count; lane++)
            column[lane] |= (uint32_t)bins[lane] << feature % QUAD_FEATURES * 8;
    }
}

static int64_t first_place(const leaf_rows *s, int64_t page)
{
    return page * s->page_rows;
}

/* How many of a page's places come before `limit`. */
static int32_t places_before(const leaf_rows *s, int64_t page, int64_t limit)
{
    return (int32_t)clamp(limit - first_place(s, page), 0, s->page_rows);
}

static int32_t places_in(const leaf_rows *s, int64_t page)
{
    return places_before(s, page, s->rows->places);
}

static const slot *seat_of(const leaf_rows *s, int64_t page)
{
    return &s->slots[paged_array_slot(&s->bins, page)];
}

static run *run_of(const leaf_rows *s, int64_t leaf, int64_t page)
{
    return &s->runs[leaf * s->bins.count + page];
}

static bool is_streamed(const leaf_rows *s, int64_t page)
{
    return page >= s->bins.resident;
}

static int64_t max_parts(const job *j, int64_t bands, int64_t rows)
{
    const bool gpu = j->session->is_gpu;
    return clamp(rows / (gpu ? GPU_PART_ROWS : CPU_PART_ROWS), 1,
                 divide_up(gpu ? GPU_GROUPS : CPU_GROUPS, bands * BAND_QUADS));
}

static accel_status open_lines(job *j, leaf_rows *s)
{
    const binned_rows *b = s->rows;
    const int64_t line_bytes = sizeof(histogram_line), lines = b->band_starts[b->bands];
    if (lines > INT32_MAX)
        return job_fail(j, ACCEL_UNSUPPORTED, "a histogram has over 2^31 lines");
    int32_t *starts = arena_alloc(s->memory, b->bands + 1, sizeof *starts);
    s->sent_wanted = arena_alloc_zeroed(s->memory, b->bands, sizeof *s->sent_wanted);
    TRY(job_check_memory(j, s->memory));
    s->line_room =
        min(device_buffer_budget(j) / line_bytes, lines * max_parts(j, b->bands, b->training));
    for (int64_t band = 0; band < b->bands; band++)
        s->line_room = max(s->line_room, band_lines(b, band));
    for (int64_t band = 0; band <= b->bands; band++)
        starts[band] = (int32_t)b->band_starts[band];
    TRY(device_allocate(j, "the histograms", s->line_room * line_bytes, &s->lines));
    TRY(device_allocate(j, "the bands", b->bands, &s->wanted));
    TRY(device_allocate(j, "the bands", (b->bands + 1) * WORD, &s->band_starts));
    return device_write(j, s->band_starts, 0, starts, (b->bands + 1) * WORD);
}

static accel_status open_seats(job *j, leaf_rows *s)
{
    const int64_t max_rows =
        min(MAX_PAGE_ROWS, j->session->launch_terms / TERMS_PER_CELL / s->rows->features);
    const int64_t row_bytes = s->quads * WORD, extra_bytes = sizeof(slope) + 2 * WORD;
    const int64_t fitting =
        min(device_buffer_budget(j), MAX_PANEL_BYTES) / max(row_bytes, extra_bytes);
    while (s->panel_bits < MAX_PANEL_BITS && 2 << s->panel_bits <= min(fitting, s->rows->places))
        s->panel_bits++;
    const page_plan plan = {"the binned rows",
                            divide_up(s->rows->places, 1 << s->panel_bits),
                            row_bytes << s->panel_bits,
                            write_bins,
                            s,
                            .max_per_page = (max_rows >> s->panel_bits) + 1,
                            .extra_bytes = extra_bytes << s->panel_bits};
    TRY(paged_array_create(&s->bins, j, s->memory, &plan));
    s->page_rows = s->bins.per_page << s->panel_bits;
    const int64_t streamed = s->rows->places - first_place(s, s->bins.resident);
    s->slots = arena_alloc(s->memory, s->bins.slots, sizeof *s->slots);
    s->streamed_orders = arena_alloc(s->memory, max(streamed, 0), 2 * WORD);
    TRY(job_check_memory(j, s->memory));
    for (int64_t i = 0; i < s->bins.slots; i++) {
        const int64_t places = places_in(s, i);
        TRY(device_allocate(j, "the slopes", places * (int64_t)sizeof(slope), &s->slots[i].slopes));
        TRY(device_allocate(j, "the leaves' rows", 2 * places * WORD, &s->slots[i].order));
    }
    return device_allocate(j, "the leaves", s->page_rows * WORD, &s->labels);
}

static accel_status open_rows(job *j, arena *memory, const binned_rows *rows, int64_t max_leaves,
                              void **state)
{
    leaf_rows *s = *state = arena_alloc(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    *s = (leaf_rows){rows, memory, .quads = divide_up(rows->features, QUAD_FEATURES)};
    s->piece_room = clamp(device_buffer_budget(j) / (int64_t)sizeof(leaf_piece), 1,
                          min(max_leaves, MAX_PIECES) + rows->places / PIECE_ROWS);
    s->staged_pieces = arena_alloc(memory, s->piece_room, sizeof *s->staged_pieces);
    TRY(device_allocate(j, "the leaves", s->piece_room * (int64_t)sizeof(leaf_piece), &s->pieces));
    TRY(device_allocate(j, "the leaves", sizeof s->moved, &s->tallies));
    TRY(device_write(j, s->tallies, 0, s->moved, sizeof s->moved));
    TRY(open_lines(j, s));
    return open_seats(j, s);
}

static int32_t *streamed_order(const leaf_rows *s, int64_t page)
{
    return s->streamed_orders + 2 * first_place(s, page - s->bins.resident);
}

static accel_status restore_order(job *j, const leaf_rows *s, int64_t page)
{
    if (!is_streamed(s, page))
        return ACCEL_OK;
    return device_write(j, seat_of(s, page)->order, 0, streamed_order(s, page),
                        2 * (int64_t)places_in(s, page) * WORD);
}

static accel_status save_order(job *j, const leaf_rows *s, int64_t page)
{
    if (!is_streamed(s, page))
        return ACCEL_OK;
    return device_read(j, seat_of(s, page)->order, streamed_order(s, page),
                       2 * (int64_t)places_in(s, page) * WORD);
}

static accel_status send_slopes(job *j, const leaf_rows *s, int64_t page)
{
    const int64_t count = places_before(s, page, s->rows->training);
    return count ? device_write(j, seat_of(s, page)->slopes, 0, s->slopes + first_place(s, page),
                                count * (int64_t)sizeof(slope))
                 : ACCEL_OK;
}

static accel_status add_leaf(job *j, leaf_rows *s)
{
    s->runs = arena_reserve(s->memory, s->runs, &s->leaf_capacity, ++s->leaves,
                            (size_t)s->bins.count * sizeof *s->runs);
    return job_check_memory(j, s->memory);
}

static accel_status start_tree(job *j, void *state, const slope *slopes, const slope_units *units)
{
    leaf_rows *s = state;
    s->slopes = slopes;
    s->units = *units;
    s->leaves = 0;
    TRY(add_leaf(j, s));
    for (int64_t page = 0; page < s->bins.count; page++) {
        const int32_t places = places_in(s, page);
        *run_of(s, 0, page) = (run){0, places};
        const kernel_argument arguments[] = {{.buffer = seat_of(s, page)->order},
                                             {.integer = places}};
        TRY(LAUNCH(j, "list_rows", divide_up(places, GROUP_SIZE), arguments));
        TRY(save_order(j, s, page));
        if (!is_streamed(s, page))
            TRY(send_slopes(j, s, page));
    }
    return ACCEL_OK;
}

static accel_status split_run(job *j, leaf_rows *s, int64_t page, int64_t feature,
                              const accel_category_set *left_bins, run *left, run *right)
{
    const int32_t count = left->end - left->begin, half = places_in(s, page);
    const int32_t to = left->begin < half ? left->begin + half : left->begin - half;
    device_buffer *bins;
    TRY(paged_array_fetch(&s->bins, j, page, &bins));
    TRY(restore_order(j, s, page));
    enum {
        LEADING = 11
    };
    kernel_argument arguments[LEADING + SET_WORDS] = {
        {.buffer = bins},
        {.integer = (int32_t)s->quads},
        {.integer = (int32_t)s->panel_bits},
        {.integer = (int32_t)feature},
        {.buffer = seat_of(s, page)->order},
        {.integer = left->begin},
        {.integer = count},
        {.integer = to},
        {.buffer = s->tallies},
        {.integer = (int32_t)s->moved[0]},
        {.integer = (int32_t)s->moved[1]},
    };
    for (int word = 0; word < SET_WORDS; word++)
        arguments[LEADING + word].integer = (int32_t)left_bins->words[word];
    TRY(LAUNCH(j, "split_rows", divide_up(count, SPLIT_ROWS), arguments));
    const uint32_t before = s->moved[0];
    TRY(device_read(j, s->tallies, s->moved, sizeof s->moved));
    *left = (run){to, to + (int32_t)(s->moved[0] - before)};
    *right = (run){left->end, to + count};
    return save_order(j, s, page);
}

static accel_status split_leaf(job *j, void *state, int32_t leaf, int64_t feature,
                               const accel_category_set *left_bins)
{
    leaf_rows *s = state;
    TRY(add_leaf(j, s));
    for (int64_t page = 0; page < s->bins.count; page++) {
        run *left = run_of(s, leaf, page), *right = run_of(s, s->leaves - 1, page);
        *right = *left;
        if (left->begin < left->end)
            TRY(split_run(j, s, page, feature, left_bins, left, right));
    }
    return ACCEL_OK;
}

/* How many rows of a leaf's run are worth a pass: none if the page has only validation rows. */
static int64_t rows_to_count(const leaf_rows *s, int32_t leaf, int64_t page)
{
    const run *r = run_of(s, leaf, page);
    return places_before(s, page, s->rows->training) ? r->end - r->begin : 0;
}

/* Bands whose lines fit in the buffer together, once for each part of the rows. */
typedef struct {
    int64_t first, end, lines, parts;
    bool started; /* some page is in the lines already */
} band_span;

static accel_status count_run(job *j, const leaf_rows *s, int32_t leaf, int64_t page,
                              const band_span *span)
{
    device_buffer *bins;
    TRY(paged_array_fetch(&s->bins, j, page, &bins));
    TRY(restore_order(j, s, page));
    if (is_streamed(s, page))
        TRY(send_slopes(j, s, page));
    const kernel_argument arguments[] = {
        {.buffer = bins},
        {.integer = (int32_t)s->quads},
        {.integer = (int32_t)s->panel_bits},
        {.buffer = seat_of(s, page)->slopes},
        {.real = (float)s->units.gradient_scale},
        {.real = (float)s->units.hessian_scale},
        {.integer = places_before(s, page, s->rows->training)},
        {.buffer = seat_of(s, page)->order},
        {.integer = run_of(s, leaf, page)->begin},
        {.integer = run_of(s, leaf, page)->end},
        {.buffer = s->band_starts},
        {.buffer = s->wanted},
        {.integer = (int32_t)span->first},
        {.integer = (int32_t)span->end},
        {.integer = span->started},
        {.buffer = s->lines},
    };
    return LAUNCH(j, j->session->is_gpu ? "count_bins_gpu" : "count_bins_cpu",
                  span->parts * (span->end - span->first) * BAND_QUADS, arguments);
}

static accel_status count_span(job *j, const leaf_rows *s, const count_request *t, band_span span)
{
    histogram_line *into = t->into + s->rows->band_starts[span.first];
    const int64_t bytes = span.lines * (int64_t)sizeof *into;
    int64_t longest = 0;
    for (int64_t page = 0; page < s->bins.count; page++)
        longest = max(longest, rows_to_count(s, t->leaf, page));
    if (longest == 0) {
        memset(into, 0, (size_t)bytes);
        return ACCEL_OK;
    }
    span.parts = min(max_parts(j, span.end - span.first, longest), s->line_room / span.lines);
    for (int64_t page = 0; page < s->bins.count; page++)
        if (rows_to_count(s, t->leaf, page)) {
            TRY(count_run(j, s, t->leaf, page, &span));
            span.started = true;
        }
    if (span.parts > 1) {
        const int64_t sums = bytes / (int64_t)sizeof(int64_t);
        const kernel_argument arguments[] = {
            {.buffer = s->lines}, {.integer = (int32_t)sums}, {.integer = (int32_t)span.parts}};
        TRY(LAUNCH(j, "add_parts", divide_up(sums, GROUP_SIZE), arguments));
    }
    return device_read(j, s->lines, into, bytes);
}

static accel_status count_leaf(job *j, void *state, const count_request *t)
{
    const leaf_rows *s = state;
    const binned_rows *b = s->rows;
    if (memcmp(s->sent_wanted, t->wanted, (size_t)b->bands) != 0) {
        memcpy(s->sent_wanted, t->wanted, (size_t)b->bands);
        TRY(device_write(j, s->wanted, 0, t->wanted, b->bands));
    }
    for (int64_t first = 0; first < b->bands; first++) {
        if (!t->wanted[first])
            continue;
        const int64_t start = b->band_starts[first];
        int64_t last = first;
        for (int64_t band = first;
             band < b->bands && b->band_starts[band + 1] - start <= s->line_room; band++)
            last = t->wanted[band] ? band : last;
        TRY(count_span(j, s, t,
                       (band_span){first, last + 1, .lines = b->band_starts[last + 1] - start}));
        first = last;
    }
    return ACCEL_OK;
}

static accel_status label_pieces(job *j, const leaf_rows *s, int64_t page, int64_t count)
{
    const kernel_argument arguments[] = {
        {.buffer = s->pieces}, {.buffer = seat_of(s, page)->order}, {.buffer = s->labels}};
    TRY(device_write(j, s->pieces, 0, s->staged_pieces, count * (int64_t)sizeof(leaf_piece)));
    return LAUNCH(j, "label_leaves", count, arguments);
}

static accel_status label_page(job *j, const leaf_rows *s, int64_t page, int32_t *leaves)
{
    TRY(restore_order(j, s, page));
    int64_t count = 0;
    for (int32_t leaf = 0; leaf < s->leaves; leaf++)
        for (run r = *run_of(s, leaf, page); r.begin < r.end; r.begin += PIECE_ROWS) {
            if (count == s->piece_room) {
                TRY(label_pieces(j, s, page, count));
                count = 0;
            }
            s->staged_pieces[count++] =
                (leaf_piece){{r.begin, (int32_t)min(r.begin + PIECE_ROWS, r.end)}, leaf};
        }
    TRY(label_pieces(j, s, page, count));
    return device_read(j, s->labels, leaves, (int64_t)places_in(s, page) * WORD);
}

static accel_status label_rows(job *j, void *state, int32_t *leaves)
{
    const leaf_rows *s = state;
    for (int64_t page = 0; page < s->bins.count; page++)
        TRY(label_page(j, s, page, leaves + first_place(s, page)));
    for (int64_t place = s->rows->training; place < s->rows->validation_begin; place++)
        leaves[place] = 0;
    return ACCEL_OK;
}

const gradient_histogram_ops device_gradient_histogram = {open_rows, start_tree, split_leaf,
                                                          count_leaf, label_rows};
