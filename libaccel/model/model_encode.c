/* Converting a feature's text, a number or a category's label, to its value in X. */
#include "libaccel/model/model.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* Returns a label's index, or MISSING_CODE. Labels are usually sorted with any null last, so this
 * tries a binary search before a linear one. */
static int64_t find_string(const accel_labels *list, const char *text)
{
    for (int64_t low = 0, high = list->count; text && low < high;) {
        const int64_t middle = (low + high) / 2;
        const int order = list->strings[middle] ? strcmp(text, list->strings[middle]) : -1;
        if (order == 0)
            return middle;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    for (int64_t i = list->count - 1; i >= 0; i--)
        if (text && list->strings[i] ? strcmp(text, list->strings[i]) == 0
                                     : text == list->strings[i])
            return i;
    return MISSING_CODE;
}

static int64_t find_real(const accel_labels *list, bool is_null, double number)
{
    if (list->type == ACCEL_LABEL_FLOAT32)
        number = (float)number;
    for (int64_t i = 0; i < list->count; i++)
        if (is_null ? isnan(list->reals[i]) : list->reals[i] == number)
            return i;
    return MISSING_CODE;
}

static accel_status parse_number(job *j, const accel_model *m, int64_t feature, const char *text,
                                 double *number)
{
    *number = NAN;
    if (!text || !*text)
        return ACCEL_OK;
    const locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!c_locale)
        return job_fail(j, ACCEL_OUT_OF_MEMORY, "out of host memory");
    char *end;
    *number = strtod_l(text, &end, c_locale);
    freelocale(c_locale);
    if (!*end)
        return ACCEL_OK;
    *number = strcasecmp(text, "true") == 0;
    if (*number == 1 || strcasecmp(text, "false") == 0)
        return ACCEL_OK;
    char problem[256];
    (void)snprintf(problem, sizeof problem, "needs a number, not \"%.200s\"", text);
    return model_reject_feature(j, m, feature, problem);
}

accel_status model_encode(job *j, const accel_model *m, int64_t feature, const char *text,
                          double *value)
{
    const accel_ensemble *e = m->ensemble;
    if (feature < 0 || feature >= e->features)
        return job_reject(j, "feature is %" PRId64 ", but the trees have %" PRId64 " features",
                          feature, e->features);
    accel_labels list = {ACCEL_LABEL_NONE, .count = 0};
    if (m->category_labels) {
        TRY(model_check_category_labels(j, m, feature));
        list = m->category_labels[feature];
    }
    double number = NAN;
    if (list.type != ACCEL_LABEL_STRING)
        TRY(parse_number(j, m, feature, text, &number));
    if (list.type == ACCEL_LABEL_NONE) {
        *value = number;
        return ACCEL_OK;
    }
    /* The model's own check of X decides whether infinity is refused or missing. */
    if (isinf(number) && list.type == ACCEL_LABEL_FLOAT32) {
        *value = number;
        return ACCEL_OK;
    }
    const int64_t code = list.type == ACCEL_LABEL_STRING ? find_string(&list, text)
                                                         : find_real(&list, !text, number);
    const double *categories = category_list_of(e, feature).values;
    // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): the list has a label for each category
    *value = code < 0 ? NAN : categories ? categories[code] : (double)code;
    return ACCEL_OK;
}
