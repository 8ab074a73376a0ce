/* The vector layer's functions on 64-bit lanes. Each gives the same bits on every instruction
 * set. */
#ifndef ACCEL_CPU_KERNELS_WIDE_H
#define ACCEL_CPU_KERNELS_WIDE_H

#include "libaccel/cpu/kernels/vector.h"

typedef uint64_t words __attribute__((vector_size(4 * FLOATS)));

/* Adding this to a number under 2^51 leaves it, rounded, as an integer in the low bits. */
#define ROUNDER 0x1.8p52

INLINE longs load_longs(const void *from)
{
    longs v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_longs(void *to, longs v)
{
    memcpy(to, &v, sizeof v);
}

INLINE longs splat_long(int64_t value)
{
    return value + (longs){0};
}

INLINE longs choose_longs(longs mask, longs yes, longs no)
{
    return (mask & yes) | (~mask & no);
}

INLINE doubles choose_doubles(longs mask, doubles yes, doubles no)
{
    return (doubles)choose_longs(mask, (longs)yes, (longs)no);
}

INLINE doubles absolute_doubles(doubles v)
{
#if defined(NEON)
    return vabsq_f64(v);
#else
    return (doubles)((longs)v & INT64_MAX);
#endif
}

/* Whether any lane of a comparison's result is true. */
INLINE bool any_lane(longs mask)
{
#if defined(AVX512)
    return _mm512_movepi64_mask((__m512i)mask);
#elif defined(X86)
    return X86(movemask_pd)((doubles)mask);
#elif defined(NEON)
    return vmaxvq_u32((uint32x4_t)mask);
#else
    int64_t any = 0;
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++)
        any |= mask[lane];
    return any;
#endif
}

/* Bit i is set where a[i] <= b[i]. */
INLINE uint32_t doubles_at_most(doubles a, doubles b)
{
#if defined(AVX512)
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#elif defined(X86)
    return (uint32_t)X86(movemask_pd)((doubles)(a <= b));
#elif defined(NEON)
    return (uint32_t)vaddvq_u64(vcleq_f64(a, b) & (uint64x2_t){1, 2});
#else
    uint32_t bits = 0;
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++)
        bits |= (uint32_t)(a[lane] <= b[lane]) << lane;
    return bits;
#endif
}

/* Broadcasts the maximum of the lanes to every lane. */
INLINE doubles broadcast_max(doubles v)
{
    UNROLL
    for (int distance = FLOATS / 2; distance > 1; distance /= 2)
        v = larger_doubles(v, (doubles)swap_lanes((floats)v, distance));
    return v;
}

/* Lanes `first`, `first` + 2 and so on, of `a` and then `b`. */
INLINE longs alternate_longs(longs a, longs b, int first)
{
    longs picked;
#if defined(__clang__)
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++)
        picked[lane] = (2 * lane < DOUBLES ? a : b)[(2 * lane + first) % DOUBLES];
    return picked;
#else
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++)
        picked[lane] = 2 * lane + first;
    return __builtin_shuffle(a, b, picked);
#endif
}

/* Packs the lower (0) or upper (1) 32 bits of every lane of `a` and `b` into one vector. The lanes
 * are in whichever order is fastest to produce. */
INLINE ints halves(longs a, longs b, int upper)
{
    const ints lane = lane_numbers();
    return (ints)shuffle((floats)a, (floats)b,
                         (lane & ~3) + (lane & 1) * 2 + upper + (lane >> 1 & 1) * FLOATS);
}

INLINE doubles longs_to_doubles(longs v)
{
#if defined(X86) && !defined(AVX512)
    /* Each half becomes the mantissa of a power of two; only the last addition rounds. */
    const doubles high = (doubles)((words)v >> 32 ^ 0x4530000080000000U);
    const doubles low = (doubles)(((words)v & UINT32_MAX) | 0x4330000000000000U);
    return high - (0x1p84 + 0x1p63 + 0x1p52) + low;
#elif defined(NEON)
    return vcvtq_f64_s64(v);
#else
    return __builtin_convertvector(v, doubles);
#endif
}

/* Rounds to the nearest integer, with ties to even. No magnitude may be over 2^62. */
INLINE longs round_to_longs(doubles v)
{
#if defined(AVX512)
    return (longs)_mm512_cvtpd_epi64(v);
#elif defined(NEON)
    return vcvtnq_s64_f64(v);
#else
    const doubles high = v * 0x1p-32 + ROUNDER, low = v - (high - ROUNDER) * 0x1p32 + ROUNDER;
    return (longs)(((words)high << 32) + (words)low - (words)splat_double(ROUNDER));
#endif
}

/* Returns 2^exponent. The exponent must be a whole number that gives a normal float64. */
INLINE doubles power_of_two(doubles exponent)
{
    return (doubles)((words)(exponent + (ROUNDER + 1023)) << 52);
}

/* A compiler barrier that keeps independent chains of operations interleaved. GCC would otherwise
 * finish one before it starts the next. */
INLINE void keep_in_order(doubles *v)
{
#if defined(X86) && !defined(ACCEL_LOWERED)
    __asm__ volatile("" : "+v"(*v));
#else
    (void)v;
#endif
}

/* ln 2 in two parts. The first has 32 significant bits, so its products with exponents are
 * exact. */
#define LOG_TWO_HIGH 0x1.62e42feep-1
#define LOG_TWO_LOW 0x1.a39ef35793c76p-33

enum {
    MAX_EXPONENTIALS = 4
};

/* Replaces `count` vectors by their exponentials, to within an ulp. It factors out a power of two,
 * and evaluates a Taylor series on the rest. Each term depends on the last, so the vectors are
 * interleaved to hide the latency. `count` must be a constant, at most MAX_EXPONENTIALS. */
INLINE void exponentiate(doubles *x, int count)
{
    static const double inverse_factorials[] = {
        1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
        1.0 / 720,       1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2};
    doubles twos[MAX_EXPONENTIALS], rest[MAX_EXPONENTIALS], series[MAX_EXPONENTIALS];
    UNROLL
    for (int v = 0; v < count; v++) {
        const doubles clamped =
            smaller_doubles(splat_double(710), larger_doubles(splat_double(-750), x[v]));
        twos[v] = clamped * 0x1.71547652b82fep0 + ROUNDER - ROUNDER;
        rest[v] = clamped - twos[v] * LOG_TWO_HIGH - twos[v] * LOG_TWO_LOW;
        series[v] = splat_double(1.0 / 6227020800);
    }
    UNROLL
    for (int term = 0; term < 11; term++) {
        UNROLL
        for (int v = 0; v < count; v++) {
            series[v] = series[v] * rest[v] + inverse_factorials[term];
            keep_in_order(&series[v]);
        }
    }
    UNROLL
    for (int v = 0; v < count; v++) {
        const doubles half = twos[v] * 0.5 + ROUNDER - ROUNDER;
        x[v] = (1 + (rest[v] + rest[v] * rest[v] * series[v])) * power_of_two(half) *
               power_of_two(twos[v] - half);
    }
}

INLINE doubles exponential(doubles x)
{
    exponentiate(&x, 1);
    return x;
}

/* The natural logarithm of finite numbers that are at least 1. For the mantissa m, it sums the
 * series for 2 atanh((m - 1) / (m + 1)). NaN stays NaN. */
INLINE doubles logarithm(doubles x)
{
    const words exponent = ((words)x - (words)splat_double(0x1.6a09e667f3bcdp-1)) >> 52;
    const doubles mantissa = (doubles)((words)x - (exponent << 52));
    const doubles ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
    doubles series = 0 * x;
    UNROLL
    for (int power = 21; power > 1; power -= 2)
        series = (series + 2.0 / power) * square;
    const doubles twos = longs_to_doubles((longs)exponent);
    return twos * LOG_TWO_HIGH + (2 * ratio + (ratio * series + twos * LOG_TWO_LOW));
}

#endif
