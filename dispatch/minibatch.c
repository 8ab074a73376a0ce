/* The public functions of mini-batch k-means. */
#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/algorithms/kmeans/kmeans.h"

static const accel_minibatch_options defaults = {.size = sizeof defaults,
                                                 .clusters = 8,
                                                 .batch_rows = 1024,
                                                 .max_iter = 100,
                                                 .max_no_improvement = 10,
                                                 .reassignment_ratio = 0.01};

accel_status accel_minibatch_options_init(accel_minibatch_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_minibatch_options *given;
    accel_minibatch_options options;
    void *centers;
    int32_t *labels;
    double *inertia;
} fit_call;

static accel_status prepare_fit(job *j, void *arguments)
{
    fit_call *c = arguments;
    return options_read(j, c->given, &defaults, &c->options);
}

static accel_status run_fit(job *j, const table *X, void *arguments)
{
    const fit_call *c = arguments;
    return minibatch_fit(j, X, &c->options, c->centers, c->labels, c->inertia);
}

static const algorithm fit = {"accel_minibatch_kmeans_fit", prepare_fit, run_fit,
                              .has_device_step = true};

accel_status accel_minibatch_kmeans_fit(accel_context *context, const accel_matrix *X,
                                        const accel_minibatch_options *options, void *centers,
                                        int32_t *labels, double *inertia)
{
    fit_call c = {options, .centers = centers, labels, inertia};
    return compute(context, &fit, (input){.dense = X}, &c);
}

accel_status accel_minibatch_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                            const accel_minibatch_options *options, void *centers,
                                            int32_t *labels, double *inertia)
{
    fit_call c = {options, .centers = centers, labels, inertia};
    return compute(context, &fit, (input){.csr = X}, &c);
}

typedef struct {
    const double *weights;
    int64_t clusters;
    void *centers;
    double *counts, *inertia;
} step_call;

static accel_status run_step(job *j, const table *X, void *arguments)
{
    const step_call *c = arguments;
    return minibatch_step(j, X, c->weights, c->clusters, c->centers, c->counts, c->inertia);
}

static const algorithm step = {"accel_minibatch_kmeans_step", NULL, run_step,
                               .has_device_step = true};

accel_status accel_minibatch_kmeans_step(accel_context *context, const accel_matrix *X,
                                         const double *weights, int64_t clusters, void *centers,
                                         double *counts, double *inertia)
{
    step_call c = {weights, clusters, centers, counts, inertia};
    return compute(context, &step, (input){.dense = X}, &c);
}

accel_status accel_minibatch_kmeans_step_csr(accel_context *context, const accel_csr *X,
                                             const double *weights, int64_t clusters, void *centers,
                                             double *counts, double *inertia)
{
    step_call c = {weights, clusters, centers, counts, inertia};
    return compute(context, &step, (input){.csr = X}, &c);
}
