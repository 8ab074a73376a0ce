/* The path that every computation takes: check the rows, choose a device, run, report. */
#ifndef ACCEL_DISPATCH_COMPUTATION_H
#define ACCEL_DISPATCH_COMPUTATION_H

#include "dispatch/context.h"
#include "dispatch/costs.h"
#include "libaccel/core/table.h"
#include "libaccel/opencl/runtime/session_cache.h"

/* What an entry point tells compute() about its algorithm. */
typedef struct algorithm {
    const char *name;
    /* Optional. Completes `arguments` before a device is chosen. */
    accel_status (*prepare)(job *j, void *arguments);
    /* Runs again on the CPU after a device fails, so a failure must not change what it reads. */
    accel_status (*run)(job *j, const table *X, void *arguments);
    bool has_device_step;
    /* The cost model for "auto"; see costs.h. Null keeps "auto" on the CPU. */
    bool (*estimate)(job *j, const table *X, const void *arguments, double sample_limit,
                     call_cost *cost);
    session_cache *cache; /* optional: keeps the device session for the next call */
    /* Optional. Runs just before a session is opened on `device`, and may set `cache`. */
    accel_status (*choose_cache)(job *j, const offload_device *device, void *arguments);
} algorithm;

/* The call's rows. Exactly one pointer to them is set, unless the user passed null. */
typedef struct input {
    const accel_matrix *dense;
    const accel_csr *csr;
    const accel_csc *csc;
    const table *checked;
    const accel_matrix *unread; /* may hold NaN: the table gets only its shape and type */
    /* Optional, and read after `prepare`. If it is ACCEL_PRECOMPUTED, `csr` is a graph. */
    const accel_metric *metric;
    const char *name; /* the rows' name in errors, if not "X" */
} input;

/* For a call that reads results about `rows` rows, and no matrix: checks that number, and describes
 * the results to the log as one column. */
accel_status describe_rows(job *j, int64_t rows, int64_t least, table *description);

/* Runs an algorithm on the context's target, falling back to the CPU if that is allowed, and
 * records and logs where it ran. */
accel_status compute(accel_context *context, const algorithm *a, input rows, void *arguments);

#endif
