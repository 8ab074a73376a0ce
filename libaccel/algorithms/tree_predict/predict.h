/* The one predictor for all fitted trees. */
#ifndef ACCEL_TREE_PREDICT_PREDICT_H
#define ACCEL_TREE_PREDICT_PREDICT_H

#include "libaccel/core/job.h"

/* The ensemble and the view of X have been checked. With `leaves` set, nothing is summed. */
typedef struct prediction {
    const accel_ensemble *ensemble;
    const accel_matrix *X;
    const double *starts;
    double *values;
    int64_t *classes, *leaves;
} prediction;

accel_status ensemble_predict(job *j, const prediction *asked);

/* The model has passed model_check_outputs(), and `asked` has its ensemble. */
accel_status model_predict(job *j, const accel_model *m, const prediction *asked);

/* About how many splits one row meets in all the trees. */
double ensemble_steps(const accel_ensemble *e);

#endif
