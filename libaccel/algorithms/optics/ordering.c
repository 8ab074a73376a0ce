/* The cluster ordering. */
#include "libaccel/algorithms/neighbors/reachability.h"
#include "libaccel/algorithms/optics/optics.h"

#include <inttypes.h>

static accel_status order_rows(job *j, arena *memory, const accel_index *index,
                               const accel_optics_options *options, const accel_optics_graph *graph)
{
    const int64_t rows = index->X.rows;
    double *cores = graph->core_distances;
    int32_t *originals = arena_alloc(memory, rows, sizeof *originals);
    TRY(job_check_memory(j, memory));
    TRY(find_core_distances(j, index, options->min_samples, cores, originals, 0, NULL, NULL));
    for (int64_t row = 0; row < rows; row++)
        cores[row] = cores[row] > options->max_eps ? INFINITY : rounded_reachability(cores[row]);
    const reachability_rules rules = {.alpha = 1, .max_eps = options->max_eps};
    return order_by_reachability(j, index, rules, originals, graph);
}

accel_status optics_order(job *j, const table *X, const accel_optics_options *options,
                          const accel_optics_graph *graph)
{
    if (options->min_samples < 2)
        return job_reject(j, "min_samples must be at least 2, not %" PRId64, options->min_samples);
    if (!(options->max_eps >= 0))
        return job_reject(j, "max_eps must be at least 0, not %g", options->max_eps);
    accel_index *index;
    TRY(core_index_create(j, X, options->metric, options->p, options->min_samples, &index));
    arena memory = {0};
    const accel_status status = order_rows(j, &memory, index, options, graph);
    arena_release(&memory);
    index_destroy(index);
    return status;
}
