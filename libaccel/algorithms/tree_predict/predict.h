/* Prediction for every kind of fitted tree. See docs/dev/tree-prediction.md. */
#ifndef ACCEL_TREE_PREDICT_PREDICT_H
#define ACCEL_TREE_PREDICT_PREDICT_H

#include "libaccel/core/table.h"

/* The inputs and outputs of one call. The ensemble has passed ensemble_check(), and X's view has
 * been checked. Unwanted outputs are null; with `leaves` set, nothing is summed. */
typedef struct prediction {
    const accel_ensemble *ensemble;
    const accel_matrix *X;
    const double *starts;
    double *values;
    int64_t *classes, *leaves;
    const table *csr;         /* null for dense rows; otherwise X gives only the shape */
    const accel_model *model; /* for model_predict(); otherwise null */
    uint64_t fingerprint;     /* the ensemble's (model/fingerprint.h); set only for a device */
} prediction;

accel_status ensemble_predict(job *j, const prediction *request);

/* Predicts with `request->model`, which has passed model_check_outputs(). */
accel_status model_predict(job *j, const prediction *request);

#endif
