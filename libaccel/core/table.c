#include "libaccel/core/table.h"

#include "libaccel/core/checksum.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const value_range empty_range = {INFINITY, 0, true};

typedef struct {
    const table_kernels *kernels;
    const table *X;
    value_range *ranges; /* one for each worker, or null */
    bool hashes;
    _Atomic uint64_t checksum;
} table_scan;

static void scan_rows(void *work, int64_t begin, int64_t end, int worker)
{
    table_scan *s = work;
    const table *X = s->X;
    const size_t row_size = (size_t)X->columns * type_bytes(X->type);
    const int64_t run = X->row_bytes == (int64_t)row_size ? end - begin : 1;
    value_range range = s->ranges ? s->ranges[worker] : empty_range;
    uint64_t checksum = 0;
    for (int64_t row = begin; row < end; row += run) {
        if (s->ranges)
            s->kernels->scan_range(table_row(X, row), run * X->columns, &range);
        if (s->hashes)
            checksum += hash_bytes(table_row(X, row), (size_t)run * row_size, (uint64_t)row);
    }
    if (s->ranges)
        s->ranges[worker] = range;
    s->checksum += checksum;
}

static int64_t scan_step(const table *X)
{
    return divide_up(1 << 18, X->columns);
}

accel_status table_checksum(job *j, const table *X, uint64_t *checksum)
{
    table_scan s = {.X = X, .hashes = true};
    TRY(job_parallel(j, X->rows, scan_step(X), scan_rows, &s));
    *checksum = s.checksum;
    return ACCEL_OK;
}

accel_status table_check_and_hash(job *j, const char *name, table *X, uint64_t *checksum)
{
    value_range *range = &X->range;
    const int64_t step = scan_step(X);
    const int workers = job_workers(j, X->rows, step);
    arena memory = {0};
    table_scan s = {table_kernels_for(j, X->type), X,
                    arena_alloc(&memory, workers, sizeof(value_range)), .hashes = checksum != NULL};
    TRY(job_check_memory(j, &memory));
    for (int w = 0; w < workers; w++)
        s.ranges[w] = empty_range;
    const accel_status status = job_parallel(j, X->rows, step, scan_rows, &s);
    *range = empty_range;
    for (int w = 0; w < workers; w++) {
        range->smallest = fmin(range->smallest, s.ranges[w].smallest);
        range->largest = fmax(range->largest, s.ranges[w].largest);
        range->finite &= s.ranges[w].finite;
    }
    arena_release(&memory);
    TRY(status);
    if (checksum)
        *checksum = s.checksum;

    for (int64_t row = 0; !range->finite && row < X->rows; row++)
        for (int64_t column = 0; column < X->columns; column++) {
            const double value = load_value(table_row(X, row), X->type, column);
            if (!isfinite(value))
                return job_reject(j, "%s contains %s, at index %" PRId64, name,
                                  isnan(value) ? "NaN" : "infinity", row * X->columns + column);
        }
    return ACCEL_OK;
}

accel_status table_measure_values(job *j, const char *name, const void *values, accel_type type,
                                  int64_t count, value_range *range)
{
    table column = {.data = values,
                    .type = type,
                    .rows = count,
                    .columns = 1,
                    .row_bytes = (int64_t)type_bytes(type)};
    TRY(table_check_values(j, name, &column));
    *range = column.range;
    return ACCEL_OK;
}

accel_status table_check_shape(job *j, const char *name, const void *data, accel_type type,
                               int64_t rows, int64_t columns)
{
    if (type != ACCEL_FLOAT32 && type != ACCEL_FLOAT64)
        return job_reject(j, "%s has an unknown element type, %d", name, (int)type);
    const int64_t min_rows = j->shards ? 0 : 1;
    if (rows < min_rows || columns < 1)
        return job_reject(j, "%s needs at least one row and one column, not %" PRId64 "x%" PRId64,
                          name, rows, columns);
    if (rows > INT32_MAX || columns > INT32_MAX)
        return job_fail(j, ACCEL_UNSUPPORTED,
                        "%s is %" PRId64 "x%" PRId64 ", over the limit of %d rows or columns", name,
                        rows, columns, INT32_MAX);
    if ((uintptr_t)data % type_bytes(type) != 0)
        return job_reject(j, "the data of %s is not aligned for its type", name);
    return ACCEL_OK;
}

typedef struct {
    const accel_matrix *view;
    void *copy;
} repacking;

static void repack_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const repacking *r = work;
    const accel_matrix v = *r->view;
    for (int64_t row = begin; row < end; row++)
        for (int64_t column = 0; column < v.columns; column++)
            store_value(r->copy, v.type, row * v.columns + column, matrix_value(&v, row, column));
}

accel_status table_check_view(job *j, const char *name, const accel_matrix *view)
{
    if (!view)
        return job_reject(j, "%s is null", name);
    TRY(table_check_shape(j, name, view->data, view->type, view->rows, view->columns));
    if (!view->data)
        return job_reject(j, "the data of %s is null", name);
    const double span = fabs((double)view->row_stride) * (double)(view->rows - 1) +
                        fabs((double)view->column_stride) * (double)(view->columns - 1);
    if (span > 0x1p56)
        return job_reject(j, "the strides of %s reach beyond any address", name);
    return ACCEL_OK;
}

int64_t table_find_float32_infinity(const accel_matrix *view)
{
    const accel_matrix v = *view;
    for (int64_t row = 0; row < v.rows; row++)
        for (int64_t c = 0; c < v.columns; c++)
            if (isinf((float)matrix_value(&v, row, c)))
                return row * v.columns + c;
    return -1;
}

accel_status table_view(job *j, arena *memory, const char *name, const accel_matrix *view,
                        table *out)
{
    TRY(table_check_view(j, name, view));
    const int64_t bytes = (int64_t)type_bytes(view->type);
    *out = (table){.data = view->data,
                   .type = view->type,
                   .rows = view->rows,
                   .columns = view->columns,
                   .row_bytes = view->rows > 1 ? view->row_stride * bytes : 0};
    if (view->column_stride != 1 && view->columns > 1) {
        out->row_bytes = view->columns * bytes;
        repacking r = {view, arena_alloc(memory, view->rows, (size_t)out->row_bytes)};
        TRY(job_check_memory(j, memory));
        TRY(job_parallel(j, view->rows, step_for_cost(view->columns), repack_rows, &r));
        out->data = r.copy;
    }
    return ACCEL_OK;
}

accel_status table_check_values(job *j, const char *name, table *X)
{
    return table_check_and_hash(j, name, X, NULL);
}

accel_status table_from_matrix(job *j, arena *memory, const char *name, const accel_matrix *view,
                               table *out)
{
    TRY(table_view(j, memory, name, view, out));
    return table_check_values(j, name, out);
}

accel_status weights_check(job *j, const double *values, int64_t rows, row_weights *out)
{
    *out = (row_weights){NULL, {1, 1, true}, false};
    if (!values)
        return ACCEL_OK;
    TRY(table_measure_values(j, "weights", values, ACCEL_FLOAT64, rows, &out->range));
    bool all_one = true;
    for (int64_t row = 0; row < rows; row++) {
        all_one &= values[row] == 1;
        out->negative |= values[row] < 0;
    }
    out->values = all_one ? NULL : values;
    return ACCEL_OK;
}

void table_read_row(const table *X, int64_t row, double *out)
{
    if (X->row_starts) {
        memset(out, 0, (size_t)X->columns * sizeof *out);
        for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++)
            out[X->indices[e]] = load_value(X->data, X->type, e);
        return;
    }
    for (int64_t column = 0; column < X->columns; column++)
        out[column] = load_value(table_row(X, row), X->type, column);
}

bool table_rows_equal(const table *X, int64_t row, int64_t other)
{
    const size_t bytes = (size_t)X->columns * type_bytes(X->type);
    return memcmp(table_row(X, row), table_row(X, other), bytes) == 0;
}

bool table_row_is_whole(const table *X, int64_t row)
{
    const void *values = table_row(X, row);
    for (int64_t c = 0; c < X->columns; c++) {
        const double value = load_value(values, X->type, c);
        if (!(fabs(value) <= INT32_MAX) || (int32_t)value != value)
            return false;
    }
    return true;
}
