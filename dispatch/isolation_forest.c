/* The public functions that fit an isolation forest. */
#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/algorithms/isolation_forest/fit.h"
#include "libaccel/core/size_limits.h"

static const accel_isolation_options defaults = {
    .size = sizeof defaults, .trees = 100, .sample_rows = 256};

accel_status accel_isolation_options_init(accel_isolation_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_matrix *dense;
    const accel_isolation_options *given;
    accel_isolation_options options;
    accel_forest **forest;
} fit_call;

static accel_status prepare(job *j, void *arguments)
{
    fit_call *c = arguments;
    TRY(options_read(j, c->given, &defaults, &c->options));
    return check_limit(j, ACCEL_UNSUPPORTED, "trees", c->options.trees, INT32_MAX);
}

static accel_status run(job *j, const table *X, void *arguments)
{
    const fit_call *c = arguments;
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "sample_rows", min(c->options.sample_rows, X->rows),
                    MAX_TREE_ROWS));
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "the number of columns", X->columns, MAX_TREE_ROWS));
    const training_rows rows = {.dense = c->dense, .sparse = c->dense ? NULL : X};
    return isolation_forest_fit(j, rows, &c->options, c->forest);
}

static const algorithm fit = {"accel_isolation_forest_fit", prepare, run, .has_device_step = false};

accel_status accel_isolation_forest_fit(accel_context *context, const accel_matrix *X,
                                        const accel_isolation_options *options,
                                        accel_forest **forest)
{
    fit_call c = {X, options, .forest = forest};
    return compute(context, &fit, (input){.unread = X}, &c);
}

accel_status accel_isolation_forest_fit_csr(accel_context *context, const accel_csr *X,
                                            const accel_isolation_options *options,
                                            accel_forest **forest)
{
    fit_call c = {.given = options, .forest = forest};
    return compute(context, &fit, (input){.csr = X}, &c);
}
