/* The checks run from cheapest to dearest: estimate from the call's shape, time a sample on the
 * CPU, open the drivers, and compile the kernels and calibrate. A call takes a step only if its
 * time on the CPU could repay that step. */
#include "dispatch/automatic.h"

#include "dispatch/calibration.h"
#include "dispatch/device_files.h"
#include "dispatch/device_registry.h"
#include "libaccel/opencl/runtime/loader.h"

#include <math.h>
#include <stdatomic.h>

#define NO_GPU "no GPU found"
#define NOT_CALIBRATED "not a kind of call that is timed on a GPU"
#define TOO_LITTLE "too little work for a GPU"

/* Start-up cannot be measured without paying for it. These are its usual times. */
#define DRIVER_SECONDS 0.3   /* listing the devices */
#define LOAD_SECONDS 0.3     /* a context, and the kernels from the cache */
#define COMPILE_SECONDS 10.0 /* the same from source */
#define CALIBRATION_SECONDS 0.5

/* A GPU must look this much faster, since the estimates are rough. */
#define MIN_GAIN 1.5
/* Input larger than this fraction of a device's memory would be streamed. */
#define RESIDENT_SHARE 0.7
/* A GPU takes about this long to do nothing, so a shorter call is not looked at. */
#define MIN_CHECKED_SECONDS 1e-4
/* Shorter calls than this never start a GPU, however many they are. */
#define MIN_CREDITED_SECONDS 0.25

static _Atomic bool drivers_are_open;
/* The CPU time of earlier calls that were each too short to repay start-up. Together they can. */
static _Atomic int64_t credited_microseconds;

typedef struct {
    accel_context *context;
    const algorithm *algorithm;
    const table *X;
    const void *arguments;
    call_cost cost;
    const offload_device *gpu;
    bool is_calibrated;
    calibration speeds;
    bool awaits_start_up; /* only start-up keeps the call on the CPU */
} choice;

static double cpu_seconds(const choice *c)
{
    const call_speed speed = c->is_calibrated
                                 ? c->speeds.cpu
                                 : uncalibrated_cpu_speed(c->cost.kind, c->context->job.threads);
    return c->cost.sampled_seconds > 0 ? c->cost.sampled_seconds
                                       : call_seconds(c->cost.size, speed);
}

/* It is 0 until the GPU has been calibrated. */
static double gpu_seconds(const choice *c)
{
    call_size size = c->cost.size;
    if (!c->algorithm->cache || !*c->algorithm->cache)
        size.amounts[VALUES] += c->cost.setup_values;
    return c->is_calibrated ? call_seconds(size, c->speeds.gpu) : 0;
}

/* Until the GPU is known, this assumes that its kernels and calibration are cached. */
static double start_up_seconds(const choice *c)
{
    if (!c->gpu)
        return DRIVER_SECONDS + LOAD_SECONDS;
    const double opening = c->is_calibrated ? LOAD_SECONDS : COMPILE_SECONDS;
    return (program_is_ready(c->gpu) ? 0 : opening) + (c->is_calibrated ? 0 : CALIBRATION_SECONDS);
}

/* Each of these returns why the call stays on the CPU, or null. */

static const char *compare_times(choice *c)
{
    const double cpu = cpu_seconds(c), gpu = gpu_seconds(c), start_up = start_up_seconds(c);
    job_log(&c->context->job, ACCEL_LOG_DEBUG,
            "auto: by %s, the CPU takes %.3g s; a GPU takes %s%.3g s, after %.3g s of start-up",
            c->cost.sampled_seconds > 0 ? "a sample" : "the call's shape", cpu,
            c->is_calibrated ? "" : "at least ", gpu, start_up);
    if (cpu <= MIN_GAIN * gpu) {
        const bool is_slow = c->is_calibrated && c->speeds.cpu.seconds[TERMS] <=
                                                     MIN_GAIN * c->speeds.gpu.seconds[TERMS];
        return is_slow ? "the GPU is too slow" : TOO_LITTLE;
    }
    const double credit = cpu < MIN_CREDITED_SECONDS ? 0 : 1e-6 * (double)credited_microseconds;
    c->awaits_start_up = cpu + credit <= MIN_GAIN * (gpu + start_up);
    return c->awaits_start_up ? TOO_LITTLE : NULL;
}

static const char *check_calibration(choice *c)
{
    if (c->is_calibrated && !c->speeds.results_agree)
        return "the GPU's results differed from the CPU's";
    return compare_times(c);
}

static const char *check_gpu(choice *c)
{
    const job *j = &c->context->job;
    if (drivers_are_inherited())
        return FORKED_PROBLEM;
    const offload_device *gpu = c->gpu = registry_discrete_gpu(c->context->shard.gpu_index);
    drivers_are_open = true;
    if (!gpu) {
        char problems[MESSAGE_BYTES];
        registry_explain(NULL, problems, sizeof problems);
        if (*problems)
            job_log(j, ACCEL_LOG_DEBUG, "auto: %s", problems);
        return registry_gpu(0) ? "the GPU is integrated" : NO_GPU;
    }
    job_log(j, ACCEL_LOG_DEBUG, "auto: the GPU would be %s", gpu->info.filter_string);
    const int64_t cap = c->context->device_settings.max_memory, own = (int64_t)gpu->info.memory;
    if (c->cost.resident_bytes > RESIDENT_SHARE * (double)(cap ? min(cap, own) : own))
        return "too large for the GPU's memory";
    c->is_calibrated = calibration_find(c->context, gpu, c->cost.kind, &c->speeds);
    return check_calibration(c);
}

static bool estimate(choice *c, double sample_limit)
{
    return c->algorithm->estimate(&c->context->job, c->X, c->arguments, sample_limit, &c->cost);
}

static const char *check_before_calibration(choice *c)
{
    if (!has_gpu_device_file()) {
        job_log(&c->context->job, ACCEL_LOG_DEBUG,
                "auto: /dev has no GPU's device file, so no driver was opened");
        return NO_GPU;
    }
    if (!c->algorithm->has_device_step)
        return "no device step";
    if (table_is_sparse(c->X))
        return "sparse input";
    if (!c->algorithm->estimate || !estimate(c, 0))
        return NOT_CALIBRATED;
    if (cpu_seconds(c) < MIN_CHECKED_SECONDS)
        return TOO_LITTLE;
    /* Once the drivers are open, checking the GPU is cheaper than timing a sample. */
    const bool is_open = drivers_are_open || any_gpu_is_ready() || drivers_are_inherited();
    const char *reason = is_open ? check_gpu(c) : compare_times(c);
    if (reason)
        return reason;
    /* Once the sample shows that the GPU is well ahead, the rest of it would only cost time. */
    const double decisive = 2 * MIN_GAIN * (gpu_seconds(c) + start_up_seconds(c));
    if (!estimate(c, c->is_calibrated ? decisive : INFINITY))
        return NOT_CALIBRATED;
    reason = compare_times(c);
    return reason || c->gpu ? reason : check_gpu(c);
}

static void log_speed(const job *j, const char *kind, const char *device, call_speed speed)
{
    job_log(j, ACCEL_LOG_DEBUG, "auto: %s on %s takes %.3g s a step, %.3g a value and %.3g a term",
            kind, device, speed.seconds[STEPS], speed.seconds[VALUES], speed.seconds[TERMS]);
}

accel_status choose_automatically(accel_context *c, const algorithm *a, const table *X,
                                  const void *arguments, const offload_device **gpu)
{
    choice made = {.context = c, .algorithm = a, .X = X, .arguments = arguments};
    const char *reason = check_before_calibration(&made);
    TRY(job_check_cancel(&c->job));
    if (!reason && made.gpu && !made.is_calibrated) {
        *gpu = made.gpu;
        TRY(calibrate(c, made.gpu, made.cost.kind, &made.speeds, &reason));
        made.is_calibrated = !reason;
        credited_microseconds = 0;
        if (made.is_calibrated) {
            log_speed(&c->job, made.cost.kind->name, "cpu", made.speeds.cpu);
            log_speed(&c->job, made.cost.kind->name, made.gpu->info.filter_string, made.speeds.gpu);
            reason = check_calibration(&made);
        }
    }
    *gpu = reason ? NULL : made.gpu;
    c->run.reason = reason ? reason : "enough work for a GPU";
    c->awaits_start_up = made.awaits_start_up;
    return ACCEL_OK;
}

void credit_start_up(double seconds)
{
    if (seconds >= MIN_CREDITED_SECONDS)
        credited_microseconds += (int64_t)(1e6 * seconds);
}
