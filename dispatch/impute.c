/* The public imputation functions. */
#include "libaccel/algorithms/impute/impute.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"

static const accel_impute_options defaults = {.size = sizeof defaults, .k = 5};

accel_status accel_impute_options_init(accel_impute_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_matrix *X, *fitted;
    const accel_impute_options *given;
    accel_impute_options options;
    void *imputed;
} impute_call;

static accel_status prepare(job *j, void *arguments)
{
    impute_call *c = arguments;
    return options_read(j, c->given, &defaults, &c->options);
}

static accel_status run(job *j, const table *shape, void *arguments)
{
    (void)shape;
    const impute_call *c = arguments;
    return knn_impute(j, c->X, c->fitted, &c->options, c->imputed);
}

accel_status accel_knn_impute(accel_context *context, const accel_matrix *X,
                              const accel_matrix *fitted, const accel_impute_options *options,
                              void *imputed)
{
    static const algorithm impute = {"accel_knn_impute", prepare, run, .has_device_step = false};
    impute_call c = {X, fitted, options, .imputed = imputed};
    return compute(context, &impute, (input){.unread = X}, &c);
}
