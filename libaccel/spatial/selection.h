/* Finding a rank among keyed rows, without sorting them. */
#ifndef ACCEL_SPATIAL_SELECTION_H
#define ACCEL_SPATIAL_SELECTION_H

#include <stdint.h>

/* A key's bits above its row's, so entries compare as integers and no two are equal. */
typedef uint64_t entry;

static inline int32_t entry_row(entry e)
{
    return (int32_t)(uint32_t)e;
}

/* Brings the `rank` least entries to the front. */
void select_rank(entry *entries, int64_t count, int64_t rank);

#endif
