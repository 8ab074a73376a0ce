#include "libaccel/trees/columns.h"

#include "libaccel/table.h"
#include "libaccel/trees/sorting.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    /* Columns are read this many at a time, so that a row-major X is read in whole cache lines. */
    BLOCK_COLUMNS = 16,
    BLOCK_BYTES = 8 << 20,
    /* Up to this many distinct values are found by hashing, and only they are sorted. */
    FEW_VALUES = 1024,
    HASH_BITS = 12,
    TILE = 64
};

#define SIGN_BIT 0x80000000U
#define MISSING_CODE 0U

typedef struct {
    arena memory; /* for the columns' values */
    uint32_t *codes;
    keyed *items, *spare;
} ranker;

typedef struct {
    job *job;
    const accel_matrix *view;
    accel_columns *X;
    ranker *rankers;
    _Atomic int needed_bytes;
    _Atomic bool infinite;
} ranking;

/* Codes are ordered as their values are. Adding zero makes the two zeros one. */
static inline uint32_t encode(float value)
{
    uint32_t bits;
    value += 0.0F;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? MISSING_CODE : bits ^ ((0U - (bits >> 31)) | SIGN_BIT);
}

static float decode(uint32_t code)
{
    const uint32_t bits = code & SIGN_BIT ? code ^ SIGN_BIT : ~code;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float value_at(const accel_matrix *v, int64_t row, int64_t c)
{
    return (float)load_value(v->data, v->type, row * v->row_stride + c * v->column_stride);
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

/* Lists the distinct codes, each owned by its slot, and replaces `codes` with slots. Gives up,
 * changing no code, if they are many. */
static int64_t list_few(ranker *w, uint32_t *codes, int64_t rows)
{
    uint32_t seen[1 << HASH_BITS], *slots = (uint32_t *)w->spare;
    memset(seen, 0xFF, sizeof seen); /* the code of a NaN, which encode() never gives */
    int64_t count = 0, probes = 0;
    for (int64_t row = 0; row < rows; row++) {
        uint32_t slot = codes[row] * 0x9E3779B1U >> (32 - HASH_BITS);
        for (; seen[slot] != codes[row] && seen[slot] != UINT32_MAX; probes++)
            slot = (slot + 1) % (1 << HASH_BITS);
        if (seen[slot] == UINT32_MAX) {
            seen[slot] = codes[row];
            w->items[count++] = keyed_make(codes[row], slot);
        }
        if (count > FEW_VALUES || probes > 4 * rows)
            return 0;
        slots[row] = slot;
    }
    memcpy(codes, slots, (size_t)rows * sizeof *codes);
    return count;
}

static void describe(column *c, float *values)
{
    values[0] = -INFINITY;
    values[c->distinct + 1] = INFINITY;
    c->values = values;
    for (int32_t low = 1, high = 1; high <= c->distinct; high++) {
        while (values[high] > values[low] + SPLIT_GAP)
            low++;
        c->reach = (int32_t)greatest(c->reach, high - low);
    }
}

static void rank_column(ranking *r, ranker *w, uint32_t *codes, int64_t index)
{
    const accel_columns *X = r->X;
    const int64_t few = X->rows > FEW_VALUES ? list_few(w, codes, X->rows) : 0;
    const int64_t count = few ? few : X->rows;
    for (int64_t row = 0; !few && row < count; row++)
        w->items[row] = keyed_make(codes[row], row);
    const keyed *sorted = sort_keyed(w->items, w->spare, count, UINT32_MAX);

    column *c = &X->columns[index];
    *c = (column){.has_missing = keyed_key(sorted[0]) == MISSING_CODE};
    c->distinct = !c->has_missing;
    for (int64_t i = 1; i < count; i++)
        c->distinct += keyed_key(sorted[i]) != keyed_key(sorted[i - 1]);
    const int bytes = c->distinct <= UINT8_MAX ? 1 : c->distinct <= UINT16_MAX ? 2 : 4;
    if (bytes > X->key_bytes) {
        r->needed_bytes |= bytes;
        return;
    }
    float *values = arena_take(&w->memory, c->distinct + 2, sizeof *values);
    if (!values)
        return;
    int32_t slot_keys[1 << HASH_BITS], key = 0;
    char *keys = X->by_column + index * X->rows * X->key_bytes;
    for (int64_t i = 0; i < count; i++) {
        key += keyed_key(sorted[i]) != (i ? keyed_key(sorted[i - 1]) : MISSING_CODE);
        values[key] = decode(keyed_key(sorted[i]));
        if (few)
            slot_keys[keyed_owner(sorted[i])] = key;
        else
            store_key(keys, X->key_bytes, keyed_owner(sorted[i]), key);
    }
    for (int64_t row = 0; few && row < X->rows; row++)
        store_key(keys, X->key_bytes, row, slot_keys[codes[row]]);
    if (key > 0 && (isinf(values[1]) || isinf(values[key])))
        r->infinite = true;
    describe(c, values);
}

static void rank_block(void *work, int64_t begin, int64_t end, int worker)
{
    ranking *r = work;
    ranker *w = &r->rankers[worker];
    const accel_matrix view = *r->view;
    for (int64_t first = 0; first < view.rows && !r->needed_bytes; first += TILE)
        for (int64_t c = begin; c < end; c++)
            for (int64_t row = first; row < least(first + TILE, view.rows); row++)
                w->codes[(c - begin) * view.rows + row] = encode(value_at(&view, row, c));
    for (int64_t c = begin; c < end && !r->needed_bytes && !job_should_stop(r->job, worker); c++)
        rank_column(r, w, w->codes + (c - begin) * view.rows, c);
}

static inline __attribute__((always_inline)) void
transpose_tile(const accel_columns *X, size_t bytes, int64_t begin, int64_t end)
{
    const accel_columns x = *X;
    for (int64_t c = 0; c < x.count; c++)
        for (int64_t row = begin; row < end; row++)
            memcpy(x.by_row + (row * x.count + c) * bytes, x.by_column + (c * x.rows + row) * bytes,
                   bytes);
}

static void transpose_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const accel_columns *X = work;
    for (int64_t first = begin; first < end; first += TILE)
        if (X->key_bytes == 1)
            transpose_tile(X, 1, first, least(first + TILE, end));
        else if (X->key_bytes == 2)
            transpose_tile(X, 2, first, least(first + TILE, end));
        else
            transpose_tile(X, 4, first, least(first + TILE, end));
}

static accel_status reject_infinity(job *j, const accel_matrix *view)
{
    int64_t at = 0;
    while (at + 1 < view->rows * view->columns &&
           !isinf(value_at(view, at / view->columns, at % view->columns)))
        at++;
    return job_reject(j, "X contains infinity or a value too large for float32, at index %" PRId64,
                      at);
}

static accel_status rank_all(ranking *r, arena *scratch)
{
    job *j = r->job;
    accel_columns *X = r->X;
    const int64_t fitting = BLOCK_BYTES / (X->rows * (int64_t)sizeof(uint32_t));
    const int64_t share = greatest(X->count / (2 * j->threads), step_for_cost(8 * X->rows));
    const int64_t step = clamp(least(fitting, share), 1, least(BLOCK_COLUMNS, X->count));
    const int workers = job_workers(j, X->count, step);
    X->columns = arena_take(&X->memory, X->count, sizeof *X->columns);
    X->by_column = arena_take(&X->memory, X->count, (size_t)(X->rows * X->key_bytes));
    r->rankers = arena_take_zeroed(scratch, workers, sizeof *r->rankers);
    TRY(job_check_memory(j, &X->memory));
    TRY(job_check_memory(j, scratch));
    for (ranker *w = r->rankers; w < r->rankers + workers; w++) {
        w->memory.returns_pages = true;
        w->codes = arena_take(scratch, step * X->rows, sizeof *w->codes);
        w->items = arena_take(scratch, X->rows, sizeof *w->items);
        w->spare = arena_take(scratch, X->rows, sizeof *w->spare);
    }
    TRY(job_check_memory(j, scratch));
    const accel_status status = job_parallel(j, X->count, step, rank_block, r);
    for (int w = 0; w < workers; w++)
        arena_adopt(&X->memory, &r->rankers[w].memory);
    TRY(status);
    TRY(job_check_memory(j, &X->memory));
    return r->infinite ? reject_infinity(j, r->view) : ACCEL_OK;
}

static accel_status copy_by_row(job *j, accel_columns *X)
{
    X->by_row = arena_take(&X->memory, X->rows, (size_t)(X->count * X->key_bytes));
    TRY(job_check_memory(j, &X->memory));
    return job_parallel(j, X->rows, round_up(step_for_cost(X->count), TILE), transpose_rows, X);
}

/* Keys are as narrow as will do: a column that needs wider ones starts the work again. */
accel_status columns_create(job *j, const accel_matrix *view, accel_columns **out)
{
    if (greatest(view->rows, view->columns) > MOST_TREE_ROWS)
        return job_fail(j, ACCEL_UNSUPPORTED, "X has over %d rows or columns", MOST_TREE_ROWS);
    for (int bytes = 1;;) {
        arena memory = {.returns_pages = true}, scratch = {.returns_pages = true};
        accel_columns *X = arena_take(&memory, 1, sizeof *X);
        TRY(job_check_memory(j, &memory));
        *X = (accel_columns){
            .memory = memory, .rows = view->rows, .count = view->columns, .key_bytes = bytes};
        ranking r = {.job = j, .view = view, .X = X};
        accel_status status = rank_all(&r, &scratch);
        arena_release(&scratch);
        if (status == ACCEL_OK && !r.needed_bytes)
            status = copy_by_row(j, X);
        if (status == ACCEL_OK && !r.needed_bytes) {
            *out = X;
            return ACCEL_OK;
        }
        arena_release(&X->memory);
        TRY(status);
        bytes = r.needed_bytes & 4 ? 4 : 2;
    }
}
