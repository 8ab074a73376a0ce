/* Orders rows into a balanced k-d tree whose leaves are full panels. */
#ifndef ACCEL_SPATIAL_PARTITION_H
#define ACCEL_SPATIAL_PARTITION_H

#include "libaccel/spatial/filter.h"
#include "libaccel/spatial/selection.h"

/* A node of the tree is a range of leaves, and its children are the range's halves. */
typedef struct kd_node {
    int32_t first, end;
} kd_node;

static inline bool node_is_leaf(kd_node n)
{
    return n.end - n.first == 1;
}

static inline kd_node node_left(kd_node n)
{
    return (kd_node){n.first, (n.first + n.end) / 2};
}

static inline kd_node node_right(kd_node n)
{
    return (kd_node){(n.first + n.end) / 2, n.end};
}

/* Numbers the nodes in order, from 0 to under twice the number of leaves. */
static inline int64_t node_index(kd_node n)
{
    return node_is_leaf(n) ? 2 * (int64_t)n.first : 2 * (int64_t)node_left(n).end - 1;
}

/* The plane between an inner node's children. */
typedef struct kd_split {
    int32_t column;
    float value;
} kd_split;

/* Numbers the inner nodes, from 1 to under the number of leaves. */
static inline int32_t split_index(kd_node n)
{
    return node_left(n).end;
}

/* Is called with each inner node's rows before they are split, and may replace their
 * coordinates. */
typedef void (*node_hook)(void *state, kd_node n, const sort_item *items, int64_t count,
                          int worker);

/* Splits each node at the median of the column of coords[row][column] that varies most, and sets
 * that split's column. Of equal values, the lower rows go left. `hook` may be null. */
accel_status kd_partition(job *j, const float *coords, int64_t rows, int64_t columns,
                          int32_t *order, kd_split *splits, node_hook hook, void *hook_state);

#endif
