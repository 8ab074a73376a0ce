#ifndef ACCEL_HIST_GBDT_BINS_H
#define ACCEL_HIST_GBDT_BINS_H

#include "libaccel/algorithms/hist_gbdt/problem.h"

/* Writes each feature's edges or categories, or nothing if it fails. */
accel_status bins_find(job *j, const boost_problem *p, accel_bins *bins);

#endif
