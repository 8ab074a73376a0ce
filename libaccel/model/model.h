/* Functions on an accel_model: an ensemble together with its link, labels and feature names. */
#ifndef ACCEL_MODEL_MODEL_H
#define ACCEL_MODEL_MODEL_H

#include "libaccel/model/ensemble.h"

static inline bool has_reals(const accel_labels *list)
{
    return list->type == ACCEL_LABEL_REAL || list->type == ACCEL_LABEL_FLOAT32;
}

/* Checks the link and the class labels, for an ensemble of a valid shape. It reads no label. */
accel_status model_check_outputs(job *j, const accel_model *m);
/* Checks the type and count of one feature's category labels. It reads no label. */
accel_status model_check_category_labels(job *j, const accel_model *m, int64_t feature);
/* Checks every node, label and name, for an ensemble that has passed ensemble_check(). */
accel_status model_check_all(job *j, const accel_model *m);

/* Rejects an argument with "feature N", its name if it has one, and then `problem`. */
accel_status model_reject_feature(job *j, const accel_model *m, int64_t feature,
                                  const char *problem);

/* Implements accel_model_encode(). It checks only what it reads, so its cost does not grow with the
 * trees. */
accel_status model_encode(job *j, const accel_model *m, int64_t feature, const char *text,
                          double *value);

#endif
