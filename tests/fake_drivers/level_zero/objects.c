/* The lifetimes of handles, and the context that owns them. */
#include "driver.h"

#include <pthread.h>
#include <stdlib.h>

object *live_objects;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

bool enter_driver(void)
{
    forbid_forked_use();
    return pthread_mutex_lock(&lock) == 0;
}

void leave_driver(const bool *entered)
{
    if (*entered)
        pthread_mutex_unlock(&lock);
}

void *create_object(object_kind kind, size_t bytes, void *parent)
{
    object *o = calloc(1, bytes);
    if (!o)
        abort();
    *o = (object){.kind = kind, .parent = parent, .next = live_objects};
    count_objects(1);
    return live_objects = o;
}

bool is_live(const void *handle, object_kind kind)
{
    for (const object *o = live_objects; o; o = o->next)
        if (o == handle)
            return o->kind == kind;
    return false;
}

const char *why_not_destroyable(const void *handle, object_kind kind)
{
    if (!is_live(handle, kind))
        return "it is not alive";
    if (((const object *)handle)->submitted_uses)
        return "submitted work still uses it";
    for (const object *o = live_objects; o; o = o->next)
        if (o->parent == handle)
            return "what was created from it must be destroyed first";
    return NULL;
}

void destroy_object(void *handle)
{
    object **link = &live_objects;
    while (*link != handle)
        link = &(*link)->next;
    *link = (*link)->next;
    count_objects(-1);
    free(handle);
}

object *context_of(void *handle)
{
    object *o = handle;
    while (o->parent)
        o = o->parent;
    return o;
}

bool loses_device(void *handle, const char *step)
{
    return context_of(handle)->lost |= step_fails(step);
}

static ze_result_t create_context(ze_driver_handle_t driver, const ze_context_desc_t *description,
                                  ze_context_handle_t *context)
{
    ENTER();
    (void)driver;
    REQUIRE_TYPE(description, CONTEXT_DESC);
    if (step_fails("context"))
        return ZE_RESULT_ERROR_DEVICE_LOST;
    *context = create_object(CONTEXT, sizeof(object), NULL);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_context(ze_context_handle_t context)
{
    ENTER();
    REQUIRE_DESTROYABLE(context, CONTEXT);
    destroy_object(context);
    return ZE_RESULT_SUCCESS;
}

TABLE(Context, context, .pfnCreate = create_context, .pfnDestroy = destroy_context)
