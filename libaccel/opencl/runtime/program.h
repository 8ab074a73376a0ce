/* A device's context and compiled kernels, which its sessions share. */
#ifndef ACCEL_OPENCL_RUNTIME_PROGRAM_H
#define ACCEL_OPENCL_RUNTIME_PROGRAM_H

#include "libaccel/core/job.h"
#include "libaccel/opencl/runtime/program_cache.h"

#include <pthread.h>

struct offload_device;

typedef struct built_program {
    void *context, *module; /* the API's handles */
    int sessions;
    bool rejected; /* a build failed for a reason that another try would meet again */
    arena memory;  /* it holds the program itself */
} built_program;

/* A failure leaves the handle that it would have set null. */
typedef struct program_ops {
    accel_status (*create_context)(job *j, const struct offload_device *device, built_program *p);
    /* From a binary that `export_binary` gave, or from the source if `binary` is empty. */
    accel_status (*build)(job *j, const struct offload_device *device, byte_span binary,
                          built_program *p);
    /* Empty if the driver gives none. */
    byte_span (*export_binary)(const built_program *p, arena *memory);
    void (*destroy)(built_program *p);
} program_ops;

/* Where a device keeps its program between sessions. */
typedef struct program_holder {
    const program_ops *ops;
    program_key key;
    pthread_mutex_t lock;
    _Atomic(built_program *) current;
    char build_error[MESSAGE_BYTES]; /* why the driver rejected the source, or "" */
} program_holder;

/* Builds the program, unless the device has it. If the driver rejects the source, later calls give
 * the same error with no new try. */
accel_status program_acquire(job *j, const struct offload_device *device, built_program **program);
/* A suspect program is given to no further session, and ends with its last one. */
void program_release(const struct offload_device *device, built_program *program,
                     bool device_failed);

/* Whether some GPU has its program, so that a session would start at once. Opens no driver. */
bool any_gpu_is_ready(void);
bool program_is_ready(const struct offload_device *device);

#endif
