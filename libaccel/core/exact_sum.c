#include "libaccel/core/exact_sum.h"

#include "libaccel/core/shards.h"

#include <math.h>

void exact_carry(exact_sum *sum)
{
    int64_t carried = 0;
    for (int i = 0; i < EXACT_DIGITS - 1; i++) {
        carried += sum->digits[i];
        sum->digits[i] = (uint32_t)carried;
        carried >>= 32;
    }
    sum->digits[EXACT_DIGITS - 1] += carried;
}

void exact_merge(exact_sum *sum, const exact_sum *other)
{
    for (int i = 0; i < EXACT_DIGITS; i++)
        sum->digits[i] += other->digits[i];
    exact_carry(sum);
}

exact_sum exact_difference(const exact_sum *a, const exact_sum *b)
{
    exact_sum difference;
    for (int i = 0; i < EXACT_DIGITS; i++)
        difference.digits[i] = a->digits[i] - b->digits[i];
    return difference;
}

int exact_sign(const exact_sum *sum)
{
    int64_t carried = 0;
    uint32_t any = 0;
    for (int i = 0; i < EXACT_DIGITS; i++) {
        carried += sum->digits[i];
        any |= (uint32_t)carried;
        carried >>= 32;
    }
    return carried < 0 ? -1 : any != 0;
}

int exact_compare(const exact_sum *a, const exact_sum *b)
{
    const exact_sum difference = exact_difference(a, b);
    return exact_sign(&difference);
}

double exact_value(const exact_sum *sum)
{
    const int sign = exact_sign(sum);
    exact_sum size;
    for (int i = 0; i < EXACT_DIGITS; i++)
        size.digits[i] = sign * sum->digits[i];
    exact_carry(&size);

    int top = EXACT_DIGITS - 1;
    while (top > 2 && size.digits[top] == 0)
        top--;
    unsigned __int128 leading = 0;
    for (int i = top; i > top - 3; i--)
        leading = leading << 32 | (uint64_t)size.digits[i];
    /* `leading` has at least 65 significant bits, so its lowest can be the sticky bit for
     * rounding. */
    for (int i = 0; i < top - 2; i++)
        leading |= size.digits[i] != 0;
    return sign * ldexp((double)leading, 32 * (top - 2) - 1074);
}

accel_status exact_total(job *j, exact_sum *sums, int64_t count)
{
    for (int64_t s = 0; j->shards && s < count; s++)
        exact_carry(&sums[s]);
    return shards_sum_integers(j, (int64_t *)sums, count * EXACT_DIGITS);
}
