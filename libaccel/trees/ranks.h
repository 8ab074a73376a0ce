/* Turning one column of X into keys. A value's *key* is its place among its column's distinct
 * values, from 1; a missing value's is 0. */
#ifndef ACCEL_RANKS_H
#define ACCEL_RANKS_H

#include "libaccel/job.h"
#include "libaccel/trees/sorting.h"

/* No split falls between float32 values this close. */
#define SPLIT_GAP 1e-7F

typedef struct column {
    const float *values; /* by key, with infinity after the last */
    int32_t distinct;
    int32_t reach; /* keys that differ by more than this are more than SPLIT_GAP apart */
    bool has_missing;
} column;

static inline bool keys_are_apart(const column *c, int32_t low, int32_t high)
{
    return high - low > c->reach || c->values[high] > c->values[low] + SPLIT_GAP;
}

static inline int key_bytes_for(int64_t distinct)
{
    return distinct <= UINT8_MAX ? 1 : distinct <= UINT16_MAX ? 2 : 4;
}

/* One thread's room for ranking, and the column that it has sorted. */
typedef struct ranker {
    int64_t rows;
    uint32_t *codes; /* of the columns read, in the order of their values */
    keyed *items, *spare;
    uint32_t *current;
    const keyed *sorted;
    int64_t sorted_count; /* under `rows` if only the distinct values were sorted */
} ranker;

void ranker_create(ranker *r, arena *memory, int64_t rows, int64_t most_columns);

/* Reads some columns of X, rounded to float32. False if one has an infinity. */
bool ranker_read(ranker *r, const accel_matrix *X, int64_t begin, int64_t end);

/* Sorts one of the columns read, and sets `distinct` and `has_missing`. */
void ranker_sort(ranker *r, int64_t index, column *c);

/* Completes the sorted column. `values` has room for `distinct` + 2. */
void ranker_write(const ranker *r, column *c, float *values, void *keys, int key_bytes);

#endif
