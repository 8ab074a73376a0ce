#include "libaccel/algorithms/exact_trees/columns.h"

#include "libaccel/core/table.h"

#include <inttypes.h>
#include <string.h>

enum {
    /* Columns are read this many at a time, so that a row-major X is read in whole cache lines. */
    BLOCK_COLUMNS = 16,
    BLOCK_BYTES = 8 << 20,
    LONGEST_ROW_BYTES = 1024,
    TILE = 64
};

typedef struct {
    job *job;
    const accel_matrix *view;
    column_reader read;
    const void *source;
    ranked_columns *X;
    ranker *rankers; /* for each worker */
    arena *values;   /* likewise */
    _Atomic int32_t stored;
    _Atomic int needed_bytes;
    _Atomic bool infinite;
} ranking;

static char *ranks_of(const ranked_columns *X, const column *c)
{
    return X->by_column + c->index * X->rows * X->rank_bytes;
}

/* One column with many distinct values makes all ranks four bytes. Columns with few, such as
 * categories, then get a one-byte copy, of which four times as much stays in the caches. */
static void copy_narrow_ranks(const ranked_columns *X, column *c, arena *memory)
{
    if (X->rank_bytes < 4 || (rank_bytes_for(c->distinct) > 1 && !fills_a_byte(c)))
        return;
    const int64_t rows = X->rows;
    const int32_t *ranks = (const int32_t *)ranks_of(X, c);
    uint8_t *restrict narrow = arena_alloc(memory, rows, sizeof *narrow);
    for (int64_t row = 0; narrow && row < rows; row++)
        narrow[row] = (uint8_t)ranks[row];
    c->narrow_ranks = narrow;
}

static void rank_block(void *work, int64_t begin, int64_t end, int worker)
{
    ranking *r = work;
    const ranked_columns *X = r->X;
    if (!r->needed_bytes && !r->read(&r->rankers[worker], r->source, begin, end))
        r->infinite = true;
    for (int64_t i = begin; i < end && !r->needed_bytes && !job_should_stop(r->job, worker); i++) {
        column *c = &X->columns[i];
        ranker_sort(&r->rankers[worker], i - begin, c);
        if (r->job->cancelled)
            return;
        if (rank_bytes_for(c->distinct) > X->rank_bytes && !fills_a_byte(c)) {
            r->needed_bytes |= rank_bytes_for(c->distinct);
            return;
        }
        if (column_is_constant(c))
            continue;
        c->index = r->stored++;
        float *values = arena_alloc(&r->values[worker], c->distinct + 2, sizeof *values);
        if (!values)
            continue;
        ranker_write(&r->rankers[worker], c, values, ranks_of(X, c), X->rank_bytes);
        copy_narrow_ranks(X, c, &r->values[worker]);
    }
}

static inline __attribute__((always_inline)) void
transpose_tile(const ranked_columns *X, size_t bytes, int64_t begin, int64_t end)
{
    const ranked_columns x = *X;
    for (int64_t c = 0; c < x.stored; c++)
        for (int64_t row = begin; row < end; row++)
            memcpy(x.by_row + (row * x.stored + c) * bytes,
                   x.by_column + (c * x.rows + row) * bytes, bytes);
}

static void transpose_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const ranked_columns *X = work;
    for (int64_t first = begin; first < end; first += TILE)
        if (X->rank_bytes == 1)
            transpose_tile(X, 1, first, min(first + TILE, end));
        else if (X->rank_bytes == 2)
            transpose_tile(X, 2, first, min(first + TILE, end));
        else
            transpose_tile(X, 4, first, min(first + TILE, end));
}

static accel_status reject_infinity(job *j, const accel_matrix *view)
{
    const int64_t at = table_find_float32_infinity(view);
    if (at < 0)
        return ACCEL_OK;
    return job_reject(j, "X contains infinity or a value too large for float32, at index %" PRId64,
                      at);
}

static accel_status rank_all(ranking *r, arena *scratch)
{
    job *j = r->job;
    ranked_columns *X = r->X;
    const int64_t fitting = BLOCK_BYTES / (X->rows * (int64_t)sizeof(uint32_t));
    const int64_t per_task = max(X->count / (2 * j->threads), step_for_cost(8 * X->rows));
    const int64_t step = clamp(min(fitting, per_task), 1, min(BLOCK_COLUMNS, X->count));
    const int workers = job_workers(j, X->count, step);
    r->rankers = arena_alloc(scratch, workers, sizeof *r->rankers);
    r->values = arena_alloc(scratch, workers, sizeof *r->values);
    TRY(job_check_memory(j, scratch));
    for (int w = 0; w < workers; w++) {
        r->values[w] = (arena){.returns_pages = true};
        ranker_create(&r->rankers[w], j, scratch, X->rows, step);
        r->rankers[w].worker = w;
    }
    TRY(job_check_memory(j, scratch));
    const accel_status status = job_parallel(j, X->count, step, rank_block, r);
    for (int w = 0; w < workers; w++)
        arena_adopt(&X->memory, &r->values[w]);
    X->stored = r->stored;
    TRY(status);
    TRY(job_check_memory(j, &X->memory));
    return r->infinite ? reject_infinity(j, r->view) : ACCEL_OK;
}

static accel_status copy_by_row(job *j, ranked_columns *X)
{
    if (X->stored * X->rank_bytes > LONGEST_ROW_BYTES)
        return ACCEL_OK;
    X->by_row = arena_alloc(&X->memory, X->rows, (size_t)(X->stored * X->rank_bytes));
    TRY(job_check_memory(j, &X->memory));
    return job_parallel(j, X->rows, round_up(step_for_cost(X->stored), TILE), transpose_rows, X);
}

static accel_status allocate(job *j, const accel_matrix *view, int rank_bytes, ranked_columns **out)
{
    arena memory = {.returns_pages = true};
    ranked_columns *X = arena_alloc(&memory, 1, sizeof *X);
    column *columns = arena_alloc(&memory, view->columns, sizeof *columns);
    char *ranks = arena_alloc(&memory, view->columns, (size_t)(view->rows * rank_bytes));
    const accel_status status = job_check_memory(j, &memory);
    if (status != ACCEL_OK) {
        arena_release(&memory);
        return status;
    }
    *X = (ranked_columns){.memory = memory,
                          .rows = view->rows,
                          .count = view->columns,
                          .rank_bytes = rank_bytes,
                          .by_column = ranks,
                          .columns = columns};
    *out = X;
    return ACCEL_OK;
}

static accel_status keep_or_release(accel_status status, ranked_columns *X, ranked_columns **out)
{
    if (status == ACCEL_OK)
        *out = X;
    else
        arena_release(&X->memory);
    return status;
}

/* Ranks start at one byte. A column that needs wider ones restarts the work at that width. */
accel_status columns_create_by_reader(job *j, const accel_matrix *shape, column_reader read,
                                      const void *source, ranked_columns **out)
{
    for (int bytes = 1;;) {
        ranking r = {.job = j, .view = shape, .read = read, .source = source};
        TRY(allocate(j, shape, bytes, &r.X));
        arena scratch = {.returns_pages = true};
        const accel_status status = rank_all(&r, &scratch);
        arena_release(&scratch);
        if (status != ACCEL_OK || !r.needed_bytes)
            return keep_or_release(status == ACCEL_OK ? copy_by_row(j, r.X) : status, r.X, out);
        arena_release(&r.X->memory);
        bytes = r.needed_bytes & 4 ? 4 : 2;
    }
}

static bool read_matrix(ranker *r, const void *source, int64_t begin, int64_t end)
{
    return ranker_read(r, source, begin, end);
}

accel_status columns_create(job *j, const accel_matrix *view, ranked_columns **out)
{
    return columns_create_by_reader(j, view, read_matrix, view, out);
}

typedef struct {
    const accel_matrix *view;
    const ranked_columns *X;
    _Atomic bool missing, infinite;
} bits_conversion;

/* Converts some rows of a column to sortable bits, and notes any missing or infinite value. */
static void convert_rows(bits_conversion *c, int64_t index, int64_t begin, int64_t end,
                         int32_t *ranks)
{
    const accel_matrix v = *c->view;
    int missing = 0, infinite = 0;
    for (int64_t first = begin; first < end; first += TILE) {
        float values[TILE];
        const int64_t count = min(TILE, end - first);
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)matrix_value(&v, first + i, index);
        for (int64_t i = 0; i < count; i++) {
            ranks[first + i] = value_to_bits(values[i]);
            missing |= isnan(values[i]);
            infinite |= fabsf(values[i]) == INFINITY;
        }
    }
    if (missing && !c->missing)
        c->missing = true;
    if (infinite)
        c->infinite = true;
}

static void convert_tiles(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    bits_conversion *c = work;
    for (int64_t first = begin; first < end; first += TILE)
        for (int64_t i = 0; i < c->X->count; i++)
            convert_rows(c, i, first, min(first + TILE, end),
                         (int32_t *)c->X->by_column + i * c->X->rows);
}

static accel_status convert_all(job *j, const accel_matrix *view, bool deep, ranked_columns *X)
{
    bits_conversion c = {.view = view, .X = X};
    TRY(job_parallel(j, X->rows, round_up(step_for_cost(X->count), TILE), convert_tiles, &c));
    if (c.infinite)
        TRY(reject_infinity(j, view));
    for (; X->stored < X->count; X->stored++)
        X->columns[X->stored] = unranked_column((int32_t)X->stored, c.missing);
    return deep ? copy_by_row(j, X) : ACCEL_OK;
}

accel_status columns_create_unranked(job *j, const accel_matrix *view, bool deep,
                                     ranked_columns **out)
{
    ranked_columns *X;
    TRY(allocate(j, view, sizeof(int32_t), &X));
    return keep_or_release(convert_all(j, view, deep, X), X, out);
}

typedef struct {
    accel_matrix view; /* with the shorter stride along its rows */
    _Atomic bool infinite;
} infinity_scan;

static inline __attribute__((always_inline)) bool
has_infinity(const void *values, accel_type type, int64_t first, int64_t stride, int64_t count)
{
    int32_t infinite = 0;
    for (int64_t i = 0; i < count; i++)
        infinite |= fabsf((float)load_value(values, type, first + i * stride)) == INFINITY;
    return infinite;
}

static void scan_for_infinity(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    infinity_scan *s = work;
    const accel_matrix v = s->view;
    bool infinite = false;
    for (int64_t row = begin; row < end; row++) {
        const int64_t first = row * v.row_stride;
        if (v.column_stride != 1)
            infinite |= has_infinity(v.data, v.type, first, v.column_stride, v.columns);
        else if (v.type == ACCEL_FLOAT32)
            infinite |= has_infinity(v.data, ACCEL_FLOAT32, first, 1, v.columns);
        else
            infinite |= has_infinity(v.data, ACCEL_FLOAT64, first, 1, v.columns);
    }
    if (infinite)
        s->infinite = true;
}

accel_status columns_check_finite(job *j, const accel_matrix *view)
{
    infinity_scan s = {.view = *view};
    if (view->row_stride == 1) {
        s.view.rows = view->columns;
        s.view.columns = view->rows;
        s.view.row_stride = view->column_stride;
        s.view.column_stride = 1;
    }
    TRY(job_parallel(j, s.view.rows, step_for_cost(s.view.columns / 8), scan_for_infinity, &s));
    return s.infinite ? reject_infinity(j, view) : ACCEL_OK;
}
