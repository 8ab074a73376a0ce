/* The public silhouette functions. */
#include "libaccel/algorithms/silhouette/silhouette.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"

static const accel_silhouette_options defaults = {
    .size = sizeof defaults, .metric = ACCEL_EUCLIDEAN, .p = 2};

accel_status accel_silhouette_options_init(accel_silhouette_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_silhouette_options *given;
    accel_silhouette_options options;
    const int64_t *labels;
    double *samples;
} silhouette_call;

static accel_status prepare(job *j, void *arguments)
{
    silhouette_call *c = arguments;
    return options_read(j, c->given, &defaults, &c->options);
}

static accel_status run(job *j, const table *X, void *arguments)
{
    const silhouette_call *c = arguments;
    return silhouette_samples(j, X, c->labels, &c->options, c->samples);
}

static const algorithm silhouette = {"accel_silhouette", prepare, run, .has_device_step = false};

accel_status accel_silhouette(accel_context *context, const accel_matrix *X, const int64_t *labels,
                              const accel_silhouette_options *options, double *samples)
{
    silhouette_call c = {.given = options, .labels = labels, .samples = samples};
    return compute(context, &silhouette, (input){.dense = X}, &c);
}

accel_status accel_silhouette_csr(accel_context *context, const accel_csr *X, const int64_t *labels,
                                  const accel_silhouette_options *options, double *samples)
{
    silhouette_call c = {.given = options, .labels = labels, .samples = samples};
    return compute(context, &silhouette, (input){.csr = X, .metric = &c.options.metric}, &c);
}
