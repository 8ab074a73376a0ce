/* The public HDBSCAN functions. */
#include "libaccel/algorithms/hdbscan/hdbscan.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"

static const accel_hdbscan_options defaults = {
    .size = sizeof defaults, .min_cluster_size = 5, .alpha = 1, .metric = ACCEL_EUCLIDEAN, .p = 2};

accel_status accel_hdbscan_options_init(accel_hdbscan_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

/* The arguments of the functions that write labels. Each sets those that it takes. */
typedef struct {
    const accel_hdbscan_options *given;
    accel_hdbscan_options options;
    int64_t *labels;
    double *probabilities;
    const accel_merge *linkage;
    int64_t rows;
    table description;
    double cut_distance;
    int64_t min_cluster_size;
} hdbscan_call;

static accel_status prepare(job *j, void *arguments)
{
    hdbscan_call *c = arguments;
    return options_read(j, c->given, &defaults, &c->options);
}

static accel_status run_fit(job *j, const table *X, void *arguments)
{
    const hdbscan_call *c = arguments;
    return hdbscan_fit(j, X, &c->options, c->labels, c->probabilities);
}

static const algorithm fit = {"accel_hdbscan", prepare, run_fit, .has_device_step = true};

accel_status accel_hdbscan(accel_context *context, const accel_matrix *X,
                           const accel_hdbscan_options *options, int64_t *labels,
                           double *probabilities)
{
    hdbscan_call c = {.given = options, .labels = labels, .probabilities = probabilities};
    return compute(context, &fit, (input){.dense = X}, &c);
}

accel_status accel_hdbscan_csr(accel_context *context, const accel_csr *X,
                               const accel_hdbscan_options *options, int64_t *labels,
                               double *probabilities)
{
    hdbscan_call c = {.given = options, .labels = labels, .probabilities = probabilities};
    return compute(context, &fit, (input){.csr = X, .metric = &c.options.metric}, &c);
}

static accel_status prepare_linkage(job *j, void *arguments)
{
    hdbscan_call *c = arguments;
    return c->linkage ? describe_rows(j, c->rows, 2, &c->description)
                      : job_reject(j, "linkage is null");
}

static accel_status run_select(job *j, const table *description, void *arguments)
{
    const hdbscan_call *c = arguments;
    TRY(prepare(j, arguments));
    return hdbscan_select(j, c->linkage, description->rows, &c->options, c->labels,
                          c->probabilities);
}

accel_status accel_hdbscan_select(accel_context *context, const accel_merge *linkage, int64_t rows,
                                  const accel_hdbscan_options *options, int64_t *labels,
                                  double *probabilities)
{
    static const algorithm selection = {"accel_hdbscan_select", prepare_linkage, run_select,
                                        .has_device_step = false};
    hdbscan_call c = {.given = options,
                      .labels = labels,
                      .probabilities = probabilities,
                      .linkage = linkage,
                      .rows = rows};
    return compute(context, &selection, (input){.checked = &c.description}, &c);
}

static accel_status run_cut(job *j, const table *description, void *arguments)
{
    const hdbscan_call *c = arguments;
    return hdbscan_cut(j, c->linkage, description->rows, c->cut_distance, c->min_cluster_size,
                       c->labels);
}

accel_status accel_hdbscan_cut(accel_context *context, const accel_merge *linkage, int64_t rows,
                               double distance, int64_t min_cluster_size, int64_t *labels)
{
    static const algorithm cut = {"accel_hdbscan_cut", prepare_linkage, run_cut,
                                  .has_device_step = false};
    hdbscan_call c = {.labels = labels,
                      .linkage = linkage,
                      .rows = rows,
                      .cut_distance = distance,
                      .min_cluster_size = min_cluster_size};
    return compute(context, &cut, (input){.checked = &c.description}, &c);
}

typedef struct {
    const accel_hdbscan_options *given;
    const int64_t *labels;
    const double *probabilities;
    int64_t clusters;
    double *centroids, *medoids;
} centres_call;

static accel_status run_centres(job *j, const table *X, void *arguments)
{
    const centres_call *c = arguments;
    accel_hdbscan_options options;
    TRY(options_read(j, c->given, &defaults, &options));
    return hdbscan_centres(j, X, &options, c->labels, c->probabilities, c->clusters, c->centroids,
                           c->medoids);
}

accel_status accel_hdbscan_centers(accel_context *context, const accel_matrix *X,
                                   const accel_hdbscan_options *options, const int64_t *labels,
                                   const double *probabilities, int64_t clusters, double *centroids,
                                   double *medoids)
{
    static const algorithm centres = {"accel_hdbscan_centers", NULL, run_centres,
                                      .has_device_step = false};
    centres_call c = {options, labels, probabilities, clusters, centroids, medoids};
    return compute(context, &centres, (input){.dense = X}, &c);
}
