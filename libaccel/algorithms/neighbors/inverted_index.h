/* The index of sparse rows: for each column, the *postings* of the rows that have it. A column that
 * many rows have is *dense*, and is stored in panels instead, which SIMD reads faster.
 *
 * Rows are in order of size, and then of rank in a tie. A row's *position* is its place in that
 * order, and a *block* is a range of positions whose data stay in cache. Values are stored
 * multiplied by sparse_row_factor(). */
#ifndef ACCEL_NEIGHBORS_INVERTED_INDEX_H
#define ACCEL_NEIGHBORS_INVERTED_INDEX_H

#include "libaccel/spatial/sparse_metric.h"

enum {
    MAX_BLOCK_ROWS = 2048
};

typedef struct inverted_index {
    int32_t *order;   /* the row at each position */
    sparse_row *rows; /* by row */
    /* By position, and padded to whole panels with infinity. Each is lowered by `relative_error`.
     */
    double *low_sizes;
    /* An estimate's rounding error is under this times the sum of the two sizes. */
    double relative_error;

    int64_t *posting_starts; /* columns + 1; a dense column has no postings */
    int32_t *positions;      /* ascending within a column */
    double *values;

    int32_t dense_count;
    int32_t *dense_numbers; /* by column: 1 + its number among the dense ones, or 0 */
    double *panels;         /* [panel][dense column][lane] */
    int64_t block_rows;
    double *max_dense_sizes; /* by block: the most that those columns add to a row's size */
} inverted_index;

/* The index refers to the arrays of `m->X`. */
accel_status inverted_index_build(inverted_index *index, job *j, arena *memory, const metric *m,
                                  bool scramble_ties);

static inline double *inverted_index_dense_value(const inverted_index *index, int64_t position,
                                                 int32_t dense_column)
{
    return index->panels + (position / PANEL * index->dense_count + dense_column) * PANEL +
           position % PANEL;
}

#endif
