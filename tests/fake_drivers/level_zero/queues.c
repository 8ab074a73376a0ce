/* Queues, fences and events. Submitted work runs as late as it may: when the host waits for it. */
#include "commands.h"

#include <string.h>

typedef struct {
    object base;
    uint64_t free_indices;
} event_pool;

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

/* Runs a queue until `goal` is signalled, or to its end if that is null. A lost device drops all of
 * the queue's work. */
static ze_result_t drain(sequence *queue, const signal_object *goal) // NOLINT(misc-no-recursion)
{
    const bool lost = context_of(queue)->lost;
    size_t begin = 0;
    for (size_t end = 0; end <= queue->count && !lost && !(goal && goal->signalled); end++) {
        if (end < queue->count && queue->commands[end].kind != BARRIER)
            continue;
        for (size_t i = end; i-- > begin;)
            run(&queue->commands[i]);
        begin = end + (end < queue->count);
        if (end == queue->count)
            break;
        const command *barrier = &queue->commands[end];
        if (barrier->awaited && !barrier->awaited->signalled) {
            REQUIRE(barrier->awaited->queue && barrier->awaited->queue != queue,
                    INVALID_SYNCHRONIZATION_OBJECT, "this wait would never end");
            drain(barrier->awaited->queue, barrier->awaited);
        }
        if (barrier->signalled)
            *barrier->signalled = (signal_object){barrier->signalled->base, .signalled = true};
    }
    begin = lost ? queue->count : begin;
    for (size_t i = 0; i < begin; i++)
        count_uses(&queue->commands[i], -1);
    queue->count -= begin;
    queue->base.submitted_uses = queue->count > 0;
    if (queue->count)
        memmove(queue->commands, queue->commands + begin, queue->count * sizeof(command));
    else
        clear(queue);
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
                !is_live(c->uses[i], LIST) && !is_live(c->uses[i], EVENT))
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
    if (c->signalled)
        c->signalled->queue = queue;
    queue->base.submitted_uses = 1;
}

static ze_result_t execute(ze_command_queue_handle_t handle, uint32_t count,
                           ze_command_list_handle_t *lists, ze_fence_handle_t fence_handle)
{
    ENTER();
    REQUIRE_LIVE(handle, QUEUE);
    sequence *queue = (sequence *)handle;
    signal_object *f = (signal_object *)fence_handle;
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
        submit(queue,
               &(command){.kind = BARRIER, .signalled = f, .uses = {&f->base}, .use_count = 1});
    return ZE_RESULT_SUCCESS;
}

static ze_result_t await_queue(ze_command_queue_handle_t queue, uint64_t timeout)
{
    ENTER();
    (void)timeout;
    REQUIRE_LIVE(queue, QUEUE);
    return drain((sequence *)queue, NULL);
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
    signal_object *f = create_object(FENCE, sizeof *f, queue);
    f->signalled = description->flags & ZE_FENCE_FLAG_SIGNALED;
    *out = (ze_fence_handle_t)f;
    return ZE_RESULT_SUCCESS;
}

/* A fence that was not reset is still signalled, and so waits for nothing. */
static ze_result_t await_fence(ze_fence_handle_t handle, uint64_t timeout)
{
    ENTER();
    REQUIRE_LIVE(handle, FENCE);
    const signal_object *f = (signal_object *)handle;
    if (f->signalled)
        return ZE_RESULT_SUCCESS;
    if (f->base.submitted_uses && timeout > 0) {
        (void)loses_device(handle, "wait");
        return drain(f->queue, f);
    }
    REQUIRE(timeout != UINT64_MAX, INVALID_SYNCHRONIZATION_OBJECT, "this wait would never end");
    return ZE_RESULT_NOT_READY;
}

static ze_result_t reset_fence(ze_fence_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, FENCE);
    STEP(handle, "reset");
    ((signal_object *)handle)->signalled = false;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_fence(ze_fence_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, FENCE);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_event_pool(ze_context_handle_t context,
                                     const ze_event_pool_desc_t *description, uint32_t device_count,
                                     ze_device_handle_t *devices, ze_event_pool_handle_t *out)
{
    ENTER();
    (void)device_count, (void)devices;
    REQUIRE_LIVE(context, CONTEXT);
    REQUIRE_TYPE(description, EVENT_POOL_DESC);
    REQUIRE(description->count <= 64, INVALID_SIZE, "a pool has at most 64 events here");
    STEP(context, "event pool");
    event_pool *pool = create_object(EVENT_POOL, sizeof *pool, context);
    for (uint32_t i = 0; i < description->count; i++)
        pool->free_indices |= (uint64_t)1 << i;
    *out = (ze_event_pool_handle_t)pool;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_event_pool(ze_event_pool_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, EVENT_POOL);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_event(ze_event_pool_handle_t handle, const ze_event_desc_t *description,
                                ze_event_handle_t *out)
{
    ENTER();
    REQUIRE_LIVE(handle, EVENT_POOL);
    REQUIRE_TYPE(description, EVENT_DESC);
    event_pool *pool = (event_pool *)handle;
    REQUIRE(description->index < 64 && pool->free_indices >> description->index & 1,
            INVALID_ARGUMENT, "the index is outside the pool, or is in use");
    STEP(pool, "event");
    pool->free_indices ^= (uint64_t)1 << description->index;
    *out = create_object(EVENT, sizeof(signal_object), pool);
    return ZE_RESULT_SUCCESS;
}

/* On a GPU, a command that still had to wait for the event would hang. */
static ze_result_t reset_event(ze_event_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, EVENT);
    STEP(handle, "reset");
    ((signal_object *)handle)->signalled = false;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_event(ze_event_handle_t handle)
{
    ENTER();
    REQUIRE_DESTROYABLE(handle, EVENT);
    destroy_object(handle);
    return ZE_RESULT_SUCCESS;
}

TABLE(EventPool, event_pool, .pfnCreate = create_event_pool, .pfnDestroy = destroy_event_pool)
TABLE(Event, event, .pfnCreate = create_event, .pfnHostReset = reset_event,
      .pfnDestroy = destroy_event)
TABLE(CommandQueue, command_queue, .pfnCreate = create_queue, .pfnExecuteCommandLists = execute,
      .pfnSynchronize = await_queue, .pfnDestroy = destroy_queue)
TABLE(Fence, fence, .pfnCreate = create_fence, .pfnHostSynchronize = await_fence,
      .pfnReset = reset_fence, .pfnDestroy = destroy_fence)
