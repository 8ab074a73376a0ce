/* The definition of accel_context, which accel.h leaves opaque. */
#ifndef ACCEL_DISPATCH_CONTEXT_H
#define ACCEL_DISPATCH_CONTEXT_H

#include "accel_cluster.h"
#include "dispatch/target.h"

/* The environment variables that a context reads. */
typedef enum variable {
    VARIABLE_TARGET,
    VARIABLE_VERBOSE,
    VARIABLE_THREADS,
    VARIABLE_ISA,
    VARIABLE_MAX_BUFFER,
    VARIABLE_MAX_MEMORY,
    VARIABLE_KERNELS,
    VARIABLE_PRODUCTS,
    VARIABLE_FLOAT64,
    VARIABLE_PROFILE,
    VARIABLE_COUNT
} variable;

enum {
    QUOTED_BYTES = 64
};

struct accel_context {
    target target;
    bool host_fallback;
    int threads, default_threads, thread_budget; /* 0 where not set */
    session_settings device_settings;
    const struct host_kernels *kernels;
    job_callbacks callbacks;
    accel_shard shard; /* all zero where not set */
    /* The text of each malformed variable, or "". */
    char malformed[VARIABLE_COUNT][QUOTED_BYTES];

    job job; /* the current or last computation; it also holds the last error */
    accel_error_info error_info;
    accel_run run;
    bool awaits_start_up; /* "auto" chose the CPU only because a GPU would first have to start */
    char description[256], reason[MESSAGE_BYTES + 64];
};

/* Sets a new context's defaults. */
void environment_read(accel_context *c);

/* Fails if a variable is malformed, and no setting has overridden it. */
accel_status environment_check(accel_context *c);

static inline void context_clear_error(accel_context *c)
{
    c->job.error[0] = '\0';
    c->error_info = (accel_error_info){ACCEL_ORIGIN_CALL, NULL, c->job.error};
}

/* The first step of every public function: rejects a null context, and clears the last error. */
static inline accel_status context_enter(accel_context *c)
{
    if (!c)
        return ACCEL_INVALID_ARGUMENT;
    context_clear_error(c);
    return ACCEL_OK;
}

#endif
