/* The public DBSCAN functions. */
#include "libaccel/algorithms/dbscan/dbscan.h"

#include "dispatch/computation.h"
#include "dispatch/options.h"

static const accel_dbscan_options defaults = {
    .size = sizeof defaults, .eps = 0.5, .min_samples = 5, .metric = ACCEL_EUCLIDEAN, .p = 2};

accel_status accel_dbscan_options_init(accel_dbscan_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    const accel_dbscan_options *given;
    accel_dbscan_options options;
    int64_t *labels;
    uint8_t *is_core;
} dbscan_call;

static accel_status prepare(job *j, void *arguments)
{
    dbscan_call *c = arguments;
    return options_read(j, c->given, &defaults, &c->options);
}

static accel_status run(job *j, const table *X, void *arguments)
{
    const dbscan_call *c = arguments;
    return dbscan_fit(j, X, &c->options, c->labels, c->is_core);
}

static const algorithm dbscan = {"accel_dbscan", prepare, run, .has_device_step = true};

accel_status accel_dbscan(accel_context *context, const accel_matrix *X,
                          const accel_dbscan_options *options, int64_t *labels, uint8_t *is_core)
{
    dbscan_call c = {.given = options, .labels = labels, .is_core = is_core};
    return compute(context, &dbscan, (input){.dense = X}, &c);
}

accel_status accel_dbscan_csr(accel_context *context, const accel_csr *X,
                              const accel_dbscan_options *options, int64_t *labels,
                              uint8_t *is_core)
{
    dbscan_call c = {.given = options, .labels = labels, .is_core = is_core};
    return compute(context, &dbscan, (input){.csr = X, .metric = &c.options.metric}, &c);
}
