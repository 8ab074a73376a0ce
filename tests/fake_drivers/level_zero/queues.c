/* Queues and fences. Submitted work runs as late as it may: when the host waits for it. */
#include "commands.h"

static void run(const command *c)
{
    if (c->kind == COPY)
        engine_copy(c->to, c->to_offset, c->from, c->from_offset, c->bytes);
    else if (c->kind == LAUNCH)
        engine_launch(&c->snapshot, &c->groups);
}

static void count_uses(const command *c, int change)
{
    for (int i = 0; i < c->use_count; i++)
        c->uses[i]->submitted_uses += change;
}

/* A lost device drops its work. */
static ze_result_t drain(sequence *queue)
{
    const bool lost = loses_device(queue, "wait");
    for (size_t begin = 0, end = 0; end <= queue->count && !lost; end++) {
        if (end < queue->count && queue->commands[end].kind != BARRIER)
            continue;
        for (size_t i = end; i-- > begin;)
            run(&queue->commands[i]);
        if (end < queue->count && queue->commands[end].fence)
            queue->commands[end].fence->signalled = true;
        begin = end + 1;
    }
    for (size_t i = 0; i < queue->count; i++)
        count_uses(&queue->commands[i], -1);
    clear(queue);
    queue->base.submitted_uses = 0;
    return lost ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

static ze_result_t create_queue(ze_context_handle_t context, ze_device_handle_t device,
                                const ze_command_queue_desc_t *description,
                                ze_command_queue_handle_t *out)
{
    ENTER();
    (void)device;
    REQUIRE_LIVE(context, CONTEXT);
    REQUIRE_TYPE(description, COMMAND_QUEUE_DESC);
    REQUIRE(description->ordinal < QUEUE_GROUPS && description->index == 0, INVALID_ARGUMENT,
            "there is no such queue");
    REQUIRE(description->mode != ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS, UNSUPPORTED_ENUMERATION,
            "queues are asynchronous here");
    STEP(context, "queue");
    sequence *queue = create_object(QUEUE, sizeof *queue, context);
    queue->queue_group = description->ordinal;
    *out = (ze_command_queue_handle_t)queue;
    return ZE_RESULT_SUCCESS;
}

static bool uses_only_live_objects(const sequence *list)
{
    for (const command *c = list->commands; c < list->commands + list->count; c++)
        for (int i = 0; i < c->use_count; i++)
            if (!is_live(c->uses[i], ALLOCATION) && !is_live(c->uses[i], KERNEL) &&
                !is_live(c->uses[i], LIST))
                return false;
    return true;
}

static ze_result_t check_list(sequence *queue, sequence *list)
{
    REQUIRE_LIVE(list, LIST);
    REQUIRE(list->closed, INVALID_ARGUMENT, "a list must be closed first");
    REQUIRE(!list->base.submitted_uses, HANDLE_OBJECT_IN_USE, "the list is still submitted");
    REQUIRE(list->queue_group == queue->queue_group && context_of(list) == context_of(queue),
            INVALID_COMMAND_LIST_TYPE, "the list is for another queue group or context");
    REQUIRE(uses_only_live_objects(list), INVALID_ARGUMENT, "the list uses something destroyed");
    return ZE_RESULT_SUCCESS;
}

static void submit(sequence *queue, const command *c)
{
    append(queue, c);
    count_uses(c, 1);
    queue->base.submitted_uses = 1;
}

static ze_result_t execute(ze_command_queue_handle_t handle, uint32_t count,
                           ze_command_list_handle_t *lists, ze_fence_handle_t fence_handle)
{
    ENTER();
    REQUIRE_LIVE(handle, QUEUE);
    sequence *queue = (sequence *)handle;
    fence *f = (fence *)fence_handle;
    REQUIRE(!f || (is_live(f, FENCE) && f->base.parent == &queue->base),
            INVALID_SYNCHRONIZATION_OBJECT, "the fence is not this queue's");
    for (uint32_t i = 0; i < count; i++) {
        const ze_result_t result = check_list(queue, (sequence *)lists[i]);
        if (result != ZE_RESULT_SUCCESS)
            return result;
    }
    STEP(queue, "submit");
    for (uint32_t i = 0; i < count; i++) {
        const sequence *list = (sequence *)lists[i];
        for (size_t c = 0; c < list->count; c++)
            submit(queue, &list->commands[c]);
    }
    if (f)
        submit(queue, &(command){.kind = BARRIER, .fence = f, .uses = {&f->base}, .use_count = 1});
    return ZE_RESULT_SUCCESS;
}

static ze_result_t await_queue(ze_command_queue_handle_t queue, uint64_t timeout)
{
    ENTER();
    (void)timeout;
    REQUIRE_LIVE(queue, QUEUE);
    return drain((sequence *)queue);
}

static ze_result_t destroy_queue(ze_command_queue_handle_t queue)
{
    ENTER();
    REQUIRE_DESTROYABLE(queue, QUEUE);
    destroy_object(queue);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_fence(ze_command_queue_handle_t queue, const ze_fence_desc_t *description,
                                ze_fence_handle_t *out)
{
    ENTER();
    REQUIRE_LIVE(queue, QUEUE);
    REQUIRE_TYPE(description, FENCE_DESC);
    STEP(queue, "fence");
    fence *f = create_object(FENCE, sizeof *f, queue);
    f->signalled = description->flags & ZE_FENCE_FLAG_SIGNALED;
    *out = (ze_fence_handle_t)f;
    return ZE_RESULT_SUCCESS;
}

/* A fence that was not reset is still signalled, and so waits for nothing. */
static ze_result_t await_fence(ze_fence_handle_t handle, uint64_t timeout)
{
    ENTER();
    REQUIRE_LIVE(handle, FENCE);
    const fence *f = (fence *)handle;
    if (f->signalled)
        return ZE_RESULT_SUCCESS;
    if (f->base.submitted_uses)
        return drain((sequence *)f->base.parent);
    REQUIRE(timeout != UINT64_MAX, INVALID_SYNCHRONIZATION_OBJECT, "this wait would never end");
    return ZE_RESULT_NOT_READY;
}

static ze_result_t reset_fence(ze_fence_handle_t handle)
{
    ENTER();
    REQUIRE_LIVE(handle, FENCE);
    STEP(handle, "reset");
    ((fence *)handle)->signalled = false;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_fence(ze_fence_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, FENCE);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

TABLE(CommandQueue, command_queue, .pfnCreate = create_queue, .pfnExecuteCommandLists = execute,
      .pfnSynchronize = await_queue, .pfnDestroy = destroy_queue)
TABLE(Fence, fence, .pfnCreate = create_fence, .pfnHostSynchronize = await_fence,
      .pfnReset = reset_fence, .pfnDestroy = destroy_fence)
