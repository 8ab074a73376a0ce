/* Histogram gradient boosting. The view of the examples' X has been checked. */
#ifndef ACCEL_HIST_GBDT_FIT_H
#define ACCEL_HIST_GBDT_FIT_H

#include "accel_cluster.h"
#include "libaccel/core/job.h"

accel_status boost_find_bins(job *j, const accel_examples *examples,
                             const accel_boosting_options *options, accel_bins *bins);

/* Every shard must pass the same options, with bins, and the same optional arrays; each gets the
 * whole model. `reader` and `forest` may be null. */
accel_status boost_fit(job *j, const accel_examples *examples,
                       const accel_boosting_options *options, const accel_row_reader *reader,
                       accel_forest **forest);

#endif
