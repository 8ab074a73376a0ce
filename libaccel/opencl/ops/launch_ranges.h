/* Divides a kernel's rows among launches that are each within the session's `launch_terms`. */
#ifndef ACCEL_OPENCL_OPS_LAUNCH_RANGES_H
#define ACCEL_OPENCL_OPS_LAUNCH_RANGES_H

#include "libaccel/opencl/runtime/runtime.h"

/* A kernel over `count` rows or list entries. Its last two parameters are a range of them. */
typedef struct range_kernel {
    const char *name;
    int64_t count;
    int64_t per_group, terms_each;
    int group_size;     /* 0 for GROUP_SIZE */
    int64_t max_groups; /* 0 for no limit; otherwise the kernel strides over its range */
    int64_t first;      /* the index of the first item */
    /* How many work-groups share the columns of each `per_group` items; 0 for one. */
    int64_t column_groups;
} range_kernel;

/* Each launch but the last takes a multiple of `per_group` items. */
accel_status launch_ranges(job *j, const range_kernel *kernel, const kernel_argument *arguments,
                           int argument_count);
#define LAUNCH_RANGES(j, arguments, ...)                      \
    launch_ranges(j, &(range_kernel){__VA_ARGS__}, arguments, \
                  sizeof(arguments) / sizeof *(arguments))

#endif
