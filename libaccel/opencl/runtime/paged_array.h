/* A read-only array on a device, cut into *pages* of one buffer each. As many pages as the device's
 * memory holds are *resident*, and are sent once. The others take turns in a *window*. */
#ifndef ACCEL_OPENCL_RUNTIME_PAGED_ARRAY_H
#define ACCEL_OPENCL_RUNTIME_PAGED_ARRAY_H

#include "libaccel/core/panel.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Writes item `index`. `scratch` has room for one item. Called from any worker. */
typedef void (*item_writer)(const void *source, int64_t index, void *item, void *scratch);

typedef struct page_plan {
    const char *purpose;
    int64_t items, item_bytes;
    item_writer write; /* null if `source` is the items, end to end */
    const void *source;
    int64_t max_per_page; /* 0 for no limit */
    int64_t extra_bytes;  /* that the caller will allocate for each item of each slot */
    int extra_streaming_buffers;
} page_plan;

/* A *slot* is a buffer: one for each resident page, and then any windows. */
typedef struct paged_array {
    page_plan plan;
    int64_t per_page, count, resident, slots;
    device_buffer **buffers; /* by slot */
    int64_t *page_in_slot;   /* by slot: the page that it has, or -1 */
    int64_t staging_items;
    char *staging, *scratch;
} paged_array;

/* The size for a buffer that could have any. An operation's few such buffers leave most of the
 * device's memory to its pages. */
static inline int64_t device_buffer_budget(const job *j)
{
    return min(j->session->largest_buffer, j->session->free_bytes / 16);
}

static inline int64_t panel_bytes(int64_t columns)
{
    return columns * PANEL * (int64_t)sizeof(float);
}

/* Allocates the slots, which may take up to three quarters of the free memory. */
accel_status paged_array_create(paged_array *s, job *j, arena *memory, const page_plan *plan);
/* Sends a page unless its slot has it. A window's buffer has it until the window's next use. */
accel_status paged_array_fetch(const paged_array *s, job *j, int64_t page, device_buffer **buffer);
/* Fills a window with up to a page's worth of chosen items. */
accel_status paged_array_gather(const paged_array *s, job *j, int streaming_index,
                                const int32_t *items, int64_t count, device_buffer **buffer);

static inline int64_t paged_array_items_in(const paged_array *s, int64_t page)
{
    return min(s->per_page, s->plan.items - page * s->per_page);
}

static inline int64_t paged_array_slot(const paged_array *s, int64_t page)
{
    return min(page, s->resident);
}

/* The source has changed, and now has `items`: no more than at first. */
static inline void paged_array_renew(paged_array *s, int64_t items)
{
    s->plan.items = items;
    for (int64_t slot = 0; slot < s->slots; slot++)
        s->page_in_slot[slot] = -1;
}

#endif
