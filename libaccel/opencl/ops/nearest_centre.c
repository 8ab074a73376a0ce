/* Nearest centres on a device. It labels each row whose float32 bounds leave no doubt. */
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
    frame frame;
    slabs rows; /* each panel ends with a column of slacks */
    device_buffer *points, *results, *closest;
    float *point_panels, *scratch;
    float *staged_closest; /* for one slab */
} device_rows;

/* Lays out up to PANEL images, repeating the last in any lanes left over. */
static void lay_out(const job *j, const float *images, int64_t count, int64_t columns, float *panel)
{
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        lanes[lane] = images + least(lane, count - 1) * columns;
    j->kernels->layout->transpose(lanes, columns, panel);
}

static void write_row_panel(const void *source, int64_t index, void *item, void *spare)
{
    const device_rows *d = source;
    float *panel = item, *scratch = spare;
    const int64_t columns = d->X->columns, count = least(PANEL, d->X->rows - index * PANEL);
    const typed_kernels *kernels = kernels_for(d->job, d->X->type);
    float slacks[PANEL] = {0};
    for (int64_t lane = 0; lane < count; lane++)
        slacks[lane] = filter_slack(kernels->embed(table_row(d->X, index * PANEL + lane), columns,
                                                   1, &d->frame, scratch + lane * columns));
    lay_out(d->job, scratch, count, columns, panel);
    memcpy(panel + columns * PANEL, slacks, sizeof slacks);
}

static accel_status send_points(const device_rows *d, const centres *c)
{
    const int64_t columns = c->columns;
    for (int64_t first = 0; first < c->count; first += PANEL) {
        const int64_t count = least(PANEL, c->count - first);
        for (int64_t lane = 0; lane < count; lane++)
            d->job->kernels->f64->embed(centre_at(c, first + lane), columns, 1, &d->frame,
                                        d->scratch + lane * columns);
        lay_out(d->job, d->scratch, count, columns, d->point_panels + first * columns);
    }
    return device_write(d->job, d->points, 0, d->point_panels,
                        round_up(c->count, PANEL) * columns * (int64_t)sizeof(float));
}

static accel_status open_rows(job *j, arena *memory, const nearest_problem *problem, void **state)
{
    const table *X = problem->X;
    const int64_t lanes = round_up(problem->centres, PANEL);
    device_rows *d = arena_take_zeroed(memory, 1, sizeof *d);
    TRY(job_check_memory(j, memory));
    *d = (device_rows){.job = j, .X = X};
    *state = d;
    TRY(frame_for_table(j, memory, X, problem->magnitude, &d->frame));
    const int64_t word = sizeof(float);
    TRY(device_allocate(j, "the centres", lanes * X->columns * word, &d->points));
    const slab_plan plan = {"the rows",
                            divide_up(X->rows, PANEL),
                            panel_bytes(X->columns + 1),
                            write_row_panel,
                            d,
                            .most_per_slab =
                                j->session->launch_terms / PANEL / lanes / X->columns + 1};
    TRY(slabs_create(&d->rows, j, memory, &plan));

    const int64_t slab_rows = d->rows.per_slab * PANEL;
    TRY(device_allocate(j, "the labels", slab_rows * word, &d->results));
    if (!problem->once) {
        TRY(device_allocate(j, "the distances", slab_rows * word, &d->closest));
        d->staged_closest = arena_take(memory, slab_rows, sizeof(float));
    }
    d->point_panels = arena_take(memory, lanes, (size_t)(X->columns * word));
    d->scratch = arena_take(memory, PANEL, (size_t)(X->columns * word));
    return job_check_memory(j, memory);
}

static int64_t first_row(const device_rows *d, int64_t slab)
{
    return slab * d->rows.per_slab * PANEL;
}

static int64_t rows_in(const device_rows *d, int64_t slab)
{
    return least(d->rows.per_slab * PANEL, d->X->rows - first_row(d, slab));
}

/* Runs a kernel over a slab and the points last sent, and reads a 32-bit result for each row. */
static accel_status sweep(const device_rows *d, const char *action, int64_t slab, int64_t points,
                          device_buffer *extra, void *results)
{
    device_buffer *rows;
    TRY(slabs_fetch(&d->rows, d->job, slab, &rows));
    const kernel_argument arguments[] = {
        {.buffer = rows},
        {.buffer = d->points},
        {.integer = (int32_t)d->X->columns},
        {.integer = (int32_t)points},
        {.real = filter_relative(d->X->columns)},
        {.buffer = d->results},
        {.buffer = extra},
    };
    const kernel_name name = kernel_for(d->job, action, NORM_L2);
    const kernel_launch launch = {name.text, slabs_items_in(&d->rows, slab), arguments,
                                  extra ? 7 : 6};
    TRY(device_launch(d->job, &launch));
    return device_read(d->job, d->results, results, rows_in(d, slab) * (int64_t)sizeof(int32_t));
}

typedef struct {
    const device_rows *rows;
    const centres *centres;
    int32_t *labels;
} settling;

static void settle(void *work, int64_t begin, int64_t end, int worker)
{
    const settling *s = work;
    job *j = s->rows->job;
    for (int64_t row = begin, settled = 0; row < end; row++)
        if (s->labels[row] == UNDECIDED) {
            s->labels[row] = centres_nearest(j, s->rows->X, row, s->centres).index;
            if (++settled % 256 == 0 && job_should_stop(j, worker))
                return;
        }
}

static accel_status assign(job *j, void *state, const centres *c, bool resume, int32_t *labels)
{
    (void)resume;
    const device_rows *d = state;
    TRY(send_points(d, c));
    for (int64_t slab = 0; slab < d->rows.count; slab++)
        TRY(sweep(d, "label_rows", slab, c->count, NULL, labels + first_row(d, slab)));
    settling s = {d, c, labels};
    return job_parallel(j, d->X->rows, step_for_cost(0), settle, &s);
}

typedef struct {
    const double *closest;
    double scale;
    float *out;
} rescaling;

static void rescale(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const rescaling *r = work;
    for (int64_t i = begin; i < end; i++)
        r->out[i] = (float)(r->closest[i] * r->scale * r->scale);
}

static accel_status screen(job *j, void *state, const seeding_step *step, uint32_t *masks)
{
    const device_rows *d = state;
    TRY(send_points(d, step->candidates));
    for (int64_t slab = 0; slab < d->rows.count; slab++) {
        const int64_t first = first_row(d, slab), count = rows_in(d, slab);
        rescaling r = {step->closest + first, d->frame.scale, d->staged_closest};
        TRY(job_parallel(j, count, 8 * step_for_cost(0), rescale, &r));
        const int64_t lanes = round_up(count, PANEL);
        memset(r.out + count, 0, (size_t)(lanes - count) * sizeof(float));
        TRY(device_write(j, d->closest, 0, r.out, lanes * (int64_t)sizeof(float)));
        TRY(sweep(d, "screen_rows", slab, step->candidates->count, d->closest, masks + first));
    }
    return ACCEL_OK;
}

const nearest_ops device_nearest = {open_rows, assign, screen, NULL};
