/* Maps floating-point values to unsigned integers that sort in the same order, and back. */
#ifndef ACCEL_CORE_SORTABLE_BITS_H
#define ACCEL_CORE_SORTABLE_BITS_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline int32_t float_bits(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Takes a float's bits. Both zeros give the same result, and adjacent floats give adjacent results.
 * Only NaN gives a result under 2^23, or within 2^23 of UINT32_MAX. */
static inline uint32_t sortable_from_bits(int32_t bits)
{
    const uint32_t negative = -(uint32_t)(bits < 0), magnitude = (uint32_t)bits & INT32_MAX;
    return ((magnitude ^ negative) - negative) ^ 0x80000000U;
}

#define SORTABLE_ZERO 0x80000000U

/* Returns the sortable bits of the largest float32 that is at most `threshold`. For NaN it returns
 * 0, which every number exceeds. */
static inline uint32_t sortable_threshold(double threshold)
{
    const float nearest = (float)threshold;
    return isnan(nearest) ? 0 : sortable_from_bits(float_bits(nearest)) - (nearest > threshold);
}

static inline float float_from_sortable(uint32_t sortable)
{
    const uint32_t bits = sortable >> 31 ? sortable ^ 0x80000000U : 0 - sortable;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#define SORTABLE_SIGN ((uint64_t)1 << 63)

/* Adding zero turns -0.0 into 0.0, so both zeros give the same result. */
static inline uint64_t sortable_from_double(double value)
{
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ ((0 - (bits >> 63)) | SORTABLE_SIGN);
}

static inline double double_from_sortable(uint64_t sortable)
{
    const uint64_t bits = sortable & SORTABLE_SIGN ? sortable ^ SORTABLE_SIGN : ~sortable;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
