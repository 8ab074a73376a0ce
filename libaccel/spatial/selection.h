/* Quickselect on sort items. No two items are equal, since their indices differ. */
#ifndef ACCEL_SPATIAL_SELECTION_H
#define ACCEL_SPATIAL_SELECTION_H

#include <stdint.h>

/* A key's bits above its row's, so entries compare as integers and no two are equal. */
typedef uint64_t entry;

static inline int32_t entry_row(entry e)
{
    return (int32_t)(uint32_t)e;
}

/* Moves the `rank` smallest items to the front, in no particular order. */
void select_rank(entry *entries, int64_t count, int64_t rank);

#endif
