/* DBSCAN for the inputs that have no k-d tree, which take one row's neighbours at a time. Each
 * function writes every row's label, and whether it is core. */
#ifndef ACCEL_DBSCAN_BY_ROWS_H
#define ACCEL_DBSCAN_BY_ROWS_H

#include "libaccel/algorithms/dbscan/core_rule.h"

enum {
    NOISE = -1
};

typedef struct row_clustering {
    job *job;
    const table *X;
    const accel_dbscan_options *options;
    const core_rule *rule;
    int32_t *labels;
    _Atomic bool *is_core; /* false at first */
} row_clustering;

accel_status cluster_sparse_rows(const row_clustering *c, arena *memory);
accel_status cluster_precomputed(const row_clustering *c, arena *memory);

#endif
