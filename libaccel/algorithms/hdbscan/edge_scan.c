/* Finds the components' lightest edges in the rows of a distance matrix. A position is a row, and a
 * lower bound is a weight. */
#include "libaccel/algorithms/hdbscan/boruvka.h"

typedef struct {
    const boruvka *state;
    const distance_rows *distances;
} edge_scan;

static void scan_row(const edge_scan *s, int32_t from, int worker)
{
    const boruvka *b = s->state;
    const distance_row r = distance_rows_read(s->distances, from, worker);
    const double factor = (1 - 2 * ESTIMATE_ERROR) / b->alpha;
    const int32_t component = b->components[from];
    double bound = upper_bound_of(b, from), lowest = INFINITY;
    for (int64_t i = 0; i < r.count; i++) {
        const int32_t to = distance_row_index(r, i);
        const double weight = greater_of(r.values[i] * factor, b->cores[to]);
        if ((b->components[to] == component) | (weight > greater_of(bound, lowest)))
            continue;
        lowest = lesser_of(lowest, weight);
        if (weight > bound)
            continue;
        const double reduced = distance_rows_reduced(s->distances, from, to, r.values[i]);
        offer_edge(b, edge_between(b, from, to, metric_distance(s->distances->metric, reduced)));
        bound = lesser_of(bound, b->choices[from].weight);
    }
    b->lower_bounds[from] = lowest;
}

static void scan_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const edge_scan *s = work;
    const boruvka *b = s->state;
    for (int32_t row = (int32_t)begin; row < end; row++)
        if (may_have_lightest_edge(b, row) && b->lower_bounds[row] <= upper_bound_of(b, row))
            scan_row(s, row, worker);
}

accel_status edge_scan_run(const boruvka *b, const distance_rows *distances)
{
    const int64_t cost = distances->rows ? b->rows : table_row_cost(distances->metric->X);
    return job_parallel(b->job, b->rows, step_for_cost(cost), scan_rows,
                        &(edge_scan){b, distances});
}
