/* A submission is a command list, with a barrier after each command. Its last barrier signals an
 * event, which the other queue can wait for. The host waits for its fence. */
#include "libaccel/level_zero/session.h"

#include "libaccel/opencl/runtime/queues.h"

#include <inttypes.h>

enum {
    /* The alignment of OpenCL C's widest type. */
    BUFFER_ALIGNMENT = 128
};

/* They are created when their submission is first used. */
typedef struct {
    ze_command_list_handle_t list;
    ze_fence_handle_t fence;
    ze_event_handle_t event;
} submission_handles;

typedef struct {
    device_queues base;
    ze_command_queue_handle_t queues[QUEUE_KINDS];
    ze_event_pool_handle_t event_pool;
    submission_handles handles[QUEUE_KINDS][SUBMISSIONS];
} level_zero_queues;

static level_zero_queues *queues_of(const job *j)
{
    return (level_zero_queues *)j->session->queues;
}

static submission_handles *handles_of(const job *j, const submission *s)
{
    return &queues_of(j)->handles[s->queue][s->index];
}

static const level_zero_device *device_of(const job *j)
{
    return (const level_zero_device *)j->session->device;
}

/* A handle is undefined after a failure, so each is kept only once it is known to be good. */
static accel_status start(job *j, int64_t pinned_bytes)
{
    level_zero_queues *q = queues_of(j);
    const level_zero_device *d = device_of(j);
    ze_context_handle_t context = j->session->program->context;
    ze_device_handle_t device = d->handle;

    for (int kind = 0; kind < QUEUE_KINDS; kind++) {
        const ze_command_queue_desc_t description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                                     .ordinal = d->queue_groups[kind],
                                                     .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
        ze_command_queue_handle_t queue;
        TRY(level_zero_check(j, "create a queue",
                             ze.CommandQueueCreate(context, device, &description, &queue)));
        q->queues[kind] = queue;
    }

    const ze_event_pool_desc_t events = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                         .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                         .count = QUEUE_KINDS * SUBMISSIONS};
    ze_event_pool_handle_t pool;
    TRY(level_zero_check(j, "create events",
                         ze.EventPoolCreate(context, &events, 1, &device, &pool)));
    q->event_pool = pool;

    const ze_host_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    void *pinned;
    TRY(level_zero_check(
        j, "allocate host memory for copies",
        ze.MemAllocHost(context, &memory, (size_t)pinned_bytes, BUFFER_ALIGNMENT, &pinned)));
    q->base.pinned = pinned;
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

static accel_status create_handles(job *j, const submission *s, submission_handles *h)
{
    const level_zero_queues *q = queues_of(j);
    const level_zero_device *d = device_of(j);
    const ze_command_list_desc_t list_description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_LIST_DESC,
                                                     .commandQueueGroupOrdinal =
                                                         d->queue_groups[s->queue]};
    ze_command_list_handle_t list;
    TRY(level_zero_check(
        j, "create a command list",
        ze.CommandListCreate(j->session->program->context, d->handle, &list_description, &list)));
    h->list = list;

    const ze_fence_desc_t fence_description = {.stype = ZE_STRUCTURE_TYPE_FENCE_DESC};
    ze_fence_handle_t fence;
    TRY(level_zero_check(j, "create a fence",
                         ze.FenceCreate(q->queues[s->queue], &fence_description, &fence)));
    h->fence = fence;

    /* The widest scope makes each engine flush or invalidate its caches at the event. */
    const ze_event_desc_t event_description = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                               .index = s->queue * SUBMISSIONS + (uint32_t)s->index,
                                               .signal = ZE_EVENT_SCOPE_FLAG_HOST,
                                               .wait = ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_handle_t event;
    TRY(level_zero_check(j, "create an event",
                         ze.EventCreate(q->event_pool, &event_description, &event)));
    h->event = event;
    return ACCEL_OK;
}

static accel_status reset_handles(job *j, const submission_handles *h)
{
    TRY(level_zero_check(j, "reset a command list", ze.CommandListReset(h->list)));
    TRY(level_zero_check(j, "reset a fence", ze.FenceReset(h->fence)));
    return level_zero_check(j, "reset an event", ze.EventHostReset(h->event));
}

static accel_status append_launch(job *j, ze_command_list_handle_t list, const device_command *c)
{
    if (c->launch.groups > device_of(j)->max_groups)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "the kernel %s needs %" PRId64 " work-groups; the device allows %" PRId64,
                        c->launch.kernel->name, c->launch.groups, device_of(j)->max_groups);
    ze_kernel_handle_t kernel = c->launch.kernel->handle;
    TRY(level_zero_check(j, "set a kernel's group size",
                         ze.KernelSetGroupSize(kernel, (uint32_t)c->launch.group_size, 1, 1)));
    for (uint32_t i = 0; i < (uint32_t)c->launch.argument_count; i++) {
        const kernel_argument *a = &c->launch.arguments[i];
        TRY(level_zero_check(
            j, "set a kernel's argument",
            ze.KernelSetArgumentValue(kernel, i, argument_bytes(a), argument_value(a))));
    }
    const ze_group_count_t groups = {(uint32_t)c->launch.groups, 1, 1};
    return level_zero_check(j, "start a kernel",
                            ze.CommandListAppendLaunchKernel(list, kernel, &groups, NULL, 0, NULL));
}

static accel_status append_copy(job *j, ze_command_list_handle_t list, const device_command *c)
{
    void *on_device = (char *)c->copy.buffer->handle + c->copy.offset, *pinned = c->copy.pinned;
    const bool writes = c->kind == COMMAND_WRITE;
    return level_zero_check(j, writes ? "copy to the device" : "copy from the device",
                            ze.CommandListAppendMemoryCopy(list, writes ? on_device : pinned,
                                                           writes ? pinned : on_device,
                                                           (size_t)c->copy.bytes, NULL, 0, NULL));
}

static accel_status append_barrier(job *j, ze_command_list_handle_t list,
                                   ze_event_handle_t signalled, ze_event_handle_t awaited)
{
    return level_zero_check(
        j, "order its commands",
        ze.CommandListAppendBarrier(list, signalled, awaited != NULL, awaited ? &awaited : NULL));
}

static accel_status submit(job *j, const submission *s, const submission *awaited)
{
    submission_handles *h = handles_of(j, s);
    TRY(h->list ? reset_handles(j, h) : create_handles(j, s, h));
    if (awaited)
        TRY(append_barrier(j, h->list, NULL, handles_of(j, awaited)->event));
    const device_command *c = s->first;
    for (int left = s->count; left > 0; left--, c = c->next) {
        TRY(c->kind == COMMAND_LAUNCH ? append_launch(j, h->list, c) : append_copy(j, h->list, c));
        TRY(append_barrier(j, h->list, left == 1 ? h->event : NULL, NULL));
    }
    TRY(level_zero_check(j, "start its commands", ze.CommandListClose(h->list)));
    return level_zero_check(
        j, "start its commands",
        ze.CommandQueueExecuteCommandLists(queues_of(j)->queues[s->queue], 1, &h->list, h->fence));
}

/* A blocking wait ends early only if the device is lost. */
static accel_status query(job *j, const submission *s, bool block, bool *complete)
{
    const ze_result_t result =
        ze.FenceHostSynchronize(handles_of(j, s)->fence, block ? UINT64_MAX : 0);
    *complete = result == ZE_RESULT_SUCCESS;
    return result == ZE_RESULT_NOT_READY ? ACCEL_OK
                                         : level_zero_check(j, "run its commands", result);
}

static const char *load_multiply(void)
{
    return "CLBlast runs only on OpenCL devices";
}

static void release_buffer(const built_program *program, device_buffer *buffer)
{
    ze.MemFree(program->context, buffer->handle);
}

static void release_kernel(device_kernel *kernel)
{
    ze.KernelDestroy(kernel->handle);
}

static void destroy_handles(const submission_handles *h)
{
    if (h->list)
        ze.CommandListDestroy(h->list);
    if (h->fence)
        ze.FenceDestroy(h->fence);
    if (h->event)
        ze.EventDestroy(h->event);
}

static void stop(device_queues *queues)
{
    const level_zero_queues *q = (const level_zero_queues *)queues;
    for (int kind = 0; kind < QUEUE_KINDS && q->queues[kind]; kind++)
        ze.CommandQueueSynchronize(q->queues[kind], UINT64_MAX);
    for (int kind = 0; kind < QUEUE_KINDS && q->queues[kind]; kind++) {
        for (int i = 0; i < SUBMISSIONS; i++)
            destroy_handles(&q->handles[kind][i]);
        ze.CommandQueueDestroy(q->queues[kind]);
    }
    if (q->event_pool)
        ze.EventPoolDestroy(q->event_pool);
    if (queues->pinned)
        ze.MemFree(queues->program->context, queues->pinned);
}

const runtime_ops level_zero_runtime = {.queues_bytes = sizeof(level_zero_queues),
                                        .start = start,
                                        .allocate = allocate,
                                        .create_kernel = create_kernel,
                                        .submit = submit,
                                        .query = query,
                                        .load_multiply = load_multiply,
                                        .release_buffer = release_buffer,
                                        .release_kernel = release_kernel,
                                        .stop = stop};
