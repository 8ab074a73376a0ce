/* The row order of a balanced k-d tree whose leaves are full panels. */
#ifndef ACCEL_SPATIAL_PARTITION_H
#define ACCEL_SPATIAL_PARTITION_H

#include "libaccel/spatial/filter.h"
#include "libaccel/spatial/selection.h"

/* A node of the tree is a range of leaves, and its children are the range's halves. */
typedef struct node {
    int32_t first, end;
} node;

static inline bool node_is_leaf(node n)
{
    return n.end - n.first == 1;
}

static inline node node_left(node n)
{
    return (node){n.first, (n.first + n.end) / 2};
}

static inline node node_right(node n)
{
    return (node){(n.first + n.end) / 2, n.end};
}

/* Numbers the nodes in order, from 0 to under twice the number of leaves. */
static inline int64_t node_index(node n)
{
    return node_is_leaf(n) ? 2 * (int64_t)n.first : 2 * (int64_t)node_left(n).end - 1;
}

/* Between an inner node's children. */
typedef struct split {
    int32_t column;
    float value;
} split;

/* Under the number of leaves. */
static inline int32_t split_index(node n)
{
    return node_left(n).end;
}

/* Sees each inner node's rows before they are split, and may replace their keys. */
typedef void (*node_hook)(void *state, node n, const entry *entries, int64_t count, int worker);

/* Splits each node at the median of the column of keys[row][column] that varies most, and sets
 * that split's column. Of equal keys, the lower rows go left. `hook` may be null. */
accel_status partition_rows(job *j, const float *keys, int64_t rows, int64_t columns,
                            int32_t *order, split *splits, node_hook hook, void *hook_state);

#endif
