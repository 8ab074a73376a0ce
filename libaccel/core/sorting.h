#ifndef ACCEL_CORE_SORTING_H
#define ACCEL_CORE_SORTING_H

#include "libaccel/core/job.h"

/* A key in the high half, and its owner's number in the low. */
typedef uint64_t sort_item;

static inline sort_item sort_item_make(uint32_t key, int64_t index)
{
    return (uint64_t)key << 32 | (uint32_t)index;
}

static inline uint32_t sort_item_key(sort_item item)
{
    return (uint32_t)(item >> 32);
}

static inline int32_t sort_item_index(sort_item item)
{
    return (int32_t)(uint32_t)item;
}

/* Sorts by key, stably, and returns whichever array then holds the items. No key is over
 * `max_key`. */
sort_item *radix_sort(sort_item *items, sort_item *scratch, int64_t count, uint32_t max_key);
/* The same, but it gives up between passes if the job, which may be null, is cancelled. */
sort_item *radix_sort_cancellable(sort_item *items, sort_item *scratch, int64_t count,
                                  uint32_t max_key, job *j, int worker);

#endif
