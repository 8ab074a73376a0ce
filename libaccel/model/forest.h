/* The definition of accel_forest: a fitted or loaded ensemble that owns its memory. */
#ifndef ACCEL_MODEL_FOREST_H
#define ACCEL_MODEL_FOREST_H

#include "libaccel/core/job.h"

/* Its creator zeroes it, and then sets the fields that it needs. */
struct accel_forest {
    arena memory; /* it holds this struct too */
    accel_ensemble ensemble;
    accel_model model; /* without its size and ensemble, which forest_model() adds */

    /* For dispatch/resident_models.c, which lists the forests whose trees a caller can see. */
    _Atomic bool is_listed;
    struct accel_forest *next, *previous;
    _Atomic uint64_t trees_hash; /* from ensemble_hash_trees(); 0 until a device needs it */
};

/* The `size` of a forest's ensemble. A program built before `layout` existed may copy the struct
 * and pass the copy back, so the size claims no later field than the forest uses. */
static inline size_t forest_ensemble_size(bool has_layout)
{
    return has_layout ? sizeof(accel_ensemble) : offsetof(accel_ensemble, layout);
}

static inline accel_model forest_model(const accel_forest *forest)
{
    accel_model m = forest->model;
    m.size = sizeof m;
    m.ensemble = &forest->ensemble;
    if (m.ensemble->combination == ACCEL_MEAN && m.link == ACCEL_LINK_UNKNOWN)
        m.link = ACCEL_LINK_IDENTITY;
    return m;
}

#endif
