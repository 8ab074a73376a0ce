/* Checking sparse matrices, and converting tables between the dense, CSR and CSC forms. */
#ifndef ACCEL_CORE_SPARSE_H
#define ACCEL_CORE_SPARSE_H

#include "libaccel/core/table.h"

/* These reject whatever accel.h forbids, and read no element outside the arrays. */
accel_status table_from_csr(job *j, const char *name, const accel_csr *view, table *out);
accel_status table_from_csc(job *j, const char *name, const accel_csc *view, table *out);
/* Like table_from_csr(), but a row's distinct indices may be in any order. */
accel_status table_from_graph(job *j, const char *name, const accel_csr *view, table *out);

/* Points a CSR table at copies of its arrays. */
accel_status table_copy_csr(job *j, arena *memory, table *X);

/* These give X itself if it has the form already, and otherwise a copy in `memory`. The first takes
 * any table, and the second a sparse one. */
accel_status table_as_csr(job *j, arena *memory, const table *X, table *out);
accel_status table_as_csc(job *j, arena *memory, const table *X, table *out);

/* Copies these rows of a dense or CSR table, which may repeat. The copy keeps X's value range. */
accel_status table_take_rows(job *j, arena *memory, const table *X, const int32_t *rows,
                             int64_t count, table *out);

/* Rejects a sparse table with a value that rounds to an infinite float32. */
accel_status table_check_float32(job *j, const table *X);

/* The number of stored values in a sparse table. */
static inline int64_t table_entries(const table *X)
{
    return X->row_starts ? X->row_starts[X->rows] : X->column_starts[X->columns];
}

/* Returns one value of a CSR table, by a branch-free binary search of its row. */
static inline double csr_value(const table *X, int64_t row, int64_t feature)
{
    int64_t at = X->row_starts[row], count = X->row_starts[row + 1] - at;
    if (count == 0)
        return 0;
    for (; count > 1; count -= count / 2)
        at += count / 2 & -(int64_t)(X->indices[at + count / 2] <= feature);
    return X->indices[at] == feature ? load_value(X->data, X->type, at) : 0;
}

#endif
