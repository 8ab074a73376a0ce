/* Sends X to the device, which normalizes, projects and orders the rows, and bounds the nodes. */
#include "libaccel/opencl/ops/dbscan.h"

#include "libaccel/opencl/ops/launch_ranges.h"
#include "libaccel/opencl/runtime/paged_array.h"

enum {
    KD_CHUNK = 2 * KD_SAMPLES /* rows for each work-group that sorts into buckets */
};

static void write_normalized_row(const void *source, int64_t row, void *item, void *scratch)
{
    (void)scratch;
    (void)metric_normalize(source, row, item);
}

/* Fills DB_X or DB_NORMALIZED. */
static accel_status send_rows(const dbscan_block *b, arena *memory, dbscan_buffer which)
{
    const table *X = b->metric->X;
    const page_plan normalized = {.items = X->rows,
                                  .item_bytes = b->metric->width * (int64_t)sizeof(float),
                                  .write = write_normalized_row,
                                  .source = b->metric};
    const page_plan plan = which == DB_NORMALIZED ? normalized : plan_for_table(X);
    return device_write_items(b->job, memory, &plan, b->buffers[which]);
}

static accel_status normalize_on_device(const dbscan_block *b)
{
    job *j = b->job;
    const int64_t rows = b->settings.rows, width = b->settings.width;
    TRY(device_write(j, b->buffers[DB_ORIGIN], 0, b->metric->transform.origin, 8 * width));
    const int64_t terms = width * f64_cost(j) * (b->settings.is_cosine ? 32 : 4);
    const int64_t per_group = max(GROUP_SIZE / width, 1);
    const kernel_argument arguments[] = {
        {.buffer = b->buffers[DB_SETTINGS]}, {.buffer = b->buffers[DB_X]},
        {.buffer = b->buffers[DB_UNITS]},    {.buffer = b->buffers[DB_SQUARES]},
        {.buffer = b->buffers[DB_ORIGIN]},   {.buffer = b->buffers[DB_NORMALIZED]}};
    return LAUNCH_RANGES(j, arguments, "dbscan_normalize", rows, per_group, terms,
                         .column_groups = divide_up(width, GROUP_SIZE));
}

static accel_status normalize(const dbscan_block *b, arena *memory)
{
    job *j = b->job;
    const metric *m = b->metric;
    const int64_t rows = b->settings.rows;
    if (b->settings.is_cosine) {
        TRY(device_write(j, b->buffers[DB_UNITS], 0, m->row_units, 8 * rows));
        TRY(device_write(j, b->buffers[DB_SQUARES], 0, m->row_squares, 8 * rows));
    }
    if (needs_x(b))
        TRY(send_rows(b, memory, DB_X));
    TRY(host_normalizes(m) ? send_rows(b, memory, DB_NORMALIZED) : normalize_on_device(b));
    const kernel_argument arguments[] = {{.buffer = b->buffers[DB_SETTINGS]},
                                         {.buffer = b->buffers[DB_SQUARES]},
                                         {.buffer = b->buffers[DB_NORMALIZED]},
                                         {.buffer = b->buffers[DB_NORMS]}};
    return LAUNCH(j, "dbscan_measure_norms", divide_up(rows, GROUP_SIZE), arguments,
                  .terms = rows * m->width);
}

static accel_status project(const dbscan_block *b)
{
    job *j = b->job;
    const dbscan_settings *s = &b->settings;
    device_buffer *directions = b->buffers[DB_DIRECTIONS];
    TRY(device_write(j, directions, 0, b->projection.directions, directions->bytes));
    const int64_t blocks = divide_up(s->directions, PANEL), terms = blocks * PANEL * s->width;
    const kernel_argument arguments[] = {{.buffer = b->buffers[DB_NORMALIZED]},
                                         {.integer = s->width},
                                         {.buffer = directions},
                                         {.integer = s->directions},
                                         {.buffer = b->buffers[DB_PROJECTED]}};
    return LAUNCH_RANGES(j, arguments, "dbscan_project", s->rows, PANEL, terms,
                         .column_groups = blocks);
}

/* Splits every node of `span` rows in half. */
static accel_status split_nodes(const dbscan_block *b, device_buffer *coords, int64_t span,
                                device_buffer *order, device_buffer *sorted)
{
    job *j = b->job;
    const int32_t rows = b->settings.rows, columns = b->settings.columns;
    device_buffer *buckets = b->buffers[DB_BUCKETS], *slots = b->buffers[DB_SLOTS];
    const kernel_argument split[] = {{.buffer = coords},  {.integer = rows}, {.integer = columns},
                                     long_argument(span), {.buffer = order}, {.buffer = sorted},
                                     {.buffer = buckets}};
    TRY(LAUNCH(j, "kd_split_nodes", divide_up(rows, span), split,
               .terms = (int64_t)rows * (columns + KD_SAMPLES)));
    if (span <= KD_SAMPLES)
        return ACCEL_OK;
    const kernel_argument count[] = {{.buffer = coords},  {.integer = rows}, {.integer = columns},
                                     long_argument(span), {.buffer = order}, {.buffer = buckets},
                                     {.buffer = slots}};
    TRY(LAUNCH(j, "kd_count_buckets", divide_up(rows, KD_CHUNK), count));
    const kernel_argument scatter[] = {{.integer = rows}, long_argument(span),
                                       {.buffer = order}, {.buffer = buckets},
                                       {.buffer = slots}, {.buffer = sorted}};
    return LAUNCH(j, "kd_scatter_rows", divide_up(rows, KD_CHUNK), scatter);
}

/* The order alternates between DB_IDS and DB_PARENTS, which is not in use yet, and ends in the
 * first. */
static accel_status order_rows(const dbscan_block *b, device_buffer *coords)
{
    const int32_t rows = b->settings.rows;
    device_buffer *const orders[] = {b->buffers[DB_IDS], b->buffers[DB_PARENTS]};
    int depth = 0;
    while ((int64_t)PANEL << depth < rows)
        depth++;
    const kernel_argument arguments[] = {{.integer = rows}, {.buffer = orders[depth % 2]}};
    TRY(LAUNCH(b->job, "kd_list_rows", divide_up(rows, GROUP_SIZE), arguments));
    for (; depth > 0; depth--)
        TRY(split_nodes(b, coords, (int64_t)PANEL << depth, orders[depth % 2],
                        orders[1 - depth % 2]));
    return ACCEL_OK;
}

accel_status dbscan_bound_nodes(const dbscan_block *b)
{
    const dbscan_settings *s = &b->settings;
    for (int level = 0; level < level_count(s->leaves); level++) {
        const kernel_argument arguments[] = {{.buffer = b->buffers[DB_PANELS]},
                                             {.integer = s->leaves},
                                             {.integer = s->nodes},
                                             {.integer = s->columns},
                                             {.integer = level},
                                             {.buffer = b->buffers[DB_BOXES]}};
        TRY(LAUNCH(b->job, "dbscan_bound_nodes",
                   divide_up(level_size(s->leaves, level) * s->columns, GROUP_SIZE), arguments));
    }
    return ACCEL_OK;
}

accel_status dbscan_build_tree(dbscan_block *b, arena *memory)
{
    const dbscan_settings *s = &b->settings;
    TRY(normalize(b, memory));
    if (s->directions)
        TRY(project(b));
    device_buffer *coords = b->buffers[s->directions ? DB_PROJECTED : DB_NORMALIZED];
    TRY(order_rows(b, coords));
    const kernel_argument arguments[] = {{.buffer = coords},
                                         {.integer = s->rows},
                                         {.integer = s->columns},
                                         {.buffer = b->buffers[DB_IDS]},
                                         {.buffer = b->buffers[DB_PANELS]}};
    TRY(LAUNCH(b->job, "dbscan_fill_leaves", s->leaves, arguments));
    return dbscan_bound_nodes(b);
}
