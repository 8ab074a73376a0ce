/* Nearest centres on a device. The device labels each row whose float32 bounds decide its centre,
 * and the host refines the rest in float64. */
#include "libaccel/ops/nearest_centre.h"
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/runtime/paged_array.h"

#include <string.h>

enum {
    UNDECIDED = -1
};

typedef struct {
    job *job;
    const table *X;
    row_transform transform;
    paged_array rows; /* panels of normalized rows, each followed by their filter_slack() */
    device_buffer *points, *results, *closest;
    float *point_panels, *scratch;
    float *staged_closest; /* for one page */
} device_rows;

/* Transposes up to PANEL normalized rows into a panel. Padding lanes repeat the last row. */
static void fill_panel(const job *j, const float *normalized, int64_t count, int64_t columns,
                       float *panel)
{
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        lanes[lane] = normalized + min(lane, count - 1) * columns;
    j->kernels->layout->transpose(lanes, columns, panel);
}

static void write_row_panel(const void *source, int64_t index, void *item, void *worker_scratch)
{
    const device_rows *d = source;
    float *panel = item, *scratch = worker_scratch;
    const int64_t columns = d->X->columns, count = min(PANEL, d->X->rows - index * PANEL);
    const typed_kernels *kernels = kernels_for(d->job, d->X->type);
    float slacks[PANEL] = {0};
    for (int64_t lane = 0; lane < count; lane++)
        slacks[lane] =
            filter_slack(kernels->normalize(table_row(d->X, index * PANEL + lane), columns, 1,
                                            &d->transform, scratch + lane * columns));
    fill_panel(d->job, scratch, count, columns, panel);
    memcpy(panel + columns * PANEL, slacks, sizeof slacks);
}

/* Normalizes centres or candidates, and copies them to the device. */
static accel_status upload_points(const device_rows *d, const centres *c)
{
    const int64_t columns = c->columns;
    for (int64_t first = 0; first < c->count; first += PANEL) {
        const int64_t count = min(PANEL, c->count - first);
        for (int64_t lane = 0; lane < count; lane++)
            d->job->kernels->f64->normalize(centre_at(c, first + lane), columns, 1, &d->transform,
                                            d->scratch + lane * columns);
        fill_panel(d->job, d->scratch, count, columns, d->point_panels + first * columns);
    }
    return device_write(d->job, d->points, 0, d->point_panels,
                        round_up(c->count, PANEL) * columns * (int64_t)sizeof(float));
}

static accel_status open_rows(job *j, arena *memory, const nearest_problem *problem, void **state)
{
    const table *X = problem->X;
    const int64_t lanes = round_up(problem->centres, PANEL);
    device_rows *d = arena_alloc_zeroed(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_rows){.job = j, .X = X};
    *state = d;
    TRY(row_transform_for_table(j, memory, X, problem->magnitude, &d->transform));
    const int64_t word = sizeof(float);
    TRY(device_allocate(j, "the centres", lanes * X->columns * word, &d->points));
    const page_plan plan = {"the rows",
                            divide_up(X->rows, PANEL),
                            panel_bytes(X->columns + 1),
                            write_row_panel,
                            d,
                            .max_per_page =
                                j->session->launch_terms / PANEL / lanes / X->columns + 1};
    TRY(paged_array_create(&d->rows, j, memory, &plan));

    const int64_t page_rows = d->rows.per_page * PANEL;
    TRY(device_allocate(j, "the labels", page_rows * word, &d->results));
    if (!problem->once) {
        TRY(device_allocate(j, "the distances", page_rows * word, &d->closest));
        d->staged_closest = arena_alloc(memory, page_rows, sizeof(float));
    }
    d->point_panels = arena_alloc(memory, lanes, (size_t)(X->columns * word));
    d->scratch = arena_alloc(memory, PANEL, (size_t)(X->columns * word));
    return job_check_memory(j, memory);
}

static int64_t first_row(const device_rows *d, int64_t page)
{
    return page * d->rows.per_page * PANEL;
}

static int64_t rows_in(const device_rows *d, int64_t page)
{
    return min(d->rows.per_page * PANEL, d->X->rows - first_row(d, page));
}

/* Runs a kernel over a page and the points last sent, and reads a 32-bit result for each row. */
static accel_status run_kernel(const device_rows *d, const char *action, int64_t page,
                               int64_t points, device_buffer *extra, void *results)
{
    device_buffer *rows;
    TRY(paged_array_fetch(&d->rows, d->job, page, &rows));
    const kernel_argument arguments[] = {
        {.buffer = rows},
        {.buffer = d->points},
        {.integer = (int32_t)d->X->columns},
        {.integer = (int32_t)points},
        {.real = filter_relative_error(d->X->columns)},
        {.buffer = d->results},
        {.buffer = extra},
    };
    const kernel_name name = kernel_for(d->job, action, NORM_L2);
    const kernel_launch launch = {name.text, paged_array_items_in(&d->rows, page), arguments,
                                  .argument_count = extra ? 7 : 6};
    TRY(device_launch(d->job, &launch));
    return device_read(d->job, d->results, results, rows_in(d, page) * (int64_t)sizeof(int32_t));
}

typedef struct {
    const device_rows *rows;
    const centres *centres;
    int32_t *labels;
} refine_pass;

/* Labels in float64 the rows that the device left undecided. */
static void refine_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const refine_pass *s = work;
    job *j = s->rows->job;
    for (int64_t row = begin, refined = 0; row < end; row++)
        if (s->labels[row] == UNDECIDED) {
            s->labels[row] = centres_nearest(j, s->rows->X, row, s->centres).index;
            if (++refined % 256 == 0 && job_should_stop(j, worker))
                return;
        }
}

static accel_status assign(job *j, void *state, const centres *c, bool resume, int32_t *labels)
{
    (void)resume;
    const device_rows *d = state;
    TRY(upload_points(d, c));
    for (int64_t page = 0; page < d->rows.count; page++)
        TRY(run_kernel(d, "label_rows", page, c->count, NULL, labels + first_row(d, page)));
    refine_pass s = {d, c, labels};
    return job_parallel(j, d->X->rows, step_for_cost(0), refine_rows, &s);
}

typedef struct {
    const double *closest;
    double scale;
    float *out;
} rescale_pass;

static void rescale(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const rescale_pass *r = work;
    for (int64_t i = begin; i < end; i++)
        r->out[i] = (float)(r->closest[i] * r->scale * r->scale);
}

static accel_status prefilter(job *j, void *state, const seeding_step *step, uint32_t *masks)
{
    const device_rows *d = state;
    TRY(upload_points(d, step->candidates));
    for (int64_t page = 0; page < d->rows.count; page++) {
        const int64_t first = first_row(d, page), count = rows_in(d, page);
        rescale_pass r = {step->closest + first, d->transform.scale, d->staged_closest};
        TRY(job_parallel(j, count, 8 * step_for_cost(0), rescale, &r));
        const int64_t lanes = round_up(count, PANEL);
        memset(r.out + count, 0, (size_t)(lanes - count) * sizeof(float));
        TRY(device_write(j, d->closest, 0, r.out, lanes * (int64_t)sizeof(float)));
        TRY(run_kernel(d, "prefilter_rows", page, step->candidates->count, d->closest,
                       masks + first));
    }
    return ACCEL_OK;
}

const nearest_centre_ops device_nearest = {open_rows, assign, prefilter};
