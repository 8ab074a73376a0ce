/* The checks run from cheapest to dearest: estimate from the call's shape, time a sample on the
 * CPU, open the drivers, and compile the kernels and time the GPU. A call goes on to the next check
 * only while a GPU could still be faster. */
#include "dispatch/automatic.h"

#include "dispatch/calibration.h"
#include "dispatch/device_files.h"
#include "dispatch/device_registry.h"
#include "libaccel/opencl/runtime/loader.h"

#define NO_GPU "no GPU found"
#define NO_COST_MODEL "not a kind of call that has been faster on a GPU"
#define TOO_LITTLE "too little work for a GPU"

/* Input larger than this fraction of a device's memory would be streamed. */
#define RESIDENT_SHARE 0.7

typedef struct {
    accel_context *context;
    const algorithm *algorithm;
    const table *X;
    const void *arguments;
    call_cost cost;
    const offload_device *gpu;
} choice;

static bool gpu_would_win(const choice *c, const char *basis, device_speed speed, bool ready)
{
    job_log(&c->context->job, ACCEL_LOG_DEBUG, "auto: by %s, the CPU takes %.3g s and a GPU %.3g s",
            basis, c->cost.cpu_seconds, gpu_seconds(&c->cost, speed, ready));
    return gpu_is_faster(&c->cost, speed, ready);
}

/* Each of these returns why the call stays on the CPU, or null. */

static const char *check_call(choice *c, bool sampled)
{
    if (!c->algorithm->estimate(&c->context->job, c->X, c->arguments, sampled, &c->cost))
        return NO_COST_MODEL;
    const char *basis = sampled ? "a sample" : "the call's shape";
    return gpu_would_win(c, basis, reference_speed, any_gpu_is_ready()) ? NULL : TOO_LITTLE;
}

static const char *check_speed(const choice *c, device_speed speed, bool ready)
{
    return gpu_would_win(c, "the GPU's own speed", speed, ready) ? NULL : "the GPU is too slow";
}

static const char *check_gpu(choice *c)
{
    const job *j = &c->context->job;
    if (drivers_are_inherited())
        return FORKED_PROBLEM;
    const offload_device *gpu = c->gpu = registry_discrete_gpu(c->context->shard.gpu_index);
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
    const bool ready = program_is_ready(gpu);
    if (!gpu_is_faster(&c->cost, reference_speed, ready))
        return TOO_LITTLE;
    device_speed speed;
    return calibration_find(gpu, &speed) ? check_speed(c, speed, ready) : NULL;
}

static const char *check_before_calibration(choice *c)
{
    static _Atomic bool drivers_were_opened;
    if (!has_gpu_device_file()) {
        job_log(&c->context->job, ACCEL_LOG_DEBUG,
                "auto: /dev has no GPU's device file, so no driver was opened");
        return NO_GPU;
    }
    if (!c->algorithm->has_device_step)
        return "no device step";
    if (table_is_sparse(c->X))
        return "sparse input";
    if (!c->algorithm->estimate)
        return NO_COST_MODEL;
    const char *reason = check_call(c, false);
    /* Once the drivers are open, checking the GPU is cheaper than timing a sample. */
    if (!reason && (drivers_were_opened || drivers_are_inherited()))
        reason = check_gpu(c);
    if (!reason)
        reason = check_call(c, true);
    if (reason)
        return reason;
    drivers_were_opened = true;
    return check_gpu(c);
}

accel_status choose_automatically(accel_context *c, const algorithm *a, const table *X,
                                  const void *arguments, const offload_device **gpu)
{
    choice made = {.context = c, .algorithm = a, .X = X, .arguments = arguments};
    c->run.reason = check_before_calibration(&made);
    TRY(job_check_cancel(&c->job));
    if (c->run.reason || !made.gpu)
        return ACCEL_OK;

    *gpu = made.gpu;
    device_speed speed;
    TRY(calibrate(&c->job, *gpu, &speed));
    job_log(&c->job, ACCEL_LOG_DEBUG, "auto: %s computes %.3g terms and copies %.3g bytes a second",
            (*gpu)->info.filter_string, speed.terms_per_second, speed.bytes_per_second);
    c->run.reason = check_speed(&made, speed, program_is_ready(*gpu));
    if (c->run.reason)
        *gpu = NULL;
    else
        c->run.reason = "enough work for a GPU";
    return ACCEL_OK;
}
