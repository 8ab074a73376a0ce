#include "libaccel/opencl/runtime/program.h"

#include "libaccel/opencl/runtime/queues.h"

static _Atomic int ready_gpus;

bool any_gpu_is_ready(void)
{
    return ready_gpus > 0;
}

bool program_is_ready(const offload_device *device)
{
    return device->holders[FLOAT64_NATIVE].current || device->holders[FLOAT64_EMULATED].current;
}

static void destroy(const program_holder *holder, built_program *p)
{
    queues_destroy(p->spare_queues);
    holder->ops->destroy(p);
    arena_release(&p->memory);
}

/* Only GPUs use the cache. A CPU driver compiles each kernel when it is first launched, and keeps
 * it; asked for a binary, PoCL would spend half a minute on all of them. */
static accel_status build(job *j, const offload_device *device, built_program *p, arena *scratch,
                          const char **origin)
{
    const program_holder *holder = p->holder;
    const byte_span none = {0};
    TRY(holder->ops->create_context(j, device, p));
    const byte_span cached = device->is_gpu ? program_cache_load(&holder->key, scratch) : none;
    *origin = "loaded from the cache";
    if (cached.count && holder->ops->build(j, device, cached, p) == ACCEL_OK)
        return ACCEL_OK;
    j->error[0] = '\0';
    p->rejected = false;
    TRY(holder->ops->build(j, device, none, p));
    const bool stored =
        device->is_gpu && program_cache_store(&holder->key, holder->ops->export_binary(p, scratch));
    *origin = stored ? "compiled and cached" : "compiled, and not cached";
    return ACCEL_OK;
}

static accel_status build_and_hold(job *j, const offload_device *device, program_holder *holder,
                                   const char **origin)
{
    if (*holder->build_error)
        return job_fail(j, ACCEL_DEVICE_FAILURE, "%s", holder->build_error);
    arena memory = {0}, scratch = {0};
    built_program *p = arena_alloc(&memory, 1, sizeof *p);
    TRY(job_check_memory(j, &memory));
    *p = (built_program){.holder = holder, .memory = memory};
    const accel_status status = build(j, device, p, &scratch, origin);
    arena_release(&scratch);
    if (status != ACCEL_OK) {
        if (p->rejected)
            (void)FORMAT_INTO(holder->build_error, "%s", j->error);
        destroy(holder, p);
        return status;
    }
    holder->current = p;
    ready_gpus += device->is_gpu;
    return ACCEL_OK;
}

accel_status program_acquire(job *j, const offload_device *device, float64_kind kind,
                             built_program **program)
{
    program_holder *holder = &device->holders[kind];
    const char *origin = NULL;
    pthread_mutex_lock(&holder->lock);
    const accel_status status =
        holder->current ? ACCEL_OK : build_and_hold(j, device, holder, &origin);
    *program = holder->current;
    if (*program)
        (*program)->sessions++;
    pthread_mutex_unlock(&holder->lock);
    if (status == ACCEL_OK && origin)
        job_log(j, ACCEL_LOG_DEBUG, "%s: the kernels were %s, with %s float64",
                device->info.filter_string, origin, kind == FLOAT64_NATIVE ? "native" : "emulated");
    return status;
}

void program_release(const offload_device *device, built_program *program, bool device_failed)
{
    program_holder *holder = program->holder;
    pthread_mutex_lock(&holder->lock);
    if (device_failed && holder->current == program) {
        holder->current = NULL;
        ready_gpus -= device->is_gpu;
    }
    if (--program->sessions == 0 && holder->current != program)
        destroy(holder, program);
    pthread_mutex_unlock(&holder->lock);
}
