/* Sums the cosine distances from each row to each cluster, without measuring pairs of rows.
 *
 * The distance between unit vectors is half their squared chord. So the sum from u to m of them,
 * whose mean is c, is (m |u - c|^2 + their scatter about c) / 2, which does not cancel. A row of
 * zeros is at distance 1 from every other. */
#include "libaccel/algorithms/silhouette/cluster_sums.h"

typedef struct {
    const cluster_sums *sums;
    const point_panels *points;
    double *means; /* [cluster][column] */
    double *scatters;
    int32_t *counts; /* of each cluster's rows that are not all zeros */
    point_panels mean_panels;
} mean_pass;

static bool is_zero(const point_panels *points, int64_t position)
{
    return points->metric->row_squares[points->order[position]] == 0;
}

/* Welford's method. The mean of equal rows is exactly that row. */
static void find_means(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const mean_pass *p = work;
    for (int64_t cluster = begin; cluster < end; cluster++) {
        double *mean = p->means + cluster * p->points->columns, scatter = 0;
        int32_t count = 0;
        for (int64_t at = p->sums->starts[cluster]; at < p->sums->starts[cluster + 1]; at++) {
            if (is_zero(p->points, at))
                continue;
            const double *point = point_at(p->points, at), share = 1.0 / ++count;
            double squares = 0;
            for (int64_t c = 0; c < p->points->columns; c++) {
                const double gap = point[c * PANEL] - mean[c];
                mean[c] += gap * share;
                squares += gap * gap;
            }
            scatter += squares * (1 - share);
        }
        p->counts[cluster] = count;
        p->scatters[cluster] = scatter;
    }
}

static double sum_to_cluster(const mean_pass *p, int64_t position, int32_t cluster, double square)
{
    const int32_t size = cluster_size(p->sums, cluster), count = p->counts[cluster];
    if (is_zero(p->points, position))
        return size - (p->sums->labels[position] == cluster);
    return (count * square + p->scatters[cluster]) / 2 + (size - count);
}

static void measure_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const mean_pass *p = work;
    point_tile tile;
    for (int64_t leaf = begin; leaf < end; leaf++) {
        const int rows = point_lanes(p->points, leaf);
        for (int32_t first = 0; first < p->sums->clusters; first += PANEL) {
            (void)point_tile_sums(&p->mean_panels, p->sums->job, point_panel(p->points, leaf),
                                  first_lanes(rows), first / PANEL, &tile);
            for (int64_t at = leaf * PANEL; at < leaf * PANEL + rows; at++)
                for (int lane = 0; lane < point_lanes(&p->mean_panels, first / PANEL); lane++)
                    take_cluster_sum(
                        p->sums, at, first + lane,
                        sum_to_cluster(p, at, first + lane, tile.values[at % PANEL][lane]));
        }
    }
}

accel_status sum_by_cluster_means(const cluster_sums *s, arena *memory, const point_panels *points)
{
    job *j = s->job;
    const int64_t columns = points->columns, row_bytes = columns * (int64_t)sizeof(double);
    mean_pass p = {.sums = s, .points = points};
    p.means = arena_alloc_zeroed(memory, s->clusters, (size_t)row_bytes);
    p.scatters = arena_alloc(memory, s->clusters, sizeof *p.scatters);
    p.counts = arena_alloc(memory, s->clusters, sizeof *p.counts);
    int32_t *order = arena_alloc(memory, s->clusters, sizeof *order);
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, s->clusters, step_for_cost(s->rows / s->clusters * columns), find_means,
                     &p));
    for (int32_t cluster = 0; cluster < s->clusters; cluster++)
        order[cluster] = cluster;
    const table means = {(const char *)p.means, ACCEL_FLOAT64, s->clusters, columns,
                         .row_bytes = row_bytes};
    const metric euclidean = metric_define(&means, ACCEL_EUCLIDEAN, 2);
    TRY(point_panels_create(&p.mean_panels, j, memory, &euclidean, order, s->clusters));
    return job_parallel(j, points->leaves,
                        step_for_cost(round_up(s->clusters, PANEL) * 4 * (columns + 32)),
                        measure_leaves, &p);
}
