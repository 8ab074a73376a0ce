/* Command lists: they only record. */
#include "commands.h"

#include <stdlib.h>

#define REQUIRE_OPEN(handle, event, awaited)                                              \
    do {                                                                                  \
        REQUIRE_LIVE(handle, LIST);                                                       \
        REQUIRE(!((sequence *)(handle))->closed, INVALID_ARGUMENT, "the list is closed"); \
        REQUIRE(!(event) && !(awaited), INVALID_SYNCHRONIZATION_OBJECT,                   \
                "only barriers take events");                                             \
    } while (0)

void append(sequence *s, const command *c)
{
    command *grown = realloc(s->commands, (s->count + 1) * sizeof *c);
    if (!grown)
        abort();
    s->commands = grown;
    s->commands[s->count++] = *c;
}

void clear(sequence *s)
{
    free(s->commands);
    s->commands = NULL;
    s->count = 0;
}

static ze_result_t create_list(ze_context_handle_t context, ze_device_handle_t device,
                               const ze_command_list_desc_t *description,
                               ze_command_list_handle_t *out)
{
    ENTER();
    (void)device;
    REQUIRE_LIVE(context, CONTEXT);
    REQUIRE_TYPE(description, COMMAND_LIST_DESC);
    REQUIRE(description->commandQueueGroupOrdinal < QUEUE_GROUPS, INVALID_ARGUMENT,
            "there is no such queue group");
    STEP(context, "list");
    sequence *list = create_object(LIST, sizeof *list, context);
    list->queue_group = description->commandQueueGroupOrdinal;
    *out = (ze_command_list_handle_t)list;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t append_copy(ze_command_list_handle_t list, void *to, const void *from,
                               size_t bytes, ze_event_handle_t event, uint32_t awaited_count,
                               ze_event_handle_t *awaited)
{
    ENTER();
    (void)awaited;
    REQUIRE_OPEN(list, event, awaited_count);
    allocation *target = find_allocation(context_of(list), to, bytes);
    allocation *source = find_allocation(context_of(list), from, bytes);
    REQUIRE(bytes && target && source, INVALID_ARGUMENT,
            "each range must lie in one allocation of this context");
    STEP(list, "copy");
    append((sequence *)list, &(command){.kind = COPY,
                                        .to = target,
                                        .from = source,
                                        .to_offset = (char *)to - target->address,
                                        .from_offset = (const char *)from - source->address,
                                        .bytes = bytes,
                                        .uses = {&target->base, &source->base},
                                        .use_count = 2});
    return ZE_RESULT_SUCCESS;
}

static ze_result_t append_launch(ze_command_list_handle_t list, ze_kernel_handle_t handle,
                                 const ze_group_count_t *groups, ze_event_handle_t event,
                                 uint32_t awaited_count, ze_event_handle_t *awaited)
{
    ENTER();
    (void)awaited;
    REQUIRE_OPEN(list, event, awaited_count);
    REQUIRE_LIVE(handle, KERNEL);
    kernel *k = (kernel *)handle;
    REQUIRE(((sequence *)list)->queue_group == COMPUTE_GROUP, INVALID_COMMAND_LIST_TYPE,
            "the list's queue group cannot compute");
    REQUIRE(context_of(k) == context_of(list), INVALID_ARGUMENT, "the kernel is another context's");
    REQUIRE(k->group[0], INVALID_GROUP_SIZE_DIMENSION, "the group size is not set");
    REQUIRE(groups->groupCountX && groups->groupCountY && groups->groupCountZ, INVALID_ARGUMENT,
            "a count of groups is zero");
    REQUIRE(k->needs.local_bytes <= FAKE_GPU_LOCAL_BYTES, OUT_OF_DEVICE_MEMORY,
            "the kernel needs more local memory than the device has");
    command c = {
        .kind = LAUNCH, .snapshot = *k, .groups = *groups, .uses = {&k->base}, .use_count = 1};
    for (uint32_t i = 0; i < k->needs.parameter_count; i++) {
        REQUIRE(k->values[i].is_set, INVALID_ARGUMENT, "an argument is not set");
        if (k->values[i].pointer)
            c.uses[c.use_count++] = (object *)k->values[i].pointer;
    }
    STEP(list, "launch");
    if (!launch_is_skipped())
        append((sequence *)list, &c);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t append_barrier(ze_command_list_handle_t list, ze_event_handle_t event,
                                  uint32_t awaited_count, ze_event_handle_t *awaited)
{
    ENTER();
    REQUIRE_OPEN(list, NULL, NULL);
    REQUIRE(awaited_count <= 1, UNSUPPORTED_FEATURE, "a barrier waits for one event at most here");
    command c = {.kind = BARRIER,
                 .awaited = awaited_count ? (signal_object *)*awaited : NULL,
                 .signalled = (signal_object *)event};
    if (c.awaited)
        c.uses[c.use_count++] = &c.awaited->base;
    if (c.signalled)
        c.uses[c.use_count++] = &c.signalled->base;
    for (int i = 0; i < c.use_count; i++)
        REQUIRE_LIVE(c.uses[i], EVENT);
    STEP(list, "barrier");
    append((sequence *)list, &c);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t close_list(ze_command_list_handle_t list)
{
    ENTER();
    REQUIRE_OPEN(list, NULL, NULL);
    STEP(list, "close");
    append((sequence *)list,
           &(command){.kind = LIST_END, .uses = {(object *)list}, .use_count = 1});
    ((sequence *)list)->closed = true;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t reset_list(ze_command_list_handle_t list)
{
    ENTER();
    REQUIRE_DESTROYABLE(list, LIST);
    STEP(list, "reset");
    clear((sequence *)list);
    ((sequence *)list)->closed = false;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_list(ze_command_list_handle_t list)
{
    ENTER();
    REQUIRE_DESTROYABLE(list, LIST);
    clear((sequence *)list);
    destroy_object(list);
    return ZE_RESULT_SUCCESS;
}

TABLE(CommandList, command_list, .pfnCreate = create_list, .pfnAppendMemoryCopy = append_copy,
      .pfnAppendLaunchKernel = append_launch, .pfnAppendBarrier = append_barrier,
      .pfnClose = close_list, .pfnReset = reset_list, .pfnDestroy = destroy_list)
