/* The public functions of histogram gradient boosting. */
#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/algorithms/hist_gbdt/fit.h"
#include "libaccel/core/size_limits.h"
#include "libaccel/ops/gradient_histogram.h"

static const accel_boosting_options defaults = {.size = sizeof defaults,
                                                .quantile = 0.5,
                                                .rounds = 100,
                                                .rate = 0.1,
                                                .max_leaf_nodes = 31,
                                                .min_samples_leaf = 20,
                                                .max_features = 1,
                                                .max_bins = 255,
                                                .tol = 1e-7};

accel_status accel_boosting_options_init(accel_boosting_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_examples *examples;
    const accel_boosting_options *given;
    accel_bins *bins;
    accel_forest **forest;
    const accel_row_reader *reader;
    accel_boosting_options options;
} boosting_call;

static accel_status prepare(job *j, void *arguments)
{
    boosting_call *c = arguments;
    if (!c->examples || !c->examples->X)
        return job_reject(j, "examples, or its X, is null");
    TRY(options_read(j, c->given, &defaults, &c->options));
    const accel_boosting_options *o = &c->options;
    TRY(table_check_view(j, "X", c->examples->X));
    if (o->validation)
        TRY(table_check_view(j, "the validation X", o->validation->X));
    const int64_t rows = c->examples->X->rows + (o->validation ? o->validation->X->rows : 0);
    TRY(check_limit(j, ACCEL_INVALID_ARGUMENT, "the number of rows", rows, MAX_BOOSTING_ROWS));
    TRY(check_limit(j, ACCEL_INVALID_ARGUMENT, "max_bins", o->max_bins, MAX_BINS - 1));
    return check_limit(j, ACCEL_INVALID_ARGUMENT, "edge_row_count", o->edge_row_count, INT32_MAX);
}

static accel_status prepare_fit(job *j, void *arguments)
{
    TRY(prepare(j, arguments));
    const int64_t classes = ((const boosting_call *)arguments)->options.classes;
    return check_limit(j, ACCEL_INVALID_ARGUMENT, "classes", classes, MAX_BOOSTING_CLASSES);
}

static input input_of(const accel_examples *examples)
{
    return (input){.unread = examples ? examples->X : NULL};
}

static accel_status run_bins(job *j, const table *shape, void *arguments)
{
    (void)shape;
    const boosting_call *c = arguments;
    return c->bins ? boost_find_bins(j, c->examples, &c->options, c->bins)
                   : job_reject(j, "bins is null");
}

accel_status accel_boosting_bins(accel_context *context, const accel_examples *examples,
                                 const accel_boosting_options *options, accel_bins *bins)
{
    const algorithm find = {__func__, prepare, run_bins, .has_device_step = false};
    boosting_call c = {examples, options, .bins = bins};
    return compute(context, &find, input_of(examples), &c);
}

static accel_status run_fit(job *j, const table *shape, void *arguments)
{
    (void)shape;
    const boosting_call *c = arguments;
    if (!c->forest && !c->options.watcher)
        return job_reject(j, "forest is null, and there is no watcher");
    return boost_fit(j, c->examples, &c->options, c->reader, c->forest);
}

static bool estimate_fit(job *j, const table *shape, const void *arguments, double sample_limit,
                         call_cost *cost)
{
    (void)sample_limit;
    return boosting_cost(j, shape, &((const boosting_call *)arguments)->options, cost);
}

accel_status accel_boosting_fit(accel_context *context, const accel_examples *examples,
                                const accel_boosting_options *options, accel_forest **forest)
{
    const algorithm fit = {__func__, prepare_fit, run_fit, .has_device_step = true,
                           .estimate = estimate_fit};
    boosting_call c = {examples, options, .forest = forest};
    return compute(context, &fit, input_of(examples), &c);
}

accel_status accel_boosting_fit_blocks(accel_context *context, const accel_examples *examples,
                                       const accel_boosting_options *options,
                                       const accel_row_reader *reader)
{
    const algorithm fit = {__func__, prepare_fit, run_fit, .has_device_step = true,
                           .estimate = estimate_fit};
    boosting_call c = {examples, options, .reader = reader};
    return compute(context, &fit, input_of(examples), &c);
}
