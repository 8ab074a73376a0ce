/* The exact distances' float64 sums. Their terms must be added in column order, so one pair is a
 * chain of dependent additions. To use vectors, each lane takes a pair of its own. */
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

/* Adds to `sums` the terms of the DOUBLES columns from `column` on, except the first `skipped`. */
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
            terms[i] = term == PAIR_PRODUCTS && b_type == ACCEL_FLOAT32 ? a * b
                       : term == PAIR_PRODUCTS
                           ? (a * p->a_units[first + i]) * (b * p->b_units[first + i])
                       : term == PAIR_SQUARES ? (a - b) * (a - b)
                                              : absolute_doubles(a - b);
        }
        transpose_doubles(terms);
        UNROLL
        for (int i = 0; i < DOUBLES; i++)
            if (i >= skipped)
                *sums = term == PAIR_MAX ? larger_doubles(terms[i], *sums) : *sums + terms[i];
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
    /* Products of float32 values stay far inside float64's range, so their units can come last.
     * One at a time: two rows of zeros have units whose product overflows. */
    for (int i = 0; term == PAIR_PRODUCTS && b_type == ACCEL_FLOAT32 && i < PAIRS; i++)
        out[i] = out[i] * p->a_units[i] * p->b_units[i];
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
    else if (term == PAIR_ABSOLUTES)
        sum_terms(PAIR_ABSOLUTES, pairs, sums);
    else if (term == PAIR_MAX)
        sum_terms(PAIR_MAX, pairs, sums);
    else
        sum_terms(PAIR_PRODUCTS, pairs, sums);
}

INLINE doubles add_term(pair_term term, doubles sum, doubles a, doubles b)
{
    return term == PAIR_PRODUCTS    ? sum + a * b
           : term == PAIR_SQUARES   ? sum + (a - b) * (a - b)
           : term == PAIR_ABSOLUTES ? sum + absolute_doubles(a - b)
                                    : larger_doubles(absolute_doubles(a - b), sum);
}

INLINE void sum_row_groups(pair_term term, const double *row_groups, int64_t rows, int64_t columns,
                           const double *points, int64_t count, double *out)
{
    enum {
        POINTS = 6,
        VECTORS = 2
    };
    for (int lane = 0; lane < rows; lane += VECTORS * DOUBLES)
        for (int64_t first = 0; first < count; first += POINTS) {
            const double *own[POINTS];
            const double *lanes = row_groups + lane / PAIRS * columns * PAIRS + lane % PAIRS;
            const int64_t next_vector = (int)DOUBLES < PAIRS ? DOUBLES : columns * PAIRS;
            doubles sums[POINTS * VECTORS] = {0};
            UNROLL
            for (int p = 0; p < POINTS; p++)
                own[p] = points + min(first + p, count - 1) * columns;
            for (int64_t c = 0; c < columns; c++, lanes += PAIRS) {
                UNROLL
                for (int i = 0; i < POINTS * VECTORS; i++) {
                    sums[i] = add_term(term, sums[i], splat_double(own[i / VECTORS][c]),
                                       load_doubles(lanes + i % VECTORS * next_vector));
                    keep_in_order(&sums[i]);
                }
            }
            UNROLL
            for (int i = 0; i < POINTS * VECTORS; i++)
                store_doubles(out + min(first + i / VECTORS, count - 1) * PANEL + lane +
                                  i % VECTORS * DOUBLES,
                              sums[i]);
        }
}

void PER_ISA(sum_panel)(pair_term term, const double *row_groups, int64_t rows, int64_t columns,
                        const double *points, int64_t count, double *sums)
{
    if (term == PAIR_SQUARES)
        sum_row_groups(PAIR_SQUARES, row_groups, rows, columns, points, count, sums);
    else if (term == PAIR_ABSOLUTES)
        sum_row_groups(PAIR_ABSOLUTES, row_groups, rows, columns, points, count, sums);
    else if (term == PAIR_MAX)
        sum_row_groups(PAIR_MAX, row_groups, rows, columns, points, count, sums);
    else
        sum_row_groups(PAIR_PRODUCTS, row_groups, rows, columns, points, count, sums);
}
