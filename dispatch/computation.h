/* The path that every computation takes: check the rows, choose a device, run, report. */
#ifndef ACCEL_COMPUTATION_H
#define ACCEL_COMPUTATION_H

#include "dispatch/context.h"
#include "libaccel/opencl/parking.h"
#include "libaccel/table.h"

typedef struct algorithm {
    const char *name;
    /* Optional. Completes `arguments` before a device is chosen. */
    accel_status (*prepare)(job *j, void *arguments);
    /* Runs again on the CPU after a device fails, so a failure must leave the outputs alone. */
    accel_status (*run)(job *j, const table *X, void *arguments);
    /* How many float32 terms a GPU would spare the CPU kernels, net of the host work that it adds.
     * Null if the algorithm has no device step. */
    double (*spared_terms)(const table *X, const void *arguments);
    parking_spot *spot; /* optional: where its session waits for the next call */
} algorithm;

/* Exactly one is set, unless the caller passed null. */
typedef struct input {
    const accel_matrix *dense;
    const accel_csr *sparse;
    const table *checked;
    const accel_matrix *unread; /* may hold NaN: the table gets only its shape and type */
    const char *name;           /* of a dense one, if not "X" */
} input;

accel_status compute(accel_context *context, const algorithm *a, input rows, void *arguments);

#endif
