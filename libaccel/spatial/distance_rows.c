#include "libaccel/spatial/distance_rows.h"

#include "libaccel/core/sparse.h"

#include <string.h>

/* A column that every row has, such as a year, could make the sizes far greater than the distances.
 * Its differences are therefore summed directly, and the sizes leave it out. */
static bool is_full(const distance_rows *d, int32_t column)
{
    const int64_t *starts = d->by_column.column_starts + column;
    return starts[1] - starts[0] == d->by_column.rows && d->metric->kind != ACCEL_COSINE;
}

accel_status distance_rows_create(distance_rows *d, job *j, arena *memory, const metric *m)
{
    const table *X = m->X;
    *d = (distance_rows){.metric = m, .buffer_size = round_up(X->rows, 8)};
    d->buffers = arena_alloc(memory, j->threads, (size_t)d->buffer_size * sizeof(double));
    if (m->kind == ACCEL_PRECOMPUTED)
        return job_check_memory(j, memory);
    TRY(sparse_metric_check(j, m, X));
    d->rows = arena_alloc(memory, X->rows, sizeof *d->rows);
    d->sizes = arena_alloc(memory, X->rows, sizeof *d->sizes);
    d->factors = arena_alloc(memory, X->rows, sizeof *d->factors);
    TRY(job_check_memory(j, memory));
    TRY(table_as_csc(j, memory, X, &d->by_column));
    for (int64_t row = 0; row < X->rows; row++) {
        const sparse_row r = d->rows[row] = sparse_row_read(m, X, row);
        d->factors[row] = sparse_row_factor(&r);
        d->sizes[row] = m->kind == ACCEL_COSINE ? r.size : 0;
        for (int32_t e = 0; m->kind != ACCEL_COSINE && e < r.count; e++) {
            const double value = is_full(d, r.indices[e]) ? 0 : load_value(r.values, r.type, e);
            d->sizes[row] += overlap_term(m->norm, value, value);
        }
    }
    return ACCEL_OK;
}

/* `norm` and `type` are compile-time constants. */
static inline __attribute__((always_inline)) void add_overlaps(const distance_rows *d,
                                                               filter_norm norm, accel_type type,
                                                               int64_t row, double *overlaps)
{
    const sparse_row own = d->rows[row];
    const table X = d->by_column;
    for (int32_t e = 0; e < own.count; e++) {
        const double value = load_value(own.values, type, e) * d->factors[row];
        const int64_t end = X.column_starts[own.indices[e] + 1];
        if (is_full(d, own.indices[e])) {
            for (int64_t other = 0; other < X.rows; other++) {
                const double gap = value - load_value(X.data, type, end - X.rows + other);
                overlaps[other] -= 0.5 * overlap_term(norm, gap, gap);
            }
            continue;
        }
        for (int64_t at = X.column_starts[own.indices[e]]; at < end; at++)
            overlaps[X.indices[at]] +=
                overlap_term(norm, value, load_value(X.data, type, at) * d->factors[X.indices[at]]);
    }
}

/* A row with k values gives an overlap that is out by under (k + 8) x 2^-53 of the two sizes. The
 * other row's size is the sum that the exact distance would make, to its own relative error. */
static void measure_sparse_row(const distance_rows *d, int64_t row, double *out)
{
    const metric *m = d->metric;
    const int64_t rows = m->X->rows;
    memset(out, 0, (size_t)rows * sizeof *out);
    if (m->norm == NORM_L1)
        add_overlaps(d, NORM_L1, m->X->type, row, out);
    else if (m->X->type == ACCEL_FLOAT32)
        add_overlaps(d, NORM_L2, ACCEL_FLOAT32, row, out);
    else
        add_overlaps(d, NORM_L2, ACCEL_FLOAT64, row, out);
    const double size = d->sizes[row];
    const double share = (double)(d->rows[row].count + 8) * (0x1p-51 / ESTIMATE_ERROR);
    for (int64_t other = 0; other < rows; other++) {
        const double sizes = size + d->sizes[other];
        out[other] = sizes - 2 * out[other];
        if (sizes > 0 && out[other] <= share * sizes + 0x1p-900)
            out[other] = distance_rows_reduced(d, row, other, 0);
    }
    out[row] = 0;
    for (int64_t other = 0; m->kind != ACCEL_COSINE && m->norm == NORM_L2 && other < rows; other++)
        out[other] = sqrt(out[other]);
}

distance_row distance_rows_read(const distance_rows *d, int64_t row, int worker)
{
    const table *X = d->metric->X;
    double *buffer = d->buffers + worker * d->buffer_size;
    distance_row r = {buffer, NULL, X->rows};
    if (d->rows) {
        measure_sparse_row(d, row, buffer);
        return r;
    }
    const void *values = table_row(X, row);
    if (X->row_starts) {
        r.count = X->row_starts[row + 1] - X->row_starts[row];
        r.indices = r.count ? X->indices + X->row_starts[row] : NULL;
        values = r.count ? X->data + X->row_starts[row] * (int64_t)type_bytes(X->type) : NULL;
    }
    if (X->type == ACCEL_FLOAT64)
        r.values = values;
    for (int64_t i = 0; X->type == ACCEL_FLOAT32 && i < r.count; i++)
        buffer[i] = ((const float *)values)[i];
    return r;
}
