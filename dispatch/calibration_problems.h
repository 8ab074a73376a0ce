/* The kinds of call that "auto" may send to a GPU, each with the problem that calibrates it. */
#ifndef ACCEL_DISPATCH_CALIBRATION_PROBLEMS_H
#define ACCEL_DISPATCH_CALIBRATION_PROBLEMS_H

#include "dispatch/calibration.h"

extern const call_kind kmeans_calls, search_calls, boosting_calls, prediction_calls;

#endif
