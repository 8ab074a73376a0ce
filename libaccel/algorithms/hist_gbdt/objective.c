#include "libaccel/algorithms/hist_gbdt/objective.h"

#include "libaccel/algorithms/hist_gbdt/quantiles.h"
#include "libaccel/algorithms/hist_gbdt/units.h"
#include "libaccel/core/exact_sum.h"
#include "libaccel/core/shards.h"

#include <float.h>
#include <math.h>

enum {
    PASS_ROWS = 16384
};

/* A sum that may meet infinity or NaN, whose own sums are free of order too. */
typedef struct {
    exact_sum finite;
    double others;
} any_sum;

typedef struct objective_bench {
    _Alignas(64) any_sum sum;
    slope_range *ranges;
    double *scratch;
} objective_bench;

typedef struct pass {
    const objective *objective;
    int64_t first; /* place */
    /* Writes the terms of up to LOSS_BLOCK places. */
    void (*terms)(const struct pass *p, const loss_block *block, double *terms);
    double class;
} pass;

static loss_block block_at(const objective *o, int64_t place, int64_t count, int worker)
{
    const accel_boosting_options *options = &o->problem->options;
    return (loss_block){.loss = options->loss,
                        .quantile = options->quantile,
                        .scores_per_row = o->problem->scores,
                        .stride = o->stride,
                        .count = min(count, LOSS_BLOCK),
                        .y = o->y + place,
                        .weights = o->weights ? o->weights + place : NULL,
                        .scores = o->scores + place,
                        .scratch = o->benches[worker].scratch};
}

static int64_t step_for_scores(const objective *o)
{
    return round_up(divide_up(PASS_ROWS, 2 * o->problem->scores), PLACE_PADDING);
}

static void sum_terms(void *work, int64_t begin, int64_t end, int worker)
{
    const pass *p = work;
    any_sum *sum = &p->objective->benches[worker].sum;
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

static accel_status total_of(job *j, pass p, row_kind kind, double *total)
{
    const objective *o = p.objective;
    p.first = kind == TRAINING ? 0 : o->rows->validation_begin;
    const int64_t rows = kind == TRAINING ? o->rows->training : o->rows->places - p.first;
    for (int worker = 0; worker < j->threads; worker++)
        memset(&o->benches[worker].sum, 0, sizeof(any_sum));
    TRY(job_parallel(j, rows, step_for_scores(o), sum_terms, &p));
    any_sum *sum = &o->benches[0].sum;
    for (int worker = 1; worker < j->threads; worker++) {
        exact_merge(&sum->finite, &o->benches[worker].sum.finite);
        sum->others += o->benches[worker].sum.others;
    }
    TRY(exact_total(j, &sum->finite, 1));
    TRY(shards_sum(j, &sum->others, 1));
    *total = exact_value(&sum->finite) + sum->others;
    return ACCEL_OK;
}

static void weight_terms(const pass *p, const loss_block *block, double *terms)
{
    (void)p;
    for (int64_t i = 0; i < block->count; i++)
        terms[i] = block->weights ? block->weights[i] : 1;
}

static void target_terms(const pass *p, const loss_block *block, double *terms)
{
    weight_terms(p, block, terms);
    for (int64_t i = 0; i < block->count; i++)
        terms[i] *= block->scores_per_row > 1 ? block->y[i] == p->class : block->y[i];
}

static void loss_terms(const pass *p, const loss_block *block, double *terms)
{
    p->objective->kernels->measure_losses(block, terms);
}

accel_status objective_measure(job *j, const objective *o, row_kind kind, double *loss)
{
    TRY(total_of(j, (pass){o, .terms = loss_terms}, kind, loss));
    *loss /= o->total_weights[kind];
    return ACCEL_OK;
}

static bool lacks_curvature(const objective *o)
{
    const accel_loss loss = o->problem->options.loss;
    return loss == ACCEL_LOSS_ABSOLUTE || loss == ACCEL_LOSS_QUANTILE;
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
    if (!lacks_curvature(o))
        return ACCEL_OK;
    TRY(find_quantiles(j, o, leaves, leaf_count, values));
    for (int64_t leaf = 0; leaf < leaf_count; leaf++)
        values[leaf] *= o->problem->options.rate;
    return ACCEL_OK;
}

/* The score that predicts `mean`, kept finite. */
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

static accel_status find_best_constant(job *j, arena *memory, const objective *o, double *start)
{
    const boost_problem *p = o->problem;
    if (lacks_curvature(o)) {
        const int32_t *root = arena_alloc_zeroed(memory, p->training.count, sizeof *root);
        TRY(job_check_memory(j, memory));
        return find_quantiles(j, o, root, 1, start);
    }
    double sum = 0;
    for (int64_t s = 0; s < p->scores; s++) {
        TRY(total_of(j, (pass){o, .terms = target_terms, .class = (double)s}, TRAINING, &start[s]));
        start[s] = score_of(p, start[s] / o->total_weights[TRAINING]);
        sum += start[s];
    }
    for (int64_t s = 0; p->scores > 1 && s < p->scores; s++)
        start[s] -= sum / (double)p->scores;
    return isfinite(sum) ? ACCEL_OK : job_reject(j, "the sum of y overflows float64");
}

static void copy_targets(const objective *o, const row_choice *chosen, int64_t first)
{
    const accel_examples *e = chosen->examples;
    for (int64_t i = 0; i < chosen->count; i++) {
        o->y[first + i] = e->y[chosen_row(chosen, i)];
        if (o->weights)
            o->weights[first + i] = e->weights ? e->weights[chosen_row(chosen, i)] : 1;
    }
}

static void set_scores(const objective *o, const row_choice *chosen, int64_t first,
                       const double *start)
{
    const double *starts = chosen->examples->starts;
    const int64_t scores = o->problem->scores;
    for (int64_t s = 0; s < scores; s++)
        for (int64_t i = 0; i < chosen->count; i++)
            o->scores[s * o->stride + first + i] =
                starts ? starts[chosen_row(chosen, i) * scores + s] : start[s];
}

static accel_status check_weights(job *j, objective *o)
{
    const boost_problem *p = o->problem;
    o->total_weights[TRAINING] = (double)p->all_training;
    o->total_weights[VALIDATION] = (double)p->all_validation;
    if (!o->weights)
        return ACCEL_OK;
    for (row_kind kind = TRAINING; kind <= VALIDATION; kind++)
        TRY(total_of(j, (pass){o, .terms = weight_terms}, kind, &o->total_weights[kind]));
    if (o->total_weights[TRAINING] == 0 || !isfinite(o->total_weights[TRAINING]))
        return job_reject(j, "the training rows' weights sum to %g", o->total_weights[TRAINING]);
    if (p->all_validation && o->total_weights[VALIDATION] == 0 && p->options.measure_losses)
        return job_reject(j, "the validation rows' weights sum to 0");
    double negative = 0;
    for (int64_t row = 0; lacks_curvature(o) && row < p->training.count; row++)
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
    o->slopes = arena_alloc_zeroed(memory, p->scores * o->stride, sizeof *o->slopes);
    o->ranges = arena_alloc(memory, p->scores, sizeof *o->ranges);
    o->benches = arena_alloc(memory, j->threads, sizeof *o->benches);
    for (int worker = 0; worker < j->threads && o->benches; worker++) {
        o->benches[worker].ranges = arena_alloc(memory, p->scores, sizeof(slope_range));
        o->benches[worker].scratch = arena_alloc(memory, p->scores, PLACE_PADDING * sizeof(double));
    }
    return job_check_memory(j, memory);
}

accel_status objective_open(job *j, arena *memory, const boost_problem *p, const binned_rows *rows,
                            objective *o, double *start)
{
    *o = (objective){p, j->kernels->boost, rows,
                     .stride = round_up(rows->places + 1, PLACE_PADDING)};
    TRY(allocate(j, memory, o));
    copy_targets(o, &p->training, 0);
    copy_targets(o, &p->validation, rows->validation_begin);
    TRY(check_weights(j, o));
    if (!p->training.examples->starts && p->options.start)
        memcpy(start, p->options.start, p->scores * sizeof *start);
    else if (!p->training.examples->starts)
        TRY(find_best_constant(j, memory, o, start));
    set_scores(o, &p->training, 0, start);
    set_scores(o, &p->validation, rows->validation_begin, start);
    return ACCEL_OK;
}

static void differentiate_rows(void *work, int64_t begin, int64_t end, int worker)
{
    const objective *o = work;
    for (int64_t row = begin; row < end; row += LOSS_BLOCK) {
        const loss_block block = block_at(o, row, end - row, worker);
        o->kernels->differentiate(&block, o->slopes + row);
        for (int64_t s = 0; s < block.scores_per_row; s++)
            o->kernels->survey(o->slopes + s * o->stride + row, block.count,
                               &o->benches[worker].ranges[s]);
    }
}

accel_status objective_differentiate(job *j, objective *o)
{
    const int64_t scores = o->problem->scores;
    for (int64_t s = 0; s < scores; s++) {
        o->ranges[s] = EMPTY_SLOPE_RANGE;
        for (int worker = 0; worker < j->threads; worker++)
            o->benches[worker].ranges[s] = EMPTY_SLOPE_RANGE;
    }
    TRY(job_parallel(j, o->rows->training, step_for_scores(o), differentiate_rows, o));
    for (int worker = 0; worker < j->threads; worker++)
        for (int64_t s = 0; s < scores; s++)
            slope_range_widen(&o->ranges[s], &o->benches[worker].ranges[s]);
    return slope_ranges_total(j, o->ranges, scores);
}

typedef struct {
    double *scores;
    const int32_t *leaves;
    const double *values;
} advancing;

static void advance_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const advancing *a = work;
    double *restrict scores = a->scores;
    const double *restrict values = a->values;
    for (int64_t place = begin; place < end; place++)
        scores[place] += values[a->leaves[place]];
}

accel_status objective_advance(job *j, const objective *o, int64_t score, const int32_t *leaves,
                               const double *values)
{
    advancing a = {o->scores + score * o->stride, leaves, values};
    return job_parallel(j, o->rows->places, PASS_ROWS, advance_rows, &a);
}
