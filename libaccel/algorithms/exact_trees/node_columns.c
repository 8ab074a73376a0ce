#include "libaccel/algorithms/exact_trees/node_columns.h"

#include "libaccel/core/table.h"

enum {
    AHEAD = 32,
    POLL_ROWS = 1 << 12
};

void node_columns_init(node_columns *n, const tree_problem *p, bool unranked)
{
    *n = (node_columns){
        .columns = {.count = p->view.columns, .of_node = n}, p, .unranked = unranked};
}

void node_columns_release(node_columns *n)
{
    arena_release(&n->columns.memory);
    n->row_capacity = 0;
}

static int rank_bytes_of_node(const node_columns *n, int64_t rows)
{
    return n->unranked ? (int)sizeof(int32_t) : rank_bytes_for(rows);
}

static bool reserve(node_columns *n, int64_t rows)
{
    const int64_t max_stored = n->problem->options.max_features;
    ranked_columns *X = &n->columns;
    arena *memory = &X->memory;
    node_columns_release(n);
    X->columns = arena_alloc(memory, X->count, sizeof *X->columns);
    X->by_column = arena_alloc(memory, max_stored, (size_t)(rows * rank_bytes_of_node(n, rows)));
    n->feature_values = arena_alloc(memory, rows, sizeof *n->feature_values);
    n->bits = arena_alloc(memory, rows + ROW_PADDING, sizeof *n->bits);
    if (!n->unranked) {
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
    n->columns.rank_bytes = rank_bytes_of_node(n, count);
    n->ranker.worker = worker;
    return true;
}

/* `type` is a compile-time constant. In a row-major X, each value is likely to miss the cache. */
static inline __attribute__((always_inline)) void read_values(const node_columns *n,
                                                              int32_t feature, accel_type type)
{
    const accel_matrix X = n->problem->view;
    const int64_t count = n->columns.rows, bytes = (int64_t)type_bytes(type);
    const char *first = (const char *)X.data + feature * X.column_stride * bytes;
    const int64_t row_bytes = X.row_stride * bytes;
    const sample *samples = n->samples;
    float *restrict feature_values = n->feature_values;
    int64_t i = 0;
    for (; X.row_stride != 1 && i + AHEAD < count; i++) {
        __builtin_prefetch(first + samples[i + AHEAD].row * row_bytes);
        feature_values[i] = (float)load_value(first + samples[i].row * row_bytes, type, 0);
    }
    for (; i < count; i++)
        feature_values[i] = (float)load_value(first + samples[i].row * row_bytes, type, 0);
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
    const int32_t missing = kernels->values_to_bits(n->feature_values, count, n->bits);
    if (missing == count)
        return;
    const rank_range range = kernels->find_range(n->bits, count);
    n->met_infinity =
        range.lowest == value_to_bits(-INFINITY) || range.highest == value_to_bits(INFINITY);
    if (n->met_infinity || !(missing || bits_to_value(range.highest) >
                                            bits_to_value(range.lowest) + FEATURE_THRESHOLD))
        return;

    const int32_t index = (int32_t)X->stored;
    void *ranks = X->by_column + index * X->rows * X->rank_bytes;
    if (n->unranked) {
        memcpy(ranks, n->bits, (size_t)count * sizeof *n->bits);
        *c = unranked_column(index, missing > 0);
    } else {
        if (missing || !ranker_sort_sparse(&n->ranker, n->bits, range, count / 2, c)) {
            ranker_read_array(&n->ranker, n->feature_values);
            ranker_sort(&n->ranker, 0, c);
        }
        ranker_write(&n->ranker, c, n->values + index * (X->rows + 2), ranks, X->rank_bytes);
        c->index = index;
    }
    /* Cancelling may have left the ranks unsorted, so the column is marked constant. It must not
     * then count as stored, since drawing goes on until a feature varies. */
    if (n->problem->job->cancelled)
        *c = (column){.distinct = 1};
    else
        X->stored++;
}
