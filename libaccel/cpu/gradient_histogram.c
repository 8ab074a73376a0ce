/* Histogram boosting's rows on the CPU. Places are cut into segments, and each segment keeps its
 * own rows ordered by leaf, so a split moves nothing between threads. */
#include "libaccel/cpu/backend.h"
#include "libaccel/cpu/column_cache.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <sched.h>
#include <stdatomic.h>
#include <string.h>

enum {
    SEGMENT_ROWS = 16384,
    STRIP_BANDS = STRIP_FEATURES / BAND_FEATURES,
    MAX_COUNT_BITS = 14,
    /* Fewer rows do not repay a histogram of their own. */
    PART_ROWS = 4096,
    /* Nor does less work repay another thread. */
    TASK_CELLS = 16384
};

/* A leaf's share of a segment's order. */
typedef struct {
    uint16_t begin, end;
} run;

typedef struct {
    bool is_clean; /* it is cleared on first use, which a small fit may never make */
    _Alignas(64) cell cells[STRIP_FEATURES / QUAD][MAX_BINS][QUAD]; /* zero between tasks */
    count_scratch scratch;
    histogram_line lines[STRIP_BANDS * MAX_BINS];
    int32_t places[(1 << MAX_COUNT_BITS) + 2 * PLACE_PADDING];
    uint16_t spare[SEGMENT_ROWS + 32];
} workspace;

/* Where the parts of a band's rows meet. */
typedef struct {
    _Alignas(64) atomic_flag busy;
    int64_t parts_done;
} meeting;

typedef struct {
    const hist_gbdt_kernels *kernels;
    const binned_rows *rows;
    arena *memory;
    column_cache columns;
    int64_t training_segments, segments;
    uint16_t *order; /* by place: rows' numbers within their segments */
    run *runs;       /* [leaf][segment] */
    int64_t leaves, leaf_capacity;
    const slope *slopes;
    slope_units units;
    int count_bits; /* 0 if hessians need a whole word */
    workspace *workspaces;
    meeting *meetings;
    histogram_line *merged; /* for parts that have no other histogram to meet in */
    compaction_table compactions;
} leaf_rows;

static int64_t segment_begin(const leaf_rows *s, int64_t segment)
{
    return segment < s->training_segments
               ? segment * SEGMENT_ROWS
               : s->rows->validation_begin + (segment - s->training_segments) * SEGMENT_ROWS;
}

static run *runs_of(const leaf_rows *s, int64_t leaf)
{
    return s->runs + leaf * s->segments;
}

static int64_t rows_in(const run *runs, int64_t segments)
{
    int64_t rows = 0;
    for (int64_t segment = 0; segment < segments; segment++)
        rows += runs[segment].end - runs[segment].begin;
    return rows;
}

static void list_compactions(compaction_table *compactions)
{
    for (int mask = 0; mask < 256; mask++)
        for (int row = 0, kept = 0; row < 8; row++) {
            compactions->bytes[mask][kept] = (uint8_t)(2 * row);
            compactions->bytes[mask][kept + 1] = (uint8_t)(2 * row + 1);
            kept += 2 * (mask >> row & 1);
        }
}

static accel_status open_rows(job *j, arena *memory, const binned_rows *rows, int64_t max_leaves,
                              void **state)
{
    (void)max_leaves;
    leaf_rows *s = *state = arena_alloc_zeroed(memory, 1, sizeof *s);
    TRY(job_check_memory(j, memory));
    s->kernels = j->kernels->boost;
    s->rows = rows;
    s->memory = memory;
    s->columns = column_cache_create(memory, rows);
    s->training_segments = divide_up(rows->training, SEGMENT_ROWS);
    s->segments =
        s->training_segments + divide_up(rows->places - rows->validation_begin, SEGMENT_ROWS);
    s->order = arena_alloc(memory, rows->places, sizeof *s->order);
    s->workspaces = arena_alloc(memory, j->threads, sizeof *s->workspaces);
    for (int worker = 0; worker < j->threads && s->workspaces; worker++)
        s->workspaces[worker].is_clean = false;
    s->meetings = arena_alloc_zeroed(memory, rows->bands, sizeof *s->meetings);
    list_compactions(&s->compactions);
    return job_check_memory(j, memory);
}

static accel_status add_leaf(job *j, leaf_rows *s)
{
    s->runs = arena_reserve(s->memory, s->runs, &s->leaf_capacity, ++s->leaves,
                            s->segments * sizeof *s->runs);
    return job_check_memory(j, s->memory);
}

static void reset_segments(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const leaf_rows *s = work;
    for (int64_t segment = begin; segment < end; segment++) {
        const int64_t first = segment_begin(s, segment);
        const int64_t limit = segment < s->training_segments ? s->rows->training : s->rows->places;
        const uint16_t count = (uint16_t)min(SEGMENT_ROWS, limit - first);
        uint16_t *order = s->order + first;
        for (uint16_t row = 0; row < count; row++)
            order[row] = row;
        s->runs[segment] = (run){0, count};
    }
}

static accel_status start_tree(job *j, void *state, const slope *slopes, const slope_units *units)
{
    leaf_rows *s = state;
    s->slopes = slopes;
    s->units = *units;
    /* Under 2^bits rows fill `bits` with their count, and add as many to their hessians. */
    const int bits = (int)min((63 - units->hessian_bits) / 2, MAX_COUNT_BITS);
    s->count_bits = units->hessian_bits > SHARED_HESSIAN_BITS ? 0 : bits;
    s->leaves = 0;
    column_cache_start_tree(&s->columns);
    TRY(add_leaf(j, s));
    return job_parallel(j, s->segments, 8, reset_segments, s);
}

typedef struct {
    const leaf_rows *state;
    run *left, *right;
    spaced_bins column;
    uint32_t goes_left[MAX_BINS];
} parting;

static void split_segments(void *work, int64_t begin, int64_t end, int worker)
{
    const parting *p = work;
    const leaf_rows *s = p->state;
    for (int64_t segment = begin; segment < end; segment++) {
        const int64_t first = segment_begin(s, segment);
        const run whole = p->left[segment];
        const spaced_bins column = {p->column.bins + first * p->column.stride, p->column.stride};
        const int64_t kept =
            s->kernels->partition(s->order + first + whole.begin, whole.end - whole.begin, column,
                                  p->goes_left, &s->compactions, s->workspaces[worker].spare);
        p->left[segment].end = (uint16_t)(whole.begin + kept);
        p->right[segment] = (run){p->left[segment].end, whole.end};
    }
}

static accel_status split_leaf(job *j, void *state, int32_t leaf, int64_t feature,
                               const accel_category_set *left)
{
    leaf_rows *s = state;
    TRY(add_leaf(j, s));
    parting p = {s, runs_of(s, leaf), .right = runs_of(s, s->leaves - 1)};
    const int64_t rows = rows_in(p.left, s->segments);
    TRY(column_cache_fetch(j, &s->columns, feature, rows, &p.column));
    for (int bin = 0; bin < MAX_BINS; bin++)
        p.goes_left[bin] = set_has(left, bin);
    const int64_t tasks = 1 + rows / (2 * PART_ROWS);
    return job_parallel(j, s->segments, max(1, s->segments / tasks), split_segments, &p);
}

/* A request, cut into tasks: each has a part of the rows, and a span of the bands. */
typedef struct {
    const leaf_rows *state;
    const count_request *request;
    histogram_line *into;
    int64_t rows, parts, span_bands;
} counting;

/* A position among a leaf's training rows. */
typedef struct {
    const run *runs;
    int64_t segment, skipped;
} cursor;

static void list_places(const leaf_rows *s, cursor *c, int64_t count, int32_t *places)
{
    while (count > 0) {
        const run r = c->runs[c->segment];
        if (c->skipped >= r.end - r.begin) {
            c->skipped -= r.end - r.begin;
            c->segment++;
            continue;
        }
        const int32_t first = (int32_t)(c->segment * SEGMENT_ROWS);
        const uint16_t *order = s->order + first + r.begin + c->skipped;
        const int64_t taken = min(count, r.end - r.begin - c->skipped);
        for (int64_t i = 0; i < taken; i++)
            places[i] = first + order[i];
        places += taken;
        count -= taken;
        c->skipped += taken;
    }
    memset(places, 0, 2 * PLACE_PADDING * sizeof *places);
}

static void meet(const counting *c, int64_t band, const histogram_line *part, int worker)
{
    const leaf_rows *s = c->state;
    histogram_line *lines = c->into + s->rows->band_starts[band];
    const int64_t count = band_lines(s->rows, band);
    meeting *m = &s->meetings[band];
    while (atomic_flag_test_and_set_explicit(&m->busy, memory_order_acquire))
        sched_yield();
    if (m->parts_done == 0)
        memcpy(lines, part, count * sizeof *lines);
    else
        s->kernels->add(lines, part, count, false);
    m->parts_done = (m->parts_done + 1) % c->parts;
    const bool last = m->parts_done == 0;
    atomic_flag_clear_explicit(&m->busy, memory_order_release);
    if (last && c->request->visit)
        c->request->visit(c->request->user, band, lines, worker);
}

/* One task: bands [first, end) of one strip. */
typedef struct {
    const counting *counting;
    int64_t first, end;
    int worker;
    bool drained; /* some rows are in the lines already */
} span;

/* After the last rows, each band is handed on while it is still in the cache. */
static void count_block(span *t, count_problem *p, int64_t rows, bool last)
{
    const counting *c = t->counting;
    const leaf_rows *s = c->state;
    const binned_rows *b = s->rows;
    workspace *w = &s->workspaces[t->worker];
    s->kernels->count(p, w->places, rows);
    for (int64_t band = t->first; band < t->end; band++) {
        const int64_t index = band - t->first;
        histogram_line *lines = c->parts == 1 && c->into ? c->into + b->band_starts[band]
                                : last && !t->drained    ? w->lines
                                                         : w->lines + index * MAX_BINS;
        s->kernels->drain(w->cells + 2 * index, p->count_bits, t->drained, lines,
                          band_lines(b, band));
        if (!last || !c->request->wanted[band])
            continue;
        if (c->parts > 1)
            meet(c, band, lines, t->worker);
        else if (c->request->visit)
            c->request->visit(c->request->user, band, lines, t->worker);
    }
    t->drained = true;
}

static void count_span(span *t, int64_t begin, int64_t end)
{
    const leaf_rows *s = t->counting->state;
    const binned_rows *b = s->rows;
    workspace *w = &s->workspaces[t->worker];
    if (!w->is_clean) {
        memset(w->cells, 0, sizeof w->cells);
        memset(&w->scratch, 0, sizeof w->scratch);
        w->is_clean = true;
    }
    const int64_t feature = t->first * BAND_FEATURES, strip = feature / STRIP_FEATURES;
    count_problem sums = {.bins = b->strips + strip_offset(b, strip) + feature % STRIP_FEATURES,
                          .stride = strip_width(b, strip),
                          .quads =
                              divide_up(min(t->end * BAND_FEATURES, b->features) - feature, QUAD),
                          .slopes = s->slopes,
                          .gradient_scale = s->units.gradient_scale,
                          .hessian_scale = s->units.hessian_scale,
                          .count_bits = s->count_bits,
                          .cells = w->cells,
                          .scratch = &w->scratch};
    count_problem rows_alone = sums;
    rows_alone.gradient_scale = rows_alone.hessian_scale = 0;
    rows_alone.count_bits = MAX_COUNT_BITS;

    const int64_t block = (1 << (s->count_bits ? s->count_bits : MAX_COUNT_BITS)) - 1;
    cursor position = {runs_of(s, t->counting->request->leaf), 0, begin};
    do {
        const int64_t rows = min(block, end - begin);
        begin += rows;
        list_places(s, &position, rows, w->places);
        if (!s->count_bits)
            count_block(t, &rows_alone, rows, false);
        count_block(t, &sums, rows, begin == end);
    } while (begin < end);
}

static void count_task(void *work, int64_t index, int64_t unused, int worker)
{
    (void)unused;
    const counting *c = work;
    const int64_t part = index % c->parts, first = index / c->parts * c->span_bands;
    span t = {c, first, min(first + c->span_bands, c->state->rows->bands), worker, false};
    while (t.first < t.end && !c->request->wanted[t.first])
        t.first++;
    while (t.first < t.end && !c->request->wanted[t.end - 1])
        t.end--;
    if (t.first < t.end)
        count_span(&t, c->rows * part / c->parts, c->rows * (part + 1) / c->parts);
}

/* Cutting bands apart gathers the rows again, and cutting rows apart fills histograms again. */
static void plan_tasks(counting *c, int threads)
{
    const binned_rows *b = c->state->rows;
    const int64_t strips = divide_up(b->bands, STRIP_BANDS);
    c->parts = 1;
    c->span_bands = STRIP_BANDS;
    if (threads == 1 || strips >= 4 * threads)
        return;
    const int64_t needed = divide_up(threads, strips);
    if (c->rows >= 2 * PART_ROWS) {
        const int64_t spare = clamp(c->rows / (needed * 4 * PART_ROWS), 1, 4);
        c->parts = min(needed * spare, c->rows / PART_ROWS);
    }
    /* Sharing out so few bands gains less than moving their lines between caches costs. */
    if (b->bands <= 2)
        return;
    const int64_t lines = b->band_starts[b->bands] / b->bands;
    const int64_t band_cells = (c->rows / c->parts + 4 * lines) * BAND_FEATURES;
    while (c->span_bands > 1 && divide_up(b->bands, c->span_bands) * c->parts < threads &&
           min(c->span_bands, b->bands) / 2 * band_cells >= TASK_CELLS)
        c->span_bands /= 2;
}

static accel_status count_leaf(job *j, void *state, const count_request *t)
{
    leaf_rows *s = state;
    const binned_rows *b = s->rows;
    counting c = {s, t, t->into, .rows = rows_in(runs_of(s, t->leaf), s->training_segments)};
    plan_tasks(&c, j->threads);
    if (c.parts > 1 && !c.into) {
        if (!s->merged)
            s->merged = arena_alloc(s->memory, b->band_starts[b->bands], sizeof *s->merged);
        TRY(job_check_memory(j, s->memory));
        c.into = s->merged;
    }
    return job_parallel(j, divide_up(b->bands, c.span_bands) * c.parts, 1, count_task, &c);
}

typedef struct {
    const leaf_rows *state;
    int32_t *leaves;
} labelling;

static void label_segments(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const labelling *l = work;
    const leaf_rows *s = l->state;
    for (int64_t segment = begin; segment < end; segment++) {
        const uint16_t *order = s->order + segment_begin(s, segment);
        int32_t *leaves = l->leaves + segment_begin(s, segment);
        for (int32_t leaf = 0; leaf < s->leaves; leaf++) {
            const run r = runs_of(s, leaf)[segment];
            for (int64_t i = r.begin; i < r.end; i++)
                leaves[order[i]] = leaf;
        }
    }
}

static accel_status label_rows(job *j, void *state, int32_t *leaves)
{
    labelling l = {state, leaves};
    return job_parallel(j, l.state->segments, 1, label_segments, &l);
}

const gradient_histogram_ops cpu_gradient_histogram = {open_rows, start_tree, split_leaf,
                                                       count_leaf, label_rows};
