/* The public functions that sum over an index's rows: densities and counts. */
#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/algorithms/neighbors/neighbors.h"

static const accel_density_options defaults = {.size = sizeof defaults, .bandwidth = 1};

accel_status accel_density_options_init(accel_density_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_index *index;
    const accel_density_options *given;
    accel_density_options options;
    double *log_densities;
} density_call;

static accel_status prepare_density(job *j, void *arguments)
{
    density_call *c = arguments;
    return c->index ? options_read(j, c->given, &defaults, &c->options)
                    : job_reject(j, "index is null");
}

static accel_status run_density(job *j, const table *queries, void *arguments)
{
    const density_call *c = arguments;
    return estimate_density(j, c->index, queries, &c->options, c->log_densities);
}

accel_status accel_index_density(accel_context *context, const accel_index *index,
                                 const accel_matrix *queries, const accel_density_options *options,
                                 double *log_densities)
{
    static const algorithm density = {"accel_index_density", prepare_density, run_density,
                                      .has_device_step = false};
    density_call c = {.index = index, .given = options, .log_densities = log_densities};
    return compute(context, &density, (input){.dense = queries, .name = "queries"}, &c);
}

typedef struct {
    request request;
    int64_t *counts;
} count_call;

static accel_status run_count(job *j, const table *queries, void *arguments)
{
    count_call *c = arguments;
    c->request.queries = queries;
    return c->request.index ? count_within(j, &c->request, c->counts)
                            : job_reject(j, "index is null");
}

accel_status accel_index_count(accel_context *context, const accel_index *index,
                               const accel_matrix *queries, const double *radii,
                               int64_t radius_count, int64_t *counts)
{
    static const algorithm count = {"accel_index_count", NULL, run_count, .has_device_step = false};
    count_call c = {{.index = index, .radii = radii, .radius_count = radius_count}, counts};
    return compute(context, &count, (input){.dense = queries, .name = "queries"}, &c);
}
