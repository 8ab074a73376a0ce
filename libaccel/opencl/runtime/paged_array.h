/* A read-only array on a device, cut into *slabs* of one buffer each. As many slabs as the device's
 * memory holds are *resident*, and are sent once. The others take turns in a *window*. */
#ifndef ACCEL_OPENCL_RUNTIME_PAGED_ARRAY_H
#define ACCEL_OPENCL_RUNTIME_PAGED_ARRAY_H

#include "libaccel/core/panel.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Writes item `index`. `scratch` has room for one item. Called from any worker. */
typedef void (*item_writer)(const void *source, int64_t index, void *item, void *scratch);

typedef struct slab_plan {
    const char *purpose;
    int64_t items, item_bytes;
    item_writer write; /* null if `source` is the items, end to end */
    const void *source;
    int64_t most_per_slab; /* 0 for no limit */
    int64_t extra_bytes;   /* that the caller will allocate for each item of each seat */
    int extra_windows;
} slab_plan;

/* A *seat* is a buffer: one for each resident slab, and then any windows. */
typedef struct slabs {
    slab_plan plan;
    int64_t per_slab, count, resident, seats;
    device_buffer **buffers; /* by seat */
    int64_t *held;           /* by seat: the slab that it has, or -1 */
    int64_t staged_items;
    char *stage, *scratch;
} slabs;

/* The size for a buffer that could have any. An operation's few such buffers leave most of the
 * device's memory to its slabs. */
static inline int64_t device_room(const job *j)
{
    return least(j->session->largest_buffer, j->session->free_bytes / 16);
}

static inline int64_t panel_bytes(int64_t columns)
{
    return columns * PANEL * (int64_t)sizeof(float);
}

/* Allocates the seats, which may take up to three quarters of the free memory. */
accel_status slabs_create(slabs *s, job *j, arena *memory, const slab_plan *plan);
/* Sends a slab unless its seat has it. A window's buffer has it until the window's next use. */
accel_status slabs_fetch(const slabs *s, job *j, int64_t slab, device_buffer **buffer);
/* Fills a window with up to a slab's worth of chosen items. */
accel_status slabs_gather(const slabs *s, job *j, int window, const int32_t *items, int64_t count,
                          device_buffer **buffer);

static inline int64_t slabs_items_in(const slabs *s, int64_t slab)
{
    return least(s->per_slab, s->plan.items - slab * s->per_slab);
}

static inline int64_t slabs_seat(const slabs *s, int64_t slab)
{
    return least(slab, s->resident);
}

/* The source has changed, and now has `items`: no more than at first. */
static inline void slabs_renew(slabs *s, int64_t items)
{
    s->plan.items = items;
    for (int64_t seat = 0; seat < s->seats; seat++)
        s->held[seat] = -1;
}

#endif
