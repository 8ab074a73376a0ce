/* The objective: each row's target, weight and raw scores, and the gradient pairs of its loss. */
#ifndef ACCEL_HIST_GBDT_OBJECTIVE_H
#define ACCEL_HIST_GBDT_OBJECTIVE_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

typedef enum row_kind {
    TRAINING,
    VALIDATION
} row_kind;

/* Per-row arrays are indexed by position. `scores` and `gpairs` have `stride` entries for each
 * score. */
typedef struct objective {
    const boost_problem *problem;
    const hist_gbdt_kernels *kernels;
    const binned_rows *rows;
    int64_t stride;
    double *y, *weights, *scores; /* `weights` is null if no row has one */
    double total_weights[2];      /* by kind */
    gradient_pair *gpairs;
    gradient_range *ranges;               /* by score, of this shard's rows */
    struct objective_scratch *per_worker; /* by worker */
} objective;

static inline bool is_quantile_loss(const objective *o)
{
    const accel_loss loss = o->problem->options.loss;
    return loss == ACCEL_LOSS_ABSOLUTE || loss == ACCEL_LOSS_QUANTILE;
}

/* Copies the targets and sets the first scores. `start` must hold zeros, and receives the baseline
 * prediction. */
accel_status objective_open(job *j, arena *memory, const boost_problem *p, const binned_rows *rows,
                            objective *o, double *start);

/* Computes `gpairs` and `ranges` from the current scores. */
accel_status objective_differentiate(job *j, objective *o);

/* For the absolute and quantile losses, sets each leaf's value to the quantile of its residuals,
 * times the learning rate. Does nothing for other losses. */
accel_status objective_refit_leaves(job *j, const objective *o, const int32_t *leaves,
                                    int64_t leaf_count, double *values);

/* Adds the value of each row's leaf to one of its scores. */
accel_status objective_update_scores(job *j, const objective *o, int64_t score,
                                     const int32_t *leaves, const double *values);

/* Computes the weighted mean loss; NaN if there are no rows of that kind. */
accel_status objective_mean_loss(job *j, const objective *o, row_kind kind, double *loss);

#endif
