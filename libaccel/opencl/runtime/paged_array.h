/* A read-only array on a device, which may be larger than the device's memory. It is divided into
 * *pages*, each of which fits in one buffer. As many pages as fit are *resident*, and are copied
 * once. The others are copied into a *streaming buffer* each time that they are needed. */
#ifndef ACCEL_OPENCL_RUNTIME_PAGED_ARRAY_H
#define ACCEL_OPENCL_RUNTIME_PAGED_ARRAY_H

#include "libaccel/core/panel.h"
#include "libaccel/core/table.h"
#include "libaccel/opencl/runtime/runtime.h"

/* Writes item `index`. `scratch` has room for one item. Called from any worker. */
typedef void (*item_writer)(const void *source, int64_t index, void *item, void *scratch);

/* Describes the array to create. */
typedef struct page_plan {
    /* A plural noun, for the log and for errors. */
    const char *purpose;
    int64_t items, item_bytes;
    item_writer write; /* null if `source` is a contiguous array of the items */
    const void *source;
    int64_t max_per_page; /* 0 for no limit */
    int64_t extra_bytes;  /* what the caller will also allocate, for each item of each slot */
    /* Streamed pages alternate between two buffers, so a page's copy overlaps the kernels on the
     * page before. */
    bool double_buffered;
} page_plan;

/* The array has a *buffer slot* for each resident page, followed by any streaming buffers. */
typedef struct paged_array {
    page_plan plan;
    /* Items in a page, pages in all, resident pages, and buffer slots. */
    int64_t per_page, count, resident, slots;
    device_buffer **buffers; /* by slot */
    int64_t *page_in_slot;   /* the page that each slot holds, or -1 */
    int64_t staging_items;
    char *large_item; /* for an item that exceeds a staging buffer; else null */
    char *scratch;
    int scratch_workers;
} paged_array;

/* The size limit for a buffer whose size an operation can choose. It is small enough that a few
 * such buffers leave most of the device's memory for pages. */
static inline int64_t device_buffer_budget(const job *j)
{
    return min(j->session->largest_buffer, j->session->free_bytes / 16);
}

static inline int64_t panel_bytes(int64_t columns)
{
    return columns * PANEL * (int64_t)sizeof(float);
}

/* Returns a plan whose items are a dense table's rows, without any padding. */
page_plan plan_for_table(const table *X);

/* Allocates the slots, which may take up to three quarters of the free memory. */
accel_status paged_array_create(paged_array *array, job *j, arena *memory, const page_plan *plan);
/* Sets `buffer` to the one that holds a page, and copies the page there if necessary. A streamed
 * page stays only until its streaming buffer is next used. */
accel_status paged_array_fetch(const paged_array *array, job *j, int64_t page,
                               device_buffer **buffer);
/* Writes all of a plan's items to one buffer, which the caller has allocated. */
accel_status device_write_items(job *j, arena *memory, const page_plan *plan, device_buffer *to);

static inline int64_t paged_array_items_in(const paged_array *array, int64_t page)
{
    return min(array->per_page, array->plan.items - page * array->per_page);
}

static inline int64_t paged_array_slot(const paged_array *array, int64_t page)
{
    const int64_t streamed = page - array->resident;
    return streamed < 0 ? page : array->resident + (array->plan.double_buffered ? streamed % 2 : 0);
}

/* Marks every page as stale, because the source has changed. It now has `items` items, which must
 * be no more than at creation. */
static inline void paged_array_renew(paged_array *array, int64_t items)
{
    array->plan.items = items;
    for (int64_t slot = 0; slot < array->slots; slot++)
        array->page_in_slot[slot] = -1;
}

#endif
