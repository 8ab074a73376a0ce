/* Included ahead of each kernel in the lowered variant: AVX-512's branches of the vector layer, on
 * any processor. SIMDe supplies the intrinsics, and those that Debian 12's lacks follow. */
#ifndef TESTS_KERNELS_LOWERED_H
#define TESTS_KERNELS_LOWERED_H

#if !__has_include(<simde/x86/avx512.h>)
#define ACCEL_PLAIN 16
#else

#define ACCEL_LOWERED
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <math.h>
#include <stdint.h>

#define __mmask8 simde__mmask8   // NOLINT(bugprone-reserved-identifier)
#define __mmask16 simde__mmask16 // NOLINT(bugprone-reserved-identifier)
#define __mmask32 simde__mmask32 // NOLINT(bugprone-reserved-identifier)
#define __mmask64 simde__mmask64 // NOLINT(bugprone-reserved-identifier)

static inline simde__m512i lowered_round_to_longs(simde__m512d v)
{
    simde__m512i rounded;
    for (int lane = 0; lane < 8; lane++)
        rounded[lane] = llrint(v[lane]);
    return rounded;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#ifndef _mm512_cmplt_epi32_mask
#define _mm512_cmplt_epi32_mask(a, b) simde_mm512_cmpgt_epi32_mask(b, a)
#endif
#ifndef _mm512_cvtpd_epi64
#define _mm512_cvtpd_epi64(v) lowered_round_to_longs(v)
#endif
#ifndef _mm512_cvtps_pd
#define _mm512_cvtps_pd(v) __builtin_convertvector(v, simde__m512d)
#endif
/* Debian 12's alias takes four arguments. */
#undef _mm512_madd_epi16
#define _mm512_madd_epi16(a, b) simde_mm512_madd_epi16(a, b)
// NOLINTEND(bugprone-reserved-identifier)

#endif

#endif
