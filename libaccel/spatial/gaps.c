#include "libaccel/spatial/gaps.h"

#include "libaccel/core/sortable_bits.h"
#include "libaccel/core/sorting.h"
#include "libaccel/spatial/projection.h"

#include <inttypes.h>

/* Lengths are in radii, the unit of normalized rows. */
#define CLOSED_GAP 2.0
/* Closing gains nothing in a column whose values are this near the origin. */
#define NEAR_ORIGIN 16.0
/* An error of the filter that lets few more pairs through, even among wide rows. */
#define HARMLESS_ERROR 0x1p-8

enum {
    /* Closing one value costs about as much as refining this many pairs in float64. */
    CLOSING_COST = 8,
    /* Euclidean rows this wide may be projected, on about this many directions. */
    PROJECTED_WIDTH = 48,
    TYPICAL_DIRECTIONS = 32
};

/* ---- Whether to close, and which columns ---- */

/* A sample of about the square root of the rows, so it has half as many pairs as X has rows. */
typedef struct {
    const radius_predicate *predicate;
    int64_t panels;
    int32_t *rows;
    float *values, *norms; /* the normalized rows, in panels, and their norms */
} sample;

/* How far from a normalized row of this norm the filter lets rows through. */
static double filter_radius(const metric *m, float norm)
{
    if (m->norm != NORM_L2 || m->width < PROJECTED_WIDTH)
        return 1 + (double)filter_slack(norm);
    const projection typical = {.count = TYPICAL_DIRECTIONS, .spectral_norm = 1};
    return sqrt((double)projection_limit(&typical, m, norm, 1));
}

/* Rows with no normalized value beyond this suffer only a harmless error. */
static double far_value(const metric *m)
{
    const double error_per_norm = filter_radius(m, 1) - filter_radius(m, 0);
    const double norm_per_value = m->power >= 2 ? sqrt((double)m->width) : (double)m->width;
    return fmax(HARMLESS_ERROR / (error_per_norm * norm_per_value), NEAR_ORIGIN);
}

static accel_status draw_sample(sample *s, job *j, arena *memory, const radius_predicate *predicate)
{
    const metric *m = predicate->metric;
    const int64_t panels = (int64_t)ceil(sqrt((double)m->X->rows) / PANEL), rows = panels * PANEL;
    const size_t row_bytes = (size_t)m->width * sizeof(float);
    *s = (sample){predicate, panels, arena_alloc(memory, rows, sizeof *s->rows),
                  arena_alloc(memory, rows, row_bytes), arena_alloc(memory, rows, sizeof(float))};
    float *scratch = arena_alloc(memory, PANEL, row_bytes);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < rows; i++)
        s->rows[i] = (int32_t)random_below(4, (uint64_t)i, m->X->rows);
    for (int64_t first = 0; first < rows; first += PANEL)
        metric_panel(m, j, s->rows + first, s->values + first * m->width, s->norms + first,
                     scratch);
    return ACCEL_OK;
}

static int64_t list_far_columns(const sample *s, int64_t *columns)
{
    const int64_t width = s->predicate->metric->width;
    const float far = (float)far_value(s->predicate->metric);
    int64_t count = 0;
    for (int64_t c = 0; c < width; c++) {
        bool is_far = false;
        for (int64_t panel = 0; panel < s->panels; panel++)
            for (int lane = 0; lane < PANEL; lane++)
                is_far |= fabsf(s->values[(panel * width + c) * PANEL + lane]) > far;
        if (is_far)
            columns[count++] = c;
    }
    return count;
}

/* Counts the pairs that pass the filter and are not neighbours, between one panel's rows and all
 * earlier rows. */
static int64_t count_false_positives(const sample *s, const job *j, int64_t panel)
{
    const metric *m = s->predicate->metric;
    float inner[PANEL], outer[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        const float norm = s->norms[panel * PANEL + lane];
        radius_predicate_limits(s->predicate, norm, &inner[lane], &outer[lane]);
        outer[lane] = metric_outer_limit(m, 0, filter_radius(m, norm));
    }
    const radius_queries queries = {
        s->values + panel * m->width * PANEL, inner, outer, m->width, m->norm, (float)m->power};
    int64_t count = 0;
    for (int64_t other = 0; other <= panel; other++) {
        radius_answer answer;
        j->kernels->panels->radius_tile(&queries, first_lanes(PANEL),
                                        s->values + other * m->width * PANEL, &answer);
        for (panel_mask hit = answer.hit; hit;) {
            const int query = take_lane(&hit);
            const panel_mask earlier = first_lanes(other < panel ? PANEL : query);
            for (panel_mask rest = answer.possible[query] & ~answer.near[query] & earlier; rest;)
                count += !radius_predicate_holds(s->predicate, s->rows[panel * PANEL + query],
                                                 s->rows[other * PANEL + take_lane(&rest)]);
        }
    }
    return count;
}

/* Whether an average row has more false positives than closing its values would cost. */
static bool closing_pays(const sample *s, const job *j, int64_t columns)
{
    const double rows = (double)(s->panels * PANEL), pairs = rows * (rows - 1) / 2;
    const double enough =
        (double)(CLOSING_COST * columns) * pairs / (double)s->predicate->metric->X->rows;
    double found = 0;
    for (int64_t panel = 0; enough < pairs && found <= enough && panel < s->panels; panel++)
        found += (double)count_false_positives(s, j, panel);
    return found > enough;
}

/* ---- Closing ---- */

typedef struct {
    job *job;
    const metric *metric;
    closed_columns closed;
    /* For each worker: a column's values, and twice as many items to sort them by. */
    double *values;
    sort_item *items;
} closing;

/* Sorts by the low half of each value's sortable bits, and then stably by the high half. */
static const sort_item *sort_values(const closing *c, const double *values, int worker)
{
    const int64_t rows = c->metric->X->rows;
    sort_item *first = c->items + 2 * rows * worker, *second = first + rows;
    for (int64_t row = 0; row < rows; row++)
        first[row] = sort_item_make((uint32_t)sortable_from_double(values[row]), row);
    sort_item *items = radix_sort_cancellable(first, second, rows, UINT32_MAX, c->job, worker);
    for (int64_t i = 0; i < rows; i++) {
        const int32_t row = sort_item_index(items[i]);
        items[i] = sort_item_make((uint32_t)(sortable_from_double(values[row]) >> 32), row);
    }
    return radix_sort_cancellable(items, items == first ? second : first, rows, UINT32_MAX, c->job,
                                  worker);
}

/* Normalizes the values on one side of the median, which becomes 0. Each is measured from the
 * last gap's end, and adds to an offset of the same sign, so its rounding error stays relative. */
static void close_side(const closing *c, const double *values, const sort_item *sorted,
                       int direction, float *out)
{
    const int64_t rows = c->metric->X->rows;
    const double scale = c->metric->transform.scale;
    double start = values[sort_item_index(sorted[rows / 2])], previous = start, offset = 0;
    for (int64_t i = rows / 2; i >= 0 && i < rows; i += direction) {
        const int64_t row = sort_item_index(sorted[i]);
        const double value = values[row];
        if (fabs(value - previous) * scale > CLOSED_GAP) {
            offset += (previous - start) * scale + direction * CLOSED_GAP;
            start = value;
        }
        out[row * c->closed.count] = (float)(offset + (value - start) * scale);
        previous = value;
    }
}

static void close_column(void *work, int64_t index, int64_t end, int worker)
{
    (void)end;
    const closing *c = work;
    const table *X = c->metric->X;
    double *values = c->values + X->rows * worker;
    for (int64_t row = 0; row < X->rows; row++)
        values[row] = load_value(table_row(X, row), X->type, c->closed.columns[index]);
    const sort_item *sorted = sort_values(c, values, worker);
    if (job_should_stop(c->job, worker))
        return;
    close_side(c, values, sorted, -1, c->closed.values + index);
    close_side(c, values, sorted, 1, c->closed.values + index);
}

static accel_status close_if_it_pays(metric *m, job *j, arena *memory, arena *scratch,
                                     const radius_predicate *predicate)
{
    sample s;
    TRY(draw_sample(&s, j, scratch, predicate));
    int64_t *columns = arena_alloc(memory, m->width, sizeof *columns);
    TRY(job_check_memory(j, memory));
    const int64_t count = list_far_columns(&s, columns), rows = m->X->rows;
    if (count == 0 || !closing_pays(&s, j, count))
        return ACCEL_OK;

    const int64_t workers = job_workers(j, count, 1);
    closing c = {j,
                 m,
                 {count, columns, arena_alloc(memory, rows, (size_t)count * sizeof(float))},
                 arena_alloc(scratch, workers * rows, sizeof *c.values),
                 arena_alloc(scratch, workers * rows, 2 * sizeof *c.items)};
    TRY(job_check_memory(j, memory));
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, count, 1, close_column, &c));
    m->closed = c.closed;
    job_log(j, ACCEL_LOG_DEBUG, "closed the gaps in %" PRId64 " of the columns", count);
    return ACCEL_OK;
}

accel_status gaps_close(metric *m, job *j, arena *memory, const radius_predicate *predicate)
{
    /* Under a larger radius, the difference of two values with no gap between could overflow. */
    const bool applies = !metric_is_angular(m) && m->transform.scale > 0x1p-980;
    if (!applies || 2 * m->X->range.largest * m->transform.scale <= far_value(m))
        return ACCEL_OK;
    arena scratch = {0};
    const accel_status status = close_if_it_pays(m, j, memory, &scratch, predicate);
    arena_release(&scratch);
    return status;
}
