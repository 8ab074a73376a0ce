/* Superaccumulators in local memory, with the digits of core/exact_sum.h. */
#define EXACT_DIGITS 72

/* Returns a finite number's magnitude as significand x 2^(*exponent), where the exponent is at
 * least -1074. */
ulong f64_significand(f64 value, int *exponent)
{
    const int biased = (int)(f64_abs(value) >> 52);
    *exponent = max(biased, 1) - 1075;
    return (value & (F64_LEADING_BIT - 1)) | (biased ? F64_LEADING_BIT : 0);
}

/* Rounds units x 2^exponent. */
f64 f64_from_units(long units, int exponent)
{
    return units ? f64_pack((ulong)units & F64_SIGN, units < 0 ? -units : units, exponent)
                 : F64_ZERO;
}

/* Adds a finite number. Any number of work-items may add to one sum at once. */
void exact_add(__local long *digits, f64 value)
{
    int exponent;
    const ulong magnitude = f64_significand(value, &exponent);
    const int position = exponent + 1074, shift = position % 32;
    const ulong upper = magnitude >> (32 - shift);
    const long sign = value & F64_SIGN ? -1 : 1;
    __local uint *words = (__local uint *)(digits + position / 32);
    add_long_local(words, sign * (long)(uint)(magnitude << shift));
    add_long_local(words + 2, sign * (long)(uint)upper);
    add_long_local(words + 4, sign * (long)(upper >> 32));
}

/* One work-item calls it. */
void exact_carry(__local long *digits)
{
    long carried = 0;
    for (int i = 0; i < EXACT_DIGITS - 1; i++) {
        carried += digits[i];
        digits[i] = (uint)carried;
        carried >>= 32;
    }
    digits[EXACT_DIGITS - 1] += carried;
}

/* Rounds a carried sum that is not negative. */
f64 exact_value(__local const long *digits)
{
    int low = EXACT_DIGITS - 1;
    ulong leading = digits[low];
    while (low > 0 && leading >> 31 == 0)
        leading = leading << 32 | digits[--low];
    int exponent = 32 * low - 1074;
    if (low > 0) {
        /* Fills 63 bits from the next digit, and keeps the rest as a sticky bit. */
        const int room = (int)clz(leading) - 1;
        leading = leading << room | f64_shift_sticky(digits[low - 1], 32 - room);
        exponent -= room;
        for (int i = 0; i < low - 1; i++)
            leading |= digits[i] != 0;
    }
    return f64_from_units(leading, exponent);
}

/* These two are called by the whole work-group, and hold no barrier. */
void clear_sums(__local long *sums, int count)
{
    for (int i = get_local_id(0); i < count; i += get_local_size(0))
        sums[i] = 0;
}

void flush_sums(__local const long *sums, int count, __global long *totals)
{
    for (int i = get_local_id(0); i < count; i += get_local_size(0))
        add_long_global((__global uint *)(totals + i), sums[i]);
}
