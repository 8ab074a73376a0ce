/* Panels on a device, split over as many buffers as its limits require. */
#ifndef ACCEL_SLABS_H
#define ACCEL_SLABS_H

#include "libaccel/filter.h"
#include "libaccel/opencl/runtime.h"

typedef struct slabs {
    int64_t panels, columns; /* of every panel, with any that follow the images */
    int64_t per_slab, count;
    device_buffer **buffers;
} slabs;

/* Writes panel `index`. `scratch` has room for one panel. Called from any worker. */
typedef void (*panel_writer)(const void *source, int64_t index, float *panel, float *scratch);

/* Allocates room for the panels, with at most `most_per_slab` in a buffer. */
accel_status slabs_create(slabs *s, job *j, arena *memory, int64_t panels, int64_t columns,
                          int64_t most_per_slab);
accel_status slabs_fill(const slabs *s, job *j, panel_writer write, const void *source);

static inline int64_t slabs_panels_in(const slabs *s, int64_t slab)
{
    return least(s->per_slab, s->panels - slab * s->per_slab);
}

#endif
