#include "libaccel/algorithms/hist_gbdt/problem.h"

#include "libaccel/core/shards.h"
#include "libaccel/core/size_limits.h"
#include "libaccel/ops/gradient_histogram.h"

#include <inttypes.h>
#include <math.h>

static accel_status check_range(job *j, const char *name, int64_t value, int64_t low, int64_t high)
{
    if (value >= low && value <= high)
        return ACCEL_OK;
    return job_reject(j, "%s is %" PRId64 ", but must be at %s %" PRId64, name, value,
                      value < low ? "least" : "most", value < low ? low : high);
}

static accel_status check_list(job *j, const char *name, const void *items, int64_t count)
{
    if (count < 0 || (count > 0 && !items))
        return job_reject(j, "%s is null, or its count is negative", name);
    return ACCEL_OK;
}

static accel_status check_finite(job *j, const char *name, const double *values, int64_t count)
{
    for (int64_t i = 0; values && i < count; i++)
        if (!isfinite(values[i]))
            return job_reject(j, "%s holds %g at %" PRId64, name, values[i], i);
    return ACCEL_OK;
}

static accel_status hold_rows_out(job *j, arena *memory, boost_problem *p)
{
    const accel_boosting_options *o = &p->options;
    const int64_t rows = p->training.count;
    TRY(check_range(j, "held_out_count", o->held_out_count, 0, rows));
    bool *held = arena_alloc_zeroed(memory, rows, sizeof *held);
    int32_t *order = arena_alloc(memory, rows + 1, sizeof *order);
    TRY(job_check_memory(j, memory));
    for (int64_t i = 0; i < o->held_out_count; i++) {
        const int64_t row = o->held_out[i];
        TRY(check_range(j, "a held-out row", row, 0, rows - 1));
        if (held[row])
            return job_reject(j, "row %" PRId64 " is held out twice", row);
        held[row] = true;
        order[i] = (int32_t)row;
    }
    for (int64_t row = 0, next = o->held_out_count; row < rows; next += !held[row++])
        order[next] = (int32_t)row;
    p->validation = (row_subset){p->training.examples, o->held_out_count, order};
    p->training.count -= o->held_out_count;
    p->training.rows = order + o->held_out_count;
    return ACCEL_OK;
}

static accel_status choose_rows(job *j, arena *memory, boost_problem *p)
{
    const accel_boosting_options *o = &p->options;
    TRY(check_list(j, "held_out", o->held_out, o->held_out_count));
    if (o->held_out_count && o->validation)
        return job_reject(j, "validation and held_out are both set");
    if (o->held_out_count)
        TRY(hold_rows_out(j, memory, p));
    if (o->validation) {
        if (o->validation->X->columns != p->features)
            return job_reject(j, "the validation X has %" PRId64 " columns, but X has %" PRId64,
                              o->validation->X->columns, p->features);
        p->validation = (row_subset){o->validation, o->validation->X->rows, NULL};
    }
    int64_t counts[] = {p->training.count, p->validation.count};
    TRY(shards_sum_integers(j, counts, 2));
    p->all_training = counts[0];
    p->all_validation = counts[1];
    return check_range(j, "the number of training rows", p->all_training, 1, INT64_MAX);
}

accel_status boost_problem_open(job *j, arena *memory, const accel_examples *examples,
                                const accel_boosting_options *options, boost_problem *p)
{
    const int64_t rows = examples->X->rows;
    *p = (boost_problem){*options, examples->X->columns, .training = {examples, rows, NULL},
                         .validation = {examples, 0, NULL}};
    TRY(check_range(j, "max_bins", options->max_bins, 2, MAX_BINS - 1));
    TRY(check_finite(j, "weights", examples->weights, rows));
    TRY(check_list(j, "edge_rows", options->edge_rows, options->edge_row_count));
    for (int64_t i = 0; i < options->edge_row_count; i++)
        TRY(check_range(j, "a row of edge_rows", options->edge_rows[i], 0, rows - 1));
    return choose_rows(j, memory, p);
}

static accel_status check_settings(job *j, const accel_boosting_options *o)
{
    TRY(check_range(j, "loss", (int)o->loss, ACCEL_LOSS_SQUARED, ACCEL_LOSS_LOG));
    TRY(check_range(j, "classes", o->classes, 0, INT64_MAX));
    TRY(check_range(j, "rounds", o->rounds, 1, INT64_MAX));
    if (o->max_leaf_nodes)
        TRY(check_range(j, "max_leaf_nodes", o->max_leaf_nodes, 2, INT64_MAX));
    TRY(check_range(j, "max_depth", o->max_depth, 0, INT64_MAX));
    TRY(check_range(j, "min_samples_leaf", o->min_samples_leaf, 1, INT64_MAX));
    TRY(check_range(j, "patience", o->patience, 0, INT64_MAX));
    if (o->loss == ACCEL_LOSS_QUANTILE && !(o->quantile > 0 && o->quantile < 1))
        return job_reject(j, "quantile is %g, but must lie between 0 and 1", o->quantile);
    if (!(o->rate > 0 && isfinite(o->rate)))
        return job_reject(j, "rate is %g, but must be positive and finite", o->rate);
    if (!(o->l2_regularization >= 0))
        return job_reject(j, "l2_regularization is %g, but must be at least 0",
                          o->l2_regularization);
    if (!(o->max_features > 0 && o->max_features <= 1))
        return job_reject(j, "max_features is %g, but must be over 0 and at most 1",
                          o->max_features);
    return o->tol >= 0 ? ACCEL_OK : job_reject(j, "tol is %g, but must be at least 0", o->tol);
}

/* Returns null if `y` is a valid target, and else a description of the valid ones. */
static const char *target_requirement(const accel_boosting_options *o, double y)
{
    if (!isfinite(y))
        return "finite numbers";
    if (o->loss == ACCEL_LOSS_POISSON && y < 0)
        return "numbers that are not negative";
    if (o->loss == ACCEL_LOSS_GAMMA && y <= 0)
        return "positive numbers";
    const double classes = o->classes ? (double)o->classes : MAX_BOOSTING_CLASSES;
    if (o->loss == ACCEL_LOSS_LOG && (y < 0 || y >= classes || y != (int32_t)y))
        return "whole numbers from 0, under the number of classes";
    return NULL;
}

static accel_status check_targets(job *j, const accel_boosting_options *o, const char *name,
                                  const accel_examples *e, double *highest)
{
    if (!e->y)
        return job_reject(j, "%s is null", name);
    for (int64_t row = 0; row < e->X->rows; row++) {
        const char *needed = target_requirement(o, e->y[row]);
        if (needed)
            return job_reject(j, "%s holds %g at %" PRId64 ", but this loss needs %s", name,
                              e->y[row], row, needed);
        *highest = e->y[row] > *highest ? e->y[row] : *highest;
    }
    return ACCEL_OK;
}

static accel_status check_examples(job *j, boost_problem *p)
{
    accel_boosting_options *o = &p->options;
    const accel_examples *training = p->training.examples, *validation = o->validation;
    double highest = 1;
    TRY(check_targets(j, o, "y", training, &highest));
    if (validation)
        TRY(check_targets(j, o, "the validation y", validation, &highest));
    TRY(shards_max(j, &highest, 1));
    o->classes = o->loss != ACCEL_LOSS_LOG ? 0 : max(o->classes, (int64_t)highest + 1);
    p->scores = o->classes > 2 ? o->classes : 1;

    TRY(check_finite(j, "start", o->start, p->scores));
    TRY(check_finite(j, "starts", training->starts, training->X->rows * p->scores));
    if (!validation)
        return ACCEL_OK;
    if (!validation->starts != !training->starts)
        return job_reject(j, "the training and validation rows must both have starts, or neither");
    TRY(check_finite(j, "the validation starts", validation->starts,
                     validation->X->rows * p->scores));
    return check_finite(j, "the validation weights", validation->weights, validation->X->rows);
}

static accel_status check_monotonic(job *j, const boost_problem *p)
{
    for (int64_t feature = 0; feature < p->features; feature++) {
        const int direction = monotonic_direction(p, feature);
        TRY(check_range(j, "a value of monotonic", direction, -1, 1));
        if (direction && (is_categorical(p, feature) || p->scores > 1))
            return job_reject(j, "feature %" PRId64 " cannot be monotonic, because %s", feature,
                              p->scores > 1 ? "there are over two classes" : "it is categorical");
    }
    return ACCEL_OK;
}

static accel_status check_groups(job *j, const boost_problem *p)
{
    const accel_boosting_options *o = &p->options;
    TRY(check_list(j, "group_starts", o->group_starts, o->group_count));
    for (int64_t group = 0; group < o->group_count; group++) {
        const int64_t begin = o->group_starts[group], end = o->group_starts[group + 1];
        TRY(check_range(j, "a value of group_starts", begin, 0, end));
        TRY(check_list(j, "group_features", o->group_features, end - begin));
        for (int64_t i = begin; i < end; i++)
            TRY(check_range(j, "a value of group_features", o->group_features[i],
                            i > begin ? o->group_features[i - 1] + 1 : 0, p->features - 1));
    }
    return ACCEL_OK;
}

/* Equal edges only leave a bin empty. */
static bool in_order(const boost_problem *p, int64_t feature, const double pair[2])
{
    return is_categorical(p, feature) ? pair[0] < pair[1] : pair[0] <= pair[1];
}

static accel_status check_bins(job *j, const boost_problem *p)
{
    for (int64_t feature = 0; feature < p->features; feature++) {
        const accel_bins *bins = &p->options.bins[feature];
        TRY(check_range(j, "the count of a feature's bins", bins->count, 0,
                        p->options.max_bins - !is_categorical(p, feature)));
        for (int64_t i = 0; i < bins->count; i++)
            if (isnan(bins->values[i]) || (i > 0 && !in_order(p, feature, bins->values + i - 1)))
                return job_reject(j, "the bins of feature %" PRId64 " do not ascend", feature);
    }
    return ACCEL_OK;
}

static accel_status check_read_in_order(job *j, const accel_boosting_options *o)
{
    bool ascending = !o->validation;
    for (int64_t i = 1; i < o->held_out_count; i++)
        ascending &= o->held_out[i - 1] < o->held_out[i];
    return ascending ? ACCEL_OK
                     : job_reject(j, "blocks need their validation rows held out, ascending");
}

accel_status boost_problem_complete(job *j, boost_problem *p)
{
    accel_boosting_options *o = &p->options;
    TRY(check_settings(j, o));
    TRY(check_examples(j, p));
    TRY(check_monotonic(j, p));
    TRY(check_groups(j, p));
    if (o->bins)
        TRY(check_bins(j, p));
    else if (j->shards || p->reader)
        return job_reject(j, "rows in shards or blocks must be given their bins");
    if (p->reader)
        TRY(check_read_in_order(j, o));
    o->min_samples_leaf = min(o->min_samples_leaf, p->all_training);
    const int64_t max_leaves = min(p->all_training / o->min_samples_leaf, INT32_MAX / 8);
    o->max_leaf_nodes = o->max_leaf_nodes ? min(o->max_leaf_nodes, max_leaves) : max_leaves;
    o->max_depth = o->max_depth ? min(o->max_depth, o->max_leaf_nodes) : o->max_leaf_nodes;
    if (o->max_depth < 31)
        o->max_leaf_nodes = min(o->max_leaf_nodes, (int64_t)2 << o->max_depth);
    o->measure_losses |= o->patience || j->callbacks.progress;
    return ACCEL_OK;
}
