/* Encoding rows for packed float32 trees. Each value becomes its sortable bits, an integer that
 * orders as the float32 does, so a numeric split is one unsigned comparison.
 *
 * A panel holds PANEL rows, column by column. Column 0 is all zeros, and column 1 + f has feature
 * f, with NaN as the largest integer. If X has a NaN, a second copy of the features follows, with
 * NaN as the smallest. A split reads the copy that sends NaN its way.
 *
 * A categorical feature's first column holds its code plus one, or 0 if it is missing. */
#ifndef ACCEL_TREE_PREDICT_ENCODED_ROWS_H
#define ACCEL_TREE_PREDICT_ENCODED_ROWS_H

#include "libaccel/core/panel.h"
#include "libaccel/core/sortable_bits.h"
#include "libaccel/core/table.h"
#include "libaccel/model/ensemble.h"

typedef uint32_t encoded_value;

enum {
    INFINITY_BITS = 0x7F800000
};

typedef struct row_encoding {
    int64_t features;
    bool missing; /* whether X has a NaN */
} row_encoding;

/* Scans X for NaN to choose its encoding. Rejects infinity, and a numeric value that overflows
 * float32. */
accel_status row_encoding_choose(job *j, const accel_ensemble *e, const accel_matrix *X,
                                 row_encoding *encoding);

/* Fills the panels of rows [begin, end). Unused lanes repeat the last row. */
void encode_rows(const job *j, const accel_ensemble *e, const accel_matrix *X,
                 row_encoding encoding, int64_t begin, int64_t end, encoded_value *panels);

/* The same for the rows of a CSR table. Unused lanes hold zeros. */
void encode_sparse_rows(const table *X, int64_t begin, int64_t end, encoded_value *panels);

/* The number of values in one panel. */
static inline int64_t encoded_panel_size(row_encoding encoding)
{
    return (1 + (encoding.missing ? 2 : 1) * encoding.features) * PANEL;
}

static inline int64_t encoded_column(row_encoding encoding, int64_t feature, bool missing_left)
{
    return 1 + feature + (encoding.missing & missing_left) * encoding.features;
}

static inline bool bits_are_nan(int32_t bits)
{
    return (bits & INT32_MAX) > INFINITY_BITS;
}

#endif
