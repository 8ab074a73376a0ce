#include "libaccel/algorithms/exact_trees/ranks.h"

#include "libaccel/core/table.h"

enum {
    /* Distinct values that fill up to a quarter of a hash table are the only ones sorted. */
    HASH_BITS = 12,
    /* Up to this many rows are sorted by comparing all pairs. */
    PAIRWISE_ROWS = 192,
    TILE_ROWS = 64,
    POLL_ROWS = 1 << 20
};

#define MISSING_CODE 0U

/* Gives NaN the missing code, with no branch. */
static inline uint32_t encode(float value)
{
    const int32_t bits = float_bits(value);
    return sortable_from_bits(bits) & -(uint32_t)((bits & INT32_MAX) <= float_bits(INFINITY));
}

void ranker_create(ranker *r, job *j, arena *memory, int64_t rows, int64_t max_columns)
{
    *r = (ranker){.job = j,
                  .rows = rows,
                  .codes = arena_alloc(memory, max_columns * rows, sizeof *r->codes),
                  .spare_codes = arena_alloc(memory, rows + ROW_PADDING, sizeof *r->spare_codes),
                  .items = arena_alloc(memory, rows, sizeof *r->items),
                  .spare = arena_alloc(memory, rows, sizeof *r->spare)};
}

/* The last argument is a constant. The codes are made in a loop of their own, which uses vectors.
 */
static inline __attribute__((always_inline)) bool read_tile(const accel_matrix *X, int64_t first,
                                                            int64_t feature,
                                                            uint32_t *restrict codes,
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
        codes[i] = encode(values[i]);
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
            /* Each column loads some of the next tile's rows. */
            const int64_t next = first + TILE_ROWS + (c - begin) * ahead;
            for (int64_t row = next; v.column_stride == 1 && row < min(next + ahead, v.rows); row++)
                prefetch_bytes((const char *)v.data + (row * v.row_stride + begin) * bytes,
                               (end - begin) * bytes);
            uint32_t *codes = r->codes + (c - begin) * v.rows + first;
            finite &= v.type == ACCEL_FLOAT32 ? read_tile(&v, first, c, codes, ACCEL_FLOAT32)
                                              : read_tile(&v, first, c, codes, ACCEL_FLOAT64);
        }
    return finite;
}

void ranker_take(ranker *r, const float *values)
{
    uint32_t *restrict codes = r->codes;
    for (int64_t row = 0, rows = r->rows; row < rows; row++)
        codes[row] = encode(values[row]);
}

/* Lists the distinct codes, each owned by its slot, and replaces `codes` with slots. Gives up,
 * changing no code, if they are many. */
static int64_t list_few(ranker *w, uint32_t *codes, int64_t rows)
{
    /* A short column takes a small table, and gives up sooner. */
    const int bits = (int)min(HASH_BITS, 63 - __builtin_clzll((uint64_t)rows));
    const int64_t max_values = (1 << bits) / 4;
    uint32_t seen[1 << HASH_BITS], *slots = (uint32_t *)w->spare;
    memset(seen, 0xFF, sizeof *seen << bits); /* the code of a NaN, which encode() never gives */
    int64_t count = 0, probes = 0;
    for (int64_t row = 0; row < rows; row++) {
        uint32_t slot = codes[row] * 0x9E3779B1U >> (32 - bits);
        for (; seen[slot] != codes[row] && seen[slot] != UINT32_MAX; probes++)
            slot = (slot + 1) & ((1U << bits) - 1);
        if (seen[slot] == UINT32_MAX) {
            seen[slot] = codes[row];
            w->items[count++] = sort_item_make(codes[row], slot);
        }
        if (count > max_values || probes > 4 * rows)
            return 0;
        slots[row] = slot;
    }
    memcpy(codes, slots, (size_t)rows * sizeof *codes);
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
    int32_t keys[PAIRWISE_ROWS + ROW_PADDING], ranks[PAIRWISE_ROWS + ROW_PADDING];
    uint8_t equals[PAIRWISE_ROWS] = {0};
    for (int32_t row = 0; row < count; row++)
        keys[row] = (int32_t)(r->current[row] ^ 0x80000000U);
    r->job->kernels->trees->rank_keys(keys, count, ranks);
    for (int32_t row = 0; row < count; row++)
        r->items[ranks[row] + equals[ranks[row]]++] = sort_item_make(r->current[row], row);
    return r->items;
}

/* Sorts by the bits in which keys differ, which are few for small whole numbers. */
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
    return radix_sort_cancellable(r->items, r->spare, count, mask,
                                  count > POLL_ROWS ? r->job : NULL, r->worker);
}

bool ranker_sort_sparse(ranker *r, const int32_t *codes, key_range range, int64_t max_others,
                        column *c)
{
    const exact_trees_kernels *kernels = r->job->kernels->trees;
    const int32_t rows = (int32_t)r->rows;
    if (rows - kernels->count_up_to(codes, rows, range.lowest) > max_others)
        return false;
    const key_range others = {range.lowest + 1, range.highest};
    r->sorted_count = kernels->select(codes, rows, others, r->items);
    r->sorted = sort_by_varying_bits(r, (int32_t)r->sorted_count);
    r->sparse_codes = codes;
    r->lowest_code = range.lowest;
    *c = (column){.distinct = 1 + count_distinct(r)};
    return true;
}

/* Hashing a long column is quicker, unless very few rows are left to sort. */
static bool sort_if_very_sparse(ranker *r, column *c)
{
    enum {
        SAMPLED = 32,
        SHARE = 8
    };
    const int64_t rows = r->rows;
    const uint32_t *current = r->current;
    int changes = 0;
    for (int64_t i = 1; i < SAMPLED; i++)
        changes += current[i * rows / SAMPLED] != current[(i - 1) * rows / SAMPLED];
    if (changes > 2 * SAMPLED / SHARE)
        return false;
    int32_t *restrict codes = r->spare_codes;
    for (int64_t row = 0; row < rows; row++)
        codes[row] = (int32_t)((current[row] ^ 0x80000000U) + (current[row] >> 31));
    const key_range range = r->job->kernels->trees->find_range(codes, (int32_t)rows);
    const bool has_missing = range.lowest == INT32_MIN;
    return !has_missing && ranker_sort_sparse(r, codes, range, rows / SHARE, c);
}

void ranker_sort(ranker *r, int64_t index, column *c)
{
    r->current = r->codes + index * r->rows;
    r->sparse_codes = NULL;
    if (r->rows > SMALL_NODE && sort_if_very_sparse(r, c))
        return;
    const int64_t few = r->rows > SMALL_NODE ? list_few(r, r->current, r->rows) : 0;
    r->sorted_count = few ? few : r->rows;
    if (!few && r->rows <= PAIRWISE_ROWS) {
        r->sorted = sort_pairwise(r);
    } else {
        for (int64_t row = 0; !few && row < r->rows; row++)
            r->items[row] = sort_item_make(r->current[row], row);
        r->sorted = radix_sort_cancellable(r->items, r->spare, r->sorted_count, UINT32_MAX,
                                           r->rows > POLL_ROWS ? r->job : NULL, r->worker);
    }
    *c = (column){.has_missing = sort_item_key(r->sorted[0]) == MISSING_CODE};
    c->distinct = count_distinct(r) - c->has_missing;
}

static inline void store_key(void *keys, int bytes, int64_t at, int32_t key)
{
    if (bytes == 1)
        ((uint8_t *)keys)[at] = (uint8_t)key;
    else if (bytes == 2)
        ((uint16_t *)keys)[at] = (uint16_t)key;
    else
        ((int32_t *)keys)[at] = key;
}

static void describe(column *c, float *values)
{
    values[0] = -INFINITY;
    values[c->distinct + 1] = INFINITY;
    c->values = values;
    for (int32_t low = 1, high = 1; high <= c->distinct; high++) {
        while (values[high] > values[low] + SPLIT_GAP)
            low++;
        c->reach = (int32_t)max(c->reach, high - low);
    }
}

static void store_ones(void *keys, int bytes, int64_t count)
{
    if (bytes == 1)
        memset(keys, 1, (size_t)count);
    for (int64_t row = 0; bytes == 2 && row < count; row++)
        ((uint16_t *)keys)[row] = 1;
    for (int64_t row = 0; bytes == 4 && row < count; row++)
        ((int32_t *)keys)[row] = 1;
}

static void write_sparse(const ranker *r, float *values, void *keys, int key_bytes)
{
    store_ones(keys, key_bytes, r->rows);
    values[1] = value_of_code(r->lowest_code);
    int32_t key = 1;
    for (int64_t i = 0; i < r->sorted_count; i++) {
        const int32_t row = sort_item_index(r->sorted[i]);
        key += i == 0 || sort_item_key(r->sorted[i]) != sort_item_key(r->sorted[i - 1]);
        values[key] = value_of_code(r->sparse_codes[row]);
        store_key(keys, key_bytes, row, key);
    }
}

void ranker_write(const ranker *r, column *c, float *values, void *keys, int key_bytes)
{
    if (r->sparse_codes) {
        write_sparse(r, values, keys, key_bytes);
        describe(c, values);
        return;
    }
    const bool few = r->sorted_count < r->rows;
    int32_t slot_keys[1 << HASH_BITS], key = 0;
    for (int64_t i = 0; i < r->sorted_count; i++) {
        if (i % POLL_ROWS == POLL_ROWS - 1 && job_should_stop(r->job, r->worker))
            return;
        key += sort_item_key(r->sorted[i]) != (i ? sort_item_key(r->sorted[i - 1]) : MISSING_CODE);
        values[key] = float_from_sortable(sort_item_key(r->sorted[i]));
        if (few)
            slot_keys[sort_item_index(r->sorted[i])] = key;
        else
            store_key(keys, key_bytes, sort_item_index(r->sorted[i]), key);
    }
    for (int64_t row = 0; few && row < r->rows; row++)
        store_key(keys, key_bytes, row, slot_keys[r->current[row]]);
    describe(c, values);
}
