/* Runs a fit's rounds through a backend's whole-round operation. The backend then holds the scores,
 * and the host only exports the trees. */
#ifndef ACCEL_HIST_GBDT_WHOLE_ROUNDS_H
#define ACCEL_HIST_GBDT_WHOLE_ROUNDS_H

#include "libaccel/algorithms/hist_gbdt/export.h"
#include "libaccel/algorithms/hist_gbdt/objective.h"

typedef struct whole_rounds whole_rounds;

/* Sets `rounds` to null if the backend has no such operation, or if that cannot take this fit. */
accel_status whole_rounds_open(job *j, arena *memory, const objective *o, whole_rounds **rounds);

/* Grows a tree for each score, and adds them to the model and the scores. */
accel_status whole_rounds_run(job *j, whole_rounds *w, boosted_model *model);

/* Sets the round's losses if they are measured, and updates the objective's scores if a watcher
 * reads them. */
accel_status whole_rounds_measure(job *j, const whole_rounds *w, accel_round *round);

#endif
