#include "libaccel/algorithms/neighbors/inverted_index.h"

#include "libaccel/algorithms/neighbors/neighbors.h"
#include "libaccel/core/sparse.h"

enum {
    /* A posting takes about as long as this many rows of a dense column. */
    DENSE_ROWS_PER_ENTRY = 8,
    BLOCK_BYTES = 256 << 10,
    POLL_ROWS = 1 << 12
};

typedef struct {
    const metric *metric;
    sparse_row *rows;
} reading;

static void read_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const reading *r = work;
    for (int64_t row = begin; row < end; row++)
        r->rows[row] = sparse_row_read(r->metric, r->metric->X, row);
}

static accel_status order_rows(inverted_index *index, job *j, arena *scratch, const metric *m,
                               bool scramble_ties)
{
    const int64_t rows = m->X->rows;
    sort_item *items = arena_alloc(scratch, 2 * rows, sizeof *items);
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, rows, step_for_cost(4 * table_row_cost(m->X)), read_rows,
                     &(reading){m, index->rows}));
    int64_t longest = 0;
    for (int32_t row = 0; row < rows; row++) {
        items[row] = sort_item_make(tie_rank(scramble_ties, row), row);
        index->low_sizes[row] = index->rows[row].size;
        longest = max(longest, index->rows[row].count);
    }
    sort_in_place(items, items + rows, rows);
    sort_by_doubles(items, items + rows, rows, index->low_sizes, 1);
    /* The estimate and the exact distance are each a few sums of at most this many terms, none of
     * whose partial sums is over twice the two sizes. The search adds a like term for the query. */
    index->relative_error = (double)(longest + 8) * 0x1p-50;
    for (int64_t position = 0; position < rows; position++) {
        const int32_t row = index->order[position] = sort_item_index(items[position]);
        index->low_sizes[position] = index->rows[row].size * (1 - index->relative_error);
    }
    for (int64_t position = rows; position < round_up(rows, PANEL); position++)
        index->low_sizes[position] = INFINITY;
    return job_check_cancel(j);
}

/* Leaves posting_starts[c + 1] at the start of column c's postings, which add_row() then moves to
 * their end. Returns the number of postings. */
static int64_t choose_dense_columns(inverted_index *index, const table *X, int64_t min_length)
{
    int64_t *starts = index->posting_starts + 1, total = 0;
    for (int64_t e = 0, entries = table_entries(X); e < entries; e++)
        starts[X->indices[e]] += load_value(X->data, X->type, e) != 0;
    for (int32_t column = 0; column < X->columns; column++) {
        const int64_t length = starts[column];
        starts[column] = total;
        if (length < min_length)
            total += length;
        else
            index->dense_numbers[column] = ++index->dense_count;
    }
    return total;
}

static void add_row(const inverted_index *index, filter_norm norm, int32_t position)
{
    const sparse_row row = index->rows[index->order[position]];
    const double factor = sparse_row_factor(&row);
    double dense_size = 0;
    for (int32_t e = 0; e < row.count; e++) {
        const double stored = load_value(row.values, row.type, e), value = stored * factor;
        int64_t *next = &index->posting_starts[row.indices[e] + 1];
        const int32_t number = index->dense_count ? index->dense_numbers[row.indices[e]] : 0;
        if (number) {
            *inverted_index_dense_value(index, position, number - 1) = value;
            dense_size += overlap_term(norm, value, value);
        } else if (stored != 0) {
            index->positions[*next] = position;
            index->values[(*next)++] = value;
        }
    }
    double *largest = &index->max_dense_sizes[position / index->block_rows];
    *largest = dense_size > *largest ? dense_size : *largest;
}

static accel_status invert(inverted_index *index, job *j, arena *memory, const metric *m)
{
    const table *X = m->X;
    const int64_t padded = round_up(X->rows, PANEL),
                  min_length = max(PANEL, padded / DENSE_ROWS_PER_ENTRY);
    index->posting_starts = arena_alloc_zeroed(memory, X->columns + 1, sizeof(int64_t));
    index->dense_numbers = arena_alloc_zeroed(memory, X->columns, sizeof(int32_t));
    TRY(job_check_memory(j, memory));
    const int64_t postings = choose_dense_columns(index, X, min_length);
    const int64_t row_bytes = (index->dense_count + 1) * (int64_t)sizeof(double);
    index->block_rows = min(round_up(divide_up(BLOCK_BYTES, row_bytes), PANEL), MAX_BLOCK_ROWS);
    index->positions = arena_alloc(memory, postings, sizeof *index->positions);
    index->values = arena_alloc(memory, postings, sizeof *index->values);
    index->panels = arena_alloc_zeroed(memory, padded * index->dense_count, sizeof(double));
    index->max_dense_sizes =
        arena_alloc_zeroed(memory, divide_up(X->rows, index->block_rows), sizeof(double));
    TRY(job_check_memory(j, memory));
    for (int32_t position = 0; position < X->rows; position++) {
        if (position % POLL_ROWS == POLL_ROWS - 1)
            TRY(job_check_cancel(j));
        __builtin_prefetch(&index->rows[index->order[min(position + 16, X->rows - 1)]]);
        const sparse_row *later = &index->rows[index->order[min(position + 8, X->rows - 1)]];
        __builtin_prefetch(later->indices);
        __builtin_prefetch(later->values);
        add_row(index, m->norm, position);
    }
    return ACCEL_OK;
}

accel_status inverted_index_build(inverted_index *index, job *j, arena *memory, const metric *m,
                                  bool scramble_ties)
{
    const int64_t rows = m->X->rows;
    *index =
        (inverted_index){.order = arena_alloc(memory, rows, sizeof *index->order),
                         .rows = arena_alloc(memory, rows, sizeof *index->rows),
                         .low_sizes = arena_alloc(memory, round_up(rows, PANEL), sizeof(double))};
    TRY(job_check_memory(j, memory));
    arena scratch = {0};
    const accel_status status = order_rows(index, j, &scratch, m, scramble_ties);
    arena_release(&scratch);
    TRY(status);
    return invert(index, j, memory, m);
}
