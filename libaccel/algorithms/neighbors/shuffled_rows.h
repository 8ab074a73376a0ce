/* The order in which a device reads an index's rows. It is random, so that the rows read so far
 * always give a fair bound for the rest, however the data is sorted.
 *
 * Of a subtree of identical rows, only the first leaves can win a tie. So the rows are shuffled
 * within *tiers*, and a search reads only the first tiers. Tier t ends with leaf 2^t - 1 of each
 * such subtree, and tier 0 also has all other rows. */
#ifndef ACCEL_NEIGHBORS_SHUFFLED_ROWS_H
#define ACCEL_NEIGHBORS_SHUFFLED_ROWS_H

#include "libaccel/algorithms/neighbors/neighbors.h"

typedef struct shuffled_rows {
    arena memory;   /* it holds this struct too */
    int32_t *order; /* the row at each position */
    int64_t tier_ends[TREE_DEPTH];
} shuffled_rows;

/* Gives the order of an index that is built. The index makes it when first asked, and keeps it. */
accel_status index_shuffled_rows(job *j, const accel_index *index, const shuffled_rows **rows);
/* The number of positions to read, to cover the first `leaves` of each subtree of identical rows.
 */
int64_t shuffled_rows_needed(const shuffled_rows *rows, int32_t leaves);

#endif
