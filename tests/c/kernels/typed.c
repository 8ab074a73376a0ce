/* The entries of typed_kernels. Each check runs for float32 and for float64. */
#include "check.h"
#include "libaccel/spatial/sparse_scan.h"

#include <float.h>

static const typed_kernels *typed(const check_run *t)
{
    return kernels_for(&t->job, t->type);
}

/* For squared distances from one row to `count` points. */
static void set_distance_work(check_run *t, int64_t count, int64_t columns)
{
    t->work[DOUBLE_STEPS] = 3 * count * columns;
    t->work[BYTES_LOADED] = columns * (count * sizeof(double) + type_bytes(t->type));
}

static void check_distance(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 100, 512);
    const value_kind kind = draw_kind(t, EXTREME);
    const void *row = draw_values(t, t->type, columns, kind);
    const double *centre = draw_doubles(t, columns, kind);
    double squared;
    RUN(t, squared = typed(t)->distance(row, centre, columns));
    set_distance_work(t, 1, columns);
    SAME_DOUBLE(t, squared);
}

static void check_row_distance(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 100, 512);
    const table X = draw_table(t, 2, columns, draw_kind(t, EXTREME));
    double *centre = guarded_alloc(t, columns, sizeof *centre), squared;
    table_read_row(&X, 1, centre);
    RUN(t, squared = typed(t)->row_distance(table_row(&X, 0), table_row(&X, 1), columns));
    set_distance_work(t, 1, columns);
    SAME_DOUBLE(t, squared);
    EXPECT(t, squared == typed(t)->distance(table_row(&X, 0), centre, columns));
}

static void check_estimate_distances(check_run *t)
{
    const int64_t rows = draw_size(t, 1, 5, 8), all = draw_size(t, 1, 9, 8);
    const int64_t columns = one_in(t, 4) ? draw_between(t, 1020, 1100) : draw_size(t, 1, 40, 256);
    const int64_t begin = draw_size(t, 0, rows - 1, 0), first = draw_size(t, 0, all - 1, 0);
    const int64_t count = all - first;
    const value_kind kind = draw_kind(t, NOT_FINITE);
    const table X = draw_table(t, rows, columns, kind), points = draw_table(t, all, columns, kind);
    double *found = guarded_alloc(t, (rows - begin) * count, sizeof *found);
    RUN(t, typed(t)->estimate_distances(&X, begin, rows, &points, first, count, found));
    t->work[DOUBLE_STEPS] = rows * count * columns * (t->type == ACCEL_FLOAT32 ? 1 : 2);
    for (int64_t row = begin; row < rows; row++)
        for (int64_t i = first; i < all; i++, found++) {
            const double exact =
                typed(t)->row_distance(table_row(&X, row), table_row(&points, i), columns);
            const double error = *found * estimate_relative_error(&X) + estimate_floor(&X);
            EXPECT(t, isfinite(*found) ? fabs(*found - exact) <= error : !(exact < 0x1p127));
        }
}

static void check_nearest(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 40, 64), count = draw_size(t, 1, 40, 32);
    const value_kind kind = draw_kind(t, EXTREME);
    const void *row = draw_values(t, t->type, columns, kind);
    const double *points = draw_doubles(t, count * columns, kind);
    nearest_two found;
    RUN(t, found = typed(t)->nearest(row, points, count, columns));
    set_distance_work(t, count, columns);
    SAME_INTEGER(t, found.index);
    SAME_DOUBLE(t, found.best);
    SAME_DOUBLE(t, found.second);
}

static void check_accumulate(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 70, 256);
    const value_kind kind = draw_kind(t, EXTREME);
    sum_bins bins;
    sum_bins_init(&bins, kind == EXTREME ? 0x1p-200 : 0x1p-20, kind >= SPREAD ? 0x1p62 : 8,
                  kind == TIED ? 2 : DBL_MANT_DIG, 1000);
    const void *row = draw_values(t, t->type, columns, kind);
    const double weight = draw_value(t, min(kind, TIED));
    double *sums = draw_doubles(t, bins.count * columns, TIED);
    RUN(t, typed(t)->accumulate(row, columns, weight, &bins, sums));
    t->work[DOUBLE_STEPS] = columns * (4 * bins.count - 2);
    t->work[BYTES_STORED] = columns * bins.count * sizeof *sums;
    SAME_VALUES(t, sums, ACCEL_FLOAT64, bins.count * columns);
}

static void check_normalize(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 70, 512);
    const value_kind kind = draw_kind(t, EXTREME);
    const void *row = draw_values(t, t->type, columns, kind);
    double *origin = draw_doubles(t, columns, kind);
    const row_transform f = {origin, one_in(t, 4) ? 0x1p40 : 0.25};
    const double factor = one_in(t, 2) ? draw_unit(t) : 1;
    float *normalized = guarded_alloc(t, columns, sizeof *normalized), norm;
    RUN(t, norm = typed(t)->normalize(row, columns, factor, &f, normalized));
    t->work[DOUBLE_STEPS] = 7 * columns;
    SAME_ITEMS(t, normalized, columns);
    CLOSE_TO_PLAIN(t, norm, norm * FLT_EPSILON);
}

/* A kernel may return any partial sum that is past its limit. */
static void expect_sum_or_part(check_run *t, double found, double exact, double error, double limit)
{
    EXPECT(t, found <= exact + error);
    EXPECT(t, found >= exact - error || found > limit);
}

static void check_rough_distance(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 400, 512);
    const value_kind kind = draw_kind(t, SPREAD);
    const void *a = draw_values(t, t->type, columns, kind);
    const void *b = draw_values(t, t->type, columns, kind);
    /* Powers of two scale without rounding. */
    const double a_factor = one_in(t, 2) ? 0.5 : 1, b_factor = one_in(t, 2) ? 4 : 1;
    double exact = 0, found;
    for (int64_t c = 0; c < columns; c++) {
        const double gap =
            load_value(a, t->type, c) * a_factor - load_value(b, t->type, c) * b_factor;
        exact += gap * gap;
    }
    const double limit = one_in(t, 2) ? exact * draw_unit(t) : INFINITY;
    RUN(t, found = typed(t)->rough_distance(a, a_factor, b, b_factor, columns, limit));
    t->work[BYTES_LOADED] = 2 * columns * type_bytes(t->type);
    t->work[DOUBLE_STEPS] = 5 * t->work[BYTES_LOADED] / 16;
    const double epsilon = t->type == ACCEL_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    expect_sum_or_part(t, found, exact, (columns + 4) * epsilon * exact, limit);
}

static void check_point_distance(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 600, 512);
    const value_kind kind = draw_kind(t, EXTREME);
    const void *row = draw_values(t, t->type, columns, kind);
    const double *point = draw_doubles(t, columns, kind), factor = draw_unit(t);
    double exact = 0, found;
    for (int64_t c = 0; c < columns; c++) {
        const double gap = load_value(row, t->type, c) * factor - point[c];
        exact += gap * gap;
    }
    const double limit = one_in(t, 2) ? exact * draw_unit(t) : INFINITY;
    RUN(t, found = typed(t)->point_distance(row, factor, point, columns, limit));
    set_distance_work(t, 1, columns);
    expect_sum_or_part(t, found, exact, columns * DBL_EPSILON * exact, limit);
}

static void check_transform(check_run *t)
{
    const int64_t rows = draw_size(t, 1, 12, 128), count = draw_size(t, 1, 20, TRANSFORM_CENTRES);
    const int64_t columns = one_in(t, 4) ? draw_between(t, 500, 530) : draw_size(t, 1, 30, 64);
    const int64_t begin = draw_size(t, 0, rows - 1, 0), first = draw_size(t, 0, count - 1, 0);
    const value_kind kind = draw_kind(t, EXTREME);
    const table X = draw_table(t, rows, columns, kind);
    const accel_type type = one_in(t, 2) ? ACCEL_FLOAT32 : ACCEL_FLOAT64;
    const table points = {draw_values(t, type, count * columns, kind), type, count, columns,
                          .row_bytes = columns * (int64_t)type_bytes(type)};
    void *distances = guarded_alloc(t, rows * count, type_bytes(t->type));
    RUN(t, typed(t)->transform(&X, begin, rows, &points, first, distances));
    t->work[DOUBLE_STEPS] = 3 * rows * count * columns;
    SAME_VALUES(t, distances, t->type, rows * count);
    double sum = 0;
    for (int64_t c = 0; c < columns; c++) {
        const double gap = load_value(table_row(&X, begin), t->type, c) -
                           load_value(table_row(&points, first), type, c);
        sum += gap * gap;
    }
    const double root = t->type == ACCEL_FLOAT32 ? (float)sqrt(sum) : sqrt(sum);
    EXPECT(t, load_value(distances, t->type, begin * count + first) == root);
}

static void check_label_narrow(check_run *t)
{
    const int64_t rows = draw_size(t, 1, 140, 256), columns = draw_size(t, 1, 15, 8);
    const int64_t count = draw_size(t, 1, 20, 16), begin = draw_size(t, 0, rows - 1, 0);
    const value_kind kind = draw_kind(t, EXTREME);
    const table X = draw_table(t, rows, columns, kind);
    const double *points = draw_doubles(t, count * columns, kind);
    int32_t *labels = guarded_alloc(t, rows, sizeof *labels);
    RUN(t, typed(t)->label_narrow(&X, begin, rows, points, count, labels));
    t->work[DOUBLE_STEPS] = 3 * rows * count * columns;
    SAME_ITEMS(t, labels, rows);
    for (int64_t row = begin; row < rows; row++)
        EXPECT(t,
               labels[row] == typed(t)->nearest(table_row(&X, row), points, count, columns).index);
}

/* ---- Sparse rows ---- */

typedef struct {
    table X;
    centres centres;
    sparse_scan scan;
    double *scratch;
} sparse_problem;

/* Some centres are a row, or nearly, so that estimates cancel. */
static void draw_sparse_problem(check_run *t, sparse_problem *p)
{
    const int64_t rows = draw_size(t, 41, 50, 64), columns = draw_size(t, 1, 40, 63);
    const int64_t count = draw_size(t, 1, 40, 32);
    const value_kind kind = draw_kind(t, SPREAD);
    int64_t *starts = guarded_alloc_zeroed(t, rows + 1, sizeof *starts);
    int32_t *indices = guarded_alloc(t, rows * columns, sizeof *indices);
    for (int64_t row = 0, entries = 0; row < rows; starts[++row] = entries)
        for (int32_t c = 0; c < columns; c++)
            if (draw_between(t, 0, 2) == 0)
                indices[entries++] = c;
    p->X = (table){.data = draw_values(t, t->type, starts[rows], kind),
                   .type = t->type,
                   .rows = rows,
                   .columns = columns,
                   .row_starts = starts,
                   .indices = indices};
    p->centres = centres_wrap(&t->memory, &p->X, count, draw_doubles(t, count * columns, kind));
    for (int64_t i = 0; i < count; i++) {
        double *centre = centre_at(&p->centres, i);
        if (one_in(t, 2)) {
            table_read_row(&p->X, draw_between(t, 0, rows - 1), centre);
            centre[draw_between(t, 0, columns - 1)] += i % 2 * 0x1p-14;
        }
        centres_refresh(&p->centres, i);
    }
    EXPECT(t, sparse_scan_create(&p->scan, &t->job, &t->memory, &p->X, count) == ACCEL_OK);
    EXPECT(t, sparse_scan_load(&p->scan, &p->centres) == ACCEL_OK);
    p->scratch = guarded_alloc(t, p->scan.lanes.width, sizeof *p->scratch);
}

static void set_sparse_work(check_run *t, const sparse_problem *p, int64_t rows)
{
    t->work[DOUBLE_STEPS] = 2 * p->X.row_starts[rows] * p->centres.count;
    t->work[BYTES_LOADED] = p->X.row_starts[rows] * p->centres.count * sizeof(double);
}

static void check_sparse_estimates(check_run *t)
{
    sparse_problem p;
    draw_sparse_problem(t, &p);
    set_sparse_work(t, &p, 1);
    for (int64_t row = 0; row < (t->timed ? 1 : p.X.rows); row++) {
        double squares;
        RUN(t, squares = typed(t)->sparse_estimates(&p.X, row, &p.scan.lanes, p.scratch));
        SAME_DOUBLE(t, squares);
        SAME_VALUES(t, p.scratch, ACCEL_FLOAT64, p.centres.count);
    }
}

static void check_sparse_labels(check_run *t)
{
    sparse_problem p;
    draw_sparse_problem(t, &p);
    const int64_t rows = p.X.rows, begin = draw_size(t, 0, 3, 0);
    const double error = sparse_error(&p.X);
    int32_t *labels = guarded_alloc(t, rows, sizeof *labels);
    RUN(t, typed(t)->sparse_labels(&p.X, begin, rows, &p.scan.lanes, error, SPARSE_SCAN_FLOOR,
                                   p.scratch, labels));
    set_sparse_work(t, &p, rows);
    SAME_ITEMS(t, labels, rows);
}

static void check_sparse_transform(check_run *t)
{
    sparse_problem p;
    draw_sparse_problem(t, &p);
    set_sparse_work(t, &p, 1);
    void *distances = guarded_alloc(t, p.centres.count, type_bytes(t->type));
    for (int64_t row = 0; row < (t->timed ? 1 : p.X.rows); row++) {
        bool complete;
        RUN(t,
            complete = typed(t)->sparse_transform(&p.X, row, &p.scan.lanes, p.scratch, distances));
        SAME_INTEGER(t, complete);
        SAME_VALUES(t, distances, t->type, p.centres.count);
    }
}

static const table_entry entries[] = {
    KERNEL(typed_kernels, distance),           KERNEL(typed_kernels, nearest),
    KERNEL(typed_kernels, accumulate),         KERNEL(typed_kernels, normalize),
    KERNEL(typed_kernels, rough_distance),     KERNEL(typed_kernels, point_distance),
    KERNEL(typed_kernels, transform),          KERNEL(typed_kernels, label_narrow),
    KERNEL(typed_kernels, sparse_estimates),   KERNEL(typed_kernels, sparse_labels),
    KERNEL(typed_kernels, sparse_transform),   KERNEL(typed_kernels, row_distance),
    KERNEL(typed_kernels, estimate_distances),
};
const checklist typed_checks = CHECKLIST(typed_kernels, entries);
