#include "libaccel/spatial/point_panels.h"

#include <string.h>

enum {
    /* With fewer columns or queries, dot products save less than it costs to check them. */
    PRODUCT_COLUMNS = 8,
    PRODUCT_QUERIES = 3
};

/* It covers the rounding of sums that only bound a distance. */
#define MARGIN (1 + 0x1p-28)

typedef struct {
    const point_panels *panels;
    double *points; /* one for each worker, `points_size` apart */
    int64_t points_size;
} filling;

static void fill_panels(void *work, int64_t begin, int64_t end, int worker)
{
    const filling *f = work;
    const point_panels *p = f->panels;
    double *point = f->points + worker * f->points_size;
    for (int64_t position = begin * PANEL; position < end * PANEL; position++) {
        table_prefetch(p->metric->X, p->order[min(position + 8, p->rows - 1)]);
        if (position < p->rows)
            metric_point(p->metric, p->order[position], point);
        double *lane = point_panel(p, position / PANEL) + position % PANEL, squares = 0;
        for (int64_t c = 0; c < p->columns; c++) {
            lane[c * PANEL] = point[c];
            squares += point[c] * point[c];
        }
        if (p->has_squares)
            lane[p->columns * PANEL] = squares;
    }
}

accel_status point_panels_create(point_panels *p, job *j, arena *memory, const metric *m,
                                 const int32_t *order, int64_t rows)
{
    *p = (point_panels){.metric = m,
                        .order = order,
                        .rows = rows,
                        .columns = m->width,
                        .leaves = (int32_t)divide_up(rows, PANEL),
                        .norm = m->norm,
                        .has_exact_sums = !metric_is_angular(m) && m->norm != NORM_LP,
                        .stretch = 1};
    if (m->norm == NORM_LP) {
        p->norm = m->power < 2 ? NORM_L1 : NORM_L2;
        p->stretch = pow((double)m->width, (m->power < 2 ? 1 : 0.5) - 1 / m->power);
    }
    p->has_squares = p->norm == NORM_L2 && p->columns >= PRODUCT_COLUMNS;
    const int64_t step = step_for_cost(PANEL * (p->columns + 8));
    filling f = {p, .points_size = round_up(p->columns, 8)};
    f.points = arena_alloc(memory, job_workers(j, p->leaves, step),
                           (size_t)f.points_size * sizeof(double));
    p->values = arena_alloc(memory, p->leaves, (size_t)point_panel_size(p) * sizeof(double));
    TRY(job_check_memory(j, memory));
    return job_parallel(j, p->leaves, step, fill_panels, &f);
}

static void bound_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const point_panels *p = work;
    for (int32_t leaf = (int32_t)begin; leaf < end; leaf++) {
        double *box = point_box(p, (kd_node){leaf, leaf + 1});
        for (int64_t c = 0; c < p->columns; c++) {
            const double *lanes = point_panel(p, leaf) + c * PANEL;
            double low = lanes[0], high = low;
            for (int lane = 1; lane < PANEL; lane++) {
                low = lesser_of(low, lanes[lane]);
                high = greater_of(high, lanes[lane]);
            }
            box[c] = low;
            box[p->columns + c] = high;
        }
    }
}

static const double *merge_boxes(const point_panels *p, kd_node n)
{
    double *box = point_box(p, n);
    if (node_is_leaf(n))
        return box;
    const double *left = merge_boxes(p, node_left(n)), *right = merge_boxes(p, node_right(n));
    for (int64_t c = 0; c < p->columns; c++)
        box[c] = lesser_of(left[c], right[c]);
    for (int64_t c = p->columns; c < 2 * p->columns; c++)
        box[c] = greater_of(left[c], right[c]);
    return box;
}

accel_status point_panels_add_boxes(point_panels *p, job *j, arena *memory)
{
    p->boxes = arena_alloc(memory, 2 * (int64_t)p->leaves, 2 * (size_t)p->columns * sizeof(double));
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, p->leaves, step_for_cost(PANEL * p->columns), bound_leaves, p));
    (void)merge_boxes(p, (kd_node){0, p->leaves});
    return ACCEL_OK;
}

double point_limit(const point_panels *p, double distance)
{
    const metric *m = p->metric;
    if (metric_is_angular(m))
        return (metric_squared_chord(m, metric_reduce(m, distance)) + m->chord_error) * MARGIN;
    const double norm = (distance + m->underflow) * p->stretch;
    return (p->norm == NORM_L2 ? norm * norm : norm) * (p->has_exact_sums ? 1 + 0x1p-49 : MARGIN);
}

double point_inner_limit(const point_panels *p, double distance)
{
    const metric *m = p->metric;
    if (p->has_exact_sums)
        return nextafter(metric_reduce(m, distance), INFINITY);
    if (m->kind == ACCEL_HAVERSINE)
        return (metric_squared_chord(m, metric_reduce(m, distance)) - m->chord_error) / MARGIN;
    const double norm = greater_of(distance / MARGIN - m->underflow, 0);
    return p->norm == NORM_L2 ? norm * norm : norm;
}

double point_distance_bound(const point_panels *p, double sum, bool greatest)
{
    const metric *m = p->metric;
    if (p->has_exact_sums)
        return metric_distance(m, sum);
    if (m->kind == ACCEL_HAVERSINE)
        return metric_distance(m, greatest ? (sum * MARGIN + m->chord_error) / 4
                                           : greater_of(sum / MARGIN - m->chord_error, 0) / 4);
    if (m->kind == ACCEL_COSINE)
        return greatest ? 2 : greater_of(sum / MARGIN - m->chord_error, 0) / 2;
    const double norm = p->norm == NORM_L2 ? sqrt(sum) : sum;
    return greatest ? norm * MARGIN + m->underflow
                    : greater_of(norm / (p->stretch * MARGIN) - m->underflow, 0);
}

panel_mask point_tile_sums(const point_panels *p, const job *j, const double *queries,
                           panel_mask asked, int64_t leaf, point_tile *tile)
{
    const point_panel_kernels *kernels = j->kernels->points;
    const double *targets = point_panel(p, leaf);
    const panel_mask direct =
        p->has_squares && count_lanes(asked) >= PRODUCT_QUERIES
            ? kernels->estimate_tile(queries, asked, targets, p->columns, tile)
            : asked;
    for (panel_mask left = direct; left;) {
        const int query = take_lane(&left);
        (void)kernels->sum_point(p->norm, targets, p->columns, queries + query, PANEL, NULL,
                                 tile->values[query]);
    }
    return asked & ~direct;
}

/* A squared chord gives the distance, except where the rounding of the points would show: for
 * places that are very near or opposite, and for rows that are parallel or all zeros. */
static double distance_from_sum(const point_panels *p, int32_t row, int32_t other, double sum)
{
    const metric *m = p->metric;
    if (row == other)
        return 0;
    if (m->kind == ACCEL_HAVERSINE && sum > 0x1p14 * m->chord_error && sum < 4 - 0x1p-20)
        return metric_distance(m, sum / 4);
    if (m->kind == ACCEL_COSINE && sum > 0x1p-30 && m->row_squares[row] > 0 &&
        m->row_squares[other] > 0)
        return sum / 2;
    return metric_distance(m, metric_reduced(m, row, m, other, 1, INFINITY));
}

void point_tile_distances(const point_panels *p, const job *j, int64_t row_leaf,
                          int64_t column_leaf, point_tile *tile)
{
    const int rows = point_lanes(p, row_leaf), columns = point_lanes(p, column_leaf);
    if (rows < PANEL || p->metric->norm == NORM_LP)
        memset(tile, 0, sizeof *tile);
    if (p->metric->norm != NORM_LP)
        (void)point_tile_sums(p, j, point_panel(p, row_leaf), first_lanes(rows), column_leaf, tile);
    for (int r = 0; !p->has_exact_sums && r < rows; r++)
        for (int c = 0; c < columns; c++)
            tile->values[r][c] =
                row_leaf == column_leaf && c < r
                    ? tile->values[c][r]
                    : distance_from_sum(p, p->order[row_leaf * PANEL + r],
                                        p->order[column_leaf * PANEL + c], tile->values[r][c]);
    j->kernels->points->total_tile(tile, p->has_exact_sums && p->norm == NORM_L2);
}
