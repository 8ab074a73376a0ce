/* The backend operations of k-means: labelling each row with its nearest centre, and prefiltering
 * the rows for a step of k-means++. A backend with its own memory may also run the loops. */
#ifndef ACCEL_OPS_NEAREST_CENTRE_H
#define ACCEL_OPS_NEAREST_CENTRE_H

#include "libaccel/ops/backend.h"
#include "libaccel/spatial/centres.h"

typedef struct nearest_problem {
    const table *X;
    int64_t centres;
    double magnitude;      /* the largest absolute value expected in a row or a centre */
    bool once;             /* there will be a single `assign`, so nothing is worth keeping */
    const double *weights; /* for `loops`; null if all are 1 */
    int64_t candidates;    /* in each step of k-means++, or 0 if there will be none */
} nearest_problem;

/* One step of k-means++: the seeds (starting centres) chosen so far, and candidates for the
 * next. */
typedef struct seeding_step {
    const centres *seeds; /* with sparse rows, it may have no values */
    int64_t chosen;       /* how many of `seeds` are set */
    const centres *candidates;
    const int32_t *nearest_seeds; /* each row's nearest seed */
    const double *closest;        /* and its squared distance */
} seeding_step;

enum {
    MAX_CANDIDATES = 32
};

typedef struct lloyd_request {
    bool resume; /* the last call was for the same run, whose labels and sums still hold */
    /* The most iterations to run. If 0, the backend only labels the rows and updates the sums. It
     * must be 0 if a weight is negative. */
    int64_t max_iterations;
    double tolerance;
    double *inertia; /* null, or receives all shards' inertia if `max_iterations` is 0 */
} lloyd_request;

typedef struct lloyd_outcome {
    int64_t iterations; /* those completed */
    /* Null if the loop has ended. Otherwise one more iteration has labelled the rows, and the
     * driver must update the centres. Each cluster has its binned sums of values, as [bin][column],
     * and then its binned sum of weights. Each is a count of its bin's units. */
    const int64_t *sums;
    int64_t moved; /* how many labels that iteration changed */
} lloyd_outcome;

/* The operations that keep labels, sums and distances in a backend's own memory. They give the
 * results of the driver's loops, to the bit. */
typedef struct lloyd_ops {
    /* As `assign`, and sets the inertia over all shards. */
    accel_status (*assign_and_score)(job *j, void *state, const centres *c, bool resume,
                                     int32_t *labels, double *inertia);
    /* Prepares for `iterate`, if there is room for the sums. The bins must outlive the state. */
    accel_status (*reserve_sums)(job *j, void *state, const sum_bins *values,
                                 const sum_bins *weights, bool *reserved);
    /* Runs Lloyd's iterations from `c`, and leaves the last centres there. It ends when no label
     * changes, the shift is within tolerance, or a cluster has no weight. */
    accel_status (*iterate)(job *j, void *state, const centres *c, const lloyd_request *request,
                            lloyd_outcome *outcome);
    /* The labels that `iterate` left. */
    accel_status (*read_labels)(job *j, void *state, int32_t *labels);
    /* Runs all of k-means++ without shards, if there is room, and writes the seeds' rows. */
    accel_status (*seed)(job *j, void *state, const double *draws, int32_t *rows, bool *done);
} lloyd_ops;

typedef struct nearest_centre_ops {
    /* Prepares the rows. `*state` is allocated in `memory`. Unless the backend is on the host, this
     * ends the job's earlier states. */
    accel_status (*open)(job *j, arena *memory, const nearest_problem *problem, void **state);
    /* Sets each row's label to centres_nearest()'s. With `resume`, `labels` still holds the last
     * call's result, which a backend may build on. */
    accel_status (*assign)(job *j, void *state, const centres *c, bool resume, int32_t *labels);
    /* Sets bit i of a row's mask if candidate i may be nearer than its seed. False positives are
     * allowed; false negatives are not. Every step has the same number of candidates. */
    accel_status (*prefilter)(job *j, void *state, const seeding_step *step, uint32_t *masks);
    const lloyd_ops *loops; /* may be null */
} nearest_centre_ops;

#endif
