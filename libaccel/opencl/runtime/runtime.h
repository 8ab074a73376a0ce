/* The device runtime: buffers, copies and kernel launches, independent of the driver API. The
 * operations in opencl/ops/ call the device_*() functions. OpenCL and Level Zero each implement
 * `runtime_ops`.
 *
 * Copies and launches are *commands*. A call that enqueues one returns without waiting for it.
 * Commands take effect in the order that they were enqueued, but a copy to the device runs beside
 * any earlier kernels that do not use its buffer. */
#ifndef ACCEL_OPENCL_RUNTIME_RUNTIME_H
#define ACCEL_OPENCL_RUNTIME_RUNTIME_H

#include "libaccel/core/job.h"
#include "libaccel/opencl/runtime/program.h"

#include <stdio.h>

enum {
    /* Work-groups are one-dimensional. A kernel's has this many work-items, or LARGE_GROUP_SIZE. */
    GROUP_SIZE = 64,
    LARGE_GROUP_SIZE = 256,
    MAX_KERNEL_ARGUMENTS = 32,
    /* A *term* is one column's contribution to one distance. A Minkowski term, with its pow(),
     * costs about as much as this many others. */
    POWER_COST = 32
};

/* A command's number in its session, counted from 1. 0 is an event that is always complete. */
typedef int64_t device_event;

typedef enum queue_kind {
    KERNEL_QUEUE, /* also takes small copies, and all copies from the device */
    COPY_QUEUE,
    QUEUE_KINDS
} queue_kind;

/* A buffer lasts until its call ends or, after device_keep_buffers(), until its session closes. */
typedef struct device_buffer {
    void *handle;
    int64_t bytes;
    device_event last_use[QUEUE_KINDS];
    struct device_buffer *next;
} device_buffer;

/* A kernel object stores its arguments, so calls that run at once cannot share one. */
typedef struct device_kernel {
    void *handle;
    const char *name;
    /* As compiled: the local memory that a work-group uses, and the maximum work-group size. */
    int64_t local_bytes, largest_group;
    /* In this call, if it is profiled. */
    int64_t launches;
    double seconds;
    struct device_kernel *next;
} device_kernel;

/* A buffer if `buffer` is set, else a scalar of 32 bits, or of 64 if `is_wide`. */
typedef struct kernel_argument {
    device_buffer *buffer;
    union {
        int32_t integer;
        float real;
        int64_t wide_integer;
        double wide_real;
    };
    bool is_wide;
} kernel_argument;

/* The arguments for a kernel's `long` and `f64` parameters. */
static inline kernel_argument long_argument(int64_t value)
{
    return (kernel_argument){.wide_integer = value, .is_wide = true};
}

static inline kernel_argument f64_argument(double value)
{
    return (kernel_argument){.wide_real = value, .is_wide = true};
}

typedef struct kernel_launch {
    const char *name;
    int64_t groups;
    const kernel_argument *arguments;
    int argument_count;
    int group_size; /* 0 for GROUP_SIZE */
    /* The most work that it may do, in terms; see `launch_terms`. It may be left 0 if that is under
     * a 64th of `launch_terms`. The runtime limits the terms that the driver holds at once,
     * because a driver cannot cancel them. */
    int64_t terms;
} kernel_launch;

/* out[l][r] = the sum over d of left[d][l] x right[d][r]. */
typedef struct matrix_product {
    device_buffer *left, *right, *out;
    int64_t left_count, right_count, depth;
} matrix_product;

/* The settings from the ACCEL_DEVICE_* environment variables. */
typedef struct session_settings {
    int64_t max_buffer, max_memory; /* 0 where not set */
    bool gpu_kernels;               /* use the GPU versions of the kernels on a CPU device too */
    bool emulates_float64;          /* even if the device has it */
    bool profiled;                  /* wait for each launch, and log each kernel's time */
    bool uses_clblast;              /* for a neighbour search's products */
} session_settings;

static inline bool same_session_settings(session_settings a, session_settings b)
{
    return a.max_buffer == b.max_buffer && a.max_memory == b.max_memory &&
           a.gpu_kernels == b.gpu_kernels && a.emulates_float64 == b.emulates_float64 &&
           a.profiled == b.profiled && a.uses_clblast == b.uses_clblast;
}

struct device_queues;
struct device_command;
struct submission;

/* What a driver API implements. Each function is called on the job's own thread, and acts on its
 * session's queues (queues.h). No size or count is zero. The runtime releases every handle that a
 * function sets, even if the function then fails. */
typedef struct runtime_ops {
    size_t queues_bytes; /* of the API's own struct, which starts with a device_queues */
    /* Creates the driver's queues, and sets `pinned` to that many bytes of pinned host memory. */
    accel_status (*start)(job *j, int64_t pinned_bytes);
    accel_status (*allocate)(job *j, int64_t bytes, device_buffer *buffer);
    accel_status (*create_kernel)(job *j, device_kernel *kernel);
    /* Starts a submission's commands in order, after those already on its queue, and after the
     * other queue's submission `awaited` unless that is null. */
    accel_status (*submit)(job *j, const struct submission *s, const struct submission *awaited);
    /* Sets whether a submission is complete, and fails if any of its commands failed. With `block`,
     * it waits until it is. It is not called again for a submission that it has found complete. */
    accel_status (*query)(job *j, const struct submission *s, bool block, bool *complete);
    /* Loads the matrix library. Returns null, or why device_multiply() cannot be used. */
    const char *(*load_multiply)(void);
    void (*release_buffer)(const built_program *program, device_buffer *buffer);
    void (*release_kernel)(device_kernel *kernel);
    /* Waits for what was submitted, and releases whatever `start` and `submit` created, even if
     * they failed part-way. */
    void (*stop)(struct device_queues *queues);
} runtime_ops;

/* What a session did in one call, for the log. The counts are the same on any device, except that a
 * copy waits for a staging buffer only if the device has fallen behind. */
typedef struct device_counts {
    int64_t waits, staging_waits; /* the first includes the second */
    int64_t bytes_sent, bytes_fetched, launches;
    double compile_seconds; /* and the rest of opening the device */
    double wait_seconds;
} device_counts;

/* A session: one computation's buffers on a device, and during a call its queues. */
typedef struct device_session {
    const runtime_ops *ops;
    const struct offload_device *device;
    built_program *program;
    struct device_queues *queues;
    device_buffer *buffers, *kept_buffers; /* newest first; the second list is the first's tail */
    device_event last_event;
    arena memory; /* the session itself is allocated from this */
    /* These hold the buffers that are not kept and the commands, until the end of the call. */
    arena buffer_memory, command_memory;
    int64_t total_bytes, free_bytes, largest_buffer;
    /* The most terms that one launch should compute. Short launches keep cancellation responsive,
     * and avoid a display driver's watchdog. */
    int64_t launch_terms;
    bool is_gpu;
    session_settings settings;
    void *cached_state; /* an operation's state, in `memory`, for the next call (session_cache.h) */
    /* While it is idle in a cache: that cache, and the next older idle session. */
    _Atomic(struct device_session *) *cache;
    struct device_session *older;
    device_counts counts;
} device_session;

/* Identifies a physical GPU, so that two APIs' devices can be matched. Each field is all zero if
 * the driver does not report it. */
typedef struct gpu_identity {
    uint8_t uuid[16];
    uint32_t pci_address[4]; /* domain, bus, device, function */
} gpu_identity;

/* A device as one driver API reports it. Each API's own device struct starts with this one. */
typedef struct offload_device {
    accel_device info;
    bool is_gpu, is_integrated;
    gpu_identity identity;
    int64_t largest_buffer, local_bytes, largest_group;
    const runtime_ops *ops;
    program_holder *holders; /* one for each float64_kind */
} offload_device;

/* Fixed storage for a device's strings; longer ones are truncated. Devices are listed only once, so
 * listing must not allocate: a failed allocation would hide them for the rest of the process. */
typedef struct device_texts {
    char filter_string[32], name[512], vendor[256], driver[256], unusable[192];
    char environment[FLOAT64_KINDS][1536]; /* for program_key */
} device_texts;

#define FORMAT_INTO(array, ...) ((void)snprintf(array, sizeof(array), __VA_ARGS__), (array))

/* A driver API's devices. The list lives as long as the process. */
enum {
    MAX_DEVICES = 128
};
typedef struct device_list {
    const offload_device *devices[MAX_DEVICES];
    int count;
    const char *problem; /* why none is a usable GPU, or null */
} device_list;

/* The OpenCL C source of all kernels. */
extern const char device_program[];

/* Opens a session, and stores it in the job. Call device_close() afterwards, even on failure. */
accel_status device_open(job *j, const offload_device *device, session_settings settings);
/* Ends a call whose commands are complete: frees the buffers that are not kept, and leaves the
 * queues for the next call on the device. */
void device_suspend(device_session *s);
/* Begins another call in the job's session, which was suspended. */
accel_status device_resume(job *j);
/* Closes a session, which may be null. Commands that the driver does not yet have are dropped.
 * After ACCEL_DEVICE_FAILURE the device may have been reset, so the next session gets a new context
 * and program. */
void device_close(device_session *s, accel_status outcome);
/* Logs the call's counts. `seconds` is its whole time. */
void device_log_counts(const job *j, double seconds);

/* The terms that one float64 operation counts as (kernels/float64.cl). Most cards that have float64
 * run it at 1/32 or 1/64 of float32's rate. */
static inline int64_t f64_cost(const job *j)
{
    return j->session->program->holder->kind == FLOAT64_EMULATED ? 128
           : j->session->device->is_gpu                          ? 32
                                                                 : 4;
}

/* The memory that an operation may plan to fill. A quarter of what is free is left for the driver,
 * the display and small buffers. */
static inline int64_t device_usable_bytes(const job *j)
{
    return j->session->free_bytes / 4 * 3;
}

/* `purpose` is a plural noun for error messages. */
accel_status device_allocate(job *j, const char *purpose, int64_t bytes, device_buffer **buffer);
/* Keeps the buffers allocated so far for the session's later calls (session_cache.h). */
void device_keep_buffers(job *j);
/* Releases the buffers that are not kept, after waiting for any commands. */
accel_status device_release_buffers(job *j);

/* Enqueues a copy to the device. `from` may be changed as soon as this returns. */
accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes);
/* The same without the host's own copy: device_stage() gives up to device_staging_bytes() of pinned
 * memory, the caller fills it, and the next command must be its device_send(). */
int64_t device_staging_bytes(const job *j);
accel_status device_stage(job *j, int64_t bytes, void **staged);
accel_status device_send(job *j, device_buffer *to, int64_t offset, int64_t bytes);
/* As memcpy(), into staged memory, from any thread. */
void copy_to_staging(void *staged, const void *from, int64_t bytes);
/* Enqueues a copy from the device. The bytes are in `to` once the host has waited for this command
 * or a later one. Until then any device_*() call may write them, so `to` must stay valid, unless
 * the caller returns an error and enqueues nothing more. */
accel_status device_fetch(job *j, device_buffer *from, int64_t offset, void *to, int64_t bytes);
/* Fetches the start of a buffer, and waits. */
accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes);
/* Sets every 32-bit word in a range. `offset` and `bytes` are multiples of 4. */
accel_status device_fill(job *j, device_buffer *to, int64_t offset, int64_t bytes, uint32_t word);
accel_status device_launch(job *j, const kernel_launch *launch);
accel_status device_multiply(job *j, const matrix_product *product);

/* Returns the event of the command last enqueued. */
device_event device_last_event(const job *j);
/* Blocks until that command and all before it are complete, and reports any that failed. It returns
 * early if the job is cancelled. Unless the host has already waited for the event, this counts as a
 * *wait* in the log, however fast the device was. */
accel_status device_wait(job *j, device_event event);

static inline accel_status device_finish(job *j)
{
    return device_wait(j, device_last_event(j));
}

#endif
