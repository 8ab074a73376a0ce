/* A backend does the bulk of an algorithm's work, in coarse operations such as a pass over all
 * rows. Each operation has a header in this folder, with its function table and its data layouts. A
 * backend includes those headers, and never an algorithm's. An algorithm's *driver*, in
 * algorithms/, holds its control flow and calls the operations.
 *
 * An operation's `open` allocates its state from the driver's arena, and any device buffers from
 * the job's session. Both are released whole, so an operation needs no `close`. */
#ifndef ACCEL_OPS_BACKEND_H
#define ACCEL_OPS_BACKEND_H

#include "libaccel/core/kernels.h"

typedef struct backend {
    /* Whether the backend works in the host's memory, on the job's threads. Then an operation costs
     * no copy or round trip, and several states can be used at once, each through a job of its
     * own. */
    bool on_host;
    const struct nearest_centre_ops *dense_nearest;
    const struct nearest_centre_ops *sparse_nearest; /* null where sparse rows are not supported */
    const struct dbscan_ops *dbscan;           /* null where the host's kernels search the tree */
    const struct brute_force_ops *brute_force; /* null where the host's kernels search the index */
    const struct split_histogram_ops *split_histogram;
    const struct gradient_histogram_ops *gradient_histogram;
    const struct boosting_round_ops *boosting_round; /* null where the host grows the trees */
    const struct traversal_ops *traversal; /* null where the host's kernels traverse fitted trees */
} backend;

/* Fails unless the job runs on the CPU backend. `what` is the work that devices lack. */
static inline accel_status require_host(job *j, const char *what)
{
    return j->backend->on_host ? ACCEL_OK
                               : job_fail(j, ACCEL_UNSUPPORTED, "%s runs only on cpu", what);
}

#endif
