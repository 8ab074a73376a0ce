/* What the device operations need from a driver API: buffers, copies and kernel launches. */
#ifndef ACCEL_RUNTIME_H
#define ACCEL_RUNTIME_H

#include "libaccel/job.h"

/* Every kernel runs in one-dimensional groups of this many work-items. */
enum {
    GROUP_SIZE = 64,
    /* A term of a Minkowski distance costs about this many plain ones. */
    POWER_COST = 32
};

/* A buffer lasts until its session closes. */
typedef struct device_buffer device_buffer;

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
    ROUTE_FASTER,
    ROUTE_TILE,
    ROUTE_CLBLAST
} product_route;

/* Each acts on the job's session, from the job's own thread, and has finished when it returns. */
typedef struct runtime_ops {
    accel_status (*allocate)(job *j, int64_t bytes, device_buffer **buffer);
    accel_status (*write)(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes);
    accel_status (*read)(job *j, device_buffer *from, void *to, int64_t bytes);
    accel_status (*launch)(job *j, const kernel_launch *launch);
    /* Loads the matrix library. Returns null, or why `multiply` cannot be used. */
    const char *(*load_multiply)(void);
    accel_status (*multiply)(job *j, const matrix_product *product);
    void (*close)(struct device_session *session);
} runtime_ops;

/* One computation's use of a device. */
typedef struct device_session {
    const runtime_ops *ops;
    int64_t free_bytes, largest_buffer;
    /* The most terms for one launch: few enough for cancelling and for display watchdogs. */
    int64_t launch_terms;
    bool is_gpu;
    product_route route;
    double compile_seconds, copy_seconds, kernel_seconds;
    int64_t bytes_sent, bytes_fetched, launches;
} device_session;

typedef struct offload_device {
    accel_device info;
    bool is_gpu;
    /* Sets the job's session. The caller closes it if it is set, even after a failure. */
    accel_status (*open)(job *j, const struct offload_device *device);
} offload_device;

/* A driver API's devices. The list lives as long as the process. */
typedef struct device_list {
    const offload_device **devices;
    int count;
    const char *problem; /* why there are none, or null */
} device_list;

/* The OpenCL C source of all kernels. */
extern const char device_program[];

/* The session's operations, with their limits checked and their time counted. */
accel_status device_allocate(job *j, const char *purpose, int64_t bytes, device_buffer **buffer);
accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes);
accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes);
accel_status device_launch(job *j, const kernel_launch *launch);
accel_status device_multiply(job *j, const matrix_product *product);

#endif
