/* A superaccumulator: a fixed-point number wide enough for every float64. Its sums are exact, so
 * the order of adding does not matter. */
#ifndef ACCEL_CORE_EXACT_SUM_H
#define ACCEL_CORE_EXACT_SUM_H

#include "libaccel/core/job.h"

#include <string.h>

enum {
    EXACT_DIGITS = 72
};

/* Digit i counts units of 2^(32 i - 1074). Zeroed memory is zero. */
typedef struct exact_sum {
    int64_t digits[EXACT_DIGITS];
} exact_sum;

/* Adds a finite value. Call exact_carry() at least once in every 2^30 additions. */
static inline void exact_add(exact_sum *sum, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const unsigned exponent = (unsigned)(bits >> 52) & 0x7FF;
    const unsigned position = exponent - (exponent != 0);
    const int64_t magnitude =
        (int64_t)((bits & (UINT64_MAX >> 12)) | (uint64_t)(exponent != 0) << 52);
    const int64_t mantissa = bits >> 63 ? -magnitude : magnitude;
    const unsigned shift = position % 32;
    const int64_t upper = mantissa >> (32 - shift);
    int64_t *digit = sum->digits + position / 32;
    digit[0] += (uint32_t)((uint64_t)mantissa << shift);
    digit[1] += (uint32_t)upper;
    digit[2] += upper >> 32;
}

/* Propagates carries. Every digit is then in [0, 2^32), except the last, which holds the sign. */
void exact_carry(exact_sum *sum);
/* Adds `other` to `sum`, and propagates carries. */
void exact_merge(exact_sum *sum, const exact_sum *other);
/* Returns -1, 0 or 1. */
int exact_sign(const exact_sum *sum);
exact_sum exact_difference(const exact_sum *a, const exact_sum *b);
int exact_compare(const exact_sum *a, const exact_sum *b);
/* Returns the sum, rounded to the nearest float64. */
double exact_value(const exact_sum *sum);
/* Replaces each of `count` sums by its total over the shards. */
accel_status exact_total(job *j, exact_sum *sums, int64_t count);

#endif
