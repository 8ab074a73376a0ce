#ifndef ACCEL_FOREST_H
#define ACCEL_FOREST_H

#include "libaccel/job.h"

/* Whoever makes one sets these fields, and leaves any others zero. */
struct accel_forest {
    arena memory; /* it holds this struct too */
    accel_ensemble ensemble;
};

#endif
