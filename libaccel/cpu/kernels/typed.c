/* The routines that read the caller's values, compiled for each ACCEL_REAL: float and double. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/wide.h"

typedef ACCEL_REAL real;
typedef real reals __attribute__((vector_size(sizeof(floats))));
typedef __typeof__(_Generic((real)0, float: (int32_t)0, double: (int64_t)0)) real_word;
typedef real_word real_bits __attribute__((vector_size(sizeof(reals))));

enum {
    REALS = sizeof(reals) / sizeof(real),
    SINGLE = sizeof(real) == sizeof(float),
    /* Prefetch this many values ahead, because hardware prefetchers stop at each page boundary. */
    AHEAD = 2048 / sizeof(real)
};

INLINE reals load_reals(const real *from)
{
    reals v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE doubles load_widened(const real *from)
{
    return SINGLE ? widen_floats((const float *)from) : load_doubles((const double *)from);
}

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

static void scan_range(const void *data, int64_t count, value_range *range)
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

static double distance(const void *row, const double *centre, int64_t columns)
{
    return squared_distance(row, centre, false, columns);
}

static double row_distance(const void *row, const void *centre, int64_t columns)
{
    return squared_distance(row, centre, true, columns);
}

static nearest_two nearest(const void *row, const double *points, int64_t count, int64_t columns)
{
    nearest_two found = NEAREST_NONE;
    for (int32_t i = 0; i < count; i++)
        nearest_offer(&found, i, squared_distance(row, points + i * columns, false, columns));
    return found;
}

static void accumulate(const void *data, int64_t columns, double weight, const sum_bins *bins,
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
INLINE doubles normalize_lanes(const real *row, int64_t at, double factor, row_transform f,
                               float *normalized)
{
    doubles v = (load_widened(row + at) * factor - load_doubles(f.origin + at)) * f.scale;
    v = smaller_doubles(larger_doubles(v, splat_double(-NORMALIZED_CLAMP)),
                        splat_double(NORMALIZED_CLAMP));
    const half_floats rounded = __builtin_convertvector(v, half_floats);
    memcpy(normalized + at, &rounded, sizeof rounded);
    return v * v;
}

static float normalize(const void *data, int64_t columns, double factor, const row_transform *f,
                       float *normalized)
{
    const real *row = data;
    const row_transform own = *f;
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

static double rough_distance(const void *first, double a_factor, const void *second,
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

static double point_distance(const void *data, double factor, const double *point, int64_t columns,
                             double limit)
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

static void estimate_distances(const table *X, int64_t begin, int64_t end, const table *given,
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

enum {
    TRANSFORM_ROWS = 4,
    TRANSFORM_LANES = 2 * DOUBLES,
    /* This many columns of the lanes' centres stay in L1 cache while all the rows are read. */
    TRANSFORM_COLUMNS = 2048 / TRANSFORM_LANES
};

/* Transposes columns [begin, end) of some centres to [column][lane]. Padding lanes repeat the last
 * centre. */
INLINE void gather_lanes(const table *given, accel_type type, int64_t first, int64_t begin,
                         int64_t end, double *lanes)
{
    const void *points[TRANSFORM_LANES];
    for (int lane = 0; lane < TRANSFORM_LANES; lane++)
        points[lane] = table_row(given, min(first + lane, given->rows - 1));
    for (int64_t c = begin; c < end; c++, lanes += TRANSFORM_LANES) {
        UNROLL
        for (int lane = 0; lane < TRANSFORM_LANES; lane++)
            lanes[lane] = load_value(points[lane], type, c);
    }
}

/* One block of centres and columns, which each tile of rows is compared with. */
typedef struct {
    const table *X, *given;
    int64_t first;      /* the first lane's centre */
    int64_t begin, end; /* the block's columns */
    const double *lanes;
    real *distances;
} transform_pass;

/* One distance by its definition: the columns in order, with no fused multiply-add. */
static real exact_distance(const transform_pass *p, int64_t row, int64_t centre)
{
    const real *values = table_row(p->X, row);
    double sum = 0;
    for (int64_t c = 0; c < p->X->columns; c++) {
        const double gap = values[c] - load_value(table_row(p->given, centre), p->given->type, c);
        sum += gap * gap;
    }
    return (real)sqrt(sum);
}

/* Stores the square roots of one row's sums. A fused sum and the defined one are each within a
 * relative (columns + 1) 2^-53 of the true sum. So if every value that near the root rounds to the
 * same float32, that is the defined result. Otherwise the distance is recomputed. */
INLINE void store_roots(const transform_pass *p, bool fused, int64_t row, const doubles sums[2])
{
    typedef real narrowed __attribute__((vector_size(DOUBLES * sizeof(real))));
    const double error = (double)(p->X->columns + 8) * 0x1p-52;
    const int64_t count = p->given->rows - p->first;
    real *out = p->distances + row * p->given->rows + p->first;
    narrowed roots[2], highs[2];
    UNROLL
    for (int half = 0; half < 2; half++) {
        const doubles root = square_root_doubles(sums[half]);
        roots[half] = __builtin_convertvector(fused ? root * (1 - error) : root, narrowed);
        highs[half] = __builtin_convertvector(root * (1 + error), narrowed);
    }
    if (count >= TRANSFORM_LANES)
        memcpy(out, roots, sizeof roots);
    else
        memcpy(out, roots, (size_t)count * sizeof(real));
    for (int lane = 0; fused && lane < min(count, TRANSFORM_LANES); lane++)
        if (out[lane] != highs[lane / DOUBLES][lane % DOUBLES])
            out[lane] = exact_distance(p, row, p->first + lane);
}

/* Adds the block's columns for `row_count` rows, a compile-time constant. Their sums are kept in
 * `partial` until the last block. */
INLINE void transform_tile(const transform_pass *p, bool fused, int row_count, int64_t row,
                           doubles partial[][2])
{
    const int64_t count = p->end - p->begin;
    const real *rows[TRANSFORM_ROWS];
    double wide[TRANSFORM_ROWS][TRANSFORM_COLUMNS];
    doubles sums[TRANSFORM_ROWS][2];
    UNROLL
    for (int r = 0; r < row_count; r++) {
        rows[r] = (const real *)table_row(p->X, row + r) + p->begin;
        for (int64_t c = 0; fused && c < count; c++)
            wide[r][c] = rows[r][c];
        sums[r][0] = p->begin ? partial[r][0] : (doubles){0};
        sums[r][1] = p->begin ? partial[r][1] : (doubles){0};
    }
    const double *lanes = p->lanes;
    for (int64_t c = 0; c < count; c++, lanes += TRANSFORM_LANES) {
        UNROLL
        for (int i = 0; i < 2 * row_count; i++) {
            const double value = fused ? wide[i / 2][c] : rows[i / 2][c];
            const doubles gap = value - load_doubles(lanes + i % 2 * DOUBLES);
            doubles *sum = &sums[i / 2][i % 2];
            *sum = fused ? multiply_add_doubles(gap, gap, *sum) : *sum + gap * gap;
        }
    }
    UNROLL
    for (int r = 0; r < row_count; r++)
        if (p->end < p->X->columns) {
            partial[r][0] = sums[r][0];
            partial[r][1] = sums[r][1];
        } else {
            store_roots(p, fused, row + r, sums[r]);
        }
}

INLINE void transform_rows(const transform_pass *p, bool fused, int64_t begin, int64_t end,
                           doubles partial[][2])
{
    int64_t row = begin;
    for (; row + TRANSFORM_ROWS <= end; row += TRANSFORM_ROWS)
        transform_tile(p, fused, TRANSFORM_ROWS, row, partial + (row - begin));
    for (; row < end; row++)
        transform_tile(p, fused, 1, row, partial + (row - begin));
}

static void transform(const table *X, int64_t begin, int64_t end, const table *given, int64_t first,
                      void *distances)
{
    _Alignas(64) double lanes[TRANSFORM_COLUMNS * TRANSFORM_LANES];
    doubles partial[MAX_TRANSFORM_ROWS][2];
    /* With fewer columns, checking the roots costs more than fusing saves; with more, too many
     * checks fail. */
    const bool fused = SINGLE && X->columns >= 64 && X->columns <= 1 << 20;
    for (int64_t at = first; at < min(first + TRANSFORM_CENTRES, given->rows);
         at += TRANSFORM_LANES)
        for (int64_t c = 0; c < X->columns; c += TRANSFORM_COLUMNS) {
            const transform_pass p = {
                X, given, at, c, min(c + TRANSFORM_COLUMNS, X->columns), lanes, distances};
            if (given->type == ACCEL_FLOAT32)
                gather_lanes(given, ACCEL_FLOAT32, at, c, p.end, lanes);
            else
                gather_lanes(given, ACCEL_FLOAT64, at, c, p.end, lanes);
            if (fused)
                transform_rows(&p, true, begin, end, partial);
            else
                transform_rows(&p, false, begin, end, partial);
        }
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

static void label_narrow(const table *X, int64_t begin, int64_t end, const double *points,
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

/* Writes the estimates of `lanes` centres, a compile-time constant, from `first` on. Returns
 * |x|^2. */
INLINE double estimate_lanes(int lanes, const table *X, int64_t row, const transposed_centres *c,
                             int64_t first, double *estimates)
{
    const real *values = (const real *)X->data;
    doubles products[2 * SPARSE_LANES / DOUBLES] = {0};
    double squares = 0;
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++) {
        const double value = values[e], *column = c->by_column + X->indices[e] * c->width + first;
        squares += value * value;
        UNROLL
        for (int v = 0; v < lanes / DOUBLES; v++)
            products[v] += value * load_doubles(column + v * DOUBLES);
    }
    UNROLL
    for (int v = 0; v < lanes / DOUBLES; v++)
        store_doubles(estimates + first + v * DOUBLES,
                      (squares + load_doubles(c->squares + first + v * DOUBLES)) - 2 * products[v]);
    return squares;
}

static inline double sparse_estimates(const table *X, int64_t row, const transposed_centres *c,
                                      double *estimates)
{
    double squares = 0;
    int64_t first = 0;
    for (; first + 2 * SPARSE_LANES <= c->width; first += 2 * SPARSE_LANES)
        squares = estimate_lanes(2 * SPARSE_LANES, X, row, c, first, estimates);
    return first < c->width ? estimate_lanes(SPARSE_LANES, X, row, c, first, estimates) : squares;
}

static void sparse_labels(const table *X, int64_t begin, int64_t end, const transposed_centres *c,
                          double error, double floor, double *estimates, int32_t *labels)
{
    for (int64_t row = begin; row < end; row++) {
        const double squares = sparse_estimates(X, row, c, estimates);
        doubles ceiling = splat_double(INFINITY);
        for (int64_t i = 0; i < c->width; i += DOUBLES) {
            const doubles slack = error * (squares + load_doubles(c->squares + i));
            ceiling = smaller_doubles(load_doubles(estimates + i) + slack, ceiling);
        }
        ceiling = floor - spread_greatest(-ceiling);
        int64_t candidates = 0, last = 0;
        for (int64_t i = 0; i < c->width; i += DOUBLES) {
            const doubles slack = error * (squares + load_doubles(c->squares + i));
            const uint32_t lanes = doubles_at_most(load_doubles(estimates + i) - slack, ceiling);
            candidates += (lanes != 0) + ((lanes & (lanes - 1)) != 0);
            last += (i + __builtin_ctz(lanes | 1U << DOUBLES)) & -(int64_t)(lanes != 0);
        }
        labels[row] = candidates == 1 ? (int32_t)last : -1;
    }
}

/* As sparse_distance() for a vector of centres, with NaN where that would need exact sums. */
static doubles exact_lanes(const table *X, int64_t row, const transposed_centres *c, int64_t first)
{
    const real *values = (const real *)X->data;
    const doubles squares = load_doubles(c->squares + first), zero = {0}, one = splat_double(1);
    doubles stored = zero, covered = zero, covered_minor = zero, nonzeros = zero,
            dominant_count = zero;
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++) {
        const doubles value = load_doubles(c->by_column + X->indices[e] * c->width + first);
        const doubles difference = (double)values[e] - value, square = value * value;
        const longs dominant = square > DOMINANT_FRACTION * squares;
        stored += difference * difference;
        covered += square;
        covered_minor += choose_doubles(dominant, zero, square);
        nonzeros += choose_doubles(value != zero, one, zero);
        dominant_count += choose_doubles(dominant, one, zero);
    }
    const double threshold = cancellation_threshold(X, row);
    const doubles minor_squares = load_doubles(c->minor_squares + first);
    const doubles plain = stored + (squares - covered),
                  minor = stored + (minor_squares - covered_minor);
    const longs minor_suffices = (dominant_count == load_doubles(c->dominant_count + first)) &
                                 (minor >= threshold * minor_squares);
    const doubles partly = choose_doubles(plain >= threshold * squares, plain,
                                          choose_doubles(minor_suffices, minor, splat_double(NAN)));
    return choose_doubles(nonzeros == load_doubles(c->nonzeros + first), stored, partly);
}

static bool sparse_transform(const table *X, int64_t row, const transposed_centres *c,
                             double *estimates, void *distances)
{
    const double squares = sparse_estimates(X, row, c, estimates),
                 threshold = cancellation_threshold(X, row);
    bool complete = true;
    for (int64_t first = 0; first < c->count; first += DOUBLES) {
        doubles found = load_doubles(estimates + first);
        const longs cancelled = found < threshold * (squares + load_doubles(c->squares + first));
        if (any_lane(cancelled)) {
            found = choose_doubles(cancelled, exact_lanes(X, row, c, first), found);
            complete &= !any_lane(~(found >= 0));
        }
        store_doubles(estimates + first, square_root_doubles(found));
    }
    for (int64_t i = 0; i < c->count; i++)
        ((real *)distances)[i] = (real)estimates[i];
    return complete;
}

const table_kernels PER_ISA(GLUE(table, ACCEL_REAL)) = {.scan_range = scan_range};

const typed_kernels PER_ISA(GLUE(typed, ACCEL_REAL)) = {
    .distance = distance,
    .row_distance = row_distance,
    .estimate_distances = estimate_distances,
    .nearest = nearest,
    .accumulate = accumulate,
    .normalize = normalize,
    .rough_distance = rough_distance,
    .point_distance = point_distance,
    .transform = transform,
    .label_narrow = label_narrow,
    .sparse_estimates = sparse_estimates,
    .sparse_labels = sparse_labels,
    .sparse_transform = sparse_transform,
};
