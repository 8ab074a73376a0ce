/* The runtime interface over Level Zero. */
#ifndef ACCEL_LEVEL_ZERO_SESSION_H
#define ACCEL_LEVEL_ZERO_SESSION_H

#include "libaccel/level_zero/api.h"
#include "libaccel/opencl/runtime/runtime.h"

#define LEVEL_ZERO_BUILD_OPTIONS ""

typedef struct level_zero_device {
    offload_device base;
    ze_driver_handle_t driver;
    ze_device_handle_t handle;
    uint32_t queue_groups[QUEUE_KINDS]; /* the ordinal that each queue uses */
    int64_t max_groups;                 /* in a launch */
    program_holder holders[FLOAT64_KINDS];
    device_texts texts;
} level_zero_device;

extern const runtime_ops level_zero_runtime;
extern const program_ops level_zero_program;

/* All kernels, as one SPIR-V 1.0 module for each float64_kind, in that order. */
extern const uint8_t device_spirv[];
extern const size_t device_spirv_bytes;

#endif
