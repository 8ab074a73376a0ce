/* The settings of DBSCAN's kernels, and the sizes of their buffers. */
#include "libaccel/opencl/ops/dbscan.h"

enum {
    /* This many searches fill a large GPU. With fewer leaves, each is searched in slices. */
    GPU_SEARCHES = 4096,
    CPU_SEARCHES = 16,
    MAX_SLICES = 8,
    /* Narrower rows have so few nearby leaves that slices would only repeat the tests of boxes. */
    MIN_SLICED_COLUMNS = 8,
    /* What a step costs besides its tile, in columns. */
    STEP_COST = 16,
    MIN_RECORDS = 1024
};

static int64_t count_nodes(int64_t leaves)
{
    int64_t nodes = 0;
    for (int level = 0; level < level_count(leaves); level++)
        nodes += level_size(leaves, level);
    return nodes;
}

static void set_rows(dbscan_settings *s, int64_t rows)
{
    s->rows = (int32_t)rows;
    s->leaves = (int32_t)divide_up(rows, PANEL);
    s->nodes = (int32_t)count_nodes(s->leaves);
}

static int32_t as_cost(int64_t cost)
{
    return (int32_t)clamp(cost, 1, 1 << 24);
}

static void share_work(dbscan_settings *s, const job *j)
{
    const device_session *session = j->session;
    s->min_searches = session->device->is_gpu ? GPU_SEARCHES : CPU_SEARCHES;
    /* Only one search may add to a row's total of weights. */
    const bool may_slice = session->is_gpu && s->bins == 0 && s->columns >= MIN_SLICED_COLUMNS;
    s->slices = 1;
    while (may_slice && s->slices < MAX_SLICES && s->slices * s->leaves < GPU_SEARCHES &&
           2 * s->slices <= s->leaves / 4)
        s->slices *= 2;

    const int64_t term_cost = s->norm == NORM_LP ? POWER_COST : 1;
    s->launch_cost = (int32_t)min(session->launch_terms / (PANEL * PANEL), INT32_MAX);
    s->tile_cost = as_cost(term_cost * s->columns + STEP_COST + s->bins * f64_cost(j));
    s->refine_cost = as_cost((s->directions ? s->width / 4 : 0) + STEP_COST);
    s->exact_cost = as_cost(s->host_refines ? 0 : s->width * f64_cost(j) / 8);
}

/* A buffer that is not needed has size 0. */
static void measure_buffers(const dbscan_block *b, int64_t bytes[DBSCAN_BUFFERS])
{
    const dbscan_settings *s = &b->settings;
    const table *X = b->metric->X;
    const int64_t rows = s->rows, columns = s->columns, width = s->width;
    const int64_t searches = count_searches(s);
    for (int i = 0; i < DBSCAN_BUFFERS; i++)
        bytes[i] = 0;
    bytes[DB_SETTINGS] = sizeof *s;
    bytes[DB_NORMS] = bytes[DB_IDS] = bytes[DB_COUNTS] = 4 * rows;
    bytes[DB_PARENTS] = bytes[DB_ROOTS] = bytes[DB_BORDERS] = 4 * rows;
    bytes[DB_PANELS] = 4 * columns * PANEL * s->leaves;
    /* A tile reads PANEL boxes, even if the level ends sooner. */
    bytes[DB_BOXES] = 4 * (2 * columns * s->nodes + PANEL);
    bytes[DB_NODE_ROOTS] = 8 * (int64_t)s->nodes;
    bytes[DB_CURSORS] = 4 * searches;
    bytes[DB_PROGRESS] = 4 * PROGRESS_WORDS;
    if (s->bins) {
        bytes[DB_CUTS] = 8 * (int64_t)(s->bins - 1);
        bytes[DB_WEIGHTS] = 8 * rows;
        bytes[DB_TOTALS] = 8 * rows * s->bins;
    }
    if (s->host_refines) {
        bytes[DB_FIRST_RECORDS] = 4 * searches;
        bytes[DB_RECORDS] = (s->max_records + searches) * (int64_t)sizeof(dbscan_record);
    }
    if (!b->is_whole)
        return;
    if (needs_x(b))
        bytes[DB_X] = rows * X->columns * (int64_t)type_bytes(X->type);
    bytes[DB_UNITS] = bytes[DB_SQUARES] = s->is_cosine ? 8 * rows : 0;
    bytes[DB_NORMALIZED] = 4 * rows * width;
    bytes[DB_ORIGIN] = 8 * width;
    bytes[DB_DIRECTIONS] = 4 * width * s->directions;
    bytes[DB_PROJECTED] = 4 * rows * s->directions;
    if (rows > KD_SAMPLES) {
        bytes[DB_BUCKETS] = divide_up(rows, 2 * KD_SAMPLES) * KD_BUCKETS_BYTES;
        bytes[DB_SLOTS] = 8 * rows;
    }
}

bool dbscan_plan(dbscan_block *b, int64_t rows)
{
    const dbscan_problem *p = b->problem;
    const metric *m = b->metric;
    b->settings = (dbscan_settings){
        .unit = p->predicate->unit,
        .limit = p->predicate->limit,
        .scale = m->transform.scale,
        .min_weight = (double)p->min_samples,
        .columns = (int32_t)(b->projection.count ? b->projection.count : m->width),
        .width = (int32_t)m->width,
        .directions = (int32_t)b->projection.count,
        .norm = m->norm,
        .is_cosine = m->kind == ACCEL_COSINE,
        .is_float64 = m->X->type == ACCEL_FLOAT64,
        .isolates_zero_rows = m->kind == ACCEL_COSINE && m->isolates_zero_rows,
        /* No device rounds pow() and sin() as the host's C library does. */
        .host_refines = !b->is_whole || m->norm == NORM_LP || m->kind == ACCEL_HAVERSINE,
        .power = (float)m->power,
        .relative = m->relative,
        .inner = (float)p->predicate->inner,
        .spectral_norm = (float)b->projection.spectral_norm,
        .min_samples = (uint32_t)min(p->min_samples, UINT32_MAX),
        .may_stop = p->may_stop,
        .bins = p->weights ? p->bins->count : 0,
        .max_records = 1};
    set_rows(&b->settings, rows);
    share_work(&b->settings, b->job);

    int64_t bytes[DBSCAN_BUFFERS], total = 0, largest = 0;
    measure_buffers(b, bytes);
    for (int i = 0; i < DBSCAN_BUFFERS; i++) {
        total += bytes[i];
        largest = max(largest, bytes[i]);
    }
    const device_session *session = b->job->session;
    const int64_t spare_bytes = device_usable_bytes(b->job) - total;
    /* So far there is one record for each search. Any that can be added save waits. */
    const int64_t spare_records = min(spare_bytes, session->largest_buffer - bytes[DB_RECORDS]) /
                                  (int64_t)sizeof(dbscan_record);
    b->settings.max_records +=
        (int32_t)clamp(spare_records, 0, max(3 * count_searches(&b->settings), MIN_RECORDS));
    return largest <= session->largest_buffer && spare_bytes >= 0;
}

accel_status dbscan_allocate(dbscan_block *b, arena *memory)
{
    job *j = b->job;
    int64_t bytes[DBSCAN_BUFFERS];
    measure_buffers(b, bytes);
    /* A kernel needs a buffer for every parameter, even one that it will not use. */
    for (int i = 0; i < DBSCAN_BUFFERS; i++)
        if (bytes[i] == 0)
            b->buffers[i] = b->buffers[DB_SETTINGS];
        else
            TRY(device_allocate(j, "the rows", bytes[i], &b->buffers[i]));
    TRY(device_fill(j, b->buffers[DB_BOXES], 0, bytes[DB_BOXES], 0));
    TRY(device_write(j, b->buffers[DB_CUTS], 0, b->problem->bins->cuts, bytes[DB_CUTS]));
    if (b->settings.host_refines) {
        b->rows = arena_alloc(memory, b->settings.leaves, PANEL * sizeof *b->rows);
        b->records = arena_alloc(memory, 1, (size_t)bytes[DB_RECORDS]);
    }
    return job_check_memory(j, memory);
}

accel_status dbscan_send_settings(dbscan_block *b, int64_t rows)
{
    set_rows(&b->settings, rows);
    return device_write(b->job, b->buffers[DB_SETTINGS], 0, &b->settings, sizeof b->settings);
}
