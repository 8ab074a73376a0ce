/* Validating an accel_model: its link, labels and names. */
#include "libaccel/model/model.h"

#include <inttypes.h>
#include <stdlib.h>

accel_status model_reject_feature(job *j, const accel_model *m, int64_t feature,
                                  const char *problem)
{
    const char *name = m->feature_names ? m->feature_names[feature] : NULL;
    return name ? job_reject(j, "feature %" PRId64 " (%.200s) %s", feature, name, problem)
                : job_reject(j, "feature %" PRId64 " %s", feature, problem);
}

static bool link_is_compatible(accel_link link, const accel_ensemble *e)
{
    const bool boosted = e->combination == ACCEL_BOOSTED;
    switch (link) {
    case ACCEL_LINK_UNKNOWN:
        return true;
    case ACCEL_LINK_IDENTITY:
        return !boosted || e->classes == 0;
    case ACCEL_LINK_LOG:
    case ACCEL_LINK_ISOLATION:
        return boosted && e->classes == 0;
    case ACCEL_LINK_LOGIT:
    case ACCEL_LINK_HALF_LOGIT:
        return boosted && e->classes <= 2;
    case ACCEL_LINK_MULTINOMIAL:
        return boosted && e->classes > 2;
    }
    return false;
}

/* Returns the array that holds labels of the list's type, or null if the type has none. */
static const void *label_array(const accel_labels *list)
{
    switch (list->type) {
    case ACCEL_LABEL_INTEGER:
    case ACCEL_LABEL_BOOLEAN:
        return list->integers;
    case ACCEL_LABEL_REAL:
    case ACCEL_LABEL_FLOAT32:
        return list->reals;
    case ACCEL_LABEL_STRING:
        return list->strings;
    default:
        return NULL;
    }
}

accel_status model_check_outputs(job *j, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    if (!link_is_compatible(m->link, e))
        return job_reject(
            j, "link %d is unknown, or does not suit %s trees with %" PRId64 " classes",
            (int)m->link, e->combination == ACCEL_BOOSTED ? "boosted" : "averaged", e->classes);
    if (m->class_labels && e->classes == 0)
        return job_reject(j, "trees for regression cannot have class labels");
    for (int64_t output = 0; m->class_labels && output < e->outputs; output++) {
        const accel_labels *list = &m->class_labels[output];
        if (list->count < 1 || list->count > e->classes)
            return job_reject(j, "output %" PRId64 " has %" PRId64 " labels, not 1 to %" PRId64,
                              output, list->count, e->classes);
        if (!label_array(list) || list->type == ACCEL_LABEL_FLOAT32)
            return job_reject(j,
                              "the labels of output %" PRId64
                              " have no array of their type, %d, or that type is not for classes",
                              output, (int)list->type);
    }
    return ACCEL_OK;
}

accel_status model_check_category_labels(job *j, const accel_model *m, int64_t feature)
{
    const accel_labels *list = &m->category_labels[feature];
    if (list->type == ACCEL_LABEL_NONE && list->count == 0)
        return ACCEL_OK;
    if ((list->type != ACCEL_LABEL_STRING && !has_reals(list)) ||
        (list->count > 0 && !label_array(list)))
        return model_reject_feature(j, m, feature, "needs strings or reals as its category labels");
    if (list->count < 0 || list->count != category_list_of(m->ensemble, feature).count)
        return model_reject_feature(j, m, feature,
                                    "must be categorical, with a label for each category");
    return ACCEL_OK;
}

static accel_status check_class_values(job *j, const accel_labels *list, int64_t output)
{
    for (int64_t i = 0; i < list->count; i++) {
        if (list->type == ACCEL_LABEL_STRING && !list->strings[i])
            return job_reject(j, "label %" PRId64 " of output %" PRId64 " is null", i, output);
        if (list->type == ACCEL_LABEL_BOOLEAN && (uint64_t)list->integers[i] > 1)
            return job_reject(j, "label %" PRId64 " of output %" PRId64 " is not a boolean", i,
                              output);
    }
    return ACCEL_OK;
}

/* In both orders, nulls come last and equal each other. */
static int compare_strings(const void *first, const void *second)
{
    const char *a = *(const char *const *)first, *b = *(const char *const *)second;
    return a && b ? strcmp(a, b) : !a - !b;
}

static int compare_reals(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

static accel_status check_distinct(job *j, const accel_model *m, int64_t feature)
{
    const accel_labels *list = &m->category_labels[feature];
    if (list->count < 2)
        return ACCEL_OK;
    const bool is_text = list->type == ACCEL_LABEL_STRING;
    int (*compare)(const void *, const void *) = is_text ? compare_strings : compare_reals;
    const size_t bytes = is_text ? sizeof *list->strings : sizeof *list->reals;
    arena memory = {0};
    char *sorted = arena_alloc(&memory, list->count, bytes);
    TRY(job_check_memory(j, &memory));
    memcpy(sorted, is_text ? (const void *)list->strings : list->reals,
           (size_t)list->count * bytes);
    qsort(sorted, (size_t)list->count, bytes, compare);
    bool distinct = true;
    for (size_t i = 1; i < (size_t)list->count; i++)
        distinct &= compare(sorted + (i - 1) * bytes, sorted + i * bytes) != 0;
    arena_release(&memory);
    return distinct ? ACCEL_OK
                    : model_reject_feature(j, m, feature, "has two categories with the same label");
}

accel_status model_check_all(job *j, const accel_model *m)
{
    const accel_ensemble *e = m->ensemble;
    TRY(model_check_outputs(j, m));
    for (int64_t output = 0; m->class_labels && output < e->outputs; output++)
        TRY(check_class_values(j, &m->class_labels[output], output));
    for (int64_t f = 0; m->feature_names && f < e->features; f++)
        if (!m->feature_names[f])
            return model_reject_feature(j, m, f, "has a null name");
    for (int64_t f = 0; m->category_labels && f < e->features; f++) {
        TRY(model_check_category_labels(j, m, f));
        TRY(check_distinct(j, m, f));
    }
    return ensemble_check_nodes(j, e);
}
