/* The path that every computation takes: check the rows, choose a device, run, report. */
#ifndef ACCEL_DISPATCH_COMPUTATION_H
#define ACCEL_DISPATCH_COMPUTATION_H

#include "dispatch/context.h"
#include "dispatch/costs.h"
#include "libaccel/core/table.h"
#include "libaccel/opencl/runtime/session_cache.h"

typedef struct algorithm {
    const char *name;
    /* Optional. Completes `arguments` before a device is chosen. */
    accel_status (*prepare)(job *j, void *arguments);
    /* Runs again on the CPU after a device fails, so a failure must leave the outputs alone. */
    accel_status (*run)(job *j, const table *X, void *arguments);
    bool has_device_step;
    /* For "auto", as in costs.h. Null unless some such calls have been faster on a real GPU. */
    bool (*estimate)(job *j, const table *X, const void *arguments, bool sampled, call_cost *cost);
    session_cache *cache; /* optional: where its session waits for the next call */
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
