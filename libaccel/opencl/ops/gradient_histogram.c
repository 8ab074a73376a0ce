/* Histogram boosting's rows on a device. Each slab of rows keeps its own order, in which a leaf's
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
    MOST_PIECES = 1 << 15,
    /* Long columns suit a CPU's prefetching. */
    MOST_PANEL_BITS = 12,
    MOST_PANEL_BYTES = 1 << 20,
    MOST_SLAB_ROWS = 1 << 26,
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
} seat;

typedef struct {
    const binned_rows *rows;
    arena *memory;
    int64_t quads, panel_bits, slab_rows;
    slabs bins; /* panels of 2^panel_bits rows, with a column for each quad of features */
    seat *seats;
    int32_t *streamed_orders; /* wait here between their turns in the window */
    run *runs;                /* [leaf][slab] */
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
                  count = least(1 << s->panel_bits, b->places - first);
    uint32_t *words = memset(panel, 0, (size_t)s->bins.plan.item_bytes);
    for (int64_t feature = 0; feature < b->features; feature++) {
        const uint8_t *bins = b->columns + feature * b->places + first;
        uint32_t *column = words + (feature / QUAD_FEATURES << s->panel_bits);
        for (int64_t lane = 0; lane < count; lane++)
            column[lane] |= (uint32_t)bins[lane] << feature % QUAD_FEATURES * 8;
    }
}

static int64_t first_place(const leaf_rows *s, int64_t slab)
{
    return slab * s->slab_rows;
}

/* How many of a slab's places come before `limit`. */
static int32_t places_before(const leaf_rows *s, int64_t slab, int64_t limit)
{
    return (int32_t)clamp(limit - first_place(s, slab), 0, s->slab_rows);
}

static int32_t places_in(const leaf_rows *s, int64_t slab)
{
    return places_before(s, slab, s->rows->places);
}

static const seat *seat_of(const leaf_rows *s, int64_t slab)
{
    return &s->seats[slabs_seat(&s->bins, slab)];
}

static run *run_of(const leaf_rows *s, int64_t leaf, int64_t slab)
{
    return &s->runs[leaf * s->bins.count + slab];
}

static bool is_streamed(const leaf_rows *s, int64_t slab)
{
    return slab >= s->bins.resident;
}

static int64_t most_parts(const job *j, int64_t bands, int64_t rows)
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
    int32_t *starts = arena_take(s->memory, b->bands + 1, sizeof *starts);
    s->sent_wanted = arena_take_zeroed(s->memory, b->bands, sizeof *s->sent_wanted);
    TRY(job_check_memory(j, s->memory));
    s->line_room = least(device_room(j) / line_bytes, lines * most_parts(j, b->bands, b->training));
    for (int64_t band = 0; band < b->bands; band++)
        s->line_room = greatest(s->line_room, band_lines(b, band));
    for (int64_t band = 0; band <= b->bands; band++)
        starts[band] = (int32_t)b->band_starts[band];
    TRY(device_allocate(j, "the histograms", s->line_room * line_bytes, &s->lines));
    TRY(device_allocate(j, "the bands", b->bands, &s->wanted));
    TRY(device_allocate(j, "the bands", (b->bands + 1) * WORD, &s->band_starts));
    return device_write(j, s->band_starts, 0, starts, (b->bands + 1) * WORD);
}

static accel_status open_seats(job *j, leaf_rows *s)
{
    const int64_t most_rows =
        least(MOST_SLAB_ROWS, j->session->launch_terms / TERMS_PER_CELL / s->rows->features);
    const int64_t row_bytes = s->quads * WORD, extra_bytes = sizeof(slope) + 2 * WORD;
    const int64_t fitting =
        least(device_room(j), MOST_PANEL_BYTES) / greatest(row_bytes, extra_bytes);
    while (s->panel_bits < MOST_PANEL_BITS && 2 << s->panel_bits <= least(fitting, s->rows->places))
        s->panel_bits++;
    const slab_plan plan = {"the binned rows",
                            divide_up(s->rows->places, 1 << s->panel_bits),
                            row_bytes << s->panel_bits,
                            write_bins,
                            s,
                            .most_per_slab = (most_rows >> s->panel_bits) + 1,
                            .extra_bytes = extra_bytes << s->panel_bits};
    TRY(slabs_create(&s->bins, j, s->memory, &plan));
    s->slab_rows = s->bins.per_slab << s->panel_bits;
    const int64_t streamed = s->rows->places - first_place(s, s->bins.resident);
    s->seats = arena_take(s->memory, s->bins.seats, sizeof *s->seats);
    s->streamed_orders = arena_take(s->memory, greatest(streamed, 0), 2 * WORD);
    TRY(job_check_memory(j, s->memory));
    for (int64_t i = 0; i < s->bins.seats; i++) {
        const int64_t places = places_in(s, i);
        TRY(device_allocate(j, "the slopes", places * (int64_t)sizeof(slope), &s->seats[i].slopes));
        TRY(device_allocate(j, "the leaves' rows", 2 * places * WORD, &s->seats[i].order));
    }
    return device_allocate(j, "the leaves", s->slab_rows * WORD, &s->labels);
}

static accel_status open_rows(job *j, arena *memory, const binned_rows *rows, int64_t most_leaves,
                              void **state)
{
    leaf_rows *s = *state = arena_take(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    *s = (leaf_rows){rows, memory, .quads = divide_up(rows->features, QUAD_FEATURES)};
    s->piece_room = clamp(device_room(j) / (int64_t)sizeof(leaf_piece), 1,
                          least(most_leaves, MOST_PIECES) + rows->places / PIECE_ROWS);
    s->staged_pieces = arena_take(memory, s->piece_room, sizeof *s->staged_pieces);
    TRY(device_allocate(j, "the leaves", s->piece_room * (int64_t)sizeof(leaf_piece), &s->pieces));
    TRY(device_allocate(j, "the leaves", sizeof s->moved, &s->tallies));
    TRY(device_write(j, s->tallies, 0, s->moved, sizeof s->moved));
    TRY(open_lines(j, s));
    return open_seats(j, s);
}

static int32_t *streamed_order(const leaf_rows *s, int64_t slab)
{
    return s->streamed_orders + 2 * first_place(s, slab - s->bins.resident);
}

static accel_status restore_order(job *j, const leaf_rows *s, int64_t slab)
{
    if (!is_streamed(s, slab))
        return ACCEL_OK;
    return device_write(j, seat_of(s, slab)->order, 0, streamed_order(s, slab),
                        2 * (int64_t)places_in(s, slab) * WORD);
}

static accel_status save_order(job *j, const leaf_rows *s, int64_t slab)
{
    if (!is_streamed(s, slab))
        return ACCEL_OK;
    return device_read(j, seat_of(s, slab)->order, streamed_order(s, slab),
                       2 * (int64_t)places_in(s, slab) * WORD);
}

static accel_status send_slopes(job *j, const leaf_rows *s, int64_t slab)
{
    const int64_t count = places_before(s, slab, s->rows->training);
    return count ? device_write(j, seat_of(s, slab)->slopes, 0, s->slopes + first_place(s, slab),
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
    for (int64_t slab = 0; slab < s->bins.count; slab++) {
        const int32_t places = places_in(s, slab);
        *run_of(s, 0, slab) = (run){0, places};
        const kernel_argument arguments[] = {{.buffer = seat_of(s, slab)->order},
                                             {.integer = places}};
        TRY(LAUNCH(j, "list_rows", divide_up(places, GROUP_SIZE), arguments));
        TRY(save_order(j, s, slab));
        if (!is_streamed(s, slab))
            TRY(send_slopes(j, s, slab));
    }
    return ACCEL_OK;
}

static accel_status split_run(job *j, leaf_rows *s, int64_t slab, int64_t feature,
                              const accel_category_set *left_bins, run *left, run *right)
{
    const int32_t count = left->end - left->begin, half = places_in(s, slab);
    const int32_t to = left->begin < half ? left->begin + half : left->begin - half;
    device_buffer *bins;
    TRY(slabs_fetch(&s->bins, j, slab, &bins));
    TRY(restore_order(j, s, slab));
    enum {
        LEADING = 11
    };
    kernel_argument arguments[LEADING + SET_WORDS] = {
        {.buffer = bins},
        {.integer = (int32_t)s->quads},
        {.integer = (int32_t)s->panel_bits},
        {.integer = (int32_t)feature},
        {.buffer = seat_of(s, slab)->order},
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
    return save_order(j, s, slab);
}

static accel_status split_leaf(job *j, void *state, int32_t leaf, int64_t feature,
                               const accel_category_set *left_bins)
{
    leaf_rows *s = state;
    TRY(add_leaf(j, s));
    for (int64_t slab = 0; slab < s->bins.count; slab++) {
        run *left = run_of(s, leaf, slab), *right = run_of(s, s->leaves - 1, slab);
        *right = *left;
        if (left->begin < left->end)
            TRY(split_run(j, s, slab, feature, left_bins, left, right));
    }
    return ACCEL_OK;
}

/* How many rows of a leaf's run are worth a pass: none if the slab has only validation rows. */
static int64_t rows_to_count(const leaf_rows *s, int32_t leaf, int64_t slab)
{
    const run *r = run_of(s, leaf, slab);
    return places_before(s, slab, s->rows->training) ? r->end - r->begin : 0;
}

/* Bands whose lines fit in the buffer together, once for each part of the rows. */
typedef struct {
    int64_t first, end, lines, parts;
    bool started; /* some slab is in the lines already */
} band_span;

static accel_status count_run(job *j, const leaf_rows *s, int32_t leaf, int64_t slab,
                              const band_span *span)
{
    device_buffer *bins;
    TRY(slabs_fetch(&s->bins, j, slab, &bins));
    TRY(restore_order(j, s, slab));
    if (is_streamed(s, slab))
        TRY(send_slopes(j, s, slab));
    const kernel_argument arguments[] = {
        {.buffer = bins},
        {.integer = (int32_t)s->quads},
        {.integer = (int32_t)s->panel_bits},
        {.buffer = seat_of(s, slab)->slopes},
        {.real = (float)s->units.gradient_scale},
        {.real = (float)s->units.hessian_scale},
        {.integer = places_before(s, slab, s->rows->training)},
        {.buffer = seat_of(s, slab)->order},
        {.integer = run_of(s, leaf, slab)->begin},
        {.integer = run_of(s, leaf, slab)->end},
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
    for (int64_t slab = 0; slab < s->bins.count; slab++)
        longest = greatest(longest, rows_to_count(s, t->leaf, slab));
    if (longest == 0) {
        memset(into, 0, (size_t)bytes);
        return ACCEL_OK;
    }
    span.parts = least(most_parts(j, span.end - span.first, longest), s->line_room / span.lines);
    for (int64_t slab = 0; slab < s->bins.count; slab++)
        if (rows_to_count(s, t->leaf, slab)) {
            TRY(count_run(j, s, t->leaf, slab, &span));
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

static accel_status label_pieces(job *j, const leaf_rows *s, int64_t slab, int64_t count)
{
    const kernel_argument arguments[] = {
        {.buffer = s->pieces}, {.buffer = seat_of(s, slab)->order}, {.buffer = s->labels}};
    TRY(device_write(j, s->pieces, 0, s->staged_pieces, count * (int64_t)sizeof(leaf_piece)));
    return LAUNCH(j, "label_leaves", count, arguments);
}

static accel_status label_slab(job *j, const leaf_rows *s, int64_t slab, int32_t *leaves)
{
    TRY(restore_order(j, s, slab));
    int64_t count = 0;
    for (int32_t leaf = 0; leaf < s->leaves; leaf++)
        for (run r = *run_of(s, leaf, slab); r.begin < r.end; r.begin += PIECE_ROWS) {
            if (count == s->piece_room) {
                TRY(label_pieces(j, s, slab, count));
                count = 0;
            }
            s->staged_pieces[count++] =
                (leaf_piece){{r.begin, (int32_t)least(r.begin + PIECE_ROWS, r.end)}, leaf};
        }
    TRY(label_pieces(j, s, slab, count));
    return device_read(j, s->labels, leaves, (int64_t)places_in(s, slab) * WORD);
}

static accel_status label_rows(job *j, void *state, int32_t *leaves)
{
    const leaf_rows *s = state;
    for (int64_t slab = 0; slab < s->bins.count; slab++)
        TRY(label_slab(j, s, slab, leaves + first_place(s, slab)));
    for (int64_t place = s->rows->training; place < s->rows->validation_begin; place++)
        leaves[place] = 0;
    return ACCEL_OK;
}

const boost_ops device_boost = {open_rows, start_tree, split_leaf, count_leaf, label_rows};
