/* The vector layer: portable SIMD types and functions. Every file in this folder is compiled once
 * for each instruction set, which ACCEL_ISA names. Arithmetic uses the compiler's vector extension.
 * Operations that the extension lacks are defined here, in wide.h and in bytes.h, each with
 * intrinsics and with a portable form for any number of lanes. */
#ifndef ACCEL_CPU_KERNELS_VECTOR_H
#define ACCEL_CPU_KERNELS_VECTOR_H

#include "libaccel/cpu/kernels/isa.h"
#include "libaccel/spatial/panel_kernels.h"
#include "libaccel/spatial/typed_kernels.h"

#include <string.h>

#define GLUE_TOKENS(a, b) a##_##b
#define GLUE(a, b) GLUE_TOKENS(a, b)
#define PER_ISA(name) GLUE(name, ACCEL_ISA)

/* For helpers whose constant arguments must fold, and whose arrays must stay in registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

enum {
    DOUBLES = FLOATS / 2,
    PANEL_VECTORS = PANEL / FLOATS
};

typedef float floats __attribute__((vector_size(4 * FLOATS)));
typedef float half_floats __attribute__((vector_size(2 * FLOATS)));
typedef int32_t ints __attribute__((vector_size(4 * FLOATS)));
typedef uint32_t unsigneds __attribute__((vector_size(4 * FLOATS)));
typedef double doubles __attribute__((vector_size(4 * FLOATS)));
typedef int64_t longs __attribute__((vector_size(4 * FLOATS)));

INLINE floats load_floats(const float *from)
{
    floats v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_floats(float *to, floats v)
{
    memcpy(to, &v, sizeof v);
}

INLINE doubles load_doubles(const double *from)
{
    doubles v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_doubles(double *to, doubles v)
{
    memcpy(to, &v, sizeof v);
}

INLINE doubles widen_floats(const float *from)
{
    half_floats v;
    memcpy(&v, from, sizeof v);
#if defined(AVX2) || defined(AVX512)
    return X86(cvtps_pd)(v);
#elif defined(NEON)
    return vcvt_f64_f32(v);
#else
    return __builtin_convertvector(v, doubles);
#endif
}

/* Subtracting zero changes no value, so it compiles to a plain broadcast. */
INLINE floats splat(float value)
{
    return value - (floats){0};
}

INLINE doubles splat_double(double value)
{
    return value - (doubles){0};
}

INLINE ints load_ints(const int32_t *from)
{
    ints v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_ints(int32_t *to, ints v)
{
    memcpy(to, &v, sizeof v);
}

INLINE ints splat_int(int32_t value)
{
    return value + (ints){0};
}

INLINE floats to_floats(ints v)
{
    return __builtin_convertvector(v, floats);
}

INLINE ints lane_numbers(void)
{
    ints lanes;
    UNROLL
    for (int lane = 0; lane < FLOATS; lane++)
        lanes[lane] = lane;
    return lanes;
}

/* Selects `yes` in the lanes where the comparison result `mask` is true, and `no` in the others. */
INLINE ints choose(ints mask, ints yes, ints no)
{
    return (mask & yes) | (~mask & no);
}

INLINE floats absolute(floats v)
{
#if defined(NEON)
    return vabsq_f32(v);
#else
    return (floats)((ints)v & INT32_MAX);
#endif
}

/* a * b + c, fused if the processor has FMA. The rounding therefore varies, so use these two only
 * in filters. */
INLINE floats multiply_add(floats a, floats b, floats c)
{
#if defined(AVX2) || defined(AVX512)
    return X86(fmadd_ps)(a, b, c);
#elif defined(NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

INLINE doubles multiply_add_doubles(doubles a, doubles b, doubles c)
{
#if defined(AVX2) || defined(AVX512)
    return X86(fmadd_pd)(a, b, c);
#elif defined(NEON)
    return vfmaq_f64(c, a, b);
#else
    return a * b + c;
#endif
}

/* The next four are lane-wise min and max. They return `b` if either argument is NaN or both are
 * zeros, as x86 does. NEON's min and max instructions do not, so NEON compares and selects. */
INLINE floats smaller(floats a, floats b)
{
#if defined(X86)
    return X86(min_ps)(a, b);
#elif defined(NEON)
    return vbslq_f32(vcltq_f32(a, b), a, b);
#else
    return (floats)choose(a < b, (ints)a, (ints)b);
#endif
}

INLINE floats larger(floats a, floats b)
{
#if defined(X86)
    return X86(max_ps)(a, b);
#elif defined(NEON)
    return vbslq_f32(vcgtq_f32(a, b), a, b);
#else
    return (floats)choose(a > b, (ints)a, (ints)b);
#endif
}

INLINE doubles smaller_doubles(doubles a, doubles b)
{
#if defined(X86)
    return X86(min_pd)(a, b);
#elif defined(NEON)
    return vbslq_f64(vcltq_f64(a, b), a, b);
#else
    return (doubles)choose((ints)(a < b), (ints)a, (ints)b);
#endif
}

INLINE doubles larger_doubles(doubles a, doubles b)
{
#if defined(X86)
    return X86(max_pd)(a, b);
#elif defined(NEON)
    return vbslq_f64(vcgtq_f64(a, b), a, b);
#else
    return (doubles)choose((ints)(a > b), (ints)a, (ints)b);
#endif
}

INLINE floats square_root(floats v)
{
#if defined(X86)
    return X86(sqrt_ps)(v);
#elif defined(NEON)
    return vsqrtq_f32(v);
#else
    for (int lane = 0; lane < FLOATS; lane++)
        v[lane] = sqrtf(v[lane]);
    return v;
#endif
}

INLINE doubles square_root_doubles(doubles v)
{
#if defined(X86)
    return X86(sqrt_pd)(v);
#elif defined(NEON)
    return vsqrtq_f64(v);
#else
    for (int lane = 0; lane < DOUBLES; lane++)
        v[lane] = sqrt(v[lane]);
    return v;
#endif
}

/* Packs a comparison's result into one bit for each lane. */
INLINE uint32_t mask_bits(ints mask)
{
#if defined(AVX512)
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(X86)
    return (uint32_t)X86(movemask_ps)((floats)mask);
#elif defined(NEON)
    return vaddvq_u32((uint32x4_t)mask & (uint32x4_t){1, 2, 4, 8});
#else
    const ints bits = mask & (1 << lane_numbers());
    uint32_t all = 0;
    UNROLL
    for (int lane = 0; lane < FLOATS; lane++)
        all |= (uint32_t)bits[lane];
    return all;
#endif
}

/* Bit i is set where a[i] <= b[i]. */
INLINE uint32_t at_most(floats a, floats b)
{
#if defined(AVX512)
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#else
    return mask_bits(a <= b);
#endif
}

/* Bit i is set where a[i] < b[i]. */
INLINE uint32_t under(ints a, ints b)
{
#if defined(AVX512)
    return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
#else
    return mask_bits(a < b);
#endif
}

/* Adds `amount` in the lanes where key <= limits. */
INLINE ints add_up_to(ints sum, ints limits, int32_t key, ints amount)
{
#if defined(AVX512)
    const __mmask16 reached = _mm512_cmpge_epi32_mask((__m512i)limits, _mm512_set1_epi32(key));
    return (ints)_mm512_mask_add_epi32((__m512i)sum, reached, (__m512i)sum, (__m512i)amount);
#else
    return sum + (~(splat_int(key) > limits) & amount);
#endif
}

#if defined(__clang__)
/* Clang's shuffle takes only literal lanes, but it recognises this loop. */
INLINE floats shuffle(floats a, floats b, ints lanes)
{
    floats result;
    UNROLL
    for (int i = 0; i < FLOATS; i++)
        result[i] = lanes[i] < FLOATS ? a[lanes[i] % FLOATS] : b[lanes[i] % FLOATS];
    return result;
}
#else
#define shuffle __builtin_shuffle
#endif

/* Returns a[0], b[0], a[1], b[1] and so on. */
INLINE floats interleave(half_floats a, half_floats b)
{
#if defined(AVX512)
    const floats evens = _mm512_castps256_ps512(a), odds = _mm512_castps256_ps512(b);
#elif defined(AVX2)
    const floats evens = _mm256_castps128_ps256(a), odds = _mm256_castps128_ps256(b);
#elif defined(NEON)
    const floats evens = vcombine_f32(a, a), odds = vcombine_f32(b, b);
#elif FLOATS == 4
    const floats evens = {a[0], a[1]}, odds = {b[0], b[1]};
#else
    floats evens = {0}, odds = {0};
    UNROLL
    for (int lane = 0; lane < DOUBLES; lane++) {
        evens[lane] = a[lane];
        odds[lane] = b[lane];
    }
#endif
    const ints lane = lane_numbers();
    return shuffle(evens, odds, (lane >> 1) + (lane & 1) * FLOATS);
}

/* Exchanges lanes `distance` apart. */
INLINE floats swap_lanes(floats v, int distance)
{
    return shuffle(v, v, lane_numbers() ^ distance);
}

#define DEFINE_REDUCTION(name, combined)                           \
    INLINE float name(floats v)                                    \
    {                                                              \
        UNROLL                                                     \
        for (int distance = FLOATS / 2; distance; distance /= 2) { \
            const floats other = swap_lanes(v, distance);          \
            v = combined;                                          \
        }                                                          \
        return v[0];                                               \
    }
DEFINE_REDUCTION(sum_of, v + other)
DEFINE_REDUCTION(min_of, smaller(v, other))
DEFINE_REDUCTION(max_of, larger(v, other))

/* Transposes each 4x4 block that the four vectors form, which needs no shuffle across blocks. */
INLINE void transpose_quads(floats v[4])
{
    const ints lane = lane_numbers(), block = lane & ~3;
    const ints zip = block + ((lane & 3) >> 1) + (lane & 1) * FLOATS;
    const ints halves = block + (lane & 1) + ((lane & 2) >> 1) * FLOATS;
    const floats low01 = shuffle(v[0], v[1], zip), high01 = shuffle(v[0], v[1], zip + 2);
    const floats low23 = shuffle(v[2], v[3], zip), high23 = shuffle(v[2], v[3], zip + 2);
    v[0] = shuffle(low01, low23, halves);
    v[1] = shuffle(low01, low23, halves + 2);
    v[2] = shuffle(high01, high23, halves);
    v[3] = shuffle(high01, high23, halves + 2);
}

/* Loads four floats, from `column` on, from each of rows[0], rows[4], rows[8] and so on. */
INLINE floats load_quads(const float *const *rows, int64_t column)
{
#if defined(AVX512)
    const __m256 low = _mm256_loadu2_m128(rows[4] + column, rows[0] + column);
    const __m256 high = _mm256_loadu2_m128(rows[12] + column, rows[8] + column);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif defined(AVX2)
    return _mm256_loadu2_m128(rows[4] + column, rows[0] + column);
#else
    floats v;
    UNROLL
    for (int lane = 0; lane < FLOATS; lane += 4)
        memcpy((float *)&v + lane, rows[lane] + column, 4 * sizeof(float));
    return v;
#endif
}

#endif
