/* Exact sums of whole rows, in vector registers. A value is cut into fixed-point slices, each
 * narrow enough that float64 adds those of all rows without rounding. There are as many slices as
 * the data's range needs, so an outlier adds slices and costs other rows nothing. */
#ifndef ACCEL_CORE_BINNED_SUM_H
#define ACCEL_CORE_BINNED_SUM_H

#include <stdint.h>

enum {
    MAX_SUM_BINS = 256
};

typedef struct sum_bins {
    int count;
    /* (v + cuts[s]) - cuts[s] rounds v to the unit of slice s. The last slice takes the rest. */
    double cuts[MAX_SUM_BINS];
} sum_bins;

/* For up to `rows` values of `precision` bits whose sizes are zero or within [smallest, largest].
 */
void sum_bins_init(sum_bins *s, double smallest, double largest, int precision, int64_t rows);

/* The slices of one sum lie `stride` apart. */
static inline void binned_sum_add(const sum_bins *s, double *sum, int64_t stride, double value)
{
    for (int i = 0; i < s->count - 1; i++, sum += stride) {
        const double part = (value + s->cuts[i]) - s->cuts[i];
        *sum += part;
        value -= part;
    }
    *sum += value;
}

/* The sum over `divisor`, correct to the last place, so that copies of a value average to it. */
double binned_sum_quotient(const sum_bins *s, const double *sum, int64_t stride, double divisor);

#endif
