/* Checks copies and launches, and turns them into commands for the queues. */
#include "libaccel/opencl/runtime/queues.h"

#include <inttypes.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    /* A smaller copy takes less time than it does to synchronize two queues. */
    MIN_OVERLAPPED_BYTES = 256 << 10,
    MIN_NON_TEMPORAL_BYTES = 64 << 10,
    HOST_COPY_STEP = 1 << 20,
    FILL_WORDS = 16 * GROUP_SIZE, /* for each work-group, as in kernels/common.cl */
    WORD = sizeof(uint32_t)
};

static accel_status check_range(job *j, const device_buffer *buffer, int64_t offset, int64_t bytes)
{
    if (offset < 0 || bytes < 0 || offset + bytes > buffer->bytes)
        return job_fail(j, ACCEL_DEVICE_FAILURE,
                        "bytes %" PRId64 " to %" PRId64 " lie outside a buffer of %" PRId64, offset,
                        offset + bytes, buffer->bytes);
    return check_process(j);
}

static queue_kind queue_for_write(const job *j, int64_t bytes)
{
    const int64_t room = j->session->queues->queue[KERNEL_QUEUE].staging_bytes;
    return bytes < min(MIN_OVERLAPPED_BYTES, room) ? KERNEL_QUEUE : COPY_QUEUE;
}

int64_t device_staging_bytes(const job *j)
{
    return j->session->queues->queue[COPY_QUEUE].staging_bytes;
}

accel_status device_stage(job *j, int64_t bytes, void **staged)
{
    TRY(check_process(j));
    if (bytes > device_staging_bytes(j))
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "a copy of %" PRId64 " bytes exceeds a staging buffer's %" PRId64, bytes,
                        device_staging_bytes(j));
    device_queues *q = j->session->queues;
    q->staged_queue = queue_for_write(j, bytes);
    TRY(queues_stage(j, q->staged_queue, bytes, staged));
    q->staged = *staged;
    return ACCEL_OK;
}

accel_status device_send(job *j, device_buffer *to, int64_t offset, int64_t bytes)
{
    TRY(check_range(j, to, offset, bytes));
    if (bytes == 0)
        return ACCEL_OK;
    const device_queues *q = j->session->queues;
    j->session->counts.bytes_sent += bytes;
    const device_command c = {COMMAND_WRITE, .copy = {to, offset, bytes, q->staged}};
    return queues_enqueue(j, q->staged_queue, &c, &to, 1);
}

/* The host never reads these bytes again. Non-temporal stores write them without first loading
 * their cache lines, which saves a third of the time. */
void copy_to_staging(void *staged, const void *from, int64_t bytes)
{
    int64_t done = 0;
#ifdef __SSE2__
    if (bytes >= MIN_NON_TEMPORAL_BYTES && (uintptr_t)staged % sizeof(__m128i) == 0) {
        for (; done + (int64_t)sizeof(__m128i) <= bytes; done += sizeof(__m128i))
            _mm_stream_si128((__m128i *)((char *)staged + done),
                             _mm_loadu_si128((const __m128i *)((const char *)from + done)));
        _mm_sfence();
    }
#endif
    memcpy((char *)staged + done, (const char *)from + done, (size_t)(bytes - done));
}

typedef struct {
    char *to;
    const char *from;
} host_copy;

static void copy_range(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const host_copy *c = work;
    copy_to_staging(c->to + begin, c->from + begin, end - begin);
}

accel_status device_write(job *j, device_buffer *to, int64_t offset, const void *from,
                          int64_t bytes)
{
    for (int64_t done = 0, count; done < bytes; done += count) {
        count = min(bytes - done, device_staging_bytes(j));
        void *staged;
        TRY(device_stage(j, count, &staged));
        /* One thread copies more slowly than PCIe does. */
        host_copy c = {staged, (const char *)from + done};
        if (count > HOST_COPY_STEP)
            TRY(job_parallel(j, count, HOST_COPY_STEP, copy_range, &c));
        else
            copy_range(&c, 0, count, 0);
        TRY(device_send(j, to, offset + done, count));
    }
    return ACCEL_OK;
}

accel_status device_fetch(job *j, device_buffer *from, int64_t offset, void *to, int64_t bytes)
{
    TRY(check_range(j, from, offset, bytes));
    j->session->counts.bytes_fetched += bytes;
    for (int64_t done = 0, count; done < bytes; done += count) {
        count = min(bytes - done, j->session->queues->queue[KERNEL_QUEUE].staging_bytes);
        device_command c = {COMMAND_READ,
                            .copy = {from, offset + done, count, .destination = (char *)to + done}};
        TRY(queues_stage(j, KERNEL_QUEUE, count, &c.copy.pinned));
        TRY(queues_enqueue(j, KERNEL_QUEUE, &c, &from, 1));
    }
    return ACCEL_OK;
}

accel_status device_read(job *j, device_buffer *from, void *to, int64_t bytes)
{
    TRY(device_fetch(j, from, 0, to, bytes));
    return device_finish(j);
}

static accel_status find_kernel(job *j, const char *name, device_kernel **found)
{
    device_queues *q = j->session->queues;
    for (*found = q->kernels; *found; *found = (*found)->next)
        if (strcmp((*found)->name, name) == 0)
            return ACCEL_OK;
    device_kernel *kernel = arena_alloc(&q->memory, 1, sizeof *kernel);
    const char *own_name = arena_format(&q->memory, "%s", name);
    TRY(job_check_memory(j, &q->memory));
    *kernel = (device_kernel){.name = own_name, .next = q->kernels};
    *found = q->kernels = kernel;
    return j->session->ops->create_kernel(j, kernel);
}

static accel_status check_limits(job *j, const device_command *c)
{
    const offload_device *device = j->session->device;
    const device_kernel *kernel = c->launch.kernel;
    const int64_t largest_group = min(kernel->largest_group, device->largest_group);
    if (largest_group < c->launch.group_size)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernel %s needs work-groups of %d; the device allows it %" PRId64,
                        kernel->name, c->launch.group_size, largest_group);
    if (kernel->local_bytes > device->local_bytes)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernel %s needs %" PRId64
                        " bytes of local memory; the device has %" PRId64,
                        kernel->name, kernel->local_bytes, device->local_bytes);
    if (c->launch.argument_count > MAX_KERNEL_ARGUMENTS)
        return job_fail(j, ACCEL_UNSUPPORTED, "the kernel %s has too many arguments", kernel->name);
    return ACCEL_OK;
}

/* Runs a launch alone, and adds its time to its kernel's. */
static accel_status profile_launch(job *j, device_kernel *kernel, const device_command *c,
                                   device_buffer *const *buffers, int buffer_count)
{
    TRY(device_finish(j));
    const double start = seconds_now();
    TRY(queues_enqueue(j, KERNEL_QUEUE, c, buffers, buffer_count));
    TRY(device_finish(j));
    kernel->seconds += seconds_now() - start;
    kernel->launches++;
    return ACCEL_OK;
}

accel_status device_launch(job *j, const kernel_launch *launch)
{
    TRY(job_check_cancel(j));
    TRY(check_process(j));
    if (launch->groups == 0)
        return ACCEL_OK;
    device_kernel *kernel;
    TRY(find_kernel(j, launch->name, &kernel));
    device_command c = {COMMAND_LAUNCH, .terms = launch->terms,
                        .launch = {kernel, launch->groups,
                                   launch->group_size ? launch->group_size : GROUP_SIZE,
                                   launch->argument_count}};
    TRY(check_limits(j, &c));
    device_buffer *buffers[MAX_KERNEL_ARGUMENTS];
    int buffer_count = 0;
    for (int i = 0; i < launch->argument_count; i++) {
        c.launch.arguments[i] = launch->arguments[i];
        if (launch->arguments[i].buffer)
            buffers[buffer_count++] = launch->arguments[i].buffer;
    }
    j->session->counts.launches++;
    return j->session->settings.profiled
               ? profile_launch(j, kernel, &c, buffers, buffer_count)
               : queues_enqueue(j, KERNEL_QUEUE, &c, buffers, buffer_count);
}

accel_status device_fill(job *j, device_buffer *to, int64_t offset, int64_t bytes, uint32_t word)
{
    TRY(check_range(j, to, offset, bytes));
    const kernel_argument arguments[] = {{.buffer = to},
                                         long_argument(offset / WORD),
                                         long_argument(bytes / WORD),
                                         {.integer = (int32_t)word}};
    return device_launch(j, &(kernel_launch){"fill_words", divide_up(bytes / WORD, FILL_WORDS),
                                             arguments, .argument_count = 4});
}

accel_status device_multiply(job *j, const matrix_product *product)
{
    TRY(job_check_cancel(j));
    TRY(check_process(j));
    const device_command c = {COMMAND_MULTIPLY, .product = *product,
                              .terms = product->left_count * product->right_count * product->depth};
    device_buffer *const buffers[] = {product->left, product->right, product->out};
    j->session->counts.launches++;
    return queues_enqueue(j, KERNEL_QUEUE, &c, buffers, 3);
}
