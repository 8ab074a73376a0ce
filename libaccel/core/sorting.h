#ifndef ACCEL_CORE_SORTING_H
#define ACCEL_CORE_SORTING_H

#include "libaccel/core/job.h"

/* A key in the high half, and its owner's number in the low. */
typedef uint64_t keyed;

static inline keyed keyed_make(uint32_t key, int64_t owner)
{
    return (uint64_t)key << 32 | (uint32_t)owner;
}

static inline uint32_t keyed_key(keyed item)
{
    return (uint32_t)(item >> 32);
}

static inline int32_t keyed_owner(keyed item)
{
    return (int32_t)(uint32_t)item;
}

/* Sorts by key, stably, and returns whichever array then holds the items. No key is over
 * `highest`. */
keyed *sort_keyed(keyed *items, keyed *spare, int64_t count, uint32_t highest);
/* The same, but it gives up between passes if the job, which may be null, is cancelled. */
keyed *sort_keyed_in_job(keyed *items, keyed *spare, int64_t count, uint32_t highest, job *j,
                         int worker);

#endif
