/* The DBSCAN operation: all three passes over dense rows, for a backend that keeps their state in
 * its own memory. */
#ifndef ACCEL_OPS_DBSCAN_H
#define ACCEL_OPS_DBSCAN_H

#include "libaccel/core/binned_sum.h"
#include "libaccel/ops/backend.h"
#include "libaccel/spatial/radius_predicate.h"

#define NO_CLUSTER INT32_MAX
#define NOT_CORE 0x80000000U

/* A row is core if its neighbours, itself included, weigh at least `min_samples`. */
typedef struct dbscan_problem {
    const radius_predicate *predicate;
    int64_t min_samples;
    const double *weights; /* by row; null if all are 1 */
    const sum_bins *bins;  /* for their sums */
    bool may_stop;         /* no weight is negative */
} dbscan_problem;

typedef struct dbscan_ops {
    /* Writes each row's cluster, as that cluster's lowest core row, or NO_CLUSTER. NOT_CORE is
     * added for a row that is not core; it has the lowest cluster among its core neighbours. */
    accel_status (*cluster)(job *j, arena *memory, const dbscan_problem *problem,
                            uint32_t *clusters);
} dbscan_ops;

#endif
