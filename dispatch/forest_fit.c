/* The public functions that grow trees. */
#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "libaccel/algorithms/exact_trees/columns.h"
#include "libaccel/algorithms/exact_trees/fit.h"
#include "libaccel/algorithms/exact_trees/sparse_columns.h"
#include "libaccel/core/size_limits.h"
#include "libaccel/ops/exact_trees_kernels.h"

/* Allocated in the arena of `ranks`. */
struct accel_columns {
    ranked_columns *ranks;
    session_cache session; /* of the last fit on a device, which still holds the ranks */
};

static accel_status check_shape(job *j, int64_t rows, int64_t columns)
{
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "the number of rows", rows, MAX_TREE_ROWS));
    return check_limit(j, ACCEL_UNSUPPORTED, "the number of columns", columns, MAX_TREE_ROWS);
}

/* Checks the limits on X's size, before anything reads it. */
static accel_status check_input(job *j, const input *X)
{
    if (X->csr)
        return check_shape(j, X->csr->rows, X->csr->columns);
    if (X->csc)
        return check_shape(j, X->csc->rows, X->csc->columns);
    TRY(table_check_view(j, "X", X->unread));
    return check_shape(j, X->unread->rows, X->unread->columns);
}

typedef struct {
    input X;
    accel_columns **columns;
} columns_call;

static accel_status prepare_columns(job *j, void *arguments)
{
    return check_input(j, &((const columns_call *)arguments)->X);
}

static accel_status create_sparse_columns(job *j, const table *X, ranked_columns **ranks)
{
    TRY(sparse_columns_create(j, X, ranks));
    const accel_status status = sparse_columns_prepare(j, *ranks);
    if (status != ACCEL_OK)
        arena_release(&(*ranks)->memory);
    return status;
}

static accel_status run_columns(job *j, const table *X, void *arguments)
{
    const columns_call *c = arguments;
    if (!c->columns)
        return job_reject(j, "columns is null");
    ranked_columns *ranks;
    TRY(c->X.unread ? columns_create(j, c->X.unread, &ranks) : create_sparse_columns(j, X, &ranks));
    accel_columns *columns = arena_alloc_zeroed(&ranks->memory, 1, sizeof *columns);
    const accel_status status = job_check_memory(j, &ranks->memory);
    if (status != ACCEL_OK) {
        arena_release(&ranks->memory);
        return status;
    }
    columns->ranks = ranks;
    *c->columns = columns;
    return ACCEL_OK;
}

static accel_status create_columns(accel_context *context, input X, accel_columns **columns)
{
    static const algorithm create = {"accel_columns_create", prepare_columns, run_columns,
                                     .has_device_step = false};
    columns_call c = {X, columns};
    return compute(context, &create, X, &c);
}

accel_status accel_columns_create(accel_context *context, const accel_matrix *X,
                                  accel_columns **columns)
{
    return create_columns(context, (input){.unread = X}, columns);
}

accel_status accel_columns_create_csr(accel_context *context, const accel_csr *X,
                                      accel_columns **columns)
{
    return create_columns(context, (input){.csr = X}, columns);
}

accel_status accel_columns_create_csc(accel_context *context, const accel_csc *X,
                                      accel_columns **columns)
{
    return create_columns(context, (input){.csc = X}, columns);
}

void accel_columns_destroy(accel_columns *columns)
{
    if (!columns)
        return;
    session_cache_clear(&columns->session);
    arena_release(&columns->ranks->memory);
}

static const accel_forest_options defaults = {.size = sizeof defaults,
                                              .trees = 100,
                                              .bootstrap_rows = -1,
                                              .min_samples_split = 2,
                                              .min_samples_leaf = 1};

accel_status accel_forest_options_init(accel_forest_options *options, size_t size)
{
    return options_init(options, size, &defaults);
}

typedef struct {
    input X;
    const accel_matrix *y;
    const accel_forest_options *given;
    accel_forest **forest;
    accel_forest_options options;
    algorithm algorithm;
} fit_call;

static accel_status check_sizes(job *j, const fit_call *c)
{
    const accel_forest_options *o = &c->options;
    TRY(check_input(j, &c->X));
    TRY(table_check_view(j, "y", c->y));
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "trees", o->trees, INT32_MAX));
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "bootstrap_rows", o->bootstrap_rows, INT32_MAX));
    const int64_t classes = o->criterion <= ACCEL_ENTROPY ? max(o->classes, 1) : 1;
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "classes", classes, MAX_NODE_VALUES));
    return check_limit(j, ACCEL_UNSUPPORTED, "the number of values in a node",
                       c->y->columns * classes, MAX_NODE_VALUES);
}

static accel_status prepare_fit(job *j, void *arguments)
{
    fit_call *c = arguments;
    TRY(options_read(j, c->given, &defaults, &c->options));
    TRY(check_sizes(j, c));
    /* A random split needs no search. */
    if (c->options.splitter == ACCEL_RANDOM_SPLITS && c->X.unread)
        c->algorithm.has_device_step = false;
    /* The session is atomic, so threads may share the columns as if they were constant. */
    if (c->options.columns)
        c->algorithm.cache = (session_cache *)&c->options.columns->session;
    return ACCEL_OK;
}

static accel_status run_fit(job *j, const table *X, void *arguments)
{
    const fit_call *c = arguments;
    const accel_columns *columns = c->options.columns;
    const training_rows rows = {c->X.unread, c->X.unread ? NULL : X,
                                columns ? columns->ranks : NULL};
    return forest_fit(j, rows, c->y, &c->options, c->forest);
}

static accel_status fit(accel_context *context, input X, const accel_matrix *y,
                        const accel_forest_options *options, accel_forest **forest)
{
    fit_call c = {.X = X,
                  .y = y,
                  .given = options,
                  .forest = forest,
                  .algorithm = {"accel_forest_fit", prepare_fit, run_fit, .has_device_step = true}};
    return compute(context, &c.algorithm, X, &c);
}

accel_status accel_forest_fit(accel_context *context, const accel_matrix *X, const accel_matrix *y,
                              const accel_forest_options *options, accel_forest **forest)
{
    return fit(context, (input){.unread = X}, y, options, forest);
}

accel_status accel_forest_fit_csr(accel_context *context, const accel_csr *X, const accel_matrix *y,
                                  const accel_forest_options *options, accel_forest **forest)
{
    return fit(context, (input){.csr = X}, y, options, forest);
}

accel_status accel_forest_fit_csc(accel_context *context, const accel_csc *X, const accel_matrix *y,
                                  const accel_forest_options *options, accel_forest **forest)
{
    return fit(context, (input){.csc = X}, y, options, forest);
}
