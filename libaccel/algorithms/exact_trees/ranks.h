/* Turning one column of X into the keys of ops/ranked_columns.h. */
#ifndef ACCEL_EXACT_TREES_RANKS_H
#define ACCEL_EXACT_TREES_RANKS_H

#include "libaccel/core/sorting.h"
#include "libaccel/ops/ranked_columns.h"

#include <math.h>
#include <string.h>

/* One thread's room for ranking, and the column that it has sorted. */
typedef struct ranker {
    job *job; /* its cancelling cuts the work on a column short */
    int worker;
    int64_t rows;    /* may be lowered between columns */
    uint32_t *codes; /* of the columns read, in the order of their values */
    sort_item *items, *spare;
    uint32_t *current;
    const sort_item *sorted;
    int64_t sorted_count; /* under `rows` if only the distinct values were sorted */
    /* Not null if the rows of the lowest value were left out instead: each row's code_of(). */
    const int32_t *sparse_codes;
    int32_t lowest_code;
    int32_t *spare_codes;
} ranker;

void ranker_create(ranker *r, job *j, arena *memory, int64_t rows, int64_t max_columns);

/* Reads some columns of X, rounded to float32. False if one has an infinity. */
bool ranker_read(ranker *r, const accel_matrix *X, int64_t begin, int64_t end);

/* Reads one column from an array instead. */
void ranker_take(ranker *r, const float *values);

/* Sorts one of the columns read, and sets `distinct` and `has_missing`. */
void ranker_sort(ranker *r, int64_t index, column *c);

/* The same for a column whose lowest value is that of all but `max_others` rows: it sorts only
 * the others. False, with nothing done, for any other column. `codes` is padded, lies in `range`,
 * has no missing value, and lasts until the column is written. */
bool ranker_sort_sparse(ranker *r, const int32_t *codes, key_range range, int64_t max_others,
                        column *c);

/* Completes the sorted column. `values` has room for `distinct` + 2. */
void ranker_write(const ranker *r, column *c, float *values, void *keys, int key_bytes);

#endif
