#ifndef ACCEL_HIST_GBDT_ROWS_H
#define ACCEL_HIST_GBDT_ROWS_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/gradient_histogram.h"

/* Bins the problem's rows by its options' bins. */
accel_status rows_bin(job *j, arena *memory, const boost_problem *p, binned_rows *rows);

#endif
