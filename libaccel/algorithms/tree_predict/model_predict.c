/* Predicting with an accel_model: validate X as its estimator would, run the trees, and apply the
 * inverse link. */
#include "libaccel/algorithms/tree_predict/device_predict.h"
#include "libaccel/algorithms/tree_predict/predict.h"
#include "libaccel/core/table.h"
#include "libaccel/model/model.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LINK_COST = 16 /* of one value, for step_for_cost() */
};

typedef struct {
    const accel_model *model;
    const accel_matrix *X;
    _Atomic bool refused;
} input_check;

/* Returns what is wrong with a value, or null. */
static inline const char *rejection_reason(const accel_model *m, accel_category_list list,
                                           double value)
{
    if (m->refuses_nan && isnan(value))
        return list.count < 0 ? "NaN" : "NaN or an unknown category";
    if (list.count < 0)
        return NULL;
    if (m->refuses_infinite_categories && isinf(value))
        return "an infinite category";
    return m->refuses_nan && category_code(list, value) == MISSING_CODE ? "an unknown category"
                                                                        : NULL;
}

static void check_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    input_check *c = work;
    const accel_matrix X = *c->X;
    bool refused = false;
    for (int64_t f = 0; f < X.columns; f++) {
        const accel_category_list list = category_list_of(c->model->ensemble, f);
        if (list.count >= 0 || c->model->refuses_nan)
            for (int64_t row = begin; row < end; row++)
                refused |= rejection_reason(c->model, list, matrix_value(&X, row, f)) != NULL;
    }
    if (refused)
        c->refused = true;
}

static accel_status check_input(job *j, const accel_model *m, const accel_matrix *X)
{
    /* ensemble_predict() rejects another width. */
    if (X->columns != m->ensemble->features || !(m->refuses_nan || m->refuses_infinite_categories))
        return ACCEL_OK;
    input_check c = {m, .X = X};
    TRY(job_parallel(j, X->rows, step_for_cost(X->columns), check_rows, &c));
    for (int64_t row = 0; c.refused && row < X->rows; row++)
        for (int64_t f = 0; f < X->columns; f++) {
            const char *reason =
                rejection_reason(m, category_list_of(m->ensemble, f), matrix_value(X, row, f));
            if (!reason)
                continue;
            char problem[128];
            (void)snprintf(problem, sizeof problem,
                           "is %s in row %" PRId64 " of X, which this model does not accept",
                           reason, row);
            return model_reject_feature(j, m, f, problem);
        }
    return ACCEL_OK;
}

static void softmax(double *scores, int64_t count)
{
    double max = scores[0], sum = 0;
    for (int64_t k = 1; k < count; k++)
        max = fmax(max, scores[k]);
    for (int64_t k = 0; k < count; k++) {
        scores[k] = exp(scores[k] - max);
        sum += scores[k];
    }
    for (int64_t k = 0; k < count; k++)
        scores[k] /= sum;
}

/* For a link of one score, other than the identity. */
static double invert_link(accel_link link, double score)
{
    if (link == ACCEL_LINK_LOG)
        return exp(score);
    if (link == ACCEL_LINK_ISOLATION)
        return -exp2(-score);
    return 1 / (1 + exp(link == ACCEL_LINK_HALF_LOGIT ? -2 * score : -score));
}

typedef struct {
    accel_link link;
    int64_t classes;
    const double *scores; /* the same as `values`, unless there are two classes */
    double *values;
} link_pass;

static void link_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const link_pass *p = work;
    for (int64_t row = begin; row < end; row++)
        if (p->classes > 2) {
            softmax(p->values + row * p->classes, p->classes);
        } else if (p->classes == 2) {
            p->values[2 * row + 1] = invert_link(p->link, p->scores[row]);
            p->values[2 * row] = 1 - p->values[2 * row + 1];
        } else {
            p->values[row] = invert_link(p->link, p->scores[row]);
        }
}

/* Rejects a predicted class that has no label, since callers use it as an index. One output may
 * have fewer labels than the ensemble has classes. */
static accel_status check_classes(job *j, const accel_model *m, const prediction *request)
{
    const int64_t outputs = m->ensemble->outputs;
    for (int64_t output = 0; output < outputs; output++) {
        const int64_t count = m->class_labels[output].count;
        for (int64_t row = 0; count < m->ensemble->classes && row < request->X->rows; row++)
            if (request->classes[row * outputs + output] >= count)
                return job_reject(j,
                                  "the trees give row %" PRId64 " a class for which output %" PRId64
                                  " has no label",
                                  row, output);
    }
    return ACCEL_OK;
}

static accel_status predict_and_link(job *j, arena *memory, const accel_model *m,
                                     const prediction *request)
{
    const accel_ensemble *e = m->ensemble;
    if (!request->values || e->combination == ACCEL_MEAN || m->link == ACCEL_LINK_IDENTITY)
        return ensemble_predict(j, request);
    if (m->link == ACCEL_LINK_UNKNOWN)
        return job_reject(j, "the model's link is unknown, so its scores cannot be made into "
                             "predictions or probabilities: set `link`, or export it again");
    prediction scores = *request;
    if (e->classes == 2)
        scores.values = arena_alloc(memory, request->X->rows, sizeof(double));
    TRY(job_check_memory(j, memory));
    TRY(ensemble_predict(j, &scores));
    link_pass p = {m->link, e->classes, scores.values, request->values};
    return job_parallel(j, request->X->rows, step_for_cost(LINK_COST * values_per_row(e)),
                        link_rows, &p);
}

accel_status model_predict(job *j, const prediction *request)
{
    const accel_model *m = request->model;
    /* A device checks X itself, so the host reads it only to explain a rejection. */
    const bool on_device = predicts_on_device(j, request);
    if (!request->csr && !on_device)
        TRY(check_input(j, m, request->X));
    arena memory = {0};
    const accel_status status = predict_and_link(j, &memory, m, request);
    arena_release(&memory);
    if (on_device && status == ACCEL_INVALID_ARGUMENT)
        TRY(check_input(j, m, request->X));
    TRY(status);
    return request->classes && m->class_labels ? check_classes(j, m, request) : ACCEL_OK;
}
