#include "libaccel/algorithms/hist_gbdt/objective.h"

#include "libaccel/algorithms/hist_gbdt/quantiles.h"
#include "libaccel/algorithms/hist_gbdt/quantizer.h"
#include "libaccel/core/exact_sum.h"
#include "libaccel/core/shards.h"

#include <float.h>
#include <math.h>

enum {
    PASS_ROWS = 16384
};

/* An order-independent sum. Infinities and NaN go to `others`, where order does not matter
 * either. */
typedef struct {
    exact_sum finite;
    double others;
} any_sum;

typedef struct objective_scratch {
    _Alignas(64) any_sum sum;
    gradient_range *ranges;
    double *scratch;
} objective_scratch;

/* A sum of one term per row. */
typedef struct row_sum {
    const objective *objective;
    int64_t first; /* position */
    /* Writes the terms of up to LOSS_BLOCK rows. */
    void (*terms)(const struct row_sum *p, const loss_block *block, double *terms);
    double class;
} row_sum;

static loss_block block_at(const objective *o, int64_t position, int64_t count, int worker)
{
    const accel_boosting_options *options = &o->problem->options;
    return (loss_block){.loss = options->loss,
                        .quantile = options->quantile,
                        .scores_per_row = o->problem->scores,
                        .stride = o->stride,
                        .count = min(count, LOSS_BLOCK),
                        .y = o->y + position,
                        .weights = o->weights ? o->weights + position : NULL,
                        .scores = o->scores + position,
                        .scratch = o->per_worker[worker].scratch};
}

static int64_t step_for_scores(const objective *o)
{
    return round_up(divide_up(PASS_ROWS, 2 * o->problem->scores), POSITION_PADDING);
}

static void sum_terms(void *work, int64_t begin, int64_t end, int worker)
{
    const row_sum *p = work;
    any_sum *sum = &p->objective->per_worker[worker].sum;
    for (int64_t row = begin; row < end; row += LOSS_BLOCK) {
        const loss_block block = block_at(p->objective, p->first + row, end - row, worker);
        double terms[LOSS_BLOCK];
        p->terms(p, &block, terms);
        for (int64_t i = 0; i < block.count; i++)
            if (isfinite(terms[i]))
                exact_add(&sum->finite, terms[i]);
            else
                sum->others += terms[i];
    }
    exact_carry(&sum->finite);
}

static accel_status sum_over_rows(job *j, row_sum p, row_kind kind, double *total)
{
    const objective *o = p.objective;
    p.first = kind == TRAINING ? 0 : o->rows->validation_begin;
    const int64_t rows = kind == TRAINING ? o->rows->training : o->rows->padded_rows - p.first;
    for (int worker = 0; worker < j->threads; worker++)
        memset(&o->per_worker[worker].sum, 0, sizeof(any_sum));
    TRY(job_parallel(j, rows, step_for_scores(o), sum_terms, &p));
    any_sum *sum = &o->per_worker[0].sum;
    for (int worker = 1; worker < j->threads; worker++) {
        exact_merge(&sum->finite, &o->per_worker[worker].sum.finite);
        sum->others += o->per_worker[worker].sum.others;
    }
    TRY(exact_total(j, &sum->finite, 1));
    TRY(shards_sum(j, &sum->others, 1));
    *total = exact_value(&sum->finite) + sum->others;
    return ACCEL_OK;
}

static void weight_terms(const row_sum *p, const loss_block *block, double *terms)
{
    (void)p;
    for (int64_t i = 0; i < block->count; i++)
        terms[i] = block->weights ? block->weights[i] : 1;
}

static void target_terms(const row_sum *p, const loss_block *block, double *terms)
{
    weight_terms(p, block, terms);
    for (int64_t i = 0; i < block->count; i++)
        terms[i] *= block->scores_per_row > 1 ? block->y[i] == p->class : block->y[i];
}

static void loss_terms(const row_sum *p, const loss_block *block, double *terms)
{
    p->objective->kernels->measure_losses(block, terms);
}

accel_status objective_mean_loss(job *j, const objective *o, row_kind kind, double *loss)
{
    TRY(sum_over_rows(j, (row_sum){o, .terms = loss_terms}, kind, loss));
    *loss /= o->total_weights[kind];
    return ACCEL_OK;
}

static accel_status find_quantiles(job *j, const objective *o, const int32_t *leaves,
                                   int64_t leaf_count, double *values)
{
    const boost_problem *p = o->problem;
    const residuals r = {.rows = p->training.count,
                         .all_rows = p->all_training,
                         .leaf_count = leaf_count,
                         .y = o->y,
                         .scores = o->scores,
                         .weights = p->training.examples->weights ? o->weights : NULL,
                         .total_weight = o->total_weights[TRAINING],
                         .leaves = leaves};
    const bool median = p->options.loss == ACCEL_LOSS_ABSOLUTE;
    return quantiles_find(j, &r, median ? 0.5 : p->options.quantile, median, values);
}

accel_status objective_refit_leaves(job *j, const objective *o, const int32_t *leaves,
                                    int64_t leaf_count, double *values)
{
    if (!is_quantile_loss(o))
        return ACCEL_OK;
    TRY(find_quantiles(j, o, leaves, leaf_count, values));
    for (int64_t leaf = 0; leaf < leaf_count; leaf++)
        values[leaf] *= o->problem->options.rate;
    return ACCEL_OK;
}

/* The link function: returns the raw score that predicts `mean`, clipped to stay finite. */
static double score_of(const boost_problem *p, double mean)
{
    if (p->options.loss == ACCEL_LOSS_SQUARED)
        return mean;
    const double margin = p->scores > 1 ? DBL_EPSILON : 10 * DBL_EPSILON;
    mean = fmax(mean, margin);
    if (p->options.loss != ACCEL_LOSS_LOG)
        return log(mean);
    mean = fmin(mean, 1 - margin);
    return log(p->scores > 1 ? mean : mean / (1 - mean));
}

static accel_status find_baseline(job *j, arena *memory, const objective *o, double *start)
{
    const boost_problem *p = o->problem;
    if (is_quantile_loss(o)) {
        const int32_t *root = arena_alloc_zeroed(memory, p->training.count, sizeof *root);
        TRY(job_check_memory(j, memory));
        return find_quantiles(j, o, root, 1, start);
    }
    double sum = 0;
    for (int64_t s = 0; s < p->scores; s++) {
        TRY(sum_over_rows(j, (row_sum){o, .terms = target_terms, .class = (double)s}, TRAINING,
                          &start[s]));
        start[s] = score_of(p, start[s] / o->total_weights[TRAINING]);
        sum += start[s];
    }
    for (int64_t s = 0; p->scores > 1 && s < p->scores; s++)
        start[s] -= sum / (double)p->scores;
    return isfinite(sum) ? ACCEL_OK : job_reject(j, "the sum of y overflows float64");
}

static void copy_targets(const objective *o, const row_subset *subset, int64_t first)
{
    const accel_examples *e = subset->examples;
    for (int64_t i = 0; i < subset->count; i++) {
        o->y[first + i] = e->y[subset_row(subset, i)];
        if (o->weights)
            o->weights[first + i] = e->weights ? e->weights[subset_row(subset, i)] : 1;
    }
}

static void set_scores(const objective *o, const row_subset *subset, int64_t first,
                       const double *start)
{
    const double *starts = subset->examples->starts;
    const int64_t scores = o->problem->scores;
    for (int64_t s = 0; s < scores; s++)
        for (int64_t i = 0; i < subset->count; i++)
            o->scores[s * o->stride + first + i] =
                starts ? starts[subset_row(subset, i) * scores + s] : start[s];
}

static accel_status check_weights(job *j, objective *o)
{
    const boost_problem *p = o->problem;
    o->total_weights[TRAINING] = (double)p->all_training;
    o->total_weights[VALIDATION] = (double)p->all_validation;
    if (!o->weights)
        return ACCEL_OK;
    for (row_kind kind = TRAINING; kind <= VALIDATION; kind++)
        TRY(sum_over_rows(j, (row_sum){o, .terms = weight_terms}, kind, &o->total_weights[kind]));
    if (o->total_weights[TRAINING] == 0 || !isfinite(o->total_weights[TRAINING]))
        return job_reject(j, "the training rows' weights sum to %g", o->total_weights[TRAINING]);
    if (p->all_validation && o->total_weights[VALIDATION] == 0 && p->options.measure_losses)
        return job_reject(j, "the validation rows' weights sum to 0");
    double negative = 0;
    for (int64_t row = 0; is_quantile_loss(o) && row < p->training.count; row++)
        negative += o->weights[row] < 0;
    TRY(shards_max(j, &negative, 1));
    return negative ? job_fail(j, ACCEL_UNSUPPORTED, "negative weights define no quantile")
                    : ACCEL_OK;
}

static accel_status allocate(job *j, arena *memory, objective *o)
{
    const boost_problem *p = o->problem;
    o->y = arena_alloc_zeroed(memory, o->stride, sizeof *o->y);
    if (p->training.examples->weights || p->validation.examples->weights)
        o->weights = arena_alloc_zeroed(memory, o->stride, sizeof *o->weights);
    o->scores = arena_alloc_zeroed(memory, p->scores * o->stride, sizeof *o->scores);
    o->gpairs = arena_alloc_zeroed(memory, p->scores * o->stride, sizeof *o->gpairs);
    o->ranges = arena_alloc(memory, p->scores, sizeof *o->ranges);
    o->per_worker = arena_alloc(memory, j->threads, sizeof *o->per_worker);
    for (int worker = 0; worker < j->threads && o->per_worker; worker++) {
        o->per_worker[worker].ranges = arena_alloc(memory, p->scores, sizeof(gradient_range));
        o->per_worker[worker].scratch =
            arena_alloc(memory, p->scores, POSITION_PADDING * sizeof(double));
    }
    return job_check_memory(j, memory);
}

accel_status objective_open(job *j, arena *memory, const boost_problem *p, const binned_rows *rows,
                            objective *o, double *start)
{
    *o = (objective){p, j->kernels->boost, rows,
                     .stride = round_up(rows->padded_rows + 1, POSITION_PADDING)};
    TRY(allocate(j, memory, o));
    copy_targets(o, &p->training, 0);
    copy_targets(o, &p->validation, rows->validation_begin);
    TRY(check_weights(j, o));
    if (!p->training.examples->starts && p->options.start)
        memcpy(start, p->options.start, p->scores * sizeof *start);
    else if (!p->training.examples->starts)
        TRY(find_baseline(j, memory, o, start));
    set_scores(o, &p->training, 0, start);
    set_scores(o, &p->validation, rows->validation_begin, start);
    return ACCEL_OK;
}

static void differentiate_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const objective *o = work;
    for (int64_t row = begin; row < end; row += LOSS_BLOCK) {
        const loss_block block = block_at(o, row, end - row, worker);
        o->kernels->differentiate(&block, o->gpairs + row);
        for (int64_t s = 0; s < block.scores_per_row; s++)
            o->kernels->update_range(o->gpairs + s * o->stride + row, block.count,
                                     &o->per_worker[worker].ranges[s]);
    }
}

accel_status objective_differentiate(job *j, objective *o)
{
    const int64_t scores = o->problem->scores;
    for (int64_t s = 0; s < scores; s++) {
        o->ranges[s] = EMPTY_GRADIENT_RANGE;
        for (int worker = 0; worker < j->threads; worker++)
            o->per_worker[worker].ranges[s] = EMPTY_GRADIENT_RANGE;
    }
    TRY(job_parallel(j, o->rows->training, step_for_scores(o), differentiate_rows, o));
    for (int worker = 0; worker < j->threads; worker++)
        for (int64_t s = 0; s < scores; s++)
            gradient_range_widen(&o->ranges[s], &o->per_worker[worker].ranges[s]);
    return ACCEL_OK;
}

typedef struct {
    double *scores;
    const int32_t *leaves;
    const double *values;
} score_update;

static void update_scores(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const score_update *a = work;
    double *restrict scores = a->scores;
    const double *restrict values = a->values;
    for (int64_t position = begin; position < end; position++)
        scores[position] += values[a->leaves[position]];
}

accel_status objective_update_scores(job *j, const objective *o, int64_t score,
                                     const int32_t *leaves, const double *values)
{
    score_update a = {o->scores + score * o->stride, leaves, values};
    return job_parallel(j, o->rows->padded_rows, PASS_ROWS, update_scores, &a);
}
