/* What the device operations need from a driver API: buffers, copies and kernel launches. */
#ifndef ACCEL_OPENCL_RUNTIME_RUNTIME_H
#define ACCEL_OPENCL_RUNTIME_RUNTIME_H

#include "libaccel/core/job.h"
#include "libaccel/opencl/runtime/program.h"

#include <stdio.h>

/* Every kernel runs in one-dimensional groups of this many work-items. */
enum {
    GROUP_SIZE = 64,
    /* A term of a Minkowski distance costs about this many plain ones. */
    POWER_COST = 32
};

/* A buffer lasts until its session closes. */
typedef struct device_buffer {
    void *handle;
    struct device_buffer *next;
} device_buffer;

/* A kernel holds its arguments, so each session has its own. */
typedef struct device_kernel {
    void *handle;
    const char *name;
    /* As the driver compiled it: what a group uses, and the most work-items that it may have. */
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

/* How wide Euclidean distances are computed. */
typedef enum product_route {
    ROUTE_AUTO,
    ROUTE_TILE,
    ROUTE_CLBLAST
} product_route;

/* What the environment asks of a session. */
typedef struct session_settings {
    int64_t max_buffer, max_memory; /* 0 where not set */
    bool gpu_kernels;               /* on a CPU device too */
    product_route route;
} session_settings;

/* Each acts on the job's session, from the job's own thread, and has finished when it returns.
 * No size or count is zero. A handle that is set gets released, even after a failure. */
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
    /* Undoes as much as `start` did. */
    void (*stop)(job *j);
} runtime_ops;

/* One computation's use of a device. */
typedef struct device_session {
    const runtime_ops *ops;
    const struct offload_device *device;
    built_program *program;
    device_buffer *buffers;
    device_kernel *kernels;
    arena memory; /* it holds the session itself */
    int64_t free_bytes, largest_buffer;
    /* The most terms for one launch: few enough for cancelling and for display watchdogs. */
    int64_t launch_terms;
    bool is_gpu;
    session_settings settings;
    void *kept; /* what an operation left in `memory` for the next call (parking.h) */
    double compile_seconds, copy_seconds, kernel_seconds;
    int64_t bytes_sent, bytes_fetched, launches;
} device_session;

/* What tells that two APIs see one card. Each part is all zero if the driver does not give it. */
typedef struct gpu_identity {
    uint8_t uuid[16];
    uint32_t pci_address[4]; /* domain, bus, device, function */
} gpu_identity;

typedef struct offload_device {
    accel_device info;
    bool is_gpu, is_integrated;
    gpu_identity identity;
    int64_t largest_buffer, local_bytes, largest_group;
    const runtime_ops *ops;
    program_holder *holder;
} offload_device;

/* Devices are listed once, so listing them allocates nothing: a shortage of memory at that moment
 * would hide them for good. Longer texts than these are cut. */
typedef struct device_texts {
    char filter_string[32], name[512], vendor[256], driver[256], unusable[192];
    char environment[1536]; /* of the program's key */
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

/* Sets the job's session, which must then be closed, even after a failure. */
accel_status device_open(job *j, const offload_device *device);
/* After ACCEL_DEVICE_FAILURE the device may have been reset, so the next session starts afresh. */
void device_close(job *j, accel_status outcome);

/* The session's operations, with their limits checked and their time counted. */
accel_status device_allocate(job *j, const char *purpose, int64_t bytes, device_buffer **buffer);
accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes);
accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes);
accel_status device_launch(job *j, const kernel_launch *launch);
accel_status device_multiply(job *j, const matrix_product *product);

#endif
