/* The DBSCAN driver. Arguments are as in the public header, with X already checked. */
#ifndef ACCEL_DBSCAN_DBSCAN_H
#define ACCEL_DBSCAN_DBSCAN_H

#include "libaccel/core/table.h"

accel_status dbscan_fit(job *j, const table *X, const accel_dbscan_options *options,
                        int64_t *labels, uint8_t *is_core);

#endif
