/* The metrics' float64 sums. Their terms must be added in column order, so one pair is a chain of
 * dependent additions; here each lane has a pair of its own. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/wide.h"

INLINE doubles load_as_doubles(const void *row, accel_type type, int64_t column)
{
    return type == ACCEL_FLOAT32 ? widen_floats((const float *)row + column)
                                 : load_doubles((const double *)row + column);
}

INLINE void transpose_doubles(doubles v[DOUBLES])
{
    const ints lane = lane_numbers();
    UNROLL
    for (int distance = 1; distance < DOUBLES; distance *= 2) {
        const ints odd = (lane & 2 * distance) / (2 * distance);
        const ints lows = lane + odd * (FLOATS - 2 * distance);
        UNROLL
        for (int i = 0; i < DOUBLES; i++) {
            if (i & distance)
                continue;
            const floats a = (floats)v[i], b = (floats)v[i + distance];
            v[i] = (doubles)shuffle(a, b, lows);
            v[i + distance] = (doubles)shuffle(a, b, lows + 2 * distance);
        }
    }
}

/* Takes the DOUBLES columns from `column` on, less the first `skipped`, into `sums`. */
INLINE void add_terms(pair_term term, accel_type a_type, accel_type b_type, const row_pairs *p,
                      int64_t column, int skipped, doubles *sums)
{
    UNROLL
    for (int first = 0; first < PAIRS; first += DOUBLES, sums++) {
        doubles terms[DOUBLES];
        UNROLL
        for (int i = 0; i < DOUBLES; i++) {
            const doubles a = load_as_doubles(p->a[first + i], a_type, column);
            const doubles b = load_as_doubles(p->b[first + i], b_type, column);
            terms[i] = term == PAIR_PRODUCTS
                           ? (a * p->a_units[first + i]) * (b * p->b_units[first + i])
                       : term == PAIR_SQUARES ? (a - b) * (a - b)
                                              : absolute_doubles(a - b);
        }
        transpose_doubles(terms);
        UNROLL
        for (int i = 0; i < DOUBLES; i++)
            if (i >= skipped)
                *sums = term == PAIR_WIDEST ? larger_doubles(terms[i], *sums) : *sums + terms[i];
    }
}

INLINE void sum_typed(pair_term term, accel_type a_type, accel_type b_type, const row_pairs *p,
                      double *out)
{
    doubles sums[PAIRS / DOUBLES] = {0};
    const int64_t last = p->columns - DOUBLES;
    int64_t column = 0;
    for (; column < last; column += DOUBLES)
        add_terms(term, a_type, b_type, p, column, 0, sums);
    add_terms(term, a_type, b_type, p, last, (int)(column - last), sums);
    memcpy(out, sums, sizeof sums);
}

/* Every term is symmetric, so rows of different types need only one order. */
INLINE void sum_terms(pair_term term, const row_pairs *p, double *out)
{
    if (p->a_type == ACCEL_FLOAT64)
        sum_typed(term, ACCEL_FLOAT64, ACCEL_FLOAT64, p, out);
    else if (p->b_type == ACCEL_FLOAT64)
        sum_typed(term, ACCEL_FLOAT32, ACCEL_FLOAT64, p, out);
    else
        sum_typed(term, ACCEL_FLOAT32, ACCEL_FLOAT32, p, out);
}

void PER_ISA(sum_pairs)(pair_term term, const row_pairs *pairs, double *sums)
{
    if (term == PAIR_SQUARES)
        sum_terms(PAIR_SQUARES, pairs, sums);
    else if (term == PAIR_GAPS)
        sum_terms(PAIR_GAPS, pairs, sums);
    else if (term == PAIR_WIDEST)
        sum_terms(PAIR_WIDEST, pairs, sums);
    else
        sum_terms(PAIR_PRODUCTS, pairs, sums);
}
