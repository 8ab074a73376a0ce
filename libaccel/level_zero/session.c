/* Each command is submitted alone, and awaited through a fence. A fence makes memory coherent
 * across device and host, so no barrier or event is needed. */
#include "libaccel/level_zero/session.h"

#include <inttypes.h>
#include <string.h>

enum {
    STAGING_BYTES = 4 << 20,
    /* The alignment of OpenCL C's widest type. */
    BUFFER_ALIGNMENT = 128
};

typedef struct {
    device_session base;
    ze_command_queue_handle_t queue;
    ze_command_list_handle_t list;
    ze_fence_handle_t fence;
    /* Copies pass through this, because a device is guaranteed access only to host memory that its
     * driver allocated. */
    void *staging;
    int64_t staging_bytes;
} level_zero_session;

static level_zero_session *session_of(const job *j)
{
    return (level_zero_session *)j->session;
}

static const level_zero_device *device_of(const job *j)
{
    return (const level_zero_device *)j->session->device;
}

/* A handle is undefined after a failure, so each is kept only once it is known to be good. */
static accel_status start(job *j)
{
    level_zero_session *s = session_of(j);
    const level_zero_device *d = device_of(j);
    ze_context_handle_t context = s->base.program->context;

    const ze_command_queue_desc_t queue_description = {.stype =
                                                           ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                                       .ordinal = d->queue_group,
                                                       .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    ze_command_queue_handle_t queue;
    TRY(level_zero_check(j, "create a queue",
                         ze.CommandQueueCreate(context, d->handle, &queue_description, &queue)));
    s->queue = queue;

    const ze_command_list_desc_t list_description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
                                                     .commandQueueGroupOrdinal = d->queue_group};
    ze_command_list_handle_t list;
    TRY(level_zero_check(j, "create a command list",
                         ze.CommandListCreate(context, d->handle, &list_description, &list)));
    s->list = list;

    const ze_fence_desc_t fence_description = {.stype = ZE_STRUCTURE_TYPE_FENCE_DESC};
    ze_fence_handle_t fence;
    TRY(level_zero_check(j, "create a fence", ze.FenceCreate(queue, &fence_description, &fence)));
    s->fence = fence;

    const ze_host_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *staging;
    s->staging_bytes = min(STAGING_BYTES, d->base.largest_buffer);
    TRY(level_zero_check(
        j, "allocate host memory for copies",
        ze.MemAllocHost(context, &memory, (size_t)s->staging_bytes, BUFFER_ALIGNMENT, &staging)));
    s->staging = staging;
    return ACCEL_OK;
}

static accel_status allocate(job *j, int64_t bytes, device_buffer *buffer)
{
    const ze_device_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    void *address;
    TRY(level_zero_check(j, "allocate a buffer",
                         ze.MemAllocDevice(j->session->program->context, &memory, (size_t)bytes,
                                           BUFFER_ALIGNMENT, device_of(j)->handle, &address)));
    buffer->handle = address;
    return ACCEL_OK;
}

/* Runs the list, and leaves it empty. The wait ends early only if the device is lost. */
static accel_status run_list(job *j, const char *action)
{
    level_zero_session *s = session_of(j);
    TRY(level_zero_check(j, action, ze.CommandListClose(s->list)));
    TRY(level_zero_check(j, action,
                         ze.CommandQueueExecuteCommandLists(s->queue, 1, &s->list, s->fence)));
    TRY(level_zero_check(j, action, ze.FenceHostSynchronize(s->fence, UINT64_MAX)));
    TRY(level_zero_check(j, action, ze.FenceReset(s->fence)));
    return level_zero_check(j, action, ze.CommandListReset(s->list));
}

static accel_status copy(job *j, const char *action, void *to, const void *from, size_t bytes)
{
    TRY(level_zero_check(
        j, action,
        ze.CommandListAppendMemoryCopy(session_of(j)->list, to, from, bytes, NULL, 0, NULL)));
    return run_list(j, action);
}

static accel_status write_buffer(job *j, device_buffer *to, int64_t offset, const void *from,
                                 int64_t bytes)
{
    const level_zero_session *s = session_of(j);
    for (int64_t done = 0; done < bytes; done += s->staging_bytes) {
        const size_t count = (size_t)min(s->staging_bytes, bytes - done);
        memcpy(s->staging, (const char *)from + done, count);
        TRY(copy(j, "copy to the device", (char *)to->handle + offset + done, s->staging, count));
    }
    return ACCEL_OK;
}

static accel_status read_buffer(job *j, device_buffer *from, void *to, int64_t bytes)
{
    const level_zero_session *s = session_of(j);
    for (int64_t done = 0; done < bytes; done += s->staging_bytes) {
        const size_t count = (size_t)min(s->staging_bytes, bytes - done);
        TRY(copy(j, "copy from the device", s->staging, (const char *)from->handle + done, count));
        memcpy((char *)to + done, s->staging, count);
    }
    return ACCEL_OK;
}

static accel_status create_kernel(job *j, device_kernel *kernel)
{
    const ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                          .pKernelName = kernel->name};
    ze_kernel_handle_t handle;
    TRY(level_zero_check(j, "create a kernel",
                         ze.KernelCreate(j->session->program->module, &description, &handle)));
    kernel->handle = handle;
    ze_kernel_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES};
    TRY(level_zero_check(j, "ask what a kernel needs",
                         ze.KernelGetProperties(handle, &properties)));
    kernel->local_bytes = properties.localMemSize;
    /* If the driver gives no limit for the kernel, it still checks the size that a launch sets. */
    const int64_t limit = (int64_t)properties.maxSubgroupSize * properties.maxNumSubgroups;
    kernel->largest_group = limit ? limit : j->session->device->largest_group;
    return ACCEL_OK;
}

static accel_status launch_kernel(job *j, const device_kernel *kernel, const kernel_launch *launch)
{
    if (launch->groups > device_of(j)->max_groups)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernel %s needs %" PRId64 " work-groups; the device allows %" PRId64,
                        kernel->name, launch->groups, device_of(j)->max_groups);
    ze_kernel_handle_t handle = kernel->handle;
    TRY(level_zero_check(j, "set a kernel's group size",
                         ze.KernelSetGroupSize(handle, GROUP_SIZE, 1, 1)));
    for (uint32_t i = 0; i < (uint32_t)launch->argument_count; i++) {
        const kernel_argument *a = &launch->arguments[i];
        TRY(level_zero_check(
            j, "set a kernel's argument",
            a->buffer ? ze.KernelSetArgumentValue(handle, i, sizeof(void *), &a->buffer->handle)
                      : ze.KernelSetArgumentValue(handle, i, sizeof a->integer, &a->integer)));
    }
    const ze_group_count_t groups = {(uint32_t)launch->groups, 1, 1};
    TRY(level_zero_check(
        j, "start a kernel",
        ze.CommandListAppendLaunchKernel(session_of(j)->list, handle, &groups, NULL, 0, NULL)));
    return run_list(j, "run a kernel");
}

static const char *load_multiply(void)
{
    return "CLBlast runs only on OpenCL devices";
}

static void release_buffer(job *j, device_buffer *buffer)
{
    ze.MemFree(j->session->program->context, buffer->handle);
}

static void release_kernel(device_kernel *kernel)
{
    ze.KernelDestroy(kernel->handle);
}

static void stop(job *j)
{
    const level_zero_session *s = session_of(j);
    if (s->fence)
        ze.FenceDestroy(s->fence);
    if (s->list)
        ze.CommandListDestroy(s->list);
    if (s->queue)
        ze.CommandQueueDestroy(s->queue);
    if (s->staging)
        ze.MemFree(s->base.program->context, s->staging);
}

const runtime_ops level_zero_runtime = {.session_bytes = sizeof(level_zero_session),
                                        .start = start,
                                        .allocate = allocate,
                                        .write = write_buffer,
                                        .read = read_buffer,
                                        .create_kernel = create_kernel,
                                        .launch = launch_kernel,
                                        .load_multiply = load_multiply,
                                        .release_buffer = release_buffer,
                                        .release_kernel = release_kernel,
                                        .stop = stop};
