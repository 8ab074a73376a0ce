/* Brute-force search of an index on a device.
 *
 * Shortlists are found in *rounds*. In each, the kernels append to a query's list the rows that
 * beat its bound; then the list is cut down to a shortlist again, which lowers the bound. A round
 * takes GROWTH times as many rows as all those before it. The rows are in random order, so it adds
 * about GROWTH shortlists' worth, whatever the data. */
#include "libaccel/ops/brute_force.h"
#include "libaccel/core/sortable_bits.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/products.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    /* A work-group's queries and rows, and a work-item's queries, as in brute_force.cl. */
    TILE = 128,
    ITEM_QUERIES = 8,
    GROWTH = 3,
    /* A page is copied while the one before it is searched. But even for one query, a page should
     * have enough tiles to fill a large GPU. */
    PAGE_BYTES = 64 << 20,
    PAGE_TILES = 512,
    /* With several batches, the host's work on one overlaps the device's on the next. */
    MIN_BATCHES = 4,
    BUSY_BATCH = 4096,
    BATCH_BYTES = 64 << 20,
    MAX_HITS = 1 << 20,
    /* The first fetch of hits covers one in this many rows, and shows how many will fit. */
    SAMPLED_SHARE = 32,
    /* The terms that a pair costs beyond its columns, and that selection costs for each item. */
    PAIR_TERMS = 16,
    SELECTION_TERMS = 256
};

/* Rows to write as panels. */
typedef struct {
    const job *job;
    const metric *metric;
    const int32_t *rows;
    int64_t count;
    float *norms; /* receives theirs, if not null */
} panel_source;

/* The index's rows, which the session keeps between calls. */
typedef struct {
    panel_source source;
    paged_array pages;
} resident_rows;

typedef struct {
    brute_force_problem problem;
    paged_array *rows;
    bool uses_clblast;
    products products;

    panel_source batch;
    paged_array queries[2]; /* batches alternate between them, if there is room for both */
    int turn;
    device_buffer *query_buffer;

    /* `lists` holds `capacity` items for each query, or `max_hits` for all. */
    device_buffer *bounds, *counts, *lists, *shortlists, *cutoffs;
    int64_t capacity, max_hits;
    sort_item *hits;
    int64_t rows_per_fetch; /* of hits; 0 at first */
} device_search;

/* Writes a panel of normalized rows, and then a column of their deflated squared norms. Rounding
 * moves 2 q.x by under columns x 2^-24 x (|q|^2 + |x|^2). The norms come from float64 sums, so
 * `relative` covers that and all other roundings, and a sum by products is a lower bound. */
static void write_panel(const void *source, int64_t index, void *panel, void *scratch)
{
    const panel_source *s = source;
    int32_t rows[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = s->rows[min(index * PANEL + lane, s->count - 1)];
    float own_norms[PANEL], *norms = s->norms ? s->norms + index * PANEL : own_norms;
    metric_panel(s->metric, s->job, rows, panel, norms, scratch);
    float *squares = (float *)panel + s->metric->width * PANEL;
    for (int lane = 0; lane < PANEL; lane++)
        squares[lane] = norms[lane] * norms[lane] * (1 - s->metric->relative);
}

/* Finds the rows that an earlier call left on the device, or else makes room for them. */
static accel_status open_rows(device_search *d, job *j)
{
    device_session *s = j->session;
    resident_rows *kept = s->cached_state;
    if (!kept) {
        const metric *m = d->problem.rows;
        kept = arena_alloc(&s->memory, 1, sizeof *kept);
        TRY(job_check_memory(j, &s->memory));
        kept->source = (panel_source){j, m, d->problem.order, m->X->rows, NULL};
        const int64_t bytes = panel_bytes(m->width + 1), tile_panels = TILE / PANEL;
        const page_plan plan = {
            "the rows",
            divide_up(m->X->rows, PANEL),
            bytes,
            write_panel,
            .source = &kept->source,
            .max_per_page = max(PAGE_BYTES / (tile_panels * bytes), PAGE_TILES) * tile_panels,
            .double_buffered = true};
        TRY(paged_array_create(&kept->pages, j, &s->memory, &plan));
        device_keep_buffers(j);
        s->cached_state = kept;
    }
    kept->source.job = j;
    d->rows = &kept->pages;
    return ACCEL_OK;
}

static int64_t pair_terms(const metric *m, bool by_products)
{
    return PAIR_TERMS + m->width * (by_products ? 1 : m->norm == NORM_LP ? POWER_COST : 2);
}

/* Rounds a count of rows down to whole tiles, or if there is none, to at least one panel. */
static int64_t whole_tiles(int64_t count)
{
    return count >= TILE ? count / TILE * TILE : max(count / PANEL, 1) * PANEL;
}

/* Returns the most queries in a batch. */
static int64_t plan_batch(const device_search *d, const job *j)
{
    const brute_force_problem *p = &d->problem;
    const device_session *s = j->session;
    /* Each side of the double buffer must be one page, also after the other is allocated. */
    const int64_t query_bytes = min(device_buffer_budget(j) / 8 * 7, BATCH_BYTES);
    int64_t batch = whole_tiles(min(query_bytes / panel_bytes(p->rows->width + 1) * PANEL,
                                    s->launch_terms / (TILE * pair_terms(p->rows, false))));
    /* Streamed rows are copied again for each batch, so then the batches are as few as possible. */
    if (d->rows->resident == d->rows->count)
        batch = min(batch,
                    max(BUSY_BATCH, round_up(divide_up(p->queries->X->rows, MIN_BATCHES), TILE)));
    const int64_t list_bytes = max(d->capacity, PANEL) * (int64_t)sizeof(sort_item);
    batch = clamp(min(s->largest_buffer, s->free_bytes / 4) / list_bytes, 1,
                  min(batch, p->max_queries));
    return batch > PANEL && batch < p->queries->X->rows ? whole_tiles(batch) : batch;
}

static accel_status allocate_lists(device_search *d, job *j, arena *memory, int64_t batch)
{
    const brute_force_problem *p = &d->problem;
    const int64_t word = sizeof(float), item = sizeof(sort_item);
    d->max_hits =
        max(batch * PANEL, min(min(MAX_HITS, device_buffer_budget(j) / item), batch * p->searched));
    d->hits = arena_alloc(memory, d->max_hits, sizeof *d->hits);
    TRY(job_check_memory(j, memory));
    TRY(device_allocate(j, "the bounds", batch * word, &d->bounds));
    TRY(device_allocate(j, "the candidates", batch * word, &d->counts));
    TRY(device_allocate(j, "the candidates", max(batch * d->capacity, d->max_hits) * item,
                        &d->lists));
    if (!p->shortlist)
        return ACCEL_OK;
    TRY(device_allocate(j, "the bounds", batch * word, &d->cutoffs));
    return device_allocate(j, "the candidates", batch * p->shortlist * item, &d->shortlists);
}

static accel_status open_search(job *j, arena *memory, const brute_force_problem *problem,
                                void **state, brute_force_shape *shape)
{
    device_search *d = *state = arena_alloc(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    const metric *m = problem->rows;
    *d = (device_search){.problem = *problem, .batch = {j, problem->queries}};
    d->uses_clblast = m->norm == NORM_L2 && j->session->settings.uses_clblast;
    /* A list has room for over six standard deviations more than a round is expected to add. */
    if (problem->shortlist)
        d->capacity = min((GROWTH + 2) * problem->shortlist + TILE, problem->searched);
    TRY(open_rows(d, j));

    shape->batch = plan_batch(d, j);
    shape->has_products = d->uses_clblast || (m->norm == NORM_L2 && m->width > DIRECT_COLUMNS);
    const int64_t panels = divide_up(shape->batch, PANEL);
    const page_plan queries = {"the queries", panels, panel_bytes(m->width + 1), write_panel,
                               .source = &d->batch};
    TRY(paged_array_create(&d->queries[0], j, memory, &queries));
    if (shape->batch < problem->queries->X->rows &&
        panels * queries.item_bytes <= j->session->free_bytes / 4)
        TRY(paged_array_create(&d->queries[1], j, memory, &queries));
    TRY(allocate_lists(d, j, memory, shape->batch));
    if (d->uses_clblast)
        TRY(products_open(&d->products, j, m->width, panels, d->rows->per_page));
    job_log(j, ACCEL_LOG_DEBUG, "distances by %s",
            d->uses_clblast ? "CLBlast" : "libaccel's own tile");
    return ACCEL_OK;
}

static accel_status load(job *j, void *state, const int32_t *queries, int64_t count, float *norms)
{
    device_search *d = state;
    d->batch.rows = queries;
    d->batch.count = count;
    d->batch.norms = norms;
    paged_array *panels = &d->queries[d->turn];
    d->turn ^= d->queries[1].count > 0;
    paged_array_renew(panels, divide_up(count, PANEL));
    TRY(paged_array_fetch(panels, j, 0, &d->query_buffer));
    if (!d->uses_clblast)
        return ACCEL_OK;
    return products_set_left(&d->products, j, d->query_buffer, divide_up(count, PANEL));
}

typedef struct {
    bool by_products;
    bool is_single_list; /* of hits, for all queries */
} filter_mode;

/* Compares the batch with `count` rows of one page, from position `first` on. */
static accel_status filter_run(job *j, device_search *d, filter_mode mode, int64_t first,
                               int64_t count)
{
    const metric *m = d->problem.rows;
    const bool has_matrix = mode.by_products && d->uses_clblast;
    const int64_t first_panel = first / PANEL % d->rows->per_page, queries = d->batch.count;
    device_buffer *page;
    TRY(paged_array_fetch(d->rows, j, first / PANEL / d->rows->per_page, &page));
    if (has_matrix)
        TRY(products_compute(&d->products, j, page, first_panel, divide_up(count, PANEL)));
    const kernel_argument arguments[] = {
        {.buffer = d->query_buffer},
        {.buffer = page},
        {.buffer = d->bounds},
        {.buffer = d->counts},
        {.buffer = d->lists},
        {.integer = (int32_t)queries},
        {.integer = (int32_t)first},
        {.integer = (int32_t)count},
        {.integer = (int32_t)first_panel},
        {.integer = (int32_t)m->width},
        {.real = (float)m->power},
        {.integer = (int32_t)(mode.is_single_list ? d->max_hits : d->capacity)},
        {.integer = mode.is_single_list},
        {.buffer = d->products.matrices.out},
    };
    const int64_t pairs = has_matrix ? round_up(queries, PANEL) * round_up(count, PANEL)
                                     : round_up(queries, ITEM_QUERIES) * round_up(count, TILE);
    *d->problem.distances += pairs;
    const kernel_name by_differences = kernel_for(j, "filter_by", m->norm);
    const char *by_products = has_matrix           ? "filter_by_matrix"
                              : j->session->is_gpu ? "filter_by_products"
                                                   : "filter_by_products_cpu";
    const kernel_launch launch = {
        .name = mode.by_products ? by_products : by_differences.text,
        .groups = divide_up(queries, TILE) * divide_up(count, TILE),
        .arguments = arguments,
        .argument_count = (int)(sizeof arguments / sizeof *arguments) - !has_matrix,
        .group_size = LARGE_GROUP_SIZE,
        .terms = pairs * (has_matrix ? PAIR_TERMS : pair_terms(m, mode.by_products))};
    return device_launch(j, &launch);
}

/* Compares the batch with the positions in [first, end). `first` starts a panel. */
static accel_status filter_rows(job *j, device_search *d, filter_mode mode, int64_t first,
                                int64_t end)
{
    const int64_t row_terms =
        round_up(d->batch.count, TILE) * pair_terms(d->problem.rows, mode.by_products);
    const int64_t longest = mode.by_products && d->uses_clblast
                                ? d->products.max_right * PANEL
                                : whole_tiles(j->session->launch_terms / row_terms);
    const int64_t page_rows = d->rows->per_page * PANEL;
    for (int64_t count; first < end; first += count) {
        count = min(min(end - first, longest), page_rows - first % page_rows);
        TRY(filter_run(j, d, mode, first, count));
    }
    return ACCEL_OK;
}

static accel_status keep_shortlists(job *j, const device_search *d)
{
    const kernel_argument arguments[] = {
        {.buffer = d->bounds},
        {.buffer = d->counts},
        {.buffer = d->lists},
        {.integer = (int32_t)d->capacity},
        {.integer = (int32_t)d->problem.shortlist},
        {.buffer = d->shortlists},
        {.buffer = d->cutoffs},
    };
    return LAUNCH(j, "keep_shortlists", d->batch.count, arguments,
                  .terms = d->batch.count * d->capacity * SELECTION_TERMS);
}

static accel_status find_shortlists(job *j, void *state, bool by_products, shortlists *out)
{
    device_search *d = state;
    const int64_t rows = d->problem.searched, bytes = d->batch.count * (int64_t)sizeof(float);
    TRY(device_fill(j, d->counts, 0, bytes, 0));
    TRY(device_fill(j, d->bounds, 0, bytes, (uint32_t)float_bits(INFINITY)));
    TRY(device_fill(j, d->cutoffs, 0, bytes, (uint32_t)float_bits(INFINITY)));
    /* Every row of the first round is appended. */
    int64_t end = d->capacity == rows ? rows : whole_tiles(d->capacity);
    for (int64_t first = 0; first < rows; first = end, end = min(end + GROWTH * end, rows)) {
        TRY(filter_rows(j, d, (filter_mode){by_products, false}, first, end));
        TRY(keep_shortlists(j, d));
    }
    TRY(device_fetch(j, d->shortlists, 0, out->items,
                     d->batch.count * d->problem.shortlist * (int64_t)sizeof *out->items));
    TRY(device_fetch(j, d->cutoffs, 0, out->cutoffs, bytes));
    out->event = device_last_event(j);
    return ACCEL_OK;
}

static accel_status await_shortlists(job *j, const shortlists *out)
{
    return device_wait(j, out->event);
}

static accel_status find_hits(job *j, void *state, bool by_products, const float *limits,
                              hits_callback on_hits, void *callback_state)
{
    device_search *d = state;
    const int64_t rows = d->problem.searched, queries = d->batch.count;
    if (!d->rows_per_fetch)
        d->rows_per_fetch = max(rows / SAMPLED_SHARE, d->max_hits / queries);
    for (int64_t first = 0; first < rows;) {
        /* The count of hits must stay within 32 bits. */
        const int64_t wanted = min(d->rows_per_fetch, INT32_MAX / queries);
        const int64_t count =
            wanted >= rows - first ? rows - first : min(whole_tiles(wanted), rows - first);
        uint32_t found;
        TRY(device_write(j, d->bounds, 0, limits, queries * (int64_t)sizeof *limits));
        TRY(device_fill(j, d->counts, 0, sizeof found, 0));
        TRY(filter_rows(j, d, (filter_mode){by_products, true}, first, first + count));
        TRY(device_read(j, d->counts, &found, sizeof found));
        /* Aims to half fill the list. Rows that overflowed it are redone; one panel always fits. */
        d->rows_per_fetch = max(count * d->max_hits / (2 * (int64_t)found + 1), PANEL);
        if (found > d->max_hits)
            continue;
        if (found > 0) {
            TRY(device_read(j, d->lists, d->hits, found * (int64_t)sizeof *d->hits));
            TRY(on_hits(callback_state, d->hits, found));
        }
        first += count;
    }
    return ACCEL_OK;
}

const brute_force_ops device_brute_force = {open_search, load, find_shortlists, await_shortlists,
                                            find_hits};
