/* The public k-means functions. */
#include "libaccel/kmeans/kmeans.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/size_limits.h"

static const accel_kmeans_options defaults = {
    .size = sizeof defaults, .clusters = 8, .max_iter = 300, .n_init = 1, .tol = 1e-4};

accel_status accel_kmeans_options_init(accel_kmeans_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

/* The CPU's bounds skip most rows in most iterations: a run costs about this many whole passes. */
#define PASSES_PER_RUN 20

static double pass_terms(const table *X, int64_t clusters)
{
    return (double)X->rows * (double)X->columns * (double)clusters;
}

typedef struct {
    const accel_kmeans_options *given;
    accel_kmeans_options options;
    void *centers;
    int32_t *labels;
    accel_kmeans_summary *summary;
} fit_call;

static accel_status prepare_fit(job *j, void *arguments)
{
    fit_call *c = arguments;
    TRY(options_read(j, c->given, &defaults, &c->options));
    TRY(check_limit(j, ACCEL_INVALID_ARGUMENT, "clusters", c->options.clusters, INT32_MAX));
    return check_limit(j, ACCEL_INVALID_ARGUMENT, "n_init", c->options.n_init, INT32_MAX);
}

static accel_status run_fit(job *j, const table *X, void *arguments)
{
    const fit_call *c = arguments;
    return kmeans_fit(j, X, &c->options, c->centers, c->labels, c->summary);
}

static double fit_terms(const table *X, const void *arguments)
{
    const accel_kmeans_options *o = &((const fit_call *)arguments)->options;
    return pass_terms(X, o->clusters) * (double)o->n_init *
           (double)(1 + least(o->max_iter, PASSES_PER_RUN));
}

static const algorithm fit = {"accel_kmeans_fit", prepare_fit, run_fit, .spared_terms = fit_terms};

accel_status accel_kmeans_fit(accel_context *context, const accel_matrix *X,
                              const accel_kmeans_options *options, void *centers, int32_t *labels,
                              accel_kmeans_summary *summary)
{
    fit_call c = {.given = options, .centers = centers, .labels = labels, .summary = summary};
    return compute(context, &fit, (input){.dense = X}, &c);
}

accel_status accel_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                  const accel_kmeans_options *options, void *centers,
                                  int32_t *labels, accel_kmeans_summary *summary)
{
    fit_call c = {.given = options, .centers = centers, .labels = labels, .summary = summary};
    return compute(context, &fit, (input){.sparse = X}, &c);
}

typedef struct {
    const accel_matrix *centers;
    const double *weights;
    int32_t *labels;
    double *inertia;
} predict_call;

static accel_status prepare_predict(job *j, void *arguments)
{
    return table_check_view(j, "centers", ((const predict_call *)arguments)->centers);
}

static accel_status run_predict(job *j, const table *X, void *arguments)
{
    const predict_call *c = arguments;
    return kmeans_predict(j, X, c->centers, c->weights, c->labels, c->inertia);
}

static double predict_terms(const table *X, const void *arguments)
{
    return pass_terms(X, ((const predict_call *)arguments)->centers->rows);
}

static const algorithm predict = {"accel_kmeans_predict", prepare_predict, run_predict,
                                  .spared_terms = predict_terms};

accel_status accel_kmeans_predict(accel_context *context, const accel_matrix *X,
                                  const accel_matrix *centers, const double *weights,
                                  int32_t *labels, double *inertia)
{
    predict_call c = {centers, weights, labels, inertia};
    return compute(context, &predict, (input){.dense = X}, &c);
}

accel_status accel_kmeans_predict_csr(accel_context *context, const accel_csr *X,
                                      const accel_matrix *centers, const double *weights,
                                      int32_t *labels, double *inertia)
{
    predict_call c = {centers, weights, labels, inertia};
    return compute(context, &predict, (input){.sparse = X}, &c);
}

typedef struct {
    const accel_matrix *centers;
    void *distances;
} transform_call;

static accel_status prepare_transform(job *j, void *arguments)
{
    return table_check_view(j, "centers", ((const transform_call *)arguments)->centers);
}

static accel_status run_transform(job *j, const table *X, void *arguments)
{
    const transform_call *c = arguments;
    return kmeans_transform(j, X, c->centers, c->distances);
}

static const algorithm transform = {"accel_kmeans_transform", prepare_transform, run_transform,
                                    .spared_terms = NULL};

accel_status accel_kmeans_transform(accel_context *context, const accel_matrix *X,
                                    const accel_matrix *centers, void *distances)
{
    transform_call c = {centers, distances};
    return compute(context, &transform, (input){.dense = X}, &c);
}

accel_status accel_kmeans_transform_csr(accel_context *context, const accel_csr *X,
                                        const accel_matrix *centers, void *distances)
{
    transform_call c = {centers, distances};
    return compute(context, &transform, (input){.sparse = X}, &c);
}
