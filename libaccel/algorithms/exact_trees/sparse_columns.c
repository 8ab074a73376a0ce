#include "libaccel/algorithms/exact_trees/sparse_columns.h"

#include "libaccel/core/sparse.h"

enum {
    /* A column is dense if it has this many entries, and one in every so many rows. */
    MIN_DENSE_ENTRIES = 64,
    DENSE_ROWS_PER_ENTRY = 2,
    POLL_COLUMNS = 1 << 10
};

typedef struct {
    const table *csc;
    const sparse_columns *columns;
} conversion;

static void convert_columns(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const table X = *((const conversion *)work)->csc;
    const sparse_columns c = *((const conversion *)work)->columns;
    for (int64_t feature = begin; feature < end; feature++) {
        const int64_t first = X.column_starts[feature], last = X.column_starts[feature + 1];
        int64_t to = first;
        for (int64_t e = first; e < last; e++) {
            const uint32_t key =
                sortable_from_bits(float_bits((float)load_value(X.data, X.type, e)));
            c.entries[to] = sort_item_make(key, X.indices[e]);
            to += key != SORTABLE_ZERO;
        }
        c.starts[feature] = first;
        c.lengths[feature] = (int32_t)(to - first);
    }
}

static accel_status convert(job *j, arena *memory, arena *scratch, const table *X,
                            sparse_columns *c)
{
    table csc;
    TRY(table_check_float32(j, X));
    TRY(table_as_csc(j, scratch, X, &csc));
    *c = (sparse_columns){.starts = arena_alloc(memory, X->columns, sizeof *c->starts),
                          .lengths = arena_alloc(memory, X->columns, sizeof *c->lengths),
                          .entries = arena_alloc(memory, table_entries(X), sizeof *c->entries),
                          .entry_count = table_entries(X)};
    TRY(job_check_memory(j, memory));
    return job_parallel(j, X->columns, step_for_cost(c->entry_count / X->columns), convert_columns,
                        &(conversion){&csc, c});
}

accel_status sparse_columns_create(job *j, const table *X, ranked_columns **out)
{
    arena memory = {0}, scratch = {0};
    ranked_columns *ranks = arena_alloc(&memory, 1, sizeof *ranks);
    sparse_columns *columns = arena_alloc(&memory, 1, sizeof *columns);
    accel_status status = job_check_memory(j, &memory);
    if (status == ACCEL_OK)
        status = convert(j, &memory, &scratch, X, columns);
    arena_release(&scratch);
    if (status != ACCEL_OK) {
        arena_release(&memory);
        return status;
    }
    *ranks = (ranked_columns){memory, X->rows, X->columns, .rank_bytes = 1, .sparse = columns};
    *out = ranks;
    return ACCEL_OK;
}

static bool read_dense_columns(ranker *r, const void *source, int64_t begin, int64_t end)
{
    const sparse_columns *c = source;
    for (int64_t i = begin; i < end; i++) {
        uint32_t *keys = r->keys + (i - begin) * r->rows;
        for (int64_t row = 0, rows = r->rows; row < rows; row++)
            keys[row] = SORTABLE_ZERO;
        const int32_t feature = c->dense_features[i];
        const sort_item *entries = c->entries + c->starts[feature];
        for (int32_t e = 0, length = c->lengths[feature]; e < length; e++)
            keys[sort_item_index(entries[e])] = sort_item_key(entries[e]);
    }
    return true;
}

static accel_status rank_dense_columns(job *j, ranked_columns *X)
{
    sparse_columns *c = X->sparse;
    const int64_t min_length = max(MIN_DENSE_ENTRIES, X->rows / DENSE_ROWS_PER_ENTRY);
    c->dense_features = arena_alloc(&X->memory, c->entry_count / min_length, sizeof(int32_t));
    TRY(job_check_memory(j, &X->memory));
    for (int32_t feature = 0; feature < X->count; feature++)
        if (c->lengths[feature] >= min_length)
            c->dense_features[c->dense_count++] = feature;
    if (c->dense_count == 0)
        return ACCEL_OK;

    ranked_columns *dense;
    const accel_matrix shape = accel_matrix_f32(NULL, X->rows, c->dense_count);
    TRY(columns_create_by_reader(j, &shape, read_dense_columns, c, &dense));
    arena_adopt(&X->memory, &dense->memory);
    X->stored = dense->stored;
    X->rank_bytes = dense->rank_bytes;
    X->by_column = dense->by_column;
    X->by_row = dense->by_row;
    X->columns = arena_alloc(&X->memory, X->count, sizeof *X->columns);
    TRY(job_check_memory(j, &X->memory));
    for (int64_t i = 0; i < c->dense_count; i++) {
        X->columns[c->dense_features[i]] = dense->columns[i];
        c->lengths[c->dense_features[i]] = DENSE_COLUMN;
    }
    return ACCEL_OK;
}

static int32_t sparse_length(const sparse_columns *c, int64_t feature)
{
    return c->lengths[feature] == DENSE_COLUMN ? 0 : c->lengths[feature];
}

static accel_status list_by_row(job *j, ranked_columns *X)
{
    sparse_columns *c = X->sparse;
    int64_t *starts = arena_alloc_zeroed(&X->memory, X->rows + 2, sizeof *starts);
    TRY(job_check_memory(j, &X->memory));
    for (int64_t feature = 0; feature < X->count; feature++)
        for (int32_t e = 0, length = sparse_length(c, feature); e < length; e++)
            starts[sort_item_index(c->entries[c->starts[feature] + e]) + 2]++;
    for (int64_t row = 2; row < X->rows + 2; row++)
        starts[row] += starts[row - 1];
    c->entry_count = starts[X->rows + 1];
    c->row_entries = arena_alloc(&X->memory, c->entry_count, sizeof *c->row_entries);
    TRY(job_check_memory(j, &X->memory));
    for (int64_t feature = 0; feature < X->count; feature++) {
        if (feature % POLL_COLUMNS == POLL_COLUMNS - 1)
            TRY(job_check_cancel(j));
        const sort_item *entries = c->entries + c->starts[feature];
        for (int32_t e = 0, length = sparse_length(c, feature); e < length; e++)
            c->row_entries[starts[sort_item_index(entries[e]) + 1]++] =
                sort_item_make(sort_item_key(entries[e]), feature);
    }
    c->row_starts = starts;
    return ACCEL_OK;
}

typedef struct {
    const sparse_columns *columns;
    sort_item *scratch; /* for each worker */
    int64_t max_length;
} sorting;

static void sort_columns(void *work, int64_t begin, int64_t end, int worker)
{
    const sorting *s = work;
    for (int64_t feature = begin; feature < end; feature++)
        sort_in_place(s->columns->entries + s->columns->starts[feature],
                      s->scratch + worker * s->max_length, sparse_length(s->columns, feature));
}

accel_status sparse_columns_prepare(job *j, ranked_columns *X)
{
    TRY(rank_dense_columns(j, X));
    TRY(list_by_row(j, X));
    arena scratch = {0};
    const int64_t step = step_for_cost(8 * X->sparse->entry_count / X->count);
    sorting s = {X->sparse, .max_length = max(MIN_DENSE_ENTRIES, X->rows / DENSE_ROWS_PER_ENTRY)};
    s.scratch =
        arena_alloc(&scratch, job_workers(j, X->count, step) * s.max_length, sizeof(sort_item));
    TRY(job_check_memory(j, &scratch));
    const accel_status status = job_parallel(j, X->count, step, sort_columns, &s);
    arena_release(&scratch);
    return status;
}
