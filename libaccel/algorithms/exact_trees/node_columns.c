#include "libaccel/algorithms/exact_trees/node_columns.h"

#include "libaccel/core/table.h"

enum {
    AHEAD = 32,
    POLL_ROWS = 1 << 12
};

void node_columns_init(node_columns *n, const tree_problem *p, bool coded)
{
    *n = (node_columns){.columns = {.count = p->view.columns, .of_node = n}, p, .coded = coded};
}

void node_columns_release(node_columns *n)
{
    arena_release(&n->columns.memory);
    n->row_capacity = 0;
}

static int key_bytes_of_node(const node_columns *n, int64_t rows)
{
    return n->coded ? (int)sizeof(int32_t) : key_bytes_for(rows);
}

static bool reserve(node_columns *n, int64_t rows)
{
    const int64_t max_stored = n->problem->options.max_features;
    ranked_columns *X = &n->columns;
    arena *memory = &X->memory;
    node_columns_release(n);
    X->columns = arena_alloc(memory, X->count, sizeof *X->columns);
    X->by_column = arena_alloc(memory, max_stored, (size_t)(rows * key_bytes_of_node(n, rows)));
    n->read = arena_alloc(memory, rows, sizeof *n->read);
    n->codes = arena_alloc(memory, rows + ROW_PADDING, sizeof *n->codes);
    if (!n->coded) {
        n->values = arena_alloc(memory, max_stored, (size_t)(rows + 2) * sizeof *n->values);
        ranker_create(&n->ranker, n->problem->job, memory, rows, 1);
    }
    n->row_capacity = memory->failed ? 0 : rows;
    return !memory->failed;
}

bool node_columns_start(node_columns *n, const sample *samples, int32_t count, int worker)
{
    /* A forest's roots differ a little in size. */
    if (count > n->row_capacity && !reserve(n, min(count + count / 8, n->problem->view.rows)))
        return false;
    n->samples = samples;
    n->columns.rows = n->ranker.rows = count;
    n->columns.stored = 0;
    n->columns.key_bytes = key_bytes_of_node(n, count);
    n->ranker.worker = worker;
    return true;
}

/* `type` is a constant. In a row-major X, each value is likely to miss the cache. */
static inline __attribute__((always_inline)) void read_values(const node_columns *n,
                                                              int32_t feature, accel_type type)
{
    const accel_matrix X = n->problem->view;
    const int64_t count = n->columns.rows, bytes = (int64_t)type_bytes(type);
    const char *first = (const char *)X.data + feature * X.column_stride * bytes;
    const int64_t row_bytes = X.row_stride * bytes;
    const sample *samples = n->samples;
    float *restrict read = n->read;
    int64_t i = 0;
    for (; X.row_stride != 1 && i + AHEAD < count; i++) {
        __builtin_prefetch(first + samples[i + AHEAD].row * row_bytes);
        read[i] = (float)load_value(first + samples[i].row * row_bytes, type, 0);
    }
    for (; i < count; i++)
        read[i] = (float)load_value(first + samples[i].row * row_bytes, type, 0);
}

static void prefetch_first_values(const node_columns *n, int32_t feature)
{
    const accel_matrix X = n->problem->view;
    const int64_t bytes = (int64_t)type_bytes(X.type);
    const char *first = (const char *)X.data + feature * X.column_stride * bytes;
    for (int64_t i = 0; i < min(n->columns.rows, AHEAD); i++)
        __builtin_prefetch(first + n->samples[i].row * X.row_stride * bytes);
    __builtin_prefetch(&n->columns.columns[feature], 1);
    /* GCC drops calls to a function that does nothing but prefetch. */
    __asm__ volatile("");
}

void node_columns_prepare(node_columns *n, int32_t feature, int32_t likely_next)
{
    ranked_columns *X = &n->columns;
    column *c = &X->columns[feature];
    const int32_t count = (int32_t)X->rows;
    *c = (column){.distinct = 1};
    if (n->met_infinity ||
        (count > POLL_ROWS && job_should_stop(n->problem->job, n->ranker.worker)))
        return;
    if (n->problem->view.type == ACCEL_FLOAT32)
        read_values(n, feature, ACCEL_FLOAT32);
    else
        read_values(n, feature, ACCEL_FLOAT64);
    if (likely_next >= 0)
        prefetch_first_values(n, likely_next);
    const exact_trees_kernels *kernels = n->problem->kernels;
    const int32_t missing = kernels->code_values(n->read, count, n->codes);
    if (missing == count)
        return;
    const key_range range = kernels->find_range(n->codes, count);
    n->met_infinity = range.lowest == code_of(-INFINITY) || range.highest == code_of(INFINITY);
    if (n->met_infinity ||
        !(missing || value_of_code(range.highest) > value_of_code(range.lowest) + SPLIT_GAP))
        return;

    const int32_t place = (int32_t)X->stored;
    void *keys = X->by_column + place * X->rows * X->key_bytes;
    if (n->coded) {
        memcpy(keys, n->codes, (size_t)count * sizeof *n->codes);
        *c = coded_column(place, missing > 0);
    } else {
        if (missing || !ranker_sort_sparse(&n->ranker, n->codes, range, count / 2, c)) {
            ranker_take(&n->ranker, n->read);
            ranker_sort(&n->ranker, 0, c);
        }
        ranker_write(&n->ranker, c, n->values + place * (X->rows + 2), keys, X->key_bytes);
        c->place = place;
    }
    /* Cancelling may have left the keys unsorted. A constant column must not keep its room, since
     * drawing goes on until a feature varies. */
    if (n->problem->job->cancelled)
        *c = (column){.distinct = 1};
    else
        X->stored++;
}
