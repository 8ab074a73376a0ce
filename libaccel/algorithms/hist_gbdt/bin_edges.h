/* Finds each feature's bin edges, as scikit-learn's bin mapper does. */
#ifndef ACCEL_HIST_GBDT_BIN_EDGES_H
#define ACCEL_HIST_GBDT_BIN_EDGES_H

#include "libaccel/algorithms/hist_gbdt/problem.h"

/* Writes each feature's edges or categories. On failure, `bins` is unchanged. */
accel_status find_bin_edges(job *j, const boost_problem *p, accel_bins *bins);

#endif
