/* The backend operations of k-means: labelling each row with its nearest centre, and prefiltering
 * the rows for a step of k-means++. */
#ifndef ACCEL_OPS_NEAREST_CENTRE_H
#define ACCEL_OPS_NEAREST_CENTRE_H

#include "libaccel/ops/backend.h"
#include "libaccel/spatial/centres.h"

typedef struct nearest_problem {
    const table *X;
    int64_t centres;
    double magnitude; /* the largest absolute value expected in a row or a centre */
    bool once;        /* there will be a single `assign`, so nothing is worth keeping */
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

typedef struct nearest_centre_ops {
    /* Prepares the rows. `*state` is allocated in `memory`. */
    accel_status (*open)(job *j, arena *memory, const nearest_problem *problem, void **state);
    /* Sets each row's label to centres_nearest()'s. With `resume`, `labels` still holds the last
     * call's result, which a backend may build on. */
    accel_status (*assign)(job *j, void *state, const centres *c, bool resume, int32_t *labels);
    /* Sets bit i of a row's mask if candidate i may be nearer than its seed. False positives are
     * allowed; false negatives are not. Every step has the same number of candidates. */
    accel_status (*prefilter)(job *j, void *state, const seeding_step *step, uint32_t *masks);
} nearest_centre_ops;

#endif
