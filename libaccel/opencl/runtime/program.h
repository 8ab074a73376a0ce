/* A device's context and compiled kernels, which its sessions share. */
#ifndef ACCEL_OPENCL_RUNTIME_PROGRAM_H
#define ACCEL_OPENCL_RUNTIME_PROGRAM_H

#include "libaccel/core/job.h"
#include "libaccel/opencl/runtime/program_cache.h"

#include <pthread.h>

struct offload_device;
struct device_queues;

/* The kernels are built in one of two ways (kernels/float64.cl). */
typedef enum float64_kind {
    FLOAT64_EMULATED,
    FLOAT64_NATIVE,
    FLOAT64_KINDS
} float64_kind;

typedef struct built_program {
    struct program_holder *holder;
    void *context, *module; /* the API's handles */
    void *last_kernels;     /* on an OpenCL CPU device, the event that the next kernels wait for */
    int sessions;
    /* The queues of the last call that succeeded, or null. Pinned memory is slow to allocate. */
    _Atomic(struct device_queues *) spare_queues;
    bool rejected; /* the build failed, and would fail again if retried */
    arena memory;  /* this struct itself is allocated from it */
} built_program;

/* How a driver API builds the kernels. A function that fails leaves its handle null. */
typedef struct program_ops {
    accel_status (*create_context)(job *j, const struct offload_device *device, built_program *p);
    /* Builds from a binary that `export_binary` returned, or from the source if `binary` is
     * empty. */
    accel_status (*build)(job *j, const struct offload_device *device, byte_span binary,
                          built_program *p);
    /* Returns the compiled program, or an empty span if the driver gives none. */
    byte_span (*export_binary)(const built_program *p, arena *memory);
    void (*destroy)(built_program *p);
} program_ops;

/* Where a device keeps its program between sessions. */
typedef struct program_holder {
    const program_ops *ops;
    float64_kind kind;
    program_key key;
    pthread_mutex_t lock;
    _Atomic(built_program *) current;
    /* Whether the program's float64 arithmetic has been compared with the host's, and differed. */
    _Atomic bool is_checked, is_inexact;
    char build_error[MESSAGE_BYTES]; /* why the driver rejected the source, or "" */
} program_holder;

/* Takes a reference to the device's program, building it if necessary. If the driver rejects the
 * source, later calls return the same error without building again. */
accel_status program_acquire(job *j, const struct offload_device *device, float64_kind kind,
                             built_program **program);
/* Drops a reference. If the device failed, no new session gets this program, and it is destroyed
 * when its last session closes. */
void program_release(const struct offload_device *device, built_program *program,
                     bool device_failed);

/* Whether any GPU's program is already built, so that a session would start at once. Opens no
 * driver. */
bool any_gpu_is_ready(void);
bool program_is_ready(const struct offload_device *device);

#endif
