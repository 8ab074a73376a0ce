/* The centroid and the medoid of each cluster, with its rows weighted by their probabilities. */
#include "libaccel/algorithms/hdbscan/hdbscan.h"
#include "libaccel/spatial/distance_rows.h"
#include "libaccel/spatial/point_panels.h"

#include <inttypes.h>
#include <string.h>

/* A row's position is its index among those that are not noise, sorted by label. */
typedef struct {
    job *job;
    const table *X;
    const int64_t *labels;
    const double *probabilities;
    int64_t clusters;
    int32_t *order;
    int64_t *starts; /* each cluster's first position, and then the number of positions */
    point_panels points;
    double *costs; /* by position: the weighted sum of the distances to its cluster */
} members;

static accel_status group_rows(members *m, arena *memory)
{
    m->order = arena_alloc(memory, m->X->rows, sizeof *m->order);
    m->starts = arena_alloc_zeroed(memory, m->clusters + 1, sizeof *m->starts);
    double *weights = arena_alloc_zeroed(memory, m->clusters, sizeof *weights);
    TRY(job_check_memory(m->job, memory));
    for (int64_t row = 0; row < m->X->rows; row++) {
        if (m->labels[row] < 0)
            continue;
        if (m->labels[row] >= m->clusters ||
            !(m->probabilities[row] >= 0 && m->probabilities[row] <= 1))
            return job_reject(
                m->job, "the label or the probability of row %" PRId64 " is out of range", row);
        m->starts[m->labels[row]]++;
        weights[m->labels[row]] += m->probabilities[row];
    }
    for (int64_t cluster = 0; cluster < m->clusters; cluster++) {
        if (weights[cluster] == 0)
            return job_reject(m->job, "cluster %" PRId64 " has no row with a probability over 0",
                              cluster);
        m->starts[cluster + 1] += m->starts[cluster];
    }
    for (int32_t row = (int32_t)m->X->rows - 1; row >= 0; row--)
        if (m->labels[row] >= 0)
            m->order[--m->starts[m->labels[row]]] = row;
    return ACCEL_OK;
}

static void write_centroid(const members *m, int64_t cluster, double *centroid)
{
    const table *X = m->X;
    double total = 0;
    memset(centroid, 0, (size_t)X->columns * sizeof *centroid);
    for (int64_t at = m->starts[cluster]; at < m->starts[cluster + 1]; at++) {
        const double weight = m->probabilities[m->order[at]];
        total += weight;
        for (int64_t c = 0; c < X->columns; c++)
            centroid[c] += weight * load_value(table_row(X, m->order[at]), X->type, c);
    }
    for (int64_t c = 0; c < X->columns; c++)
        centroid[c] /= total;
}

static void measure_costs(void *work, int64_t leaf, int64_t end, int worker)
{
    (void)end;
    const members *m = work;
    const int64_t first = leaf * PANEL, last = first + point_lanes(&m->points, leaf) - 1;
    const int64_t begin = m->starts[m->labels[m->order[first]]],
                  stop = m->starts[m->labels[m->order[last]] + 1];
    double costs[PANEL] = {0};
    point_tile tile;
    for (int64_t at = begin; at < stop; at++) {
        if (at == begin || at % PANEL == 0) {
            if (job_should_stop(m->job, worker))
                return;
            point_tile_distances(&m->points, m->job, at / PANEL, leaf, &tile);
        }
        const int64_t *range = m->starts + m->labels[m->order[at]];
        const double weight = m->probabilities[m->order[at]];
        for (int64_t lane = max(range[0] - first, 0); lane < min(range[1] - first, PANEL); lane++)
            costs[lane] += weight * tile.values[at % PANEL][lane];
    }
    memcpy(m->costs + first, costs, sizeof costs);
}

/* The first of the rows whose costs are least, to within the distances' error. */
static int32_t medoid_of(const members *m, int64_t cluster)
{
    double least = INFINITY;
    for (int64_t at = m->starts[cluster]; at < m->starts[cluster + 1]; at++)
        least = fmin(least, m->costs[at]);
    int64_t at = m->starts[cluster];
    while (m->costs[at] > least * (1 + ESTIMATE_ERROR))
        at++;
    return m->order[at];
}

static accel_status find_centres(members *m, arena *memory, const metric *defined,
                                 double *centroids, double *medoids)
{
    job *j = m->job;
    TRY(group_rows(m, memory));
    metric complete;
    if (medoids && m->clusters) {
        TRY(metric_extend(&complete, defined, j, memory, m->X));
        m->costs = arena_alloc(memory, round_up(m->starts[m->clusters], PANEL), sizeof *m->costs);
        TRY(point_panels_create(&m->points, j, memory, &complete, m->order,
                                m->starts[m->clusters]));
        TRY(job_parallel(j, m->points.leaves, 1, measure_costs, m));
    }
    for (int64_t cluster = 0; cluster < m->clusters; cluster++) {
        if (centroids)
            write_centroid(m, cluster, centroids + cluster * m->X->columns);
        if (medoids)
            table_read_row(m->X, medoid_of(m, cluster), medoids + cluster * m->X->columns);
    }
    return ACCEL_OK;
}

accel_status hdbscan_centres(job *j, const table *X, const accel_hdbscan_options *options,
                             const int64_t *labels, const double *probabilities, int64_t clusters,
                             double *centroids, double *medoids)
{
    if (!labels || !probabilities)
        return job_reject(j, "%s is null", labels ? "probabilities" : "labels");
    if (clusters < 0 || clusters > X->rows)
        return job_reject(j, "clusters is %" PRId64 "; it must be from 0 to the %" PRId64 " rows",
                          clusters, X->rows);
    if (options->metric == ACCEL_PRECOMPUTED)
        return job_reject(j, "precomputed distances have no centres");
    TRY(metric_check(j, X, options->metric, options->p));
    const metric defined = metric_define(X, options->metric, options->p);
    members m = {
        .job = j, .X = X, .labels = labels, .probabilities = probabilities, .clusters = clusters};
    arena memory = {0};
    const accel_status status = find_centres(&m, &memory, &defined, centroids, medoids);
    arena_release(&memory);
    return status;
}
