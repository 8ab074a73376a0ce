/* Detects the instruction set that the vector layer is being compiled for. FLOATS is the number of
 * float32 lanes. It says nothing about instructions, so test only these macros to use intrinsics:
 *
 *   X86(operation)  SSE2 or later; it names the operation at the full width
 *   AVX2, AVX512    that set, and not a wider one
 *   NEON            on aarch64
 *
 * A build may define ACCEL_PLAIN as 4, 8 or 16, for portable forms alone with that many lanes.
 * A build that emulates AVX-512's intrinsics, as the tests do, defines ACCEL_LOWERED. */
#ifndef ACCEL_CPU_KERNELS_ISA_H
#define ACCEL_CPU_KERNELS_ISA_H

#if defined(ACCEL_PLAIN)
#define FLOATS ACCEL_PLAIN
#elif defined(__AVX512F__) || defined(ACCEL_LOWERED)
#define FLOATS 16
#define AVX512
#define X86(operation) _mm512_##operation
#elif defined(__AVX2__)
#define FLOATS 8
#define AVX2
#define X86(operation) _mm256_##operation
#elif defined(__SSE2__)
#define FLOATS 4
#define X86(operation) _mm_##operation
#elif defined(__aarch64__) && defined(__ARM_NEON)
#define FLOATS 4
#define NEON
#else
#define FLOATS 4
#endif

#if defined(X86) && !defined(ACCEL_LOWERED)
#include <immintrin.h>
#elif defined(NEON)
#include <arm_neon.h>
#endif

#endif
