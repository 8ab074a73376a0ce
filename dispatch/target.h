/* Target strings: their spelling, and the devices that they name. */
#ifndef ACCEL_DISPATCH_TARGET_H
#define ACCEL_DISPATCH_TARGET_H

#include "libaccel/opencl/runtime/runtime.h"

typedef enum target_kind {
    TARGET_AUTO,
    TARGET_CPU,
    TARGET_GPU,   /* the GPU at `index`, by any backend */
    TARGET_DEVICE /* the device whose filter string is `text` */
} target_kind;

typedef struct target {
    target_kind kind;
    int index;
    char text[32];
} target;

#define TARGET_FORMS "auto, cpu, gpu, gpu:N, opencl:gpu:N, opencl:cpu:N or level_zero:gpu:N"

/* Leaves `out` as it was if the text is malformed. */
bool target_parse(const char *text, target *out);

/* Finds the device for a TARGET_GPU or TARGET_DEVICE, opening the drivers. Plain "gpu" uses
 * `gpu_index`. If there is no such device, the error lists those that exist. An unusable device is
 * an error too, but `device` is set. */
accel_status target_find(job *j, const target *wanted, int gpu_index,
                         const offload_device **device);

/* Parses a whole number of at most 18 digits, with no sign or spaces. Returns -1 for anything
 * else. */
int64_t parse_count(const char *text);

#endif
