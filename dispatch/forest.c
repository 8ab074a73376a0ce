/* The public functions on fitted trees. */
#include "libaccel/forest/forest.h"

const accel_ensemble *accel_forest_ensemble(const accel_forest *forest)
{
    return forest ? &forest->ensemble : NULL;
}

void accel_forest_destroy(accel_forest *forest)
{
    if (forest)
        arena_release(&forest->memory);
}
