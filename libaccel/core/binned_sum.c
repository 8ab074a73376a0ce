#include "libaccel/core/binned_sum.h"

#include "libaccel/core/numbers.h"

#include <float.h>
#include <math.h>

void sum_bins_init(sum_bins *bins, double smallest, double largest, int precision, int64_t rows)
{
    bins->count = 1;
    bins->bottom = bins->width = 0;
    if (largest == 0)
        return;
    /* Every value is a multiple of 2^bottom and under 2^top. */
    const int top = ilogb(largest) + 1;
    bins->bottom = (int)max(ilogb(fmax(smallest, DBL_TRUE_MIN)) + 1 - precision, -1074);
    /* `rows` parts of at most 2^width units sum to at most 2^53 units. */
    bins->width = (int)min(50, 53 - (64 - __builtin_clzll((uint64_t)rows)));
    bins->count = (int)divide_up(top - bins->bottom, bins->width);
    for (int i = 0; i < bins->count - 1; i++)
        bins->cuts[i] = ldexp(1.5, 52 + sum_bin_exponent(bins, i));
}

double binned_sum_quotient(const sum_bins *bins, const double *sum, int64_t stride, double divisor)
{
    if (bins->count == 1)
        return *sum / divisor;
    double high = *sum, low = 0;
    for (int i = 1; i < bins->count; i++) {
        /* Knuth's two-sum: `low` collects what each addition rounds away. */
        const double part = sum[i * stride], total = high + part, added = total - high;
        low += (high - (total - added)) + (part - added);
        high = total;
    }
    if (high == 0 && low == 0)
        return 0;
    /* fma() is correctly rounded on every processor, and here yields the exact remainder. */
    const double quotient = high / divisor;
    return quotient + (fma(-quotient, divisor, high) + low) / divisor;
}
