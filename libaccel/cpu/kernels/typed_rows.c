/* Passes over the caller's values: finding their range, adding rows to binned sums, and
 * normalizing rows. */
#include "libaccel/cpu/kernels/typed.h"

enum {
    /* Prefetch this many values ahead, because hardware prefetchers stop at each page boundary. */
    AHEAD = 2048 / sizeof(real)
};

INLINE reals smaller_reals(reals a, reals b)
{
    return SINGLE ? (reals)smaller((floats)a, (floats)b)
                  : (reals)smaller_doubles((doubles)a, (doubles)b);
}

INLINE reals larger_reals(reals a, reals b)
{
    return SINGLE ? (reals)larger((floats)a, (floats)b)
                  : (reals)larger_doubles((doubles)a, (doubles)b);
}

void PER_TYPE(scan_range)(const void *data, int64_t count, value_range *range)
{
    const real *values = data;
    const reals zero = {0};
    const real_bits sign = (real_bits)-zero;
    reals smallest = zero + INFINITY, largest = zero;
    real_bits not_finite = {0};
    for (int64_t i = 0; i < count; i += REALS) {
        __builtin_prefetch(values + i + AHEAD);
        reals v = zero;
        if (i + REALS <= count)
            v = load_reals(values + i);
        else
            memcpy(&v, values + i, (size_t)(count - i) * sizeof(real));
        const reals size = (reals)((real_bits)v & ~sign);
        /* Setting all bits turns a zero into NaN, which the minimum ignores. */
        smallest = smaller_reals((reals)((real_bits)size | (size == zero)), smallest);
        largest = larger_reals(size, largest);
        not_finite |= ~(size < zero + INFINITY);
    }
    for (int lane = 0; lane < REALS; lane++) {
        range->smallest = smallest[lane] < range->smallest ? smallest[lane] : range->smallest;
        range->largest = largest[lane] > range->largest ? largest[lane] : range->largest;
        range->finite &= !not_finite[lane];
    }
}

void PER_TYPE(accumulate)(const void *data, int64_t columns, double weight, const sum_bins *bins,
                          double *sums)
{
    const real *row = data;
    const int cuts = bins->count - 1;
    int64_t c = 0;
    for (; c + DOUBLES <= columns; c += DOUBLES) {
        doubles rest = load_widened(row + c) * weight;
        double *sum = sums + c;
        for (int s = 0; s < cuts; s++, sum += columns) {
            const doubles part = (rest + bins->cuts[s]) - bins->cuts[s];
            store_doubles(sum, load_doubles(sum) + part);
            rest -= part;
        }
        store_doubles(sum, load_doubles(sum) + rest);
    }
    for (; c < columns; c++)
        binned_sum_add(bins, sums + c, columns, row[c] * weight);
}

/* Normalizes DOUBLES columns from `at` on, and returns their squares. */
INLINE doubles normalize_lanes(const real *row, int64_t at, double factor, row_transform transform,
                               float *normalized)
{
    doubles v =
        (load_widened(row + at) * factor - load_doubles(transform.origin + at)) * transform.scale;
    v = smaller_doubles(larger_doubles(v, splat_double(-NORMALIZED_CLAMP)),
                        splat_double(NORMALIZED_CLAMP));
    const half_floats rounded = __builtin_convertvector(v, half_floats);
    memcpy(normalized + at, &rounded, sizeof rounded);
    return v * v;
}

float PER_TYPE(normalize)(const void *data, int64_t columns, double factor,
                          const row_transform *transform, float *normalized)
{
    const real *row = data;
    const row_transform own = *transform;
    doubles squares[2] = {0};
    int64_t c = 0;
    for (; c + FLOATS <= columns; c += FLOATS) {
        __builtin_prefetch(row + c + AHEAD / 4);
        UNROLL
        for (int h = 0; h < 2; h++)
            squares[h] += normalize_lanes(row, c + h * DOUBLES, factor, own, normalized);
    }
    /* The last columns overlap those before them, whose squares are already counted. */
    if (c > 0 && c < columns) {
        const int64_t first = columns - FLOATS;
        UNROLL
        for (int h = 0; h < 2; h++) {
            const ints is_new = lane_numbers() / 2 + h * DOUBLES >= (int32_t)(c - first);
            squares[h] +=
                (doubles)((ints)normalize_lanes(row, first + h * DOUBLES, factor, own, normalized) &
                          is_new);
        }
        c = columns;
    }
    double total = 0;
    for (int lane = 0; c > 0 && lane < DOUBLES; lane++)
        total += squares[0][lane] + squares[1][lane];
    for (int tail = c ? 0 : (int)(columns & (FLOATS - 1)); tail > 0; tail--, c++) {
        double v = (row[c] * factor - own.origin[c]) * own.scale;
        v = fabs(v) < NORMALIZED_CLAMP ? v : copysign(NORMALIZED_CLAMP, v);
        total += v * v;
        normalized[c] = (float)v;
    }
    return (float)sqrt(total);
}
