/* The public functions that predict with, save and load fitted trees. */
#include "dispatch/computation.h"
#include "dispatch/options.h"
#include "dispatch/resident_models.h"
#include "libaccel/algorithms/tree_predict/predict.h"
#include "libaccel/core/sparse.h"
#include "libaccel/model/ensemble.h"
#include "libaccel/model/model.h"
#include "libaccel/model/model_file.h"

/* Copies a caller's struct, which may be from an older or newer header. It starts with its size. */
static accel_status copy_sized_struct(job *j, const char *name, const void *given,
                                      const void *defaults, void *view)
{
    if (!given)
        return job_reject(j, "%s is null", name);
    const accel_status status = options_read(j, given, defaults, view);
    if (status != ACCEL_OK)
        return job_fail(j, status, "%s.size is %zu, and libaccel %s %s", name,
                        *(const size_t *)given, accel_version(),
                        status == ACCEL_UNSUPPORTED ? "lacks a field that is set"
                                                    : "needs the size of the struct there");
    return ACCEL_OK;
}

static const accel_ensemble default_ensemble = {.size = sizeof default_ensemble};
static const accel_model default_model = {.size = sizeof default_model};

static accel_status read_ensemble(job *j, const accel_ensemble *given, accel_ensemble *e)
{
    TRY(copy_sized_struct(j, "ensemble", given, &default_ensemble, e));
    return ensemble_check(j, e);
}

/* Copies a model and its ensemble, and checks neither. */
static accel_status read_model(job *j, const accel_model *given, accel_model *m, accel_ensemble *e)
{
    TRY(copy_sized_struct(j, "model", given, &default_model, m));
    TRY(copy_sized_struct(j, "ensemble", m->ensemble, &default_ensemble, e));
    m->ensemble = e;
    return ACCEL_OK;
}

accel_status accel_node_layout_init(accel_node_layout *layout, size_t size)
{
    return options_init(layout, size, &categorical_layout);
}

typedef struct {
    const accel_ensemble *given;
    accel_ensemble ensemble;
    prediction request;
    const accel_model *given_model; /* in place of `given` */
    accel_model model;
    algorithm algorithm;
} predict_call;

static accel_status check_request(job *j, const predict_call *c)
{
    if (!c->request.values && !c->request.classes)
        return job_reject(j, "values and classes are both null");
    if (c->request.classes && c->ensemble.classes == 0)
        return job_reject(j, "classes must be null, because these trees are for regression");
    if (c->request.starts && c->ensemble.combination != ACCEL_BOOSTED)
        return job_reject(j, "starts must be null, because these trees are not boosted");
    return ACCEL_OK;
}

static accel_status prepare_predict(job *j, void *arguments)
{
    predict_call *c = arguments;
    TRY(read_ensemble(j, c->given, &c->ensemble));
    return check_request(j, c);
}

static accel_status prepare_model_predict(job *j, void *arguments)
{
    predict_call *c = arguments;
    TRY(read_model(j, c->given_model, &c->model, &c->ensemble));
    TRY(ensemble_check(j, &c->ensemble));
    TRY(model_check_outputs(j, &c->model));
    return check_request(j, c);
}

static accel_status prepare_apply(job *j, void *arguments)
{
    predict_call *c = arguments;
    TRY(read_ensemble(j, c->given, &c->ensemble));
    return c->request.leaves ? ACCEL_OK : job_reject(j, "leaves is null");
}

static accel_status predict_rows(job *j, arena *memory, const table *X, const predict_call *c)
{
    prediction request = c->request;
    request.ensemble = &c->ensemble;
    const accel_matrix shape = {.type = X->type, .rows = X->rows, .columns = X->columns};
    table csr;
    if (table_is_sparse(X)) {
        TRY(table_as_csr(j, memory, X, &csr));
        request.X = &shape;
        request.csr = &csr;
    }
    request.model = c->given_model ? &c->model : NULL;
    return request.model ? model_predict(j, &request) : ensemble_predict(j, &request);
}

static accel_status run_prediction(job *j, const table *X, void *arguments)
{
    arena memory = {0};
    const accel_status status = predict_rows(j, &memory, X, arguments);
    arena_release(&memory);
    return status;
}

static accel_status find_resident_model(job *j, const offload_device *device, void *arguments)
{
    predict_call *c = arguments;
    /* A device refuses sparse rows. */
    if (!c->request.X)
        return ACCEL_OK;
    return resident_model_claim(j, device, &c->ensemble, &c->request.fingerprint,
                                &c->algorithm.cache);
}

static bool estimate_prediction(job *j, const table *X, const void *arguments, double sample_limit,
                                call_cost *cost)
{
    (void)j, (void)sample_limit;
    const predict_call *c = arguments;
    return !c->request.leaves && prediction_cost(X, &c->ensemble, cost);
}

static accel_status compute_prediction(accel_context *context, const char *name,
                                       accel_status (*prepare)(job *, void *), input X,
                                       predict_call *c)
{
    c->algorithm = (algorithm){name,
                               prepare,
                               run_prediction,
                               .has_device_step = true,
                               .estimate = estimate_prediction,
                               .choose_cache = find_resident_model};
    c->request.X = X.unread;
    const accel_status status = compute(context, &c->algorithm, X, c);
    resident_model_release(c->algorithm.cache);
    return status;
}

static accel_status predict(accel_context *context, const accel_ensemble *ensemble, input X,
                            const double *starts, double *values, int64_t *classes)
{
    predict_call c = {ensemble,
                      .request = {.starts = starts, .values = values, .classes = classes}};
    return compute_prediction(context, "accel_ensemble_predict", prepare_predict, X, &c);
}

accel_status accel_ensemble_predict(accel_context *context, const accel_ensemble *ensemble,
                                    const accel_matrix *X, const double *starts, double *values,
                                    int64_t *classes)
{
    return predict(context, ensemble, (input){.unread = X}, starts, values, classes);
}

accel_status accel_ensemble_predict_csr(accel_context *context, const accel_ensemble *ensemble,
                                        const accel_csr *X, const double *starts, double *values,
                                        int64_t *classes)
{
    return predict(context, ensemble, (input){.csr = X}, starts, values, classes);
}

accel_status accel_ensemble_predict_csc(accel_context *context, const accel_ensemble *ensemble,
                                        const accel_csc *X, const double *starts, double *values,
                                        int64_t *classes)
{
    return predict(context, ensemble, (input){.csc = X}, starts, values, classes);
}

static accel_status apply(accel_context *context, const accel_ensemble *ensemble, input X,
                          int64_t *leaves)
{
    predict_call c = {ensemble, .request = {.leaves = leaves}};
    return compute_prediction(context, "accel_ensemble_apply", prepare_apply, X, &c);
}

accel_status accel_ensemble_apply(accel_context *context, const accel_ensemble *ensemble,
                                  const accel_matrix *X, int64_t *leaves)
{
    return apply(context, ensemble, (input){.unread = X}, leaves);
}

accel_status accel_ensemble_apply_csr(accel_context *context, const accel_ensemble *ensemble,
                                      const accel_csr *X, int64_t *leaves)
{
    return apply(context, ensemble, (input){.csr = X}, leaves);
}

accel_status accel_ensemble_apply_csc(accel_context *context, const accel_ensemble *ensemble,
                                      const accel_csc *X, int64_t *leaves)
{
    return apply(context, ensemble, (input){.csc = X}, leaves);
}

accel_status accel_ensemble_save(accel_context *context, const accel_ensemble *ensemble,
                                 const char *path)
{
    const accel_model model = {sizeof model, .ensemble = ensemble};
    return accel_model_save(context, &model, path);
}

accel_status accel_forest_load(accel_context *context, const char *path, accel_forest **forest)
{
    TRY(context_enter(context));
    if (!path || !forest)
        return job_reject(&context->job, "path or forest is null");
    return model_load(&context->job, path, forest);
}

const accel_ensemble *accel_forest_ensemble(const accel_forest *forest)
{
    if (!forest)
        return NULL;
    resident_models_add_forest(forest);
    return &forest->ensemble;
}

void accel_forest_destroy(accel_forest *forest)
{
    if (!forest)
        return;
    resident_models_remove_forest(forest);
    arena_release(&forest->memory);
}

accel_status accel_forest_model(const accel_forest *forest, accel_model *model, size_t size)
{
    if (!forest)
        return ACCEL_INVALID_ARGUMENT;
    resident_models_add_forest(forest);
    const accel_model own = forest_model(forest);
    return options_init(model, size, &own);
}

static accel_status predict_with_model(accel_context *context, const accel_model *model, input X,
                                       const double *starts, double *values, int64_t *classes)
{
    predict_call c = {.given_model = model,
                      .request = {.starts = starts, .values = values, .classes = classes}};
    return compute_prediction(context, "accel_model_predict", prepare_model_predict, X, &c);
}

accel_status accel_model_predict(accel_context *context, const accel_model *model,
                                 const accel_matrix *X, const double *starts, double *values,
                                 int64_t *classes)
{
    return predict_with_model(context, model, (input){.unread = X}, starts, values, classes);
}

accel_status accel_model_predict_csr(accel_context *context, const accel_model *model,
                                     const accel_csr *X, const double *starts, double *values,
                                     int64_t *classes)
{
    return predict_with_model(context, model, (input){.csr = X}, starts, values, classes);
}

accel_status accel_model_predict_csc(accel_context *context, const accel_model *model,
                                     const accel_csc *X, const double *starts, double *values,
                                     int64_t *classes)
{
    return predict_with_model(context, model, (input){.csc = X}, starts, values, classes);
}

accel_status accel_model_encode(accel_context *context, const accel_model *model, int64_t feature,
                                const char *text, double *value)
{
    TRY(context_enter(context));
    job *j = &context->job;
    accel_model m;
    accel_ensemble e;
    TRY(read_model(j, model, &m, &e));
    return value ? model_encode(j, &m, feature, text, value) : job_reject(j, "value is null");
}

accel_status accel_model_save(accel_context *context, const accel_model *model, const char *path)
{
    TRY(context_enter(context));
    job *j = &context->job;
    accel_model m;
    accel_ensemble e;
    TRY(read_model(j, model, &m, &e));
    TRY(ensemble_check(j, &e));
    return path ? model_save(j, &m, path) : job_reject(j, "path is null");
}
