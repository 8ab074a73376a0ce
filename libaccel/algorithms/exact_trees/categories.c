#include "libaccel/algorithms/exact_trees/categories.h"

#include "libaccel/core/table.h"

#include <inttypes.h>

static accel_status check_feature(const tree_problem *p, int64_t feature)
{
    const accel_forest_options *o = &p->options;
    const int64_t count = o->category_counts[feature];
    const bool best = o->splitter == ACCEL_BEST_SPLITS;
    const int limit = best ? MAX_BITSET_CATEGORIES : MAX_HASH_CATEGORIES;
    if (count < -1)
        return job_reject(p->job,
                          "category_counts has %" PRId64 " for feature %" PRId64
                          ", which is neither a count nor -1",
                          count, feature);
    if (count > limit)
        return job_fail(p->job, ACCEL_UNSUPPORTED,
                        "feature %" PRId64 " has %" PRId64
                        " categories, over the limit of %d for %s splits",
                        feature, count, limit, best ? "best" : "random");
    if (count >= 0 && o->monotonic && o->monotonic[feature])
        return job_reject(p->job, "feature %" PRId64 " is categorical, so it cannot be monotonic",
                          feature);
    return ACCEL_OK;
}

static accel_status check_settings(const tree_problem *p)
{
    const accel_forest_options *o = &p->options;
    if (p->sparse || o->criterion == ACCEL_ABSOLUTE_ERROR)
        return job_fail(p->job, ACCEL_UNSUPPORTED, "categorical features cannot be used with %s",
                        p->sparse ? "sparse input" : "absolute error");
    if (o->layout && !has_split_kinds(o->layout))
        return job_reject(p->job, "categorical features need a layout that has a split_kind");
    if (o->splitter == ACCEL_BEST_SPLITS && (p->outputs > 1 || p->classes > 2))
        return job_fail(p->job, ACCEL_UNSUPPORTED,
                        "best splits on categories need one output, and at most two classes");
    return ACCEL_OK;
}

static bool is_code(double value, int64_t count)
{
    return value >= 0 && value < (double)count && value == (int32_t)value;
}

/* The flat index in X of the first invalid category code in a range of rows, or -1. */
static int64_t find_bad_code(const int64_t *counts, const accel_matrix *view, int64_t begin,
                             int64_t end)
{
    const accel_matrix X = *view;
    for (int64_t row = begin; row < end; row++)
        for (int64_t feature = 0; feature < X.columns; feature++) {
            if (counts[feature] < 0)
                continue;
            const double value = matrix_value(&X, row, feature);
            if (!is_code(value, counts[feature]) && !isnan(value))
                return row * X.columns + feature;
        }
    return -1;
}

typedef struct {
    const int64_t *counts;
    const accel_matrix *X;
    _Atomic bool failed;
} code_check;

static void check_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    code_check *c = work;
    if (!c->failed && find_bad_code(c->counts, c->X, begin, end) >= 0)
        c->failed = true;
}

static accel_status check_codes(const tree_problem *p)
{
    const accel_matrix *X = &p->view;
    code_check c = {p->options.category_counts, X, false};
    TRY(job_parallel(p->job, X->rows, step_for_cost(X->columns), check_rows, &c));
    const int64_t at = c.failed ? find_bad_code(c.counts, X, 0, X->rows) : -1;
    if (at < 0)
        return ACCEL_OK;
    const int64_t row = at / X->columns, feature = at % X->columns;
    return job_reject(p->job,
                      "X has %g in row %" PRId64 " of feature %" PRId64
                      ", which is not a category's code under %" PRId64,
                      matrix_value(X, row, feature), row, feature, c.counts[feature]);
}

/* The fit indexes tables with the values in the caller's accel_columns, so those must be valid
 * codes too. */
static accel_status check_given_columns(const tree_problem *p, const ranked_columns *X)
{
    for (int64_t feature = 0; feature < X->count; feature++) {
        const column *c = &X->columns[feature];
        const int64_t count = p->options.category_counts[feature];
        for (int32_t rank = 1; count >= 0 && c->values && rank <= c->distinct; rank++)
            if (!is_code(c->values[rank], count))
                return job_reject(p->job,
                                  "columns was not made from X: feature %" PRId64 " has %g in it",
                                  feature, c->values[rank]);
    }
    return ACCEL_OK;
}

accel_status categories_check(tree_problem *p)
{
    accel_forest_options *o = &p->options;
    bool any = false;
    for (int64_t feature = 0; o->category_counts && feature < p->view.columns; feature++) {
        TRY(check_feature(p, feature));
        any |= is_categorical(p, feature);
    }
    if (!any) {
        o->category_counts = NULL;
        return ACCEL_OK;
    }
    TRY(check_settings(p));
    TRY(check_codes(p));
    return p->given_columns ? check_given_columns(p, p->given_columns) : ACCEL_OK;
}
