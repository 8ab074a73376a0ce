/* Measures how fast one kind of call runs on a GPU and on the CPU, for the "auto" target. It times
 * the whole algorithm on made-up data. The result is kept for the process and in the program
 * cache's folder, for each device, driver, processor, number of threads and device settings. */
#ifndef ACCEL_DISPATCH_CALIBRATION_H
#define ACCEL_DISPATCH_CALIBRATION_H

#include "dispatch/context.h"
#include "dispatch/costs.h"

typedef struct timed_call {
    call_size size;
    double seconds;
    uint32_t digest; /* a checksum of its results */
} timed_call;

typedef struct call_kind {
    const char *name;
    /* About a term's time on one CPU thread. It only decides whether a call repays calibrating. */
    double term_seconds;
    int64_t columns, max_rows;
    /* Solves a problem on uniform float32 rows, and sets its size and digest. The last computation
     * on the context is the one timed. If `is_light`, it does as little as it can with the rows. */
    accel_status (*run)(accel_context *c, arena *memory, const accel_matrix *X, bool is_light,
                        timed_call *call);
} call_kind;

typedef struct calibration {
    call_speed cpu, gpu;
    bool results_agree;
} calibration;

call_speed uncalibrated_cpu_speed(const call_kind *kind, int threads);

/* Returns whether there is a recorded calibration, with the context's threads. Opens no device. */
bool calibration_find(const accel_context *c, const offload_device *gpu, const call_kind *kind,
                      calibration *found);

/* Opens the GPU, calibrates and records the result. That takes about half a second after compiling.
 * Sets `obstacle` to null, or to why it could not. A failure is not recorded, so the next
 * call tries again. */
accel_status calibrate(accel_context *c, const offload_device *gpu, const call_kind *kind,
                       calibration *found, const char **obstacle);

#endif
