/* Building the ranked_columns of all of X. */
#ifndef ACCEL_EXACT_TREES_COLUMNS_H
#define ACCEL_EXACT_TREES_COLUMNS_H

#include "libaccel/algorithms/exact_trees/ranks.h"

accel_status columns_create(job *j, const accel_matrix *view, ranked_columns **out);

/* Reads columns [begin, end) into the ranker's keys, as ranker_read() does. */
typedef bool (*column_reader)(ranker *r, const void *source, int64_t begin, int64_t end);

/* The same as columns_create(), for finite columns that `read` supplies. `shape` has no data. */
accel_status columns_create_by_reader(job *j, const accel_matrix *shape, column_reader read,
                                      const void *source, ranked_columns **out);

/* Leaves the columns unranked, for random splits on the host. If the trees are `deep`, it also
 * makes the row-major copy. */
accel_status columns_create_unranked(job *j, const accel_matrix *view, bool deep,
                                     ranked_columns **out);

/* Rejects an X that has an infinity, once rounded to float32. The two above do so themselves. */
accel_status columns_check_finite(job *j, const accel_matrix *view);

#endif
