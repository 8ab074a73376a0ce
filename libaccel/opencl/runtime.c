#include "libaccel/opencl/runtime.h"

#include <inttypes.h>

accel_status device_allocate(job *j, const char *purpose, int64_t bytes, device_buffer **buffer)
{
    device_session *s = j->session;
    if (bytes > s->largest_buffer)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "%s need a buffer of %" PRId64 " bytes; the device's largest is %" PRId64,
                        purpose, bytes, s->largest_buffer);
    if (bytes > s->free_bytes)
        return job_fail(j, ACCEL_UNSUPPORTED, "%s do not fit in the device's memory", purpose);
    s->free_bytes -= bytes;
    return s->ops->allocate(j, bytes, buffer);
}

accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes)
{
    const double start = seconds_now();
    const accel_status status = j->session->ops->write(j, to, offset, from, bytes);
    j->session->bytes_sent += bytes;
    j->session->copy_seconds += seconds_now() - start;
    return status;
}

accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes)
{
    const double start = seconds_now();
    const accel_status status = j->session->ops->read(j, from, to, bytes);
    j->session->bytes_fetched += bytes;
    j->session->copy_seconds += seconds_now() - start;
    return status;
}

accel_status device_launch(job *j, const kernel_launch *launch)
{
    TRY(job_check_cancel(j));
    const double start = seconds_now();
    const accel_status status = j->session->ops->launch(j, launch);
    j->session->launches++;
    j->session->kernel_seconds += seconds_now() - start;
    return status;
}

accel_status device_multiply(job *j, const matrix_product *product)
{
    TRY(job_check_cancel(j));
    const double start = seconds_now();
    const accel_status status = j->session->ops->multiply(j, product);
    j->session->launches++;
    j->session->kernel_seconds += seconds_now() - start;
    return status;
}
