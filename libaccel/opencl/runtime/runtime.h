/* The device runtime: buffers, copies and kernel launches, independent of the driver API. The
 * operations in opencl/ops/ call the device_*() functions. OpenCL and Level Zero each implement
 * `runtime_ops`. */
#ifndef ACCEL_OPENCL_RUNTIME_RUNTIME_H
#define ACCEL_OPENCL_RUNTIME_RUNTIME_H

#include "libaccel/core/job.h"
#include "libaccel/opencl/runtime/program.h"

#include <stdio.h>

enum {
    /* Every kernel runs in one-dimensional groups of this many work-items. */
    GROUP_SIZE = 64,
    /* A *term* is one column's contribution to one distance. A Minkowski term, with its pow(),
     * costs about as much as this many others. */
    POWER_COST = 32
};

/* A buffer lasts until its session closes. */
typedef struct device_buffer {
    void *handle;
    struct device_buffer *next;
} device_buffer;

/* A kernel object stores its arguments, so sessions cannot share one. */
typedef struct device_kernel {
    void *handle;
    const char *name;
    /* As compiled: the local memory that a work-group uses, and the maximum work-group size. */
    int64_t local_bytes, largest_group;
    struct device_kernel *next;
} device_kernel;

/* A buffer if `buffer` is set, else a 32-bit scalar. */
typedef struct kernel_argument {
    device_buffer *buffer;
    union {
        int32_t integer;
        float real;
    };
} kernel_argument;

typedef struct kernel_launch {
    const char *name;
    int64_t groups;
    const kernel_argument *arguments;
    int argument_count;
} kernel_launch;

/* out[l][r] = the sum over d of left[d][l] x right[d][r]. */
typedef struct matrix_product {
    device_buffer *left, *right, *out;
    int64_t left_count, right_count, depth;
} matrix_product;

/* How Euclidean distances between wide rows are computed: by our tile kernel, by CLBlast's matrix
 * product, or by whichever is faster. */
typedef enum product_route {
    ROUTE_AUTO,
    ROUTE_TILE,
    ROUTE_CLBLAST
} product_route;

/* The settings from the ACCEL_DEVICE_* environment variables. */
typedef struct session_settings {
    int64_t max_buffer, max_memory; /* 0 where not set */
    bool gpu_kernels;               /* use the GPU versions of the kernels on a CPU device too */
    product_route route;
} session_settings;

/* What a driver API implements. Each function acts on the job's session, is called on the job's own
 * thread, and blocks until it has finished. No size or count is zero. The runtime releases every
 * handle that a function sets, even if the function then fails. */
typedef struct runtime_ops {
    size_t session_bytes; /* of the API's own struct, which starts with a device_session */
    accel_status (*start)(job *j);
    accel_status (*allocate)(job *j, int64_t bytes, device_buffer *buffer);
    accel_status (*write)(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes);
    accel_status (*read)(job *j, device_buffer *from, void *to, int64_t bytes);
    accel_status (*create_kernel)(job *j, device_kernel *kernel);
    accel_status (*launch)(job *j, const device_kernel *kernel, const kernel_launch *launch);
    /* Loads the matrix library. Returns null, or why `multiply` cannot be used. */
    const char *(*load_multiply)(void);
    accel_status (*multiply)(job *j, const matrix_product *product);
    void (*release_buffer)(job *j, device_buffer *buffer);
    void (*release_kernel)(device_kernel *kernel);
    /* Releases whatever `start` created, even if it failed part-way. */
    void (*stop)(job *j);
} runtime_ops;

/* A session: one computation's queue, buffers and kernels on a device. */
typedef struct device_session {
    const runtime_ops *ops;
    const struct offload_device *device;
    built_program *program;
    device_buffer *buffers;
    device_kernel *kernels;
    arena memory; /* the session itself is allocated from this */
    int64_t free_bytes, largest_buffer;
    /* The most terms that one launch should compute. Short launches keep cancellation responsive,
     * and avoid a display driver's watchdog. */
    int64_t launch_terms;
    bool is_gpu;
    session_settings settings;
    void *cached_state; /* an operation's state, in `memory`, for the next call (session_cache.h) */
    double compile_seconds, copy_seconds, kernel_seconds;
    int64_t bytes_sent, bytes_fetched, launches;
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
    program_holder *holder;
} offload_device;

/* Fixed storage for a device's strings; longer ones are truncated. Devices are listed only once, so
 * listing must not allocate: a failed allocation would hide them for the rest of the process. */
typedef struct device_texts {
    char filter_string[32], name[512], vendor[256], driver[256], unusable[192];
    char environment[1536]; /* for program_key */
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
accel_status device_open(job *j, const offload_device *device);
/* Closes the job's session. After ACCEL_DEVICE_FAILURE the device may have been reset, so the next
 * session gets a new context and program. */
void device_close(job *j, accel_status outcome);

/* These call the session's `runtime_ops`, check the device's limits, and record the time taken.
 * `purpose` is a plural noun for error messages. */
accel_status device_allocate(job *j, const char *purpose, int64_t bytes, device_buffer **buffer);
accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes);
accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes);
accel_status device_launch(job *j, const kernel_launch *launch);
accel_status device_multiply(job *j, const matrix_product *product);

#endif
