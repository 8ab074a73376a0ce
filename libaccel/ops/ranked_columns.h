/* The columns of X as exact trees and their backends read them. A value's *key* is its place among
 * its column's distinct values, from 1; a missing value's is 0.
 *
 * Random splits need only the order of values, so their columns may instead be *coded*: a key is
 * then the value's own bits, as a signed number that is never 0, and nothing is sorted. */
#ifndef ACCEL_OPS_RANKED_COLUMNS_H
#define ACCEL_OPS_RANKED_COLUMNS_H

#include "libaccel/core/sortable_bits.h"
#include "libaccel/ops/exact_trees_kernels.h"

/* No split falls between float32 values this close. */
#define SPLIT_GAP 1e-7F

typedef struct column {
    const float *values;        /* by key, with infinity after the last; null if coded */
    const uint8_t *narrow_keys; /* null, or a copy of wide keys that all fit a byte */
    int32_t distinct;
    int32_t reach; /* keys that differ by more than this are more than SPLIT_GAP apart */
    int32_t place; /* among the columns whose keys are stored; a constant one has none */
    bool has_missing;
} column;

/* Coding does not count the values, so this describes a column that may have any. */
static inline column coded_column(int32_t place, bool has_missing)
{
    return (column){.distinct = INT32_MAX - 1, .place = place, .has_missing = has_missing};
}

static inline int32_t code_of(float value)
{
    /* With no branch, loops over this use vectors. */
    const int32_t bits = float_bits(value + 0.0F), magnitude = bits & INT32_MAX;
    const int32_t known = -(magnitude <= float_bits(INFINITY));
    return (int32_t)((uint32_t)(magnitude ^ -(bits < 0)) + 1) & known;
}

/* What missing values become when they go first. When they go last, it is `distinct` + 1. */
static inline int32_t first_key(const column *c)
{
    return c->values ? 0 : INT32_MIN;
}

/* For any key but that of missing values that go last. */
static inline float value_of_code(int32_t code)
{
    const int32_t bits = code < 0 ? INT32_MIN - code : code - 1;
    float value;
    memcpy(&value, &bits, sizeof value);
    return code == INT32_MIN ? -INFINITY : value;
}

static inline bool column_is_constant(const column *c)
{
    return c->distinct + c->has_missing == 1;
}

static inline bool keys_are_apart(const column *c, int32_t low, int32_t high)
{
    return high - low > c->reach || c->values[high] > c->values[low] + SPLIT_GAP;
}

static inline int key_bytes_for(int64_t distinct)
{
    return distinct <= UINT8_MAX ? 1 : distinct <= UINT16_MAX ? 2 : 4;
}

/* With no missing values, the last of 256 keys can be stored as 0. So pixels fit a byte. */
static inline bool fills_a_byte(const column *c)
{
    return c->distinct == UINT8_MAX + 1 && !c->has_missing;
}

typedef struct ranked_columns {
    arena memory; /* it holds this struct too */
    int64_t rows, count, stored;
    int key_bytes;
    /* The same keys twice: large nodes stream columns, and small ones keep their rows in cache.
     * There is no `by_row` if rows are too long for that. */
    char *by_column, *by_row;
    column *columns;
    struct node_columns *of_node; /* null, unless these are the keys of one node */
} ranked_columns;

/* One way to order a node's rows: by a feature, with missing values first or last. */
typedef struct ordering {
    int32_t feature;
    int32_t missing_key; /* first_key(), or the column's `distinct` + 1 */
} ordering;

/* The key that a stored 0 stands for. */
static inline int32_t columns_zero_key(const ranked_columns *X, ordering by)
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

static inline column_layout columns_layout(const ranked_columns *X, int64_t node_rows)
{
    enum {
        CACHED_BYTES = 512 << 10
    };
    if (X->by_row && node_rows * X->stored * X->key_bytes <= CACHED_BYTES &&
        node_rows * 16 <= X->rows)
        return (column_layout){X->by_row, X->key_bytes, X->stored};
    return (column_layout){X->by_column, X->key_bytes * X->rows, 1};
}

static inline key_source layout_source(const ranked_columns *X, column_layout layout, ordering by)
{
    return (key_source){layout.keys + X->columns[by.feature].place * layout.place_bytes,
                        layout.stride, X->key_bytes, columns_zero_key(X, by)};
}

static inline key_source columns_source(const ranked_columns *X, ordering by, int64_t node_rows)
{
    const column_layout layout = columns_layout(X, node_rows);
    const uint8_t *narrow_keys = X->columns[by.feature].narrow_keys;
    if (narrow_keys && layout.keys == X->by_column)
        return (key_source){narrow_keys, 1, 1, columns_zero_key(X, by)};
    return layout_source(X, layout, by);
}

#endif
