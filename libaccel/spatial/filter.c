#include "libaccel/spatial/filter.h"

accel_status row_transform_find_origin(job *j, row_reader read, const void *source, int64_t rows,
                                       int64_t columns, double *origin)
{
    /* The sort is quadratic, and should cost less than a pass over the rows. */
    const int64_t count = min(rows, clamp(rows / 32, 5, ORIGIN_SAMPLE));
    arena memory = {0};
    double *sample = arena_alloc_zeroed(&memory, count + 1, (size_t)columns * sizeof(double));
    TRY(job_check_memory(j, &memory));
    for (int64_t s = 0; s < count; s++) {
        read(source, (2 * s + 1) * rows / (2 * count), sample + s * columns);
        /* Insertion sort of all columns at once, without branches. */
        for (int64_t at = s; at > 0; at--) {
            double *low = sample + (at - 1) * columns, *high = low + columns;
            for (int64_t c = 0; c < columns; c++) {
                const double a = low[c], b = high[c];
                const double smaller = a < b ? a : b, larger = b < a ? a : b;
                low[c] = smaller;
                high[c] = larger;
            }
        }
    }
    for (int64_t c = 0; c < columns; c++)
        origin[c] = sample[count / 2 * columns + c];
    arena_release(&memory);
    return ACCEL_OK;
}

static void read_table_row(const void *source, int64_t row, double *out)
{
    table_read_row(source, row, out);
}

accel_status row_transform_for_table(job *j, arena *memory, const table *X, double magnitude,
                                     row_transform *out)
{
    /* Normalized values stay under 2^26, so no distance among them reaches FILTER_CEILING. The cap
     * on the scale keeps FILTER_FLOOR above the distances whose squares underflow in float64. */
    out->scale = ldexp(1, 24 - ilogb(fmax(magnitude, 0x1p-376)));
    out->origin = arena_alloc(memory, X->columns, sizeof(double));
    TRY(job_check_memory(j, memory));
    return row_transform_find_origin(j, read_table_row, X, X->rows, X->columns, out->origin);
}
