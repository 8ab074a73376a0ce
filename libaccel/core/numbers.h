/* Helpers for numbers, and a counter-based random number generator. */
#ifndef ACCEL_CORE_NUMBERS_H
#define ACCEL_CORE_NUMBERS_H

#include <stdint.h>

static inline int64_t min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t clamp(int64_t value, int64_t low, int64_t high)
{
    return min(max(value, low), high);
}

static inline int64_t divide_up(int64_t value, int64_t step)
{
    return (value + step - 1) / step;
}

static inline int64_t round_up(int64_t value, int64_t step)
{
    return divide_up(value, step) * step;
}

/* Unlike fmin() and fmax(), these are one instruction. Neither argument may be NaN. */
static inline double lesser_of(double a, double b)
{
    return a < b ? a : b;
}

static inline double greater_of(double a, double b)
{
    return a > b ? a : b;
}

/* Returns number `index` of the SplitMix64 stream `seed`. It has no state, so any thread or shard
 * can draw any number. */
static inline uint64_t random_bits(uint64_t seed, uint64_t index)
{
    uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31);
}

/* In [0, 1). */
static inline double random_unit(uint64_t seed, uint64_t index)
{
    return (double)(random_bits(seed, index) >> 11) * 0x1p-53;
}

/* In [0, bound), for a bound under 2^32. */
static inline int64_t random_below(uint64_t seed, uint64_t index, int64_t bound)
{
    return (int64_t)(((random_bits(seed, index) >> 32) * (uint64_t)bound) >> 32);
}

#endif
