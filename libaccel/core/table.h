/* A table is the library's checked view of an input matrix, dense or sparse. This file validates
 * dense matrices and sample weights, and reads values. sparse.h validates sparse matrices. */
#ifndef ACCEL_CORE_TABLE_H
#define ACCEL_CORE_TABLE_H

#include "libaccel/core/kernels.h"

/* The range of the absolute values that are not zero. If there are none, `smallest` is infinite. */
typedef struct value_range {
    double smallest, largest;
    bool finite;
} value_range;

/* The kernels for one element type; see core/kernels.h. */
typedef struct table_kernels {
    /* Widens `range` to cover `count` values. */
    void (*scan_range)(const void *values, int64_t count, value_range *range);
} table_kernels;

static inline const table_kernels *table_kernels_for(const job *j, accel_type type)
{
    return type == ACCEL_FLOAT32 ? j->kernels->table_f32 : j->kernels->table_f64;
}

typedef struct table {
    const char *data;
    accel_type type;
    int64_t rows, columns;
    int64_t row_bytes;         /* dense: from one row to the next; a row itself is contiguous */
    const int64_t *row_starts; /* CSR, else null */
    const int32_t *indices;
    value_range range;
    const int64_t *column_starts; /* CSC, else null; only functions that say so take such a table */
} table;

static inline bool table_is_sparse(const table *X)
{
    return X->row_starts || X->column_starts;
}

typedef struct row_weights {
    const double *values; /* null when all are 1 */
    value_range range;
    bool negative;
} row_weights;

/* The functions that make or check a table reject whatever accel.h forbids, and put `name` in the
 * message. This one copies the matrix into `memory` if its rows are not contiguous. */
accel_status table_from_matrix(job *j, arena *memory, const char *name, const accel_matrix *view,
                               table *out);
/* table_from_matrix() in two steps. Only the second checks the values and sets their range. */
accel_status table_view(job *j, arena *memory, const char *name, const accel_matrix *view,
                        table *out);
accel_status table_check_values(job *j, const char *name, table *X);
/* Hashes a dense table's bits and their order. The result does not depend on the thread count. */
accel_status table_checksum(job *j, const table *X, uint64_t *checksum);
/* table_check_values() and, unless `checksum` is null, table_checksum(), in one pass. */
accel_status table_check_and_hash(job *j, const char *name, table *X, uint64_t *checksum);
/* Checks a matrix's type, shape, alignment and strides, but not its values. */
accel_status table_check_view(job *j, const char *name, const accel_matrix *view);
/* Finds the first value that rounds to an infinite float32. Returns row x columns + column, or
 * -1. */
int64_t table_find_float32_infinity(const accel_matrix *view);
/* The steps that dense and sparse matrices share. */
accel_status table_check_shape(job *j, const char *name, const void *data, accel_type type,
                               int64_t rows, int64_t columns);
accel_status table_measure_values(job *j, const char *name, const void *values, accel_type type,
                                  int64_t count, value_range *range);
accel_status weights_check(job *j, const double *values, int64_t rows, row_weights *out);

static inline size_t type_bytes(accel_type type)
{
    return type == ACCEL_FLOAT32 ? sizeof(float) : sizeof(double);
}

static inline double load_value(const void *values, accel_type type, int64_t index)
{
    return type == ACCEL_FLOAT32 ? ((const float *)values)[index] : ((const double *)values)[index];
}

static inline double matrix_value(const accel_matrix *X, int64_t row, int64_t feature)
{
    return load_value(X->data, X->type, row * X->row_stride + feature * X->column_stride);
}

static inline void store_value(void *values, accel_type type, int64_t index, double value)
{
    if (type == ACCEL_FLOAT32)
        ((float *)values)[index] = (float)value;
    else
        ((double *)values)[index] = value;
}

static inline const void *table_row(const table *X, int64_t row)
{
    return X->data + row * X->row_bytes;
}

/* Prefetches the first 512 bytes at most. The hardware prefetcher handles the rest. */
static inline void prefetch_bytes(const void *start, int64_t bytes)
{
    for (int64_t offset = 0; offset < min(bytes, 512); offset += 64)
        __builtin_prefetch((const char *)start + offset);
    __builtin_prefetch((const char *)start + min(bytes, 512) - 1);
    /* GCC drops calls to a function that does nothing but prefetch. */
    __asm__ volatile("");
}

static inline void table_prefetch(const table *X, int64_t row)
{
    if (!X->row_starts)
        prefetch_bytes(table_row(X, row), X->columns * (int64_t)type_bytes(X->type));
}

/* The mean number of stored values in a row. */
static inline int64_t table_row_cost(const table *X)
{
    return X->row_starts && X->rows ? X->row_starts[X->rows] / X->rows : X->columns;
}

/* Writes a row, dense or sparse, as X->columns float64 values. */
void table_read_row(const table *X, int64_t row, double *out);

/* Whether two dense rows are the same, bit for bit. */
bool table_rows_equal(const table *X, int64_t row, int64_t other);

/* Whether a dense row holds only whole numbers that fit in 32 bits. */
bool table_row_is_whole(const table *X, int64_t row);

static inline double weight_of(const row_weights *weights, int64_t row)
{
    return weights->values ? weights->values[row] : 1;
}

#endif
