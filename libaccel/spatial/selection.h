/* Quickselect on sort items. No two items are equal, since their indices differ. */
#ifndef ACCEL_SPATIAL_SELECTION_H
#define ACCEL_SPATIAL_SELECTION_H

#include "libaccel/core/sortable_bits.h"
#include "libaccel/core/sorting.h"

/* An item that orders as `key` does, and then by `index`. */
static inline sort_item sort_item_from_float(float key, int32_t index)
{
    return sort_item_make(sortable_from_bits(float_bits(key)), index);
}

/* Moves the `rank` smallest items to the front, in no particular order. */
void select_rank(sort_item *items, int64_t count, int64_t rank);

#endif
