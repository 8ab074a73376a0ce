#include "libaccel/opencl/runtime/runtime.h"

#include "libaccel/opencl/runtime/loader.h"

#include <inttypes.h>
#include <string.h>

/* Checked before each operation, because a callback may fork in the middle of a session. */
static accel_status check_process(job *j)
{
    return drivers_are_inherited() ? job_fail(j, ACCEL_DEVICE_FAILURE, FORKED_PROBLEM) : ACCEL_OK;
}

static int64_t max_terms_per_launch(const offload_device *device)
{
    return (int64_t)1 << (!device->is_gpu ? 30 : device->is_integrated ? 33 : 36);
}

accel_status device_open(job *j, const offload_device *device)
{
    TRY(check_process(j));
    arena memory = {0};
    device_session *s = arena_alloc_zeroed(&memory, 1, device->ops->session_bytes);
    TRY(job_check_memory(j, &memory));
    *s = (device_session){.ops = device->ops,
                          .device = device,
                          .memory = memory,
                          .free_bytes = (int64_t)device->info.memory,
                          .largest_buffer = device->largest_buffer,
                          .launch_terms = max_terms_per_launch(device),
                          .is_gpu = device->is_gpu};
    j->session = s;
    const double start = seconds_now();
    TRY(program_acquire(j, device, &s->program));
    s->compile_seconds = seconds_now() - start;
    TRY(check_process(j));
    return s->ops->start(j);
}

static void release_handles(job *j)
{
    const device_session *s = j->session;
    /* A driver's queue may still refer to the kernels and buffers, so release it first. */
    s->ops->stop(j);
    for (device_kernel *kernel = s->kernels; kernel; kernel = kernel->next)
        if (kernel->handle)
            s->ops->release_kernel(kernel);
    for (device_buffer *buffer = s->buffers; buffer; buffer = buffer->next)
        if (buffer->handle)
            s->ops->release_buffer(j, buffer);
}

void device_close(job *j, accel_status outcome)
{
    const device_session *s = j->session;
    if (!s)
        return;
    if (s->program && !drivers_are_inherited()) {
        release_handles(j);
        program_release(s->device, s->program, outcome == ACCEL_DEVICE_FAILURE);
    }
    arena_release(&j->session->memory);
    j->session = NULL;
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
    s->free_bytes -= bytes;
    device_buffer *made = arena_alloc(&s->memory, 1, sizeof *made);
    TRY(job_check_memory(j, &s->memory));
    *made = (device_buffer){.next = s->buffers};
    *buffer = s->buffers = made;
    return s->ops->allocate(j, max(bytes, 1), made);
}

accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes)
{
    TRY(check_process(j));
    const double start = seconds_now();
    const accel_status status =
        bytes ? j->session->ops->write(j, to, offset, from, bytes) : ACCEL_OK;
    j->session->bytes_sent += bytes;
    j->session->copy_seconds += seconds_now() - start;
    return status;
}

accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes)
{
    TRY(check_process(j));
    const double start = seconds_now();
    const accel_status status = bytes ? j->session->ops->read(j, from, to, bytes) : ACCEL_OK;
    j->session->bytes_fetched += bytes;
    j->session->copy_seconds += seconds_now() - start;
    return status;
}

static accel_status find_kernel(job *j, const char *name, device_kernel **found)
{
    device_session *s = j->session;
    for (*found = s->kernels; *found; *found = (*found)->next)
        if (strcmp((*found)->name, name) == 0)
            return ACCEL_OK;
    device_kernel *kernel = arena_alloc(&s->memory, 1, sizeof *kernel);
    const char *own_name = arena_format(&s->memory, "%s", name);
    TRY(job_check_memory(j, &s->memory));
    *kernel = (device_kernel){.name = own_name, .next = s->kernels};
    *found = s->kernels = kernel;
    return s->ops->create_kernel(j, kernel);
}

static accel_status check_kernel_limits(job *j, const device_kernel *kernel)
{
    const offload_device *device = j->session->device;
    const int64_t largest_group = min(kernel->largest_group, device->largest_group);
    if (largest_group < GROUP_SIZE)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernel %s needs work-groups of %d; the device allows it %" PRId64,
                        kernel->name, GROUP_SIZE, largest_group);
    if (kernel->local_bytes > device->local_bytes)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernel %s needs %" PRId64
                        " bytes of local memory; the device has %" PRId64,
                        kernel->name, kernel->local_bytes, device->local_bytes);
    return ACCEL_OK;
}

accel_status device_launch(job *j, const kernel_launch *launch)
{
    TRY(job_check_cancel(j));
    TRY(check_process(j));
    if (launch->groups == 0)
        return ACCEL_OK;
    const double start = seconds_now();
    device_kernel *kernel;
    TRY(find_kernel(j, launch->name, &kernel));
    TRY(check_kernel_limits(j, kernel));
    const accel_status status = j->session->ops->launch(j, kernel, launch);
    j->session->launches++;
    j->session->kernel_seconds += seconds_now() - start;
    return status;
}

accel_status device_multiply(job *j, const matrix_product *product)
{
    TRY(job_check_cancel(j));
    TRY(check_process(j));
    const double start = seconds_now();
    const accel_status status = j->session->ops->multiply(j, product);
    j->session->launches++;
    j->session->kernel_seconds += seconds_now() - start;
    return status;
}
