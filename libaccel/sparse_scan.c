#include "libaccel/sparse_scan.h"

accel_status sparse_scan_create(sparse_scan *scan, job *j, arena *memory, const table *X,
                                int64_t count)
{
    *scan = (sparse_scan){.job = j, .X = X, .width = round_up(count, STRIP)};
    scan->step = 4 * step_for_cost(count * (table_row_cost(X) + 4));
    const size_t bytes = (size_t)scan->width * sizeof(double);
    if (X->row_starts[X->rows] > X->columns && count > 4)
        scan->by_column = arena_take_zeroed(memory, X->columns, bytes);
    scan->estimates = arena_take(memory, job_workers(j, X->rows, scan->step), bytes);
    return job_check_memory(j, memory);
}

static void transpose_columns(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const sparse_scan *scan = work;
    for (int64_t first = begin; first < end; first += 32)
        for (int64_t i = 0; i < scan->centres->count; i++)
            for (int64_t column = first; column < least(first + 32, end); column++)
                scan->by_column[column * scan->width + i] = centre_at(scan->centres, i)[column];
}

accel_status sparse_scan_load(sparse_scan *scan, const centres *c)
{
    scan->centres = c;
    if (!scan->by_column)
        return ACCEL_OK;
    return job_parallel(scan->job, c->columns, round_up(step_for_cost(c->count), 32),
                        transpose_columns, scan);
}

const double *sparse_scan_row(const sparse_scan *scan, int64_t row, int worker, double *squares)
{
    const table *X = scan->X;
    const centres *c = scan->centres;
    const int64_t begin = X->row_starts[row], end = X->row_starts[row + 1];
    double *estimates = scan->estimates + worker * scan->width, sum = 0;
    for (int64_t e = begin; e < end; e++)
        sum += load_value(X->data, X->type, e) * load_value(X->data, X->type, e);

    /* Both routes add a row's entries in order, so they give the same bits. */
    if (scan->by_column)
        kernels_for(scan->job, X->type)
            ->sparse_products(X, row, scan->by_column, scan->width, estimates);
    else
        for (int64_t i = 0; i < c->count; i++) {
            double product = 0;
            for (int64_t e = begin; e < end; e++)
                product += load_value(X->data, X->type, e) * centre_at(c, i)[X->indices[e]];
            estimates[i] = product;
        }
    for (int64_t i = 0; i < c->count; i++)
        estimates[i] = (sum + c->squares[i]) - 2 * estimates[i];
    *squares = sum;
    return estimates;
}
