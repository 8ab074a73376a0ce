/* A stable radix sort of (key, index) pairs. */
#ifndef ACCEL_CORE_SORTING_H
#define ACCEL_CORE_SORTING_H

#include "libaccel/core/job.h"

/* A 32-bit key in the high half, and a 32-bit index in the low half. */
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

/* Sorts by key, and returns whichever of `items` and `scratch` then holds the result. Both have
 * `count` elements. No key may be over `max_key`. */
sort_item *radix_sort(sort_item *items, sort_item *scratch, int64_t count, uint32_t max_key);
/* The same, but stops between passes if the job is cancelled. `j` may be null. */
sort_item *radix_sort_cancellable(sort_item *items, sort_item *scratch, int64_t count,
                                  uint32_t max_key, job *j, int worker);
/* Sorts by keys of any size, and leaves the result in `items`. It is quick if they are in order. */
void sort_in_place(sort_item *items, sort_item *scratch, int64_t count);
/* The same, stably, by values[index x stride]. It overwrites the keys. */
void sort_by_doubles(sort_item *items, sort_item *scratch, int64_t count, const double *values,
                     int64_t stride);

#endif
