#include "libaccel/cpu/cells.h"

#include <string.h>

enum {
    SAMPLES = 16,
    /* Checking one centre costs as much as labelling a few rows. */
    ROWS_PER_SAMPLE = 128,
    MAX_CELLS = 256,
    /* The most that label_narrow() accepts. */
    MAX_ROUTING_COLUMNS = 15
};

/* ---- Whether cells are needed ---- */

static double distance_between(const nearest_centres *c, int64_t a, int64_t b)
{
    return c->job->kernels->f64->distance(centre_at(c->exact, a), centre_at(c->exact, b),
                                          c->columns);
}

/* Two centres leave many rows undecided if their squared distance is under this fraction of their
 * squared norm. A fit's bounds skip most products, so it tolerates a larger error in those. */
static double too_close_fraction(const nearest_centres *c, bool once)
{
    if (c->columns <= DIRECT_COLUMNS)
        return 0x1p20 * FILTER_PER_NORM * FILTER_PER_NORM;
    return (once ? 128 : 1) * (double)c->relative;
}

/* The squared distance from a centre to the nearest distinct one whose normalized squared distance
 * is under `limit`; or infinity. */
static double find_too_close(const nearest_centres *c, int64_t index, double limit)
{
    const float *own = c->normalized + index * c->columns;
    double nearest = INFINITY;
    for (int64_t other = 0; other < c->count; other++) {
        if (other == index ||
            c->job->kernels->f32->rough_distance(own, 1, c->normalized + other * c->columns, 1,
                                                 c->columns, limit) >= limit)
            continue;
        const double distance = distance_between(c, index, other);
        nearest = distance > 0 && distance < nearest ? distance : nearest;
    }
    return nearest;
}

double cells_squared_radius(const nearest_centres *c, bool once)
{
    const int64_t samples = min(min(SAMPLES, c->count), divide_up(c->X->rows, ROWS_PER_SAMPLE));
    int64_t found = 0;
    double spacing = 0, from_origin = INFINITY;
    for (int64_t s = 0; s < samples; s++) {
        const int64_t index = s * c->count / samples;
        const double distance =
            find_too_close(c, index, too_close_fraction(c, once) * c->squares[index]);
        if (isinf(distance))
            continue;
        found++;
        spacing = fmax(spacing, distance);
        from_origin = fmin(from_origin, c->squares[index] / (c->scale * c->scale));
    }
    /* Far more than the centres' spacing, and far less than their distance from the origin. */
    return 8 * found >= samples ? fmin(0x1p20 * spacing, from_origin / 16) : 0;
}

/* ---- Dividing the centres ---- */

typedef struct {
    row_transform transform;
    centres exact;
    nearest_centres filter;
    int32_t *indices; /* of its centres among all, ascending */
    /* A row whose normalized norm is under this is *safe*: it is nearer to this cell's origin than
     * to any centre of another cell. */
    float safe_norm;
} cell;

typedef struct {
    const nearest_centres *all;
    int count;
    cell *cells; /* and one more, of all centres, for the rows that are safe in no other */
    /* A row's cell is guessed from the few columns in which the origins differ most. */
    int routing_count;
    int64_t routing_columns[MAX_ROUTING_COLUMNS];
    double *routing_points; /* [cell][routing column] */
    float *scratch;         /* for each worker: PANEL normalized rows, and the kernel's own */
    int64_t scratch_size;
    int32_t *labels;
} cell_partition;

/* Each centre joins the first cell whose origin is within the radius, or starts one. Returns the
 * number of cells, or 0 if there would be over `max_cells`. */
static int partition_centres(const nearest_centres *c, double squared_radius, int max_cells,
                             int32_t *origins, int32_t *cell_of)
{
    int count = 0;
    for (int32_t i = 0; i < c->count; i++) {
        int at = 0;
        while (at < count && distance_between(c, i, origins[at]) > squared_radius)
            at++;
        if (at == max_cells)
            return 0;
        if (at == count)
            origins[count++] = i;
        cell_of[i] = at;
    }
    return count;
}

/* The filter's view of some of the centres, with one lower bound per row. */
static nearest_centres filter_for(const nearest_centres *all, const centres *exact)
{
    nearest_centres filter = *all;
    filter.exact = exact;
    filter.count = filter.group_size = exact->count;
    filter.groups = filter.bounds_size = 1;
    return filter;
}

static accel_status fill_cell(cell *own, job *j, arena *memory, const nearest_centres *all,
                              const int32_t *cell_of, int32_t first)
{
    const int64_t columns = all->columns;
    int64_t count = 0;
    double separation = INFINITY;
    for (int64_t i = 0; i < all->count; i++)
        if (cell_of[i] == cell_of[first])
            count++;
        else
            separation = fmin(separation, distance_between(all, first, i));
    /* Half the separation would do; 0.49 leaves far more margin than rounding needs. */
    own->safe_norm = (float)(0.49 * sqrt(separation) * all->scale) - FILTER_FLOOR;
    own->transform = (row_transform){centre_at(all->exact, first), all->scale};
    own->exact = centres_create(memory, all->X, count);
    own->indices = arena_alloc(memory, count, sizeof *own->indices);
    nearest_centres *filter = &own->filter;
    *filter = filter_for(all, &own->exact);
    filter->normalized = arena_alloc(memory, count * columns + WIDEST_VECTOR, sizeof(float));
    filter->squares = arena_alloc(memory, count, sizeof(float));
    TRY(job_check_memory(j, memory));
    for (int32_t i = first, at = 0; at < count; i++) {
        if (cell_of[i] != cell_of[first])
            continue;
        const double *centre = centre_at(all->exact, i);
        memcpy(centre_at(&own->exact, at), centre, (size_t)columns * sizeof *centre);
        const float norm = j->kernels->f64->normalize(centre, columns, 1, &own->transform,
                                                      filter->normalized + at * columns);
        filter->squares[at] = norm * norm;
        own->indices[at++] = i;
    }
    filter->largest_norm = nearest_largest_norm(filter);
    return job_check_cancel(j);
}

/* Chooses the routing columns: those in which the origins have the widest range, until the range is
 * a small part of the radius. */
static void choose_routing(cell_partition *d, double squared_radius, double *ranges)
{
    const int64_t columns = d->all->columns;
    for (int64_t c = 0; c < columns; c++) {
        double low = INFINITY, high = -INFINITY;
        for (const cell *each = d->cells; each < d->cells + d->count; each++) {
            low = fmin(low, each->transform.origin[c]);
            high = fmax(high, each->transform.origin[c]);
        }
        ranges[c] = high - low;
    }
    while (d->routing_count < MAX_ROUTING_COLUMNS) {
        int64_t widest = 0;
        for (int64_t c = 1; c < columns; c++)
            widest = ranges[c] > ranges[widest] ? c : widest;
        if (ranges[widest] * ranges[widest] * (double)columns <= squared_radius)
            break;
        ranges[widest] = 0;
        d->routing_columns[d->routing_count++] = widest;
    }
    double *point = d->routing_points;
    for (const cell *each = d->cells; each < d->cells + d->count; each++)
        for (int i = 0; i < d->routing_count; i++)
            *point++ = each->transform.origin[d->routing_columns[i]];
}

/* Leaves `d->count` 0 if the centres make too many cells. */
static accel_status create_cells(cell_partition *d, job *j, arena *memory,
                                 const row_transform *transform, double squared_radius)
{
    const nearest_centres *all = d->all;
    /* Each cell costs a float64 distance to every centre, as a row would without cells. */
    const int max_cells = (int)min(MAX_CELLS, divide_up(all->X->rows, PANEL));
    int32_t origins[MAX_CELLS], *cell_of = arena_alloc(memory, all->count, sizeof *cell_of);
    TRY(job_check_memory(j, memory));
    d->count = partition_centres(all, squared_radius, max_cells, origins, cell_of);
    d->cells = arena_alloc(memory, d->count + 1, sizeof *d->cells);
    d->routing_points = arena_alloc(memory, d->count, MAX_ROUTING_COLUMNS * sizeof(double));
    double *ranges = arena_alloc(memory, all->columns, sizeof *ranges);
    TRY(job_check_memory(j, memory));
    for (int i = 0; i < d->count; i++)
        TRY(fill_cell(&d->cells[i], j, memory, all, cell_of, origins[i]));
    d->cells[d->count] = (cell){
        .transform = *transform, .filter = filter_for(all, all->exact), .safe_norm = INFINITY};
    if (d->count > 1)
        choose_routing(d, squared_radius, ranges);
    return ACCEL_OK;
}

/* ---- Labelling rows ---- */

/* Guesses the cells of up to PANEL rows from the routing columns. A wrong guess costs only time. */
static void guess_cells(const cell_partition *d, int64_t begin, int64_t end, int32_t *guesses)
{
    const table *X = d->all->X;
    double values[PANEL * MAX_ROUTING_COLUMNS];
    const table narrow = {(const char *)values, ACCEL_FLOAT64, end - begin, d->routing_count,
                          .row_bytes = d->routing_count * (int64_t)sizeof *values};
    for (int i = 0; i < d->routing_count; i++)
        for (int64_t row = begin; row < end; row++)
            values[(row - begin) * d->routing_count + i] =
                load_value(table_row(X, row), X->type, d->routing_columns[i]);
    d->all->job->kernels->f64->label_narrow(&narrow, 0, narrow.rows, d->routing_points, d->count,
                                            guesses);
}

static float normalize_row(const cell *own, int64_t row, float *out)
{
    const table *X = own->filter.X;
    return kernels_for(own->filter.job, X->type)
        ->normalize(table_row(X, row), X->columns, 1, &own->transform, out);
}

static bool most_rows_are_safe(const cell_partition *d)
{
    int safe = 0;
    for (int s = 0; s < SAMPLES; s++) {
        const int64_t row = random_below(5, (uint64_t)s, d->all->X->rows);
        int32_t guess;
        guess_cells(d, row, row + 1, &guess);
        safe += normalize_row(&d->cells[guess], row, d->scratch) < d->cells[guess].safe_norm;
    }
    return 2 * safe >= SAMPLES;
}

enum {
    NO_ROW = UINT16_MAX
};

/* A list of a block's rows for each cell, as offsets from its first row. */
typedef struct {
    int64_t first_row;
    uint16_t heads[MAX_CELLS + 1], next[MAX_BLOCK_ROWS];
} row_lists;

static void push_row(row_lists *lists, int cell_index, uint16_t offset)
{
    lists->next[offset] = lists->heads[cell_index];
    lists->heads[cell_index] = offset;
}

/* Labels up to PANEL of a cell's rows, and passes unsafe ones to the last cell. */
static void label_panel(const cell_partition *d, row_lists *lists, int cell_index, float *scratch)
{
    const cell *own = &d->cells[cell_index];
    const int64_t columns = d->all->columns;
    uint16_t offsets[PANEL], *head = &lists->heads[cell_index];
    float norms[PANEL], upper[PANEL], lower[PANEL];
    int32_t labels[PANEL];
    int count = 0;
    while (count < PANEL && *head != NO_ROW) {
        const uint16_t offset = offsets[count] = *head;
        *head = lists->next[offset];
        if (*head != NO_ROW)
            table_prefetch(d->all->X, lists->first_row + *head);
        norms[count] = normalize_row(own, lists->first_row + offset, scratch + count * columns);
        if (norms[count] < own->safe_norm)
            count++;
        else
            push_row(lists, d->count, offset);
    }
    const nearest_block block = {.first_row = lists->first_row,
                                 .offsets = offsets,
                                 .count = count,
                                 .normalized = scratch,
                                 .norms = norms,
                                 .upper = upper,
                                 .lower = lower,
                                 .labels = labels,
                                 .scratch = scratch + PANEL * columns};
    d->all->job->kernels->nearest->assign(&own->filter, &block, false);
    for (int i = 0; i < count; i++)
        d->labels[lists->first_row + offsets[i]] =
            own->indices ? own->indices[labels[i]] : labels[i];
}

static void label_block(void *work, int64_t begin, int64_t end, int worker)
{
    const cell_partition *d = work;
    row_lists lists = {.first_row = begin};
    memset(lists.heads, 0xFF, sizeof lists.heads);
    int32_t guesses[MAX_BLOCK_ROWS];
    for (int64_t first = begin; first < end; first += PANEL)
        guess_cells(d, first, min(first + PANEL, end), guesses + (first - begin));
    for (int64_t offset = end - begin - 1; offset >= 0; offset--)
        push_row(&lists, guesses[offset], (uint16_t)offset);
    for (int i = 0; i <= d->count; i++)
        while (lists.heads[i] != NO_ROW)
            label_panel(d, &lists, i, d->scratch + worker * d->scratch_size);
}

static accel_status label_by_cells(cell_partition *d, job *j, arena *memory,
                                   const row_transform *transform, double squared_radius,
                                   bool *done)
{
    TRY(create_cells(d, j, memory, transform, squared_radius));
    if (d->count == 0)
        return ACCEL_OK;
    const int64_t rows = d->all->X->rows, columns = d->all->columns;
    /* A block should fill each cell's panel several times. */
    const int64_t wanted = max((1 << 15) / columns, 4 * (int64_t)PANEL * d->count);
    const int64_t step = nearest_block_rows(d->all, wanted);
    d->scratch_size = PANEL * columns + nearest_scratch(&d->cells[d->count].filter);
    d->scratch =
        arena_alloc(memory, job_workers(j, rows, step), (size_t)d->scratch_size * sizeof(float));
    TRY(job_check_memory(j, memory));
    *done = most_rows_are_safe(d);
    if (!*done)
        return ACCEL_OK;
    job_log(j, ACCEL_LOG_DEBUG, "cells of far-off centres: %d", d->count);
    return job_parallel(j, rows, step, label_block, d);
}

accel_status cells_assign(job *j, const nearest_centres *c, const row_transform *transform,
                          double squared_radius, int32_t *labels, bool *done)
{
    *done = false;
    arena memory = {0};
    cell_partition d = {.all = c, .labels = labels};
    const accel_status status = label_by_cells(&d, j, &memory, transform, squared_radius, done);
    arena_release(&memory);
    return status;
}
