/* The vector layer's functions on 8-bit lanes. */
#ifndef ACCEL_CPU_KERNELS_BYTES_H
#define ACCEL_CPU_KERNELS_BYTES_H

#include "libaccel/cpu/kernels/vector.h"

/* Whether the instruction set has a byte shuffle, which serves as a table lookup. */
#if defined(AVX2) || defined(AVX512) || defined(NEON)
#define LOOKS_UP_BYTES 1
#else
#define LOOKS_UP_BYTES 0
#endif

enum {
    BYTES = 4 * FLOATS
};

typedef int8_t bytes __attribute__((vector_size(BYTES)));
typedef uint8_t unsigned_bytes __attribute__((vector_size(BYTES)));
typedef uint16_t shorts __attribute__((vector_size(BYTES)));
typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));

INLINE bytes load_bytes(const void *from)
{
    bytes v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE bytes splat_byte(int8_t value)
{
    return value + (bytes){0};
}

INLINE sixteen_bytes load_sixteen(const void *from)
{
    sixteen_bytes v;
    memcpy(&v, from, sizeof v);
    return v;
}

/* Loads BYTES / 2 bytes as 16-bit numbers, two to a lane. */
INLINE ints widen_bytes(const int8_t *from)
{
#if defined(AVX512)
    return (ints)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)from));
#elif defined(AVX2)
    return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
#elif defined(X86)
    const __m128i v = _mm_loadl_epi64((const void *)from);
    return (ints)_mm_srai_epi16(_mm_unpacklo_epi8(v, v), 8);
#elif defined(NEON)
    return (ints)vmovl_s8(vld1_s8(from));
#else
    int16_t wide[BYTES / 2];
    for (int i = 0; i < BYTES / 2; i++)
        wide[i] = (int16_t)from[i];
    return (ints)load_bytes(wide);
#endif
}

/* Each lane holds two 16-bit numbers, which are not -2^15. Returns the sums of their products. */
INLINE ints multiply_pairs(ints a, ints b)
{
#if defined(X86)
    typedef __typeof__(X86(set1_epi32)(0)) whole;
    return (ints)X86(madd_epi16)((whole)a, (whole)b);
#elif defined(NEON)
    const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
#else
    return ((ints)((unsigneds)a << 16) >> 16) * ((ints)((unsigneds)b << 16) >> 16) +
           (a >> 16) * (b >> 16);
#endif
}

/* Adds the products of each two neighbouring bytes to their 16-bit lane, modulo 2^16. The sum of
 * each two products must itself fit in a signed lane. */
INLINE shorts add_byte_products(shorts sums, unsigned_bytes a, bytes b)
{
#if defined(AVX2) || defined(AVX512)
    typedef __typeof__(X86(set1_epi32)(0)) whole;
    return sums + (shorts)X86(maddubs_epi16)((whole)a, (whole)b);
#else
    typedef int16_t signed_shorts __attribute__((vector_size(BYTES)));
    return sums + ((shorts)a & 0xFF) * (shorts)((signed_shorts)((shorts)b << 8) >> 8) +
           ((shorts)a >> 8) * (shorts)((signed_shorts)b >> 8);
#endif
}

#if defined(DOT_PRODUCTS) && defined(NEON)
#define MULTIPLIES_SIGNED_BYTES 1
#else
#define MULTIPLIES_SIGNED_BYTES 0
#endif

#ifdef DOT_PRODUCTS
/* Adds the products of each four bytes to their lane. With MULTIPLIES_SIGNED_BYTES, `a` is read as
 * signed. */
INLINE ints add_dot_products(ints sums, unsigned_bytes a, bytes b)
{
#if defined(AVX512)
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(AVX2)
    return (ints)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#elif defined(NEON)
    return vdotq_s32(sums, (bytes)a, b);
#else
    for (int i = 0; i < BYTES; i++)
        sums[i / 4] += a[i] * b[i];
    return sums;
#endif
}
#endif

/* Stores each lane, which must be from -128 to 127, as one byte. */
INLINE void store_narrowed(int8_t *to, ints v)
{
#if defined(AVX2)
    const __m128i narrow = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)v),
                                           _mm256_extracti128_si256((__m256i)v, 1));
    _mm_storel_epi64((void *)to, _mm_packs_epi16(narrow, narrow));
#else
    typedef int8_t narrow_lanes __attribute__((vector_size(FLOATS)));
    const narrow_lanes narrow = __builtin_convertvector(v, narrow_lanes);
    memcpy(to, &narrow, sizeof narrow);
#endif
}

/* Stores v[order[0]], v[order[1]] and so on. Each index is under 16. Slow unless LOOKS_UP_BYTES. */
INLINE void store_reordered(void *to, sixteen_bytes v, const uint8_t order[16])
{
#if defined(NEON)
    vst1q_u8(to, vqtbl1q_u8(v, vld1q_u8(order)));
#elif LOOKS_UP_BYTES
    _mm_storeu_si128(to, _mm_shuffle_epi8((__m128i)v, (__m128i)load_sixteen(order)));
#else
    for (int i = 0; i < 16; i++)
        ((uint8_t *)to)[i] = v[order[i]];
#endif
}

/* Replaces `old` by `fresh` in the lanes of `v` where `keys` exceeds `limit`. */
INLINE bytes replace_if_over(bytes v, bytes old, bytes fresh, bytes keys, bytes limit)
{
#if defined(AVX512)
    const __mmask64 over = _mm512_cmpgt_epi8_mask((__m512i)keys, (__m512i)limit);
    const __mmask64 both = _mm512_mask_cmpeq_epi8_mask(over, (__m512i)v, (__m512i)old);
    return (bytes)_mm512_mask_mov_epi8((__m512i)v, both, (__m512i)fresh);
#elif defined(NEON)
    return vbslq_s8(vceqq_s8(v, old) & vcgtq_s8(keys, limit), fresh, v);
#else
    return v ^ ((v == old) & (keys > limit) & (old ^ fresh));
#endif
}

#if defined(AVX2) || defined(AVX512)
/* Looks each lane up in a table of 16 bytes, by the low 4 bits of its index. A negative index gives
 * 0. */
INLINE bytes look_up(const void *entries, bytes indices)
{
    const __m128i quarter = _mm_loadu_si128(entries);
#if defined(AVX512)
    return (bytes)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(quarter), (__m512i)indices);
#else
    return (bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(quarter), (__m256i)indices);
#endif
}
#endif

/* -1 in each lane whose number, read as unsigned, is in a set of 256 bits; 0 in the others. */
INLINE bytes members_of(const uint32_t *set, const int8_t *numbers)
{
#if defined(NEON)
    const uint8x16x2_t entries = {{load_sixteen(set), load_sixteen(set + 4)}};
    const uint8x16_t v = load_sixteen(numbers);
    return (bytes)vtstq_u8(vqtbl2q_u8(entries, v >> 3), vshlq_u8(vdupq_n_u8(1), (bytes)v & 7));
#elif LOOKS_UP_BYTES
    static const uint8_t bits[16] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    const bytes v = load_bytes(numbers), bit = look_up(bits, v & 7);
    const bytes byte_index = (bytes)((unsigned_bytes)v >> 3) | (v & INT8_MIN);
    return ((look_up(set, byte_index) | look_up(set + 4, byte_index ^ INT8_MIN)) & bit) == bit;
#else
    int8_t found[BYTES];
    UNROLL
    for (int lane = 0; lane < BYTES; lane++)
        found[lane] = (int8_t)-(set[(uint8_t)numbers[lane] / 32] >> (numbers[lane] & 31) & 1);
    return load_bytes(found);
#endif
}

#endif
