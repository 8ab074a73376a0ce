/* Turning one column of X into keys. A value's *key* is its place among its column's distinct
 * values, from 1; a missing value's is 0.
 *
 * Random splits need only the order of values, so their columns may instead be *coded*: a key is
 * then the value's own bits, as a signed number that is never 0, and nothing is sorted. */
#ifndef ACCEL_EXACT_TREES_RANKS_H
#define ACCEL_EXACT_TREES_RANKS_H

#include "libaccel/core/job.h"
#include "libaccel/core/sortable_bits.h"
#include "libaccel/core/sorting.h"
#include "libaccel/ops/exact_trees_kernels.h"

#include <math.h>
#include <string.h>

/* No split falls between float32 values this close. */
#define SPLIT_GAP 1e-7F

typedef struct column {
    const float *values;        /* by key, with infinity after the last; null if coded */
    const uint8_t *narrow_keys; /* null, or a copy of wide keys that all fit a byte */
    int32_t distinct;
    int32_t reach; /* keys that differ by more than this are more than SPLIT_GAP apart */
    int32_t place; /* among the columns whose keys are stored; a constant one has none */
    bool has_missing;
} column;

/* Coding does not count the values, so this describes a column that may have any. */
static inline column coded_column(int32_t place, bool has_missing)
{
    return (column){.distinct = INT32_MAX - 1, .place = place, .has_missing = has_missing};
}

static inline int32_t code_of(float value)
{
    /* With no branch, loops over this use vectors. */
    const int32_t bits = float_bits(value + 0.0F), magnitude = bits & INT32_MAX;
    const int32_t known = -(magnitude <= float_bits(INFINITY));
    return (int32_t)((uint32_t)(magnitude ^ -(bits < 0)) + 1) & known;
}

/* What missing values become when they go first. When they go last, it is `distinct` + 1. */
static inline int32_t first_key(const column *c)
{
    return c->values ? 0 : INT32_MIN;
}

/* For any key but that of missing values that go last. */
static inline float value_of_code(int32_t code)
{
    const int32_t bits = code < 0 ? INT32_MIN - code : code - 1;
    float value;
    memcpy(&value, &bits, sizeof value);
    return code == INT32_MIN ? -INFINITY : value;
}

static inline bool column_is_constant(const column *c)
{
    return c->distinct + c->has_missing == 1;
}

static inline bool keys_are_apart(const column *c, int32_t low, int32_t high)
{
    return high - low > c->reach || c->values[high] > c->values[low] + SPLIT_GAP;
}

static inline int key_bytes_for(int64_t distinct)
{
    return distinct <= UINT8_MAX ? 1 : distinct <= UINT16_MAX ? 2 : 4;
}

/* With no missing values, the last of 256 keys can be stored as 0. So pixels fit a byte. */
static inline bool fills_a_byte(const column *c)
{
    return c->distinct == UINT8_MAX + 1 && !c->has_missing;
}

/* One thread's room for ranking, and the column that it has sorted. */
typedef struct ranker {
    job *job; /* its cancelling cuts the work on a column short */
    int worker;
    int64_t rows;    /* may be lowered between columns */
    uint32_t *codes; /* of the columns read, in the order of their values */
    keyed *items, *spare;
    uint32_t *current;
    const keyed *sorted;
    int64_t sorted_count; /* under `rows` if only the distinct values were sorted */
    /* Not null if the rows of the lowest value were left out instead: each row's code_of(). */
    const int32_t *sparse_codes;
    int32_t lowest_code;
    int32_t *spare_codes;
} ranker;

void ranker_create(ranker *r, job *j, arena *memory, int64_t rows, int64_t most_columns);

/* Reads some columns of X, rounded to float32. False if one has an infinity. */
bool ranker_read(ranker *r, const accel_matrix *X, int64_t begin, int64_t end);

/* Reads one column from an array instead. */
void ranker_take(ranker *r, const float *values);

/* Sorts one of the columns read, and sets `distinct` and `has_missing`. */
void ranker_sort(ranker *r, int64_t index, column *c);

/* The same for a column whose lowest value is that of all but `most_others` rows: it sorts only
 * the others. False, with nothing done, for any other column. `codes` is padded, lies in `range`,
 * has no missing value, and lasts until the column is written. */
bool ranker_sort_sparse(ranker *r, const int32_t *codes, key_range range, int64_t most_others,
                        column *c);

/* Completes the sorted column. `values` has room for `distinct` + 2. */
void ranker_write(const ranker *r, column *c, float *values, void *keys, int key_bytes);

#endif
