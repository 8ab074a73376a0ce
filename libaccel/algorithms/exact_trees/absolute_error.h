/* The absolute error criterion. A side's error depends on its median, and not only on its sums. So
 * all of a feature's splits are measured before any is scored, and a split is then known by the
 * number of rows on its left. */
#ifndef ACCEL_EXACT_TREES_ABSOLUTE_ERROR_H
#define ACCEL_EXACT_TREES_ABSOLUTE_ERROR_H

#include "libaccel/algorithms/exact_trees/node_stats.h"

typedef struct absolute_errors {
    /* By the rows on the left: both sides' error, in the units of the fixed-point sums. Element 0
     * is the whole node's. */
    double *errors;
    double *medians[2]; /* likewise, of the left and the right; only under monotonic constraints */
    int32_t *positions; /* [output][index in the node]: in that output's list */
    struct target_link *lists;   /* [output][position] */
    struct median_cursor *roots; /* by output: the whole node's */
    sort_item *items, *scratch;
} absolute_errors;

/* Returns null, with `memory` failed, if out of memory. */
absolute_errors *absolute_errors_create(const tree_problem *p, arena *memory);

/* Sets the problem's `target_ranks`. */
accel_status rank_targets(tree_problem *p, arena *memory);

/* Does node_stats_compute()'s work. Each output's `origin` is its weighted median. */
void compute_medians(node_stats *node);
/* The last step of node_stats_quantize(). */
void absolute_errors_start(const node_stats *node);

/* These measure the splits along an order of the node's rows. It is given as sorted items; as two
 * sides, with the rows up to `rank` first; or as a sparse feature's entries. */
void absolute_errors_by_order(const node_stats *node, const sort_item *order);
void absolute_errors_by_sides(const node_stats *node, const int32_t *ranks, int32_t rank);
void absolute_errors_by_entries(const node_stats *node, const sort_item *entries, int32_t count);

#endif
