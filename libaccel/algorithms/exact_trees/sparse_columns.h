/* The columns of a sparse X, as exact trees read them. An *entry* is a value that is not zero.
 *
 * A new sparse_columns has only each column's entries, which is enough for a short fit. Preparing
 * it sorts them, lists them by row too, and ranks the *dense* columns: those with so many entries
 * that the search for dense input is quicker, and that their ranks take little more memory. */
#ifndef ACCEL_EXACT_TREES_SPARSE_COLUMNS_H
#define ACCEL_EXACT_TREES_SPARSE_COLUMNS_H

#include "libaccel/algorithms/exact_trees/columns.h"
#include "libaccel/core/table.h"

enum {
    DENSE_COLUMN = INT32_MAX
};

typedef struct sparse_columns {
    /* Feature f has lengths[f] entries from starts[f] on, unless that length is DENSE_COLUMN. An
     * entry's key is its value's sortable bits, and its index is its row. */
    int64_t *starts;
    int32_t *lengths;
    sort_item *entries;
    int64_t entry_count; /* outside the dense columns */

    /* Null or zero until prepared. The rows leave out the dense columns. In their entries, the
     * index is the feature. */
    int64_t *row_starts;
    sort_item *row_entries;
    int32_t *dense_features;
    int64_t dense_count;
} sparse_columns;

/* Takes a CSR or CSC table. The result has no ranks yet, and its `sparse` is set. */
accel_status sparse_columns_create(job *j, const table *X, ranked_columns **out);
/* After a failure, X can only be released. */
accel_status sparse_columns_prepare(job *j, ranked_columns *X);

#endif
