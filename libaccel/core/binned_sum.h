/* Binned summation: exact sums of float64 values, in a form that vectorises. The range of exponents
 * is divided into bins, and each value is split into one part for each bin. A bin is narrow enough
 * that float64 adds the parts of all rows without rounding, so their order does not matter. There
 * are as many bins as the data's range needs, so an outlier adds bins and costs the other rows no
 * precision. */
#ifndef ACCEL_CORE_BINNED_SUM_H
#define ACCEL_CORE_BINNED_SUM_H

#include <stdint.h>

enum {
    MAX_SUM_BINS = 256
};

typedef struct sum_bins {
    int count;
    int bottom, width; /* the last bin's unit is 2^bottom, and 2^width of a bin's make the next */
    /* (v + cuts[b]) - cuts[b] rounds v to the unit of bin b. The last bin takes the remainder. */
    double cuts[MAX_SUM_BINS];
} sum_bins;

/* Chooses the bins for sums of up to `rows` values. Each value has `precision` significant bits,
 * and a magnitude that is zero or in [smallest, largest]. */
void sum_bins_init(sum_bins *bins, double smallest, double largest, int precision, int64_t rows);

/* Every part in a bin is a whole multiple of 2 to this power. */
static inline int sum_bin_exponent(const sum_bins *bins, int bin)
{
    return bins->bottom + bins->width * (bins->count - 1 - bin);
}

/* Adds a value to a sum, whose bins are `stride` elements apart. */
static inline void binned_sum_add(const sum_bins *bins, double *sum, int64_t stride, double value)
{
    for (int i = 0; i < bins->count - 1; i++, sum += stride) {
        const double part = (value + bins->cuts[i]) - bins->cuts[i];
        *sum += part;
        value -= part;
    }
    *sum += value;
}

/* Returns sum / divisor, correct to the last place, so that the mean of equal values is that
 * value. */
double binned_sum_quotient(const sum_bins *bins, const double *sum, int64_t stride, double divisor);

#endif
