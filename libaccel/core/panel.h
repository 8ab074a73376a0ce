/* A panel stores PANEL rows in column-major order, so that a SIMD kernel has one row in each lane.
 * A panel_mask has one bit for each lane. */
#ifndef ACCEL_CORE_PANEL_H
#define ACCEL_CORE_PANEL_H

#include <stdbool.h>
#include <stdint.h>

enum {
    PANEL = 32
};
typedef uint32_t panel_mask;

/* One of the kernel tables in core/kernels.h. */
typedef struct layout_kernels {
    /* Transposes PANEL rows into a panel. */
    void (*transpose)(const float *const *rows, int64_t columns, float *panel);
} layout_kernels;

/* Removes and returns the lowest lane of a mask that is not empty. */
static inline int take_lane(panel_mask *mask)
{
    const int lane = __builtin_ctz(*mask);
    *mask &= *mask - 1;
    return lane;
}

/* Counts the set lanes. The baseline instruction set has no popcount, and the compiler's builtin
 * would be a function call. */
static inline int count_lanes(panel_mask mask)
{
    mask -= mask >> 1 & 0x55555555;
    mask = (mask & 0x33333333) + (mask >> 2 & 0x33333333);
    return (int)(((mask + (mask >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24);
}

static inline panel_mask lane_bit(int lane)
{
    return (panel_mask)1 << lane;
}

static inline void set_lane(panel_mask *mask, int lane, bool value)
{
    *mask = (*mask & ~lane_bit(lane)) | (value ? lane_bit(lane) : 0);
}

/* A mask of the first `count` lanes: all of them if `count` is PANEL or more. */
static inline panel_mask first_lanes(int64_t count)
{
    return count >= PANEL ? ~(panel_mask)0 : lane_bit((int)count) - 1;
}

#endif
