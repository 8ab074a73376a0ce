/* Sums the distances from each row to each cluster, with one tile for each pair of panels.
 *
 * Every row meets the others in order of position, so it needs only a running sum for the current
 * cluster. Panels are grouped in blocks, and round r takes the pairs of blocks whose numbers add up
 * to r. No block is in two of those pairs, so they run in parallel. The order of the additions
 * depends on neither the blocks nor the threads. */
#include "libaccel/algorithms/silhouette/cluster_sums.h"

typedef struct {
    const cluster_sums *sums;
    const point_panels *points;
    double *running; /* by position */
    int64_t block_leaves, round, first_block;
} pair_pass;

static void finish_cluster_if_last(const pair_pass *p, int64_t leaf, int64_t source)
{
    const int32_t cluster = p->sums->labels[source];
    if (source + 1 < p->sums->starts[cluster + 1])
        return;
    for (int64_t at = leaf * PANEL; at < leaf * PANEL + point_lanes(p->points, leaf); at++) {
        take_cluster_sum(p->sums, at, cluster, p->running[at]);
        p->running[at] = 0;
    }
}

/* Gives the rows of `leaf` their distances to the rows of `source`, which are the tile's columns
 * unless `transposed`. */
static void add_tile(const pair_pass *p, int64_t leaf, int64_t source, const point_tile *tile,
                     bool transposed)
{
    double *running = p->running + leaf * PANEL;
    const int32_t *labels = p->sums->labels + source * PANEL;
    const int count = point_lanes(p->points, source);
    if (count == PANEL && labels[0] == labels[PANEL - 1]) {
        const double *totals = transposed ? tile->column_totals : tile->row_totals;
        for (int lane = 0; lane < PANEL; lane++)
            running[lane] += totals[lane];
        finish_cluster_if_last(p, leaf, source * PANEL + PANEL - 1);
        return;
    }
    for (int other = 0; other < count; other++) {
        for (int lane = 0; lane < PANEL; lane++)
            running[lane] += transposed ? tile->values[other][lane] : tile->values[lane][other];
        finish_cluster_if_last(p, leaf, source * PANEL + other);
    }
}

static void sum_block_pairs(void *work, int64_t begin, int64_t end, int worker)
{
    const pair_pass *p = work;
    const int64_t size = p->block_leaves, leaves = p->points->leaves;
    point_tile tile;
    for (int64_t block = p->first_block + begin; block < p->first_block + end; block++) {
        const int64_t other = p->round - block;
        for (int64_t a = block * size; a < min((block + 1) * size, leaves); a++) {
            if (job_should_stop(p->sums->job, worker))
                return;
            for (int64_t b = max(a, other * size); b < min((other + 1) * size, leaves); b++) {
                point_tile_distances(p->points, p->sums->job, a, b, &tile);
                add_tile(p, a, b, &tile, false);
                if (b != a)
                    add_tile(p, b, a, &tile, true);
            }
        }
    }
}

accel_status sum_over_pairs(const cluster_sums *s, arena *memory, const point_panels *points)
{
    enum {
        /* With this many for each thread, few threads wait at the end of a round. */
        BLOCKS = 48,
        MAX_BLOCK_LEAVES = 16
    };
    job *j = s->job;
    pair_pass p = {s, points,
                   .running = arena_alloc_zeroed(memory, points->leaves, PANEL * sizeof(double))};
    TRY(job_check_memory(j, memory));
    p.block_leaves = clamp(points->leaves / (BLOCKS * j->threads), 1 + 64 / (points->columns + 16),
                           MAX_BLOCK_LEAVES);
    const int64_t blocks = divide_up(points->leaves, p.block_leaves);
    for (; p.round < 2 * blocks - 1; p.round++) {
        p.first_block = max(0, p.round - blocks + 1);
        TRY(job_parallel(j, p.round / 2 - p.first_block + 1, 1, sum_block_pairs, &p));
    }
    return ACCEL_OK;
}
