/* Squared distances from dense rows: those that define k-means, then faster approximations. */
#include "libaccel/cpu/kernels/typed.h"

/* The squared distance that defines k-means (see typed_kernels.distance). The centre is of the
 * row's type if `same_type`, and otherwise float64. */
INLINE double squared_distance(const real *row, const void *centre, bool same_type, int64_t columns)
{
    const real *own = centre;
    const double *wide = centre;
    enum {
        VECTORS = 8 / DOUBLES
    };
    double total = 0;
    int64_t c = 0;
    if (columns >= 8) {
        doubles sums[VECTORS] = {0};
        for (; c + 8 <= columns; c += 8) {
            UNROLL
            for (int v = 0; v < VECTORS; v++) {
                const int64_t at = c + v * DOUBLES;
                const doubles gap = load_widened(row + at) -
                                    (same_type ? load_widened(own + at) : load_doubles(wide + at));
                sums[v] += gap * gap;
            }
        }
        double s[8];
        memcpy(s, sums, sizeof s);
        total = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
    }
    for (int tail = 0; tail < (int)(columns & 7); tail++) {
        const double gap = row[c + tail] - (same_type ? (double)own[c + tail] : wide[c + tail]);
        total += gap * gap;
    }
    return total;
}

double PER_TYPE(distance)(const void *row, const double *centre, int64_t columns)
{
    return squared_distance(row, centre, false, columns);
}

double PER_TYPE(row_distance)(const void *row, const void *centre, int64_t columns)
{
    return squared_distance(row, centre, true, columns);
}

nearest_two PER_TYPE(nearest)(const void *row, const double *points, int64_t count, int64_t columns)
{
    nearest_two found = NEAREST_NONE;
    for (int32_t i = 0; i < count; i++)
        nearest_offer(&found, i, squared_distance(row, points + i * columns, false, columns));
    return found;
}

/* As squared_distance() to the bit, for under 16 columns, with a row in each lane. */
INLINE doubles squared_distances(const double *lanes, int64_t stride, const double *centre,
                                 int64_t columns)
{
    doubles total = {0};
    int64_t c = 0;
    if (columns >= 8) {
        doubles s[8];
        UNROLL
        for (; c < 8; c++) {
            const doubles gap = load_doubles(lanes + c * stride) - centre[c];
            s[c] = gap * gap;
        }
        total = ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
    }
    for (; c < columns; c++) {
        const doubles gap = load_doubles(lanes + c * stride) - centre[c];
        total += gap * gap;
    }
    return total;
}

void PER_TYPE(label_narrow)(const table *X, int64_t begin, int64_t end, const double *points,
                            int64_t count, int32_t *labels)
{
    enum {
        ROWS = 8 * DOUBLES
    };
    const int64_t columns = X->columns;
    for (int64_t first = begin; first < end; first += ROWS) {
        _Alignas(64) double values[15 * ROWS];
        for (int64_t i = 0; i < ROWS; i++) {
            const real *row = table_row(X, min(first + i, end - 1));
            for (int64_t c = 0; c < columns; c++)
                values[c * ROWS + i] = row[c];
        }
        for (int64_t at = 0; at < min(ROWS, end - first); at += DOUBLES) {
            doubles best = splat_double(INFINITY);
            longs label = {0};
            for (int64_t i = 0; i < count; i++) {
                const doubles total =
                    squared_distances(values + at, ROWS, points + i * columns, columns);
                label = choose_longs(total < best, splat_long(i), label);
                best = smaller_doubles(total, best);
            }
            for (int lane = 0; lane < min(DOUBLES, end - first - at); lane++)
                labels[first + at + lane] = (int32_t)label[lane];
        }
    }
}

/* ---- Approximate distances ---- */

INLINE double sum_of_reals(reals v)
{
    if (SINGLE)
        return sum_of((floats)v);
    double total = 0;
    UNROLL
    for (int lane = 0; lane < REALS; lane++)
        total += v[lane];
    return total;
}

double PER_TYPE(rough_distance)(const void *first, double a_factor, const void *second,
                                double b_factor, int64_t columns, double limit)
{
    enum {
        STRIDE = 4 * REALS,
        CHECK_COLUMNS = 128
    };
    const real *a = first, *b = second, fa = (real)a_factor, fb = (real)b_factor;
    reals sums[4] = {0};
    int64_t c = 0;
    while (c + STRIDE <= columns) {
        UNROLL
        for (int v = 0; v < 4; v++, c += REALS) {
            const reals gap = load_reals(a + c) * fa - load_reals(b + c) * fb;
            sums[v] += gap * gap;
        }
        if (c % CHECK_COLUMNS == 0) {
            const double partial = sum_of_reals((sums[0] + sums[1]) + (sums[2] + sums[3]));
            if (partial > limit)
                return partial;
        }
    }
    for (; c + REALS <= columns; c += REALS) {
        const reals gap = load_reals(a + c) * fa - load_reals(b + c) * fb;
        sums[0] += gap * gap;
    }
    double total = sum_of_reals((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; c < columns; c++) {
        const double gap = a[c] * fa - b[c] * fb;
        total += gap * gap;
    }
    return total;
}

double PER_TYPE(point_distance)(const void *data, double factor, const double *point,
                                int64_t columns, double limit)
{
    enum {
        STRIDE = 4 * DOUBLES,
        CHECK_COLUMNS = 256
    };
    const real *row = data;
    double total = 0;
    int64_t c = 0;
    while (c + STRIDE <= columns && total <= limit) {
        doubles sums[4] = {0};
        for (const int64_t end = min(c + CHECK_COLUMNS, columns); c + STRIDE <= end;) {
            UNROLL
            for (int v = 0; v < 4; v++, c += DOUBLES) {
                const doubles gap = load_widened(row + c) * factor - load_doubles(point + c);
                sums[v] += gap * gap;
            }
        }
        const doubles sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        UNROLL
        for (int lane = 0; lane < DOUBLES; lane++)
            total += sum[lane];
    }
    for (; c < columns && total <= limit; c++)
        total += (row[c] * factor - point[c]) * (row[c] * factor - point[c]);
    return total;
}

INLINE reals add_square(reals sum, reals gap)
{
    return SINGLE ? (reals)multiply_add((floats)gap, (floats)gap, (floats)sum)
                  : (reals)multiply_add_doubles((doubles)gap, (doubles)gap, (doubles)sum);
}

enum {
    ESTIMATE_ROWS = 2
};

/* Adds the squared differences in one vector of columns to sums[row][centre], in the lanes of
 * `mask`. */
INLINE void add_gaps(int row_count, const real *const *rows, const real *const *points, int64_t c,
                     real_bits mask, reals sums[][ESTIMATE_CENTRES])
{
    UNROLL
    for (int i = 0; i < ESTIMATE_CENTRES; i++) {
        const reals point = load_reals(points[i] + c);
        UNROLL
        for (int r = 0; r < row_count; r++)
            sums[r][i] = add_square(sums[r][i],
                                    (reals)((real_bits)(load_reals(rows[r] + c) - point) & mask));
    }
}

/* Adds columns [begin, end) to the estimates of `row_count` rows, a compile-time constant. `end` is
 * at least REALS. */
INLINE void estimate_tile(int row_count, const table *X, int64_t row, const real *const *points,
                          int64_t begin, int64_t end, int64_t count, double *out, int64_t stride)
{
    const real *rows[ESTIMATE_ROWS] = {table_row(X, row), table_row(X, row + row_count - 1)};
    reals sums[ESTIMATE_ROWS][ESTIMATE_CENTRES] = {0};
    int64_t c = begin;
    for (; c + REALS <= end; c += REALS)
        add_gaps(row_count, rows, points, c, ~(real_bits){0}, sums);
    if (c < end) {
        real_bits lanes;
        UNROLL
        for (int lane = 0; lane < REALS; lane++)
            lanes[lane] = lane;
        add_gaps(row_count, rows, points, end - REALS, lanes >= (real_word)(c + REALS - end), sums);
    }
    UNROLL
    for (int r = 0; r < row_count; r++) {
        UNROLL
        for (int i = 0; i < ESTIMATE_CENTRES; i++)
            if (i < count)
                out[r * stride + i] = (begin ? out[r * stride + i] : 0) + sum_of_reals(sums[r][i]);
    }
}

void PER_TYPE(estimate_distances)(const table *X, int64_t begin, int64_t end, const table *given,
                                  int64_t first, int64_t count, double *estimates)
{
    enum {
        RUN = ESTIMATE_BYTES / sizeof(real)
    };
    const int64_t columns = X->columns;
    if (columns < REALS) {
        for (int64_t row = begin; row < end; row++)
            for (int64_t i = first; i < first + count; i++)
                *estimates++ =
                    squared_distance(table_row(X, row), table_row(given, i), true, columns);
        return;
    }
    for (int64_t c = 0; c < columns; c += RUN)
        for (int64_t at = 0; at < count; at += ESTIMATE_CENTRES) {
            const int64_t last = min(c + RUN, columns);
            const real *points[ESTIMATE_CENTRES];
            UNROLL
            for (int i = 0; i < ESTIMATE_CENTRES; i++)
                points[i] = table_row(given, first + min(at + i, count - 1));
            int64_t row = begin;
            double *out = estimates + at;
            for (; row + ESTIMATE_ROWS <= end; row += ESTIMATE_ROWS, out += ESTIMATE_ROWS * count)
                estimate_tile(ESTIMATE_ROWS, X, row, points, c, last, count - at, out, count);
            if (row < end)
                estimate_tile(1, X, row, points, c, last, count - at, out, count);
        }
}
