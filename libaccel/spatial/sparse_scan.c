#include "libaccel/spatial/sparse_scan.h"

accel_status sparse_scan_create(sparse_scan *scan, job *j, arena *memory, const table *X,
                                int64_t count)
{
    *scan = (sparse_scan){.job = j, .X = X};
    scan->step = 4 * step_for_cost(count * (table_row_cost(X) + 4));
    transposed_centres *lanes = &scan->lanes;
    *lanes = (transposed_centres){.count = count, .width = round_up(count, SPARSE_LANES)};
    const size_t bytes = (size_t)lanes->width * sizeof(double);
    if (X->row_starts[X->rows] + X->rows > X->columns && (count > 4 || X->columns < X->rows)) {
        lanes->by_column = arena_alloc_zeroed(memory, X->columns, bytes);
        lanes->squares = arena_alloc_zeroed(memory, 1, bytes);
        lanes->minor_squares = arena_alloc_zeroed(memory, 1, bytes);
        lanes->nonzeros = arena_alloc_zeroed(memory, 1, bytes);
        lanes->dominant_count = arena_alloc_zeroed(memory, 1, bytes);
    }
    scan->estimates = arena_alloc(memory, job_workers(j, X->rows, scan->step), bytes);
    return job_check_memory(j, memory);
}

static void transpose_columns(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const sparse_scan *scan = work;
    for (int64_t first = begin; first < end; first += 32)
        for (int64_t i = 0; i < scan->centres->count; i++)
            for (int64_t column = first; column < min(first + 32, end); column++)
                scan->lanes.by_column[column * scan->lanes.width + i] =
                    centre_at(scan->centres, i)[column];
}

accel_status sparse_scan_load(sparse_scan *scan, const centres *c)
{
    scan->centres = c;
    const transposed_centres *lanes = &scan->lanes;
    if (!lanes->by_column)
        return ACCEL_OK;
    for (int64_t i = 0; i < lanes->width; i++) {
        /* Padding lanes are farther than any centre: problem_init() limits squares to 1e290. */
        const centre_norms norms = i < c->count ? c->norms[i] : (centre_norms){.squares = 1e300};
        lanes->squares[i] = norms.squares;
        lanes->minor_squares[i] = norms.minor_squares;
        lanes->nonzeros[i] = norms.nonzeros;
        lanes->dominant_count[i] = norms.dominant_count;
    }
    return job_parallel(scan->job, c->columns, round_up(step_for_cost(c->count), 32),
                        transpose_columns, scan);
}

static double row_squares(const table *X, int64_t row)
{
    double sum = 0;
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++)
        sum += load_value(X->data, X->type, e) * load_value(X->data, X->type, e);
    return sum;
}

double *sparse_row_squares(arena *memory, const table *X)
{
    double *squares = arena_alloc(memory, X->rows, sizeof *squares);
    for (int64_t row = 0; squares && row < X->rows; row++)
        squares[row] = row_squares(X, row);
    return squares;
}

/* Adds a row's entries in order, as the sparse_estimates() kernel does, to give the same bits. */
static inline void add_products(const table *X, int64_t row, const void *const *group,
                                accel_type type, double *products)
{
    for (int64_t e = X->row_starts[row]; e < X->row_starts[row + 1]; e++)
        for (int i = 0; i < SPARSE_GROUP; i++)
            products[i] +=
                load_value(X->data, X->type, e) * load_value(group[i], type, X->indices[e]);
}

void sparse_group_estimates(const table *X, int64_t row, double squares, const centres *c,
                            int64_t first, int64_t count, double *estimates)
{
    const void *group[SPARSE_GROUP];
    double products[SPARSE_GROUP] = {0};
    for (int i = 0; i < SPARSE_GROUP; i++)
        group[i] = centre_values(c, first + min(i, count - 1));
    if (centres_type(c) == ACCEL_FLOAT32)
        add_products(X, row, group, ACCEL_FLOAT32, products);
    else
        add_products(X, row, group, ACCEL_FLOAT64, products);
    for (int64_t i = 0; i < min(count, SPARSE_GROUP); i++)
        estimates[i] = (squares + c->norms[first + i].squares) - 2 * products[i];
}

const double *sparse_scan_row(const sparse_scan *scan, int64_t row, int worker, double *squares)
{
    const table *X = scan->X;
    const centres *c = scan->centres;
    double *estimates = sparse_scan_scratch(scan, worker);
    if (scan->lanes.by_column) {
        *squares =
            kernels_for(scan->job, X->type)->sparse_estimates(X, row, &scan->lanes, estimates);
        return estimates;
    }
    *squares = row_squares(X, row);
    for (int64_t first = 0; first < c->count; first += SPARSE_GROUP)
        sparse_group_estimates(X, row, *squares, c, first, min(SPARSE_GROUP, c->count - first),
                               estimates + first);
    return estimates;
}
