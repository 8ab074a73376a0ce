/* What makes an ensemble well formed, and the sizes that follow from its fields. */
#ifndef ACCEL_ENSEMBLE_H
#define ACCEL_ENSEMBLE_H

#include "libaccel/job.h"

enum {
    NO_CHILD = -1
};

/* Checks the counts and the combination, on which the sizes below rely. */
accel_status ensemble_check_shape(job *j, const accel_ensemble *e);
/* Checks all but the nodes. */
accel_status ensemble_check(job *j, const accel_ensemble *e);
/* Rejects the first malformed node, if there is one. */
accel_status ensemble_check_nodes(job *j, const accel_ensemble *e);

/* For a node that is not a leaf. Children come later, so every walk ends. */
static inline bool split_is_sound(int64_t index, int64_t left, int64_t right, int64_t feature,
                                  int64_t node_count, int64_t features)
{
    const uint64_t first = (uint64_t)index + 1, later = (uint64_t)node_count - first;
    return ((uint64_t)left - first < later) & ((uint64_t)right - first < later) &
           ((uint64_t)feature < (uint64_t)features);
}

static inline int64_t values_per_node(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED ? 1 : e->outputs * greatest(1, e->classes);
}

static inline int64_t values_per_row(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED && e->classes > 2 ? e->classes : values_per_node(e);
}

int64_t ensemble_nodes(const accel_ensemble *e);

#endif
