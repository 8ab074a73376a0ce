/* X as ranks. A value's *key* is its place among its column's distinct values, from 1; a missing
 * value's is 0. */
#ifndef ACCEL_COLUMNS_H
#define ACCEL_COLUMNS_H

#include "libaccel/trees/screen.h"

/* No split falls between float32 values this close. */
#define SPLIT_GAP 1e-7F

typedef struct column {
    const float *values; /* by key, with infinity after the last */
    int32_t distinct;
    int32_t reach; /* keys that differ by more than this are more than SPLIT_GAP apart */
    bool has_missing;
} column;

struct accel_columns {
    arena memory; /* it holds this struct too */
    int64_t rows, count;
    int key_bytes;
    /* The same keys twice: large nodes stream columns, and small ones keep their rows in cache. */
    char *by_column, *by_row;
    column *columns;
};

accel_status columns_create(job *j, const accel_matrix *X, accel_columns **out);

static inline bool keys_are_apart(const column *c, int32_t low, int32_t high)
{
    return high - low > c->reach || c->values[high] > c->values[low] + SPLIT_GAP;
}

/* One way to order a node's rows: by a feature, with missing values first or last. */
typedef struct ordering {
    int32_t feature;
    int32_t missing_key; /* 0, or the column's `distinct` + 1 */
} ordering;

/* Where a node of `rows` rows should read an ordering's keys. */
static inline key_source columns_source(const accel_columns *X, ordering by, int64_t rows)
{
    enum {
        CACHED_BYTES = 512 << 10
    };
    const int32_t missing_key = X->columns[by.feature].has_missing ? by.missing_key : 0;
    const int64_t offset = (int64_t)by.feature * X->key_bytes;
    if (rows * X->count * X->key_bytes <= CACHED_BYTES && rows * 16 <= X->rows)
        return (key_source){X->by_row + offset, X->count, X->key_bytes, missing_key};
    return (key_source){X->by_column + offset * X->rows, 1, X->key_bytes, missing_key};
}

#endif
