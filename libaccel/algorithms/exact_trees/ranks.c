#include "libaccel/algorithms/exact_trees/ranks.h"

#include "libaccel/core/table.h"

enum {
    /* If the distinct values fill at most a quarter of a hash table, only they are sorted. */
    HASH_BITS = 12,
    /* Up to this many rows are sorted by comparing all pairs. */
    PAIRWISE_ROWS = 192,
    TILE_ROWS = 64,
    POLL_ROWS = 1 << 20
};

#define MISSING_KEY 0U

/* A value's sort key, or MISSING_KEY for NaN. It is branch-free. */
static inline uint32_t sort_key(float value)
{
    const int32_t bits = float_bits(value);
    return sortable_from_bits(bits) & -(uint32_t)((bits & INT32_MAX) <= float_bits(INFINITY));
}

void ranker_create(ranker *r, job *j, arena *memory, int64_t rows, int64_t max_columns)
{
    *r = (ranker){.job = j,
                  .rows = rows,
                  .keys = arena_alloc(memory, max_columns * rows, sizeof *r->keys),
                  .scratch_bits = arena_alloc(memory, rows + ROW_PADDING, sizeof *r->scratch_bits),
                  .items = arena_alloc(memory, rows, sizeof *r->items),
                  .scratch = arena_alloc(memory, rows, sizeof *r->scratch)};
}

/* `type` is a compile-time constant. The keys are made in a separate loop, so that it
 * vectorises. */
static inline __attribute__((always_inline)) bool read_tile(const accel_matrix *X, int64_t first,
                                                            int64_t feature,
                                                            uint32_t *restrict keys,
                                                            accel_type type)
{
    const int64_t count = min(TILE_ROWS, X->rows - first);
    const int64_t start = first * X->row_stride + feature * X->column_stride;
    float values[TILE_ROWS];
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)load_value(X->data, type, start + i * X->row_stride);
    int32_t infinite = 0;
    for (int64_t i = 0; i < count; i++) {
        infinite |= fabsf(values[i]) == INFINITY;
        keys[i] = sort_key(values[i]);
    }
    return !infinite;
}

bool ranker_read(ranker *r, const accel_matrix *X, int64_t begin, int64_t end)
{
    const accel_matrix v = *X;
    const int64_t bytes = (int64_t)type_bytes(v.type), ahead = divide_up(TILE_ROWS, end - begin);
    bool finite = true;
    for (int64_t first = 0; first < v.rows; first += TILE_ROWS)
        for (int64_t c = begin; c < end; c++) {
            /* Each column prefetches some of the next tile's rows. */
            const int64_t next = first + TILE_ROWS + (c - begin) * ahead;
            for (int64_t row = next; v.column_stride == 1 && row < min(next + ahead, v.rows); row++)
                prefetch_bytes((const char *)v.data + (row * v.row_stride + begin) * bytes,
                               (end - begin) * bytes);
            uint32_t *keys = r->keys + (c - begin) * v.rows + first;
            finite &= v.type == ACCEL_FLOAT32 ? read_tile(&v, first, c, keys, ACCEL_FLOAT32)
                                              : read_tile(&v, first, c, keys, ACCEL_FLOAT64);
        }
    return finite;
}

void ranker_read_array(ranker *r, const float *values)
{
    uint32_t *restrict keys = r->keys;
    for (int64_t row = 0, rows = r->rows; row < rows; row++)
        keys[row] = sort_key(values[row]);
}

/* Lists the distinct keys as sort items whose indexes are their hash slots, replaces each of `keys`
 * with its slot, and returns their number. If there are too many, it returns 0 and leaves `keys`
 * unchanged. */
static int64_t list_few_distinct(ranker *r, uint32_t *keys, int64_t rows)
{
    /* A short column takes a small table, and gives up sooner. */
    const int bits = (int)min(HASH_BITS, 63 - __builtin_clzll((uint64_t)rows));
    const int64_t max_values = (1 << bits) / 4;
    uint32_t seen[1 << HASH_BITS], *slots = (uint32_t *)r->scratch;
    memset(seen, 0xFF, sizeof *seen << bits); /* empty: sort_key() never gives UINT32_MAX */
    int64_t count = 0, probes = 0;
    for (int64_t row = 0; row < rows; row++) {
        uint32_t slot = keys[row] * 0x9E3779B1U >> (32 - bits);
        for (; seen[slot] != keys[row] && seen[slot] != UINT32_MAX; probes++)
            slot = (slot + 1) & ((1U << bits) - 1);
        if (seen[slot] == UINT32_MAX) {
            seen[slot] = keys[row];
            r->items[count++] = sort_item_make(keys[row], slot);
        }
        if (count > max_values || probes > 4 * rows)
            return 0;
        slots[row] = slot;
    }
    memcpy(keys, slots, (size_t)rows * sizeof *keys);
    return count;
}

static int32_t count_distinct(const ranker *r)
{
    int32_t distinct = r->sorted_count > 0;
    for (int64_t i = 1; i < r->sorted_count; i++)
        distinct += sort_item_key(r->sorted[i]) != sort_item_key(r->sorted[i - 1]);
    return distinct;
}

static const sort_item *sort_pairwise(const ranker *r)
{
    const int32_t count = (int32_t)r->rows;
    int32_t keys[PAIRWISE_ROWS + ROW_PADDING], smaller[PAIRWISE_ROWS + ROW_PADDING];
    uint8_t equals[PAIRWISE_ROWS] = {0};
    for (int32_t row = 0; row < count; row++)
        keys[row] = (int32_t)(r->current[row] ^ 0x80000000U);
    r->job->kernels->trees->count_smaller(keys, count, smaller);
    for (int32_t row = 0; row < count; row++)
        r->items[smaller[row] + equals[smaller[row]]++] = sort_item_make(r->current[row], row);
    return r->items;
}

/* Sorts by only the bits in which keys differ, which are few for small integers. */
static const sort_item *sort_by_varying_bits(const ranker *r, int32_t count)
{
    uint32_t varying = 0;
    for (int32_t i = 0; i < count; i++)
        varying |= sort_item_key(r->items[i] ^ r->items[0]);
    if (!varying)
        return r->items;
    const int shift = __builtin_ctz(varying);
    const uint32_t mask = UINT32_MAX >> __builtin_clz(varying) >> shift;
    for (int32_t i = 0; i < count; i++)
        r->items[i] = sort_item_make(sort_item_key(r->items[i]) >> shift & mask,
                                     sort_item_index(r->items[i]));
    return radix_sort_cancellable(r->items, r->scratch, count, mask,
                                  count > POLL_ROWS ? r->job : NULL, r->worker);
}

bool ranker_sort_sparse(ranker *r, const int32_t *bits, rank_range range, int64_t max_others,
                        column *c)
{
    const exact_trees_kernels *kernels = r->job->kernels->trees;
    const int32_t rows = (int32_t)r->rows;
    if (rows - kernels->count_up_to(bits, rows, range.lowest) > max_others)
        return false;
    const rank_range others = {range.lowest + 1, range.highest};
    r->sorted_count = kernels->select(bits, rows, others, r->items);
    r->sorted = sort_by_varying_bits(r, (int32_t)r->sorted_count);
    r->sparse_bits = bits;
    r->lowest_bits = range.lowest;
    *c = (column){.distinct = 1 + count_distinct(r)};
    return true;
}

/* Hashing a long column is quicker, unless very few rows are left to sort. */
static bool sort_if_very_sparse(ranker *r, column *c)
{
    enum {
        SAMPLED = 32,
        SPARSITY = 8
    };
    const int64_t rows = r->rows;
    const uint32_t *current = r->current;
    int changes = 0;
    for (int64_t i = 1; i < SAMPLED; i++)
        changes += current[i * rows / SAMPLED] != current[(i - 1) * rows / SAMPLED];
    if (changes > 2 * SAMPLED / SPARSITY)
        return false;
    int32_t *restrict bits = r->scratch_bits;
    for (int64_t row = 0; row < rows; row++)
        bits[row] = (int32_t)((current[row] ^ 0x80000000U) + (current[row] >> 31));
    const rank_range range = r->job->kernels->trees->find_range(bits, (int32_t)rows);
    const bool has_missing = range.lowest == INT32_MIN;
    return !has_missing && ranker_sort_sparse(r, bits, range, rows / SPARSITY, c);
}

void ranker_sort(ranker *r, int64_t index, column *c)
{
    r->current = r->keys + index * r->rows;
    r->sparse_bits = NULL;
    if (r->rows > SMALL_NODE && sort_if_very_sparse(r, c))
        return;
    const int64_t few = r->rows > SMALL_NODE ? list_few_distinct(r, r->current, r->rows) : 0;
    r->sorted_count = few ? few : r->rows;
    if (!few && r->rows <= PAIRWISE_ROWS) {
        r->sorted = sort_pairwise(r);
    } else {
        for (int64_t row = 0; !few && row < r->rows; row++)
            r->items[row] = sort_item_make(r->current[row], row);
        r->sorted = radix_sort_cancellable(r->items, r->scratch, r->sorted_count, UINT32_MAX,
                                           r->rows > POLL_ROWS ? r->job : NULL, r->worker);
    }
    *c = (column){.has_missing = sort_item_key(r->sorted[0]) == MISSING_KEY};
    c->distinct = count_distinct(r) - c->has_missing;
}

static inline void store_rank(void *ranks, int bytes, int64_t at, int32_t rank)
{
    if (bytes == 1)
        ((uint8_t *)ranks)[at] = (uint8_t)rank;
    else if (bytes == 2)
        ((uint16_t *)ranks)[at] = (uint16_t)rank;
    else
        ((int32_t *)ranks)[at] = rank;
}

static void finish_column(column *c, float *values)
{
    values[0] = -INFINITY;
    values[c->distinct + 1] = INFINITY;
    c->values = values;
    for (int32_t low = 1, high = 1; high <= c->distinct; high++) {
        while (values[high] > values[low] + FEATURE_THRESHOLD)
            low++;
        c->close_span = (int32_t)max(c->close_span, high - low);
    }
}

static void store_ones(void *ranks, int bytes, int64_t count)
{
    if (bytes == 1)
        memset(ranks, 1, (size_t)count);
    for (int64_t row = 0; bytes == 2 && row < count; row++)
        ((uint16_t *)ranks)[row] = 1;
    for (int64_t row = 0; bytes == 4 && row < count; row++)
        ((int32_t *)ranks)[row] = 1;
}

static void write_sparse(const ranker *r, float *values, void *ranks, int rank_bytes)
{
    store_ones(ranks, rank_bytes, r->rows);
    values[1] = bits_to_value(r->lowest_bits);
    int32_t rank = 1;
    for (int64_t i = 0; i < r->sorted_count; i++) {
        const int32_t row = sort_item_index(r->sorted[i]);
        rank += i == 0 || sort_item_key(r->sorted[i]) != sort_item_key(r->sorted[i - 1]);
        values[rank] = bits_to_value(r->sparse_bits[row]);
        store_rank(ranks, rank_bytes, row, rank);
    }
}

void ranker_write(const ranker *r, column *c, float *values, void *ranks, int rank_bytes)
{
    if (r->sparse_bits) {
        write_sparse(r, values, ranks, rank_bytes);
        finish_column(c, values);
        return;
    }
    const bool few = r->sorted_count < r->rows;
    int32_t slot_ranks[1 << HASH_BITS], rank = 0;
    for (int64_t i = 0; i < r->sorted_count; i++) {
        if (i % POLL_ROWS == POLL_ROWS - 1 && job_should_stop(r->job, r->worker))
            return;
        rank += sort_item_key(r->sorted[i]) != (i ? sort_item_key(r->sorted[i - 1]) : MISSING_KEY);
        values[rank] = float_from_sortable(sort_item_key(r->sorted[i]));
        if (few)
            slot_ranks[sort_item_index(r->sorted[i])] = rank;
        else
            store_rank(ranks, rank_bytes, sort_item_index(r->sorted[i]), rank);
    }
    for (int64_t row = 0; few && row < r->rows; row++)
        store_rank(ranks, rank_bytes, row, slot_ranks[r->current[row]]);
    finish_column(c, values);
}
