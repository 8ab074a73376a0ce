/* Saving and loading model files. docs/model-file.md defines the format. */
#ifndef ACCEL_MODEL_MODEL_FILE_H
#define ACCEL_MODEL_MODEL_FILE_H

#include "libaccel/model/forest.h"

/* The model's ensemble has passed ensemble_check(). */
accel_status model_save(job *j, const accel_model *m, const char *path);
accel_status model_load(job *j, const char *path, accel_forest **forest);

#endif
