/* Sessions and their buffers. */
#include "libaccel/opencl/runtime/runtime.h"

#include "libaccel/opencl/runtime/float64_check.h"
#include "libaccel/opencl/runtime/loader.h"
#include "libaccel/opencl/runtime/queues.h"
#include "libaccel/opencl/runtime/session_cache.h"

#include <inttypes.h>

enum {
    CHECKED_OPERANDS = 1024
};

/* About a tenth of a second on a slow device of each kind. */
static int64_t max_terms_per_launch(const offload_device *device)
{
    return (int64_t)1 << (!device->is_gpu ? 28 : device->is_integrated ? 32 : 35);
}

static int64_t limited(int64_t bytes, int64_t setting)
{
    return setting ? min(bytes, setting) : bytes;
}

static accel_status open_session(job *j, const offload_device *device, session_settings settings,
                                 float64_kind kind)
{
    TRY(check_process(j));
    arena memory = {0};
    device_session *s = arena_alloc(&memory, 1, sizeof *s);
    TRY(job_check_memory(j, &memory));
    const int64_t bytes = limited((int64_t)device->info.memory, settings.max_memory);
    *s = (device_session){.ops = device->ops,
                          .device = device,
                          .memory = memory,
                          .total_bytes = bytes,
                          .free_bytes = bytes,
                          .largest_buffer = limited(device->largest_buffer, settings.max_buffer),
                          .launch_terms = max_terms_per_launch(device),
                          .is_gpu = device->is_gpu || settings.gpu_kernels,
                          .settings = settings};
    j->session = s;
    TRY(program_acquire(j, device, kind, &s->program));
    TRY(check_process(j));
    return queues_acquire(j);
}

/* Only a profiled call has any. */
static void log_kernel_times(const job *j)
{
    const device_session *s = j->session;
    for (const device_kernel *k = s->queues->kernels; k; k = k->next)
        if (k->launches)
            job_log(j, ACCEL_LOG_DEBUG, "%s: kernel %s took %.3f ms in %" PRId64 " runs",
                    s->device->info.filter_string, k->name, 1e3 * k->seconds, k->launches);
}

/* OpenCL requires exact float64, but a driver may be set to flush subnormals or to divide
 * approximately. So each process checks a GPU once, in a session of its own. */
static accel_status check_native_float64(job *j, const offload_device *device, bool profiled)
{
    program_holder *holder = &device->holders[FLOAT64_NATIVE];
    if (holder->is_checked)
        return ACCEL_OK;
    TRY(open_session(j, device, (session_settings){.profiled = profiled}, FLOAT64_NATIVE));
    bool is_exact;
    TRY(float64_check(j, CHECKED_OPERANDS, &is_exact));
    log_kernel_times(j);
    device_close(j->session, ACCEL_OK);
    j->session = NULL;
    holder->is_inexact = !is_exact;
    holder->is_checked = true;
    return ACCEL_OK;
}

accel_status device_open(job *j, const offload_device *device, session_settings settings)
{
    const double start = seconds_now();
    const bool native = device->info.fp64 && !settings.emulates_float64;
    if (native && (device->is_gpu || settings.gpu_kernels))
        TRY(check_native_float64(j, device, settings.profiled));
    const bool is_exact = native && !device->holders[FLOAT64_NATIVE].is_inexact;
    TRY(open_session(j, device, settings, is_exact ? FLOAT64_NATIVE : FLOAT64_EMULATED));
    j->session->counts.compile_seconds = seconds_now() - start;
    return ACCEL_OK;
}

/* Releases the buffers that are newer than `end`. */
static void release_buffers(device_session *s, const device_buffer *end)
{
    for (; s->buffers != end; s->buffers = s->buffers->next) {
        if (s->buffers->handle)
            s->ops->release_buffer(s->program, s->buffers);
        s->free_bytes += s->buffers->bytes;
    }
}

void device_suspend(device_session *s)
{
    queues_release(s);
    release_buffers(s, s->kept_buffers);
    arena_release(&s->buffer_memory);
    arena_release(&s->command_memory);
}

accel_status device_resume(job *j)
{
    j->session->counts = (device_counts){0};
    return queues_acquire(j);
}

void device_close(device_session *s, accel_status outcome)
{
    if (!s)
        return;
    if (s->program && !drivers_are_inherited()) {
        if (s->queues && outcome == ACCEL_OK)
            queues_release(s);
        queues_destroy(s->queues);
        release_buffers(s, NULL);
        program_release(s->device, s->program, outcome == ACCEL_DEVICE_FAILURE);
    }
    arena_release(&s->buffer_memory);
    arena_release(&s->command_memory);
    arena_release(&s->memory);
}

accel_status device_allocate(job *j, const char *purpose, int64_t bytes, device_buffer **buffer)
{
    device_session *s = j->session;
    TRY(check_process(j));
    if (bytes > s->largest_buffer)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "%s need a buffer of %" PRId64 " bytes; the device's largest is %" PRId64,
                        purpose, bytes, s->largest_buffer);
    if (bytes > s->free_bytes)
        return job_fail(j, ACCEL_UNSUPPORTED, "%s do not fit in the device's memory", purpose);
    device_buffer *made = arena_alloc(&s->buffer_memory, 1, sizeof *made);
    TRY(job_check_memory(j, &s->buffer_memory));
    *made = (device_buffer){.bytes = bytes, .next = s->buffers};
    *buffer = s->buffers = made;
    s->free_bytes -= bytes;
    /* A quarter of the memory is left for the driver and the display. */
    session_cache_evict(s->device, s->free_bytes - s->total_bytes / 4);
    return s->ops->allocate(j, max(bytes, 1), made);
}

void device_keep_buffers(job *j)
{
    device_session *s = j->session;
    s->kept_buffers = s->buffers;
    arena_adopt(&s->memory, &s->buffer_memory);
}

accel_status device_release_buffers(job *j)
{
    device_session *s = j->session;
    TRY(check_process(j));
    TRY(device_finish(j));
    release_buffers(s, s->kept_buffers);
    arena_release(&s->buffer_memory);
    return ACCEL_OK;
}

void device_log_counts(const job *j, double seconds)
{
    const device_session *s = j->session;
    const device_counts *c = &s->counts;
    const char *name = s->device->info.filter_string;
    const double host = seconds - c->compile_seconds - c->wait_seconds;
    log_kernel_times(j);
    job_log(j, ACCEL_LOG_DEBUG,
            "%s: compile %.1f ms, waiting %.1f ms, host %.1f ms (%.0f%%); %" PRId64
            " waits (%" PRId64 " for a staging buffer), sent %" PRId64 " bytes, fetched %" PRId64
            " bytes, %" PRId64 " launches",
            name, 1e3 * c->compile_seconds, 1e3 * c->wait_seconds, 1e3 * host, 100 * host / seconds,
            c->waits, c->staging_waits, c->bytes_sent, c->bytes_fetched, c->launches);
}
