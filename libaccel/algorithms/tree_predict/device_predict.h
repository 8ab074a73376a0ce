/* Prediction by a backend that has the operation of ops/tree_traversal.h. */
#ifndef ACCEL_TREE_PREDICT_DEVICE_PREDICT_H
#define ACCEL_TREE_PREDICT_DEVICE_PREDICT_H

#include "libaccel/algorithms/tree_predict/predict.h"
#include "libaccel/ops/backend.h"

static inline bool predicts_on_device(const job *j, const prediction *request)
{
    return j->backend->traversal && !request->csr;
}

/* The device checks X as it reads it. This names an infinite value in its error; a value that only
 * `request->model` refuses is rejected too, and the caller must then find it. */
accel_status device_predict(job *j, const prediction *request);

#endif
