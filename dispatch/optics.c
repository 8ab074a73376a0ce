/* The public OPTICS functions. */
#include "libaccel/algorithms/optics/optics.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"

#include <math.h>

static const accel_optics_options defaults = {.size = sizeof defaults,
                                              .min_samples = 5,
                                              .max_eps = INFINITY,
                                              .metric = ACCEL_EUCLIDEAN,
                                              .p = 2,
                                              .xi = 0.05,
                                              .predecessor_correction = true};

accel_status accel_optics_options_init(accel_optics_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

/* The arguments of any of the functions. Each sets those that it takes. */
typedef struct {
    const accel_optics_options *given;
    accel_optics_options options;
    const accel_optics_graph *graph;
    int64_t rows;
    table description;
    double eps;
    int64_t *labels, *hierarchy, *count;
} optics_call;

static accel_status prepare(job *j, void *arguments)
{
    optics_call *c = arguments;
    const accel_optics_graph *g = c->graph;
    if (!g || !g->ordering || !g->core_distances || !g->reachability || !g->predecessor)
        return job_reject(j, "graph, or one of its arrays, is null");
    return options_read(j, c->given, &defaults, &c->options);
}

static accel_status run_order(job *j, const table *X, void *arguments)
{
    const optics_call *c = arguments;
    return optics_order(j, X, &c->options, c->graph);
}

static const algorithm order = {"accel_optics", prepare, run_order, .has_device_step = true};

accel_status accel_optics(accel_context *context, const accel_matrix *X,
                          const accel_optics_options *options, const accel_optics_graph *graph)
{
    optics_call c = {.given = options, .graph = graph};
    return compute(context, &order, (input){.dense = X}, &c);
}

accel_status accel_optics_csr(accel_context *context, const accel_csr *X,
                              const accel_optics_options *options, const accel_optics_graph *graph)
{
    optics_call c = {.given = options, .graph = graph};
    return compute(context, &order, (input){.csr = X, .metric = &c.options.metric}, &c);
}

static accel_status prepare_extraction(job *j, void *arguments)
{
    optics_call *c = arguments;
    TRY(describe_rows(j, c->rows, 1, &c->description));
    return prepare(j, arguments);
}

static accel_status run_xi(job *j, const table *description, void *arguments)
{
    const optics_call *c = arguments;
    return optics_extract_xi(j, c->graph, description->rows, &c->options, c->labels, c->hierarchy,
                             c->count);
}

accel_status accel_optics_xi(accel_context *context, const accel_optics_graph *graph, int64_t rows,
                             const accel_optics_options *options, int64_t *labels,
                             int64_t *hierarchy, int64_t *count)
{
    static const algorithm xi = {"accel_optics_xi", prepare_extraction, run_xi,
                                 .has_device_step = false};
    optics_call c = {.given = options,
                     .graph = graph,
                     .rows = rows,
                     .labels = labels,
                     .hierarchy = hierarchy,
                     .count = count};
    return compute(context, &xi, (input){.checked = &c.description}, &c);
}

static accel_status run_dbscan(job *j, const table *description, void *arguments)
{
    const optics_call *c = arguments;
    return optics_extract_dbscan(j, c->graph, description->rows, c->eps, c->labels);
}

accel_status accel_optics_dbscan(accel_context *context, const accel_optics_graph *graph,
                                 int64_t rows, double eps, int64_t *labels)
{
    static const algorithm dbscan = {"accel_optics_dbscan", prepare_extraction, run_dbscan,
                                     .has_device_step = false};
    optics_call c = {
        .given = &defaults, .graph = graph, .rows = rows, .eps = eps, .labels = labels};
    return compute(context, &dbscan, (input){.checked = &c.description}, &c);
}
