/* What is being minimised: each row's target, weight and scores, and the slopes of its loss. */
#ifndef ACCEL_HIST_GBDT_OBJECTIVE_H
#define ACCEL_HIST_GBDT_OBJECTIVE_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

typedef enum row_kind {
    TRAINING,
    VALIDATION
} row_kind;

/* Arrays of rows are by place; `scores` and `slopes` have a run of `stride` for each score. */
typedef struct objective {
    const boost_problem *problem;
    const hist_gbdt_kernels *kernels;
    const binned_rows *rows;
    int64_t stride;
    double *y, *weights, *scores; /* `weights` is null if no row has one */
    double total_weights[2];      /* by kind */
    slope *slopes;
    slope_range *ranges;             /* of each score's slopes */
    struct objective_bench *benches; /* by worker */
} objective;

/* `start` receives the model's starting scores, and must hold zeros. */
accel_status objective_open(job *j, arena *memory, const boost_problem *p, const binned_rows *rows,
                            objective *o, double *start);

/* Sets the slopes and their ranges. */
accel_status objective_differentiate(job *j, objective *o);

/* Where the loss has no curvature, replaces the leaves' values by those of least loss, shrunk. */
accel_status objective_refit_leaves(job *j, const objective *o, const int32_t *leaves,
                                    int64_t leaf_count, double *values);

/* Adds each row's leaf to one of its scores. */
accel_status objective_advance(job *j, const objective *o, int64_t score, const int32_t *leaves,
                               const double *values);

/* The weighted mean loss; NaN if there is no such row. */
accel_status objective_measure(job *j, const objective *o, row_kind kind, double *loss);

#endif
