/* Turns X into bin indices, in the layouts that the backend needs. */
#ifndef ACCEL_HIST_GBDT_BIN_ROWS_H
#define ACCEL_HIST_GBDT_BIN_ROWS_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/gradient_histogram.h"

/* Bins the training and validation rows by `p->options.bins`. */
accel_status bin_rows(job *j, arena *memory, const boost_problem *p, binned_rows *rows);

#endif
