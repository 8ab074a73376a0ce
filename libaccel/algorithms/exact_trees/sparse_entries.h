/* Finding a node's entries in the columns of a sparse X, and moving its rows without reading those
 * that are zero. A large node scans each column that it draws. A small one reads its own rows
 * instead, once, and links their entries by feature. */
#ifndef ACCEL_EXACT_TREES_SPARSE_ENTRIES_H
#define ACCEL_EXACT_TREES_SPARSE_ENTRIES_H

#include "libaccel/algorithms/exact_trees/node_stats.h"
#include "libaccel/algorithms/exact_trees/sparse_columns.h"

typedef struct linked_entry {
    sort_item item;
    int32_t next;
} linked_entry;

typedef struct node_entries {
    const tree_problem *problem;
    sample *samples;      /* of the whole tree */
    int32_t *positions;   /* by row: its index in `samples`, or -1 */
    int32_t begin, count; /* the node's range of `samples` */

    /* A feature may have entries in the node only if its mark is over `min_mark`. The marks are the
     * columns' lengths or, once the node's entries are linked, `heads`. */
    const int32_t *marks;
    int32_t min_mark;
    double scan_budget; /* what scanning may still cost before linking is cheaper */

    /* A link is a number that only grows from node to node, so old heads need no clearing. Link l
     * is at links[l - min_mark - 1]. */
    int32_t *heads; /* by feature: its last link, or DENSE_COLUMN */
    linked_entry *links;
    int32_t last_link, link_capacity;
} node_entries;

void node_entries_create(node_entries *n, const tree_problem *p, sample *samples, arena *memory);
void node_entries_start_tree(node_entries *n, int32_t count);
/* Records the positions of a range of samples that the caller has moved. */
void node_entries_locate(const node_entries *n, int32_t begin, int32_t end);
void node_entries_start_node(node_entries *n, const node_stats *node);

/* Lists the node's entries of a feature that is not dense, and returns their number. An item's
 * index is its row's within the node. */
int32_t node_entries_list(node_entries *n, int32_t feature, sort_item *items);

/* Whether an entry and zero lie on different sides of a threshold. */
static inline bool is_apart_from_zero(sort_item entry, double threshold)
{
    return (float_from_sortable(sort_item_key(entry)) <= threshold) != (0 <= threshold);
}

/* Writes each row's side of a split on such a feature: 0 for the left, and 1 for the right. */
void node_entries_sides(node_entries *n, int32_t feature, double threshold, sort_item *scratch,
                        int32_t *sides);

/* Partitions the node's samples by such a feature, in any order. Returns the left side's size. */
int32_t node_entries_partition(node_entries *n, int32_t feature, double threshold,
                               sort_item *scratch);

#endif
