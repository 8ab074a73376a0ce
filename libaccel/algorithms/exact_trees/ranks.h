/* Turning one column of X into the ranks of ops/ranked_columns.h. */
#ifndef ACCEL_EXACT_TREES_RANKS_H
#define ACCEL_EXACT_TREES_RANKS_H

#include "libaccel/core/sorting.h"
#include "libaccel/ops/ranked_columns.h"

#include <math.h>
#include <string.h>

/* One thread's buffers for ranking, and the column that it last sorted. */
typedef struct ranker {
    job *job; /* cancelling it stops the work on a column early */
    int worker;
    int64_t rows;   /* may be lowered between columns */
    uint32_t *keys; /* the sort keys of the columns read */
    sort_item *items, *scratch;
    uint32_t *current;
    const sort_item *sorted;
    int64_t sorted_count; /* under `rows` if only the distinct values were sorted */
    /* Set by ranker_sort_sparse(), and otherwise null: each row's value_to_bits(). */
    const int32_t *sparse_bits;
    int32_t lowest_bits;
    int32_t *scratch_bits;
} ranker;

void ranker_create(ranker *r, job *j, arena *memory, int64_t rows, int64_t max_columns);

/* Reads some columns of X, rounded to float32. False if one has an infinity. */
bool ranker_read(ranker *r, const accel_matrix *X, int64_t begin, int64_t end);

/* Reads one column from an array instead. */
void ranker_read_array(ranker *r, const float *values);

/* Sorts one of the columns read, and sets `distinct` and `has_missing`. */
void ranker_sort(ranker *r, int64_t index, column *c);

/* The same for a column in which all but `max_others` rows have the lowest value: it sorts only
 * those others. For any other column it does nothing and returns false. `bits` is padded, lies in
 * `range`, has no missing value, and must last until the column is written. */
bool ranker_sort_sparse(ranker *r, const int32_t *bits, rank_range range, int64_t max_others,
                        column *c);

/* Writes the sorted column's ranks and distinct values, and completes `c`. `values` needs
 * `distinct` + 2 elements. */
void ranker_write(const ranker *r, column *c, float *values, void *ranks, int rank_bytes);

#endif
