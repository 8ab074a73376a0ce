/* All of X as keys. */
#ifndef ACCEL_EXACT_TREES_COLUMNS_H
#define ACCEL_EXACT_TREES_COLUMNS_H

#include "libaccel/algorithms/exact_trees/ranks.h"
#include "libaccel/ops/exact_trees_kernels.h"

struct accel_columns {
    arena memory; /* it holds this struct too */
    int64_t rows, count, stored;
    int key_bytes;
    /* The same keys twice: large nodes stream columns, and small ones keep their rows in cache.
     * There is no `by_row` if rows are too long for that. */
    char *by_column, *by_row;
    column *columns;
    struct node_columns *of_node; /* null, unless these are the keys of one node */
    /* The one part that changes: the session of the last fit on a device, which holds the keys. */
    _Atomic(struct device_session *) *parked;
};

accel_status columns_create(job *j, const accel_matrix *view, accel_columns **out);

/* For random splits on the host. A fit that is `deep` repays a copy by rows. */
accel_status columns_create_coded(job *j, const accel_matrix *view, bool deep, accel_columns **out);

/* Rejects an X that has an infinity, once rounded to float32. The two above do so themselves. */
accel_status columns_check_finite(job *j, const accel_matrix *view);

/* One way to order a node's rows: by a feature, with missing values first or last. */
typedef struct ordering {
    int32_t feature;
    int32_t missing_key; /* first_key(), or the column's `distinct` + 1 */
} ordering;

/* The key that a stored 0 stands for. */
static inline int32_t columns_zero_key(const accel_columns *X, ordering by)
{
    const column *c = &X->columns[by.feature];
    return c->has_missing ? by.missing_key : fills_a_byte(c) ? c->distinct : 0;
}

/* Where a node should read keys. */
typedef struct column_layout {
    const char *keys;
    int64_t place_bytes; /* from column to column */
    int64_t stride;      /* from row to row, in keys */
} column_layout;

static inline column_layout columns_layout(const accel_columns *X, int64_t node_rows)
{
    enum {
        CACHED_BYTES = 512 << 10
    };
    if (X->by_row && node_rows * X->stored * X->key_bytes <= CACHED_BYTES &&
        node_rows * 16 <= X->rows)
        return (column_layout){X->by_row, X->key_bytes, X->stored};
    return (column_layout){X->by_column, X->key_bytes * X->rows, 1};
}

static inline key_source layout_source(const accel_columns *X, column_layout layout, ordering by)
{
    return (key_source){layout.keys + X->columns[by.feature].place * layout.place_bytes,
                        layout.stride, X->key_bytes, columns_zero_key(X, by)};
}

static inline key_source columns_source(const accel_columns *X, ordering by, int64_t node_rows)
{
    const column_layout layout = columns_layout(X, node_rows);
    const uint8_t *narrow_keys = X->columns[by.feature].narrow_keys;
    if (narrow_keys && layout.keys == X->by_column)
        return (key_source){narrow_keys, 1, 1, columns_zero_key(X, by)};
    return layout_source(X, layout, by);
}

#endif
