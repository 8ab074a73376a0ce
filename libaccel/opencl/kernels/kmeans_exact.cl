/* The exact arithmetic that the k-means kernels share. Each function gives the bits of the host's
 * function that it names. */

/* A page of the caller's rows, in their own type. `weights` is read only if `is_weighted`. */
typedef struct {
    __global const uint *values;
    __global const f64 *weights;
    uint columns;
    int is_float64, is_weighted;
} kmeans_rows;

#define KMEANS_ROW_PARAMETERS                                                               \
    __global const uint *values, __global const f64 *weights, uint columns, int is_float64, \
        int is_weighted
#define KMEANS_ROWS {values, weights, columns, is_float64, is_weighted}

f64 kmeans_value(const kmeans_rows *X, int row, uint column)
{
    return f64_load(X->values, X->is_float64, (size_t)row * X->columns + column);
}

f64 kmeans_weighted(const kmeans_rows *X, int row, f64 value)
{
    return X->is_weighted ? f64_mul(X->weights[row], value) : value;
}

f64 kmeans_squared_gap(f64 a, f64 b)
{
    const f64 gap = f64_sub(a, b);
    return f64_mul(gap, gap);
}

/* distance() of spatial/typed_kernels.h. Distances are not negative, so their bits order as they
 * do. */
f64 kmeans_distance(const kmeans_rows *X, int row, __global const f64 *centres, int index)
{
    __global const f64 *centre = centres + (size_t)index * X->columns;
    f64 s[8] = {0, 0, 0, 0, 0, 0, 0, 0};
    uint c = 0;
    for (; c + 8 <= X->columns; c += 8) {
#pragma unroll
        for (int i = 0; i < 8; i++)
            s[i] = f64_add(s[i], kmeans_squared_gap(kmeans_value(X, row, c + i), centre[c + i]));
    }
    f64 total = F64_ZERO;
    if (c > 0)
        total = f64_add(f64_add(f64_add(s[0], s[4]), f64_add(s[2], s[6])),
                        f64_add(f64_add(s[1], s[5]), f64_add(s[3], s[7])));
    for (; c < X->columns; c++)
        total = f64_add(total, kmeans_squared_gap(kmeans_value(X, row, c), centre[c]));
    return total;
}

/* ---- Binned sums (core/binned_sum.h), with each bin counted in whole units ---- */

typedef struct {
    int count, bottom, width;
} kmeans_bins;

int kmeans_bin_exponent(const kmeans_bins *bins, int bin)
{
    return bins->bottom + bins->width * (bins->count - 1 - bin);
}

/* Rounds `*rest` to a whole number of units of 2^shift, ties to even. Returns that number, and
 * leaves the remainder in `*rest`. */
long kmeans_take_part(long *rest, int shift)
{
    const long whole = *rest, unit = 1L << min(abs(shift), 62U);
    if (shift <= 0) {
        *rest = 0;
        return whole * unit;
    }
    shift = min(shift, 62);
    const long part = (whole + unit / 2 - 1 + (whole >> shift & 1)) >> shift;
    *rest = whole - part * unit;
    return part;
}

/* fma(-quotient, divisor, dividend), for the rounded quotient of a positive divisor. */
f64 kmeans_remainder(f64 dividend, f64 divisor, f64 quotient)
{
    if (f64_abs(quotient) == 0)
        return dividend;
    int exponent, divisor_exponent, dividend_exponent;
    const ulong product =
        f64_significand(quotient, &exponent) * 2 * f64_unpack(divisor, &divisor_exponent);
    const ulong whole = f64_unpack(dividend, &dividend_exponent);
    exponent += divisor_exponent - 1;
    /* Both terms wrap around, but their difference is under 2^53. */
    const int shift = dividend_exponent - exponent;
    const long rest = (long)((shift < 64 ? whole << shift : 0) - product);
    return f64_from_units(dividend & F64_SIGN ? -rest : rest, exponent);
}

/* binned_sum_quotient(), for a positive divisor. */
f64 kmeans_quotient(const kmeans_bins *bins, __global const long *sum, size_t stride, f64 divisor)
{
    f64 high = f64_from_units(sum[0], kmeans_bin_exponent(bins, 0)), low = F64_ZERO;
    for (int i = 1; i < bins->count; i++) {
        const f64 part = f64_from_units(sum[i * stride], kmeans_bin_exponent(bins, i));
        const f64 total = f64_add(high, part), added = f64_sub(total, high);
        low = f64_add(low, f64_add(f64_sub(high, f64_sub(total, added)), f64_sub(part, added)));
        high = total;
    }
    const f64 quotient = f64_div(high, divisor);
    if (bins->count == 1)
        return quotient;
    const f64 rest = f64_add(kmeans_remainder(high, divisor, quotient), low);
    return f64_add(quotient, f64_div(rest, divisor));
}
