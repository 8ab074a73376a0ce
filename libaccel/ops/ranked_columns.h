/* The columns of X as exact trees and their backends read them. A value's *rank* is its position
 * among its column's sorted distinct values, from 1. A missing value's is 0.
 *
 * Random splits need only to compare values, so their columns may be left *unranked*, which saves
 * the sort. The value's sortable bits, from value_to_bits(), then stand in for its rank. */
#ifndef ACCEL_OPS_RANKED_COLUMNS_H
#define ACCEL_OPS_RANKED_COLUMNS_H

#include "libaccel/core/sortable_bits.h"
#include "libaccel/ops/exact_trees_kernels.h"

/* As in scikit-learn, no split falls between float32 values this close. */
#define FEATURE_THRESHOLD 1e-7F

typedef struct column {
    const float *values;         /* by rank, between two infinities; null if unranked */
    const uint8_t *narrow_ranks; /* null, or a one-byte copy of wide ranks that fit */
    int32_t distinct;
    int32_t close_span; /* ranks further apart have values over FEATURE_THRESHOLD apart */
    int32_t index;      /* among the stored columns; a constant column is not stored */
    bool has_missing;
} column;

/* An unranked column's distinct values are not counted, so it is given the highest possible
 * count. */
static inline column unranked_column(int32_t index, bool has_missing)
{
    return (column){.distinct = INT32_MAX - 1, .index = index, .has_missing = has_missing};
}

/* An int32 that orders as the values do. It is 0 for NaN, and for no other value. */
static inline int32_t value_to_bits(float value)
{
    /* Branch-free, so that loops over this vectorise. */
    const int32_t bits = float_bits(value + 0.0F), magnitude = bits & INT32_MAX;
    const int32_t known = -(magnitude <= float_bits(INFINITY));
    return (int32_t)((uint32_t)(magnitude ^ -(bits < 0)) + 1) & known;
}

/* The rank of missing values when they sort first. When they sort last, it is `distinct` + 1. */
static inline int32_t first_rank(const column *c)
{
    return c->values ? 0 : INT32_MIN;
}

/* The inverse of value_to_bits(). Missing values that sort first give minus infinity; it is not
 * defined for those that sort last. */
static inline float bits_to_value(int32_t sortable)
{
    const int32_t bits = sortable < 0 ? INT32_MIN - sortable : sortable - 1;
    float value;
    memcpy(&value, &bits, sizeof value);
    return sortable == INT32_MIN ? -INFINITY : value;
}

static inline bool column_is_constant(const column *c)
{
    return c->distinct + c->has_missing == 1;
}

static inline bool ranks_are_apart(const column *c, int32_t low, int32_t high)
{
    return high - low > c->close_span || c->values[high] > c->values[low] + FEATURE_THRESHOLD;
}

static inline int rank_bytes_for(int64_t distinct)
{
    return distinct <= UINT8_MAX ? 1 : distinct <= UINT16_MAX ? 2 : 4;
}

/* Whether the column has exactly 256 ranks and no missing value. The last rank can then be stored
 * as 0, so that 8-bit data such as pixels fit a byte. */
static inline bool fills_a_byte(const column *c)
{
    return c->distinct == UINT8_MAX + 1 && !c->has_missing;
}

typedef struct ranked_columns {
    arena memory; /* it holds this struct too */
    int64_t rows, count, stored;
    int rank_bytes;
    /* The same ranks in two layouts: large nodes stream columns, and small ones keep their rows in
     * cache. `by_row` is null if rows are too long for that. */
    char *by_column, *by_row;
    column *columns;
    struct node_columns *of_node;  /* null, unless these cover one node's rows only */
    struct sparse_columns *sparse; /* for a sparse X: the columns that have no ranks */
} ranked_columns;

/* One way to order a node's rows: by a feature, with missing values first or last. */
typedef struct feature_order {
    int32_t feature;
    int32_t missing_rank; /* first_rank(), or the column's `distinct` + 1 */
} feature_order;

/* The rank that a stored 0 stands for. */
static inline int32_t columns_zero_rank(const ranked_columns *X, feature_order by)
{
    const column *c = &X->columns[by.feature];
    return c->has_missing ? by.missing_rank : fills_a_byte(c) ? c->distinct : 0;
}

/* The copy of the ranks, by column or by row, that a node should read. */
typedef struct column_layout {
    const char *ranks;
    int64_t column_bytes; /* from column to column */
    int64_t stride;       /* from row to row, in ranks */
} column_layout;

static inline column_layout columns_layout(const ranked_columns *X, int64_t node_rows)
{
    enum {
        CACHED_BYTES = 512 << 10
    };
    if (X->by_row && node_rows * X->stored * X->rank_bytes <= CACHED_BYTES &&
        node_rows * 16 <= X->rows)
        return (column_layout){X->by_row, X->rank_bytes, X->stored};
    return (column_layout){X->by_column, X->rank_bytes * X->rows, 1};
}

static inline rank_source layout_source(const ranked_columns *X, column_layout layout,
                                        feature_order by)
{
    return (rank_source){layout.ranks + X->columns[by.feature].index * layout.column_bytes,
                         layout.stride, X->rank_bytes, columns_zero_rank(X, by)};
}

static inline rank_source columns_source(const ranked_columns *X, feature_order by,
                                         int64_t node_rows)
{
    const column_layout layout = columns_layout(X, node_rows);
    const uint8_t *narrow_ranks = X->columns[by.feature].narrow_ranks;
    if (narrow_ranks && layout.ranks == X->by_column)
        return (rank_source){narrow_ranks, 1, 1, columns_zero_rank(X, by)};
    return layout_source(X, layout, by);
}

#endif
