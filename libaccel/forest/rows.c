#include "libaccel/forest/rows.h"

#include "libaccel/table.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    /* Rows copied together from a column-major X, so that each line of it is read once. */
    STRIPE = 16,
    INFINITY_BITS = 0x7F800000
};

static inline void copy_rows(const accel_matrix *X, accel_type type, int64_t begin, int64_t end,
                             float *out)
{
    const accel_matrix v = *X;
    if (v.column_stride == 1) {
        for (int64_t row = begin; row < end; row++, out += v.columns)
            for (int64_t c = 0; c < v.columns; c++)
                out[c] = (float)load_value(v.data, type, row * v.row_stride + c);
        return;
    }
    for (int64_t first = begin; first < end; first += STRIPE)
        for (int64_t c = 0; c < v.columns; c++)
            for (int64_t row = first; row < least(first + STRIPE, end); row++)
                out[(row - begin) * v.columns + c] =
                    (float)load_value(v.data, type, row * v.row_stride + c * v.column_stride);
}

static inline int32_t magnitude_bits(const float *value)
{
    int32_t bits;
    memcpy(&bits, value, sizeof bits);
    return bits & INT32_MAX;
}

static void find_specials(rounded_rows *rows)
{
    const int64_t count = rows->count * rows->columns;
    int32_t missing = 0, infinite = 0;
    for (int64_t i = 0; i < count; i++) {
        const int32_t bits = magnitude_bits(rows->values + i);
        missing |= -(bits > INFINITY_BITS);
        infinite |= -(bits == INFINITY_BITS);
    }
    rows->missing = missing;
    rows->infinite = infinite;
}

rounded_rows round_rows(const accel_matrix *X, int64_t begin, int64_t end, float *room)
{
    rounded_rows rows = {.values = room, .count = end - begin, .columns = X->columns};
    if (X->type == ACCEL_FLOAT64)
        copy_rows(X, ACCEL_FLOAT64, begin, end, room);
    else if (X->column_stride != 1 || X->row_stride != X->columns)
        copy_rows(X, ACCEL_FLOAT32, begin, end, room);
    else
        rows.values = (const float *)X->data + begin * X->columns;
    find_specials(&rows);
    return rows;
}

accel_status reject_infinity(job *j, const accel_matrix *X)
{
    for (int64_t row = 0; row < X->rows; row++)
        for (int64_t c = 0; c < X->columns; c++)
            if (isinf((float)load_value(X->data, X->type,
                                        row * X->row_stride + c * X->column_stride)))
                return job_reject(j,
                                  "X contains infinity, or a value too large for float32, in row "
                                  "%" PRId64 ", column %" PRId64,
                                  row, c);
    return job_reject(j, "X changed during the call");
}
