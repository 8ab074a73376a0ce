/* KMeans.transform for dense rows: the Euclidean distances to every centre, with a centre in each
 * lane. */
#include "libaccel/cpu/kernels/typed.h"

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

void PER_TYPE(transform)(const table *X, int64_t begin, int64_t end, const table *given,
                         int64_t first, void *distances)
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
