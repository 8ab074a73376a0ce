/* The driver of histogram gradient boosting. The caller has checked X's shape and strides. */
#ifndef ACCEL_HIST_GBDT_FIT_H
#define ACCEL_HIST_GBDT_FIT_H

#include "accel_cluster.h"
#include "libaccel/core/job.h"

accel_status boost_find_bins(job *j, const accel_examples *examples,
                             const accel_boosting_options *options, accel_bins *bins);

/* Fits a model. Every shard must pass the same options, including `bins`, and the same set of
 * optional arrays; each gets the whole model. `reader` and `forest` may be null. */
accel_status boost_fit(job *j, const accel_examples *examples,
                       const accel_boosting_options *options, const accel_row_reader *reader,
                       accel_forest **forest);

#endif
