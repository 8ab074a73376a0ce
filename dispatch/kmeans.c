/* The public k-means functions. */
#include "libaccel/algorithms/kmeans/kmeans.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/core/size_limits.h"

static const accel_kmeans_options defaults = {
    .size = sizeof defaults, .clusters = 8, .max_iter = 300, .n_init = 1, .tol = 1e-4};

accel_status accel_kmeans_options_init(accel_kmeans_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

/* The arguments of the calls that take options. Each sets those that it takes. */
typedef struct {
    const accel_kmeans_options *given;
    accel_kmeans_options options;
    void *centers;
    int32_t *labels;
    accel_kmeans_summary *summary;
    int64_t *rows;
    accel_bisecting_strategy strategy;
    double *inertia;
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

static bool estimate_fit(job *j, const table *X, const void *arguments, double sample_limit,
                         call_cost *cost)
{
    return kmeans_fit_cost(j, X, &((const fit_call *)arguments)->options, sample_limit, cost);
}

static const algorithm fit = {"accel_kmeans_fit", prepare_fit, run_fit, .has_device_step = true,
                              .estimate = estimate_fit};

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
    return compute(context, &fit, (input){.csr = X}, &c);
}

static accel_status run_plusplus(job *j, const table *X, void *arguments)
{
    const fit_call *c = arguments;
    return kmeans_plusplus(j, X, &c->options, c->rows);
}

static const algorithm plusplus = {"accel_kmeans_plusplus", prepare_fit, run_plusplus,
                                   .has_device_step = true};

accel_status accel_kmeans_plusplus(accel_context *context, const accel_matrix *X,
                                   const accel_kmeans_options *options, int64_t *rows)
{
    fit_call c = {.given = options, .rows = rows};
    return compute(context, &plusplus, (input){.dense = X}, &c);
}

accel_status accel_kmeans_plusplus_csr(accel_context *context, const accel_csr *X,
                                       const accel_kmeans_options *options, int64_t *rows)
{
    fit_call c = {.given = options, .rows = rows};
    return compute(context, &plusplus, (input){.csr = X}, &c);
}

static accel_status run_bisecting(job *j, const table *X, void *arguments)
{
    const fit_call *c = arguments;
    return bisecting_fit(j, X, &c->options, c->strategy, c->centers, c->labels, c->inertia);
}

static const algorithm bisecting = {"accel_bisecting_kmeans_fit", prepare_fit, run_bisecting,
                                    .has_device_step = true};

accel_status accel_bisecting_kmeans_fit(accel_context *context, const accel_matrix *X,
                                        const accel_kmeans_options *options,
                                        accel_bisecting_strategy strategy, void *centers,
                                        int32_t *labels, double *inertia)
{
    fit_call c = {options, .centers = centers, labels, .strategy = strategy, inertia};
    return compute(context, &bisecting, (input){.dense = X}, &c);
}

accel_status accel_bisecting_kmeans_fit_csr(accel_context *context, const accel_csr *X,
                                            const accel_kmeans_options *options,
                                            accel_bisecting_strategy strategy, void *centers,
                                            int32_t *labels, double *inertia)
{
    fit_call c = {options, .centers = centers, labels, .strategy = strategy, inertia};
    return compute(context, &bisecting, (input){.csr = X}, &c);
}

/* The arguments of predict and transform. Each sets those that it takes. */
typedef struct {
    const accel_matrix *centers;
    const double *weights;
    int32_t *labels;
    double *inertia;
    void *distances;
} centers_call;

static accel_status check_centers(job *j, void *arguments)
{
    return table_check_view(j, "centers", ((const centers_call *)arguments)->centers);
}

static accel_status run_predict(job *j, const table *X, void *arguments)
{
    const centers_call *c = arguments;
    return kmeans_predict(j, X, c->centers, c->weights, c->labels, c->inertia);
}

static const algorithm predict = {"accel_kmeans_predict", check_centers, run_predict,
                                  .has_device_step = true};

accel_status accel_kmeans_predict(accel_context *context, const accel_matrix *X,
                                  const accel_matrix *centers, const double *weights,
                                  int32_t *labels, double *inertia)
{
    centers_call c = {centers, weights, labels, .inertia = inertia};
    return compute(context, &predict, (input){.dense = X}, &c);
}

accel_status accel_kmeans_predict_csr(accel_context *context, const accel_csr *X,
                                      const accel_matrix *centers, const double *weights,
                                      int32_t *labels, double *inertia)
{
    centers_call c = {centers, weights, labels, .inertia = inertia};
    return compute(context, &predict, (input){.csr = X}, &c);
}

static accel_status run_transform(job *j, const table *X, void *arguments)
{
    const centers_call *c = arguments;
    return kmeans_transform(j, X, c->centers, c->distances);
}

static const algorithm transform = {"accel_kmeans_transform", check_centers, run_transform,
                                    .has_device_step = false};

accel_status accel_kmeans_transform(accel_context *context, const accel_matrix *X,
                                    const accel_matrix *centers, void *distances)
{
    centers_call c = {centers, .distances = distances};
    return compute(context, &transform, (input){.dense = X}, &c);
}

accel_status accel_kmeans_transform_csr(accel_context *context, const accel_csr *X,
                                        const accel_matrix *centers, void *distances)
{
    centers_call c = {centers, .distances = distances};
    return compute(context, &transform, (input){.csr = X}, &c);
}
