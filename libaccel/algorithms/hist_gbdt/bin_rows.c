#include "libaccel/algorithms/hist_gbdt/bin_rows.h"

#include "libaccel/core/shards.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <inttypes.h>
#include <math.h>

enum {
    TILE_ROWS = 256,
    TASK_ROWS = 16 * TILE_ROWS,
    SIMILAR_BINS = 16
};

typedef struct {
    const hist_gbdt_kernels *kernels;
    const boost_problem *problem;
    const binned_rows *rows;
    uint8_t *columns, *feature_blocks;
    edge_table *edge_tables;
    /* The current work: rows [begin, end) of `subset`, read from a block of X that starts at
     * `first_row`. */
    accel_matrix row_block;
    const row_subset *subset;
    int64_t first_row, begin, end, first_position, tasks_per_block;
    int64_t *has_missing;
} binner;

static void prepare_edge_tables(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const binner *b = work;
    for (int64_t feature = begin; feature < end; feature++) {
        const accel_bins *bins = &b->problem->options.bins[feature];
        edge_table *f = &b->edge_tables[feature];
        const double middle = bins->count ? bins->values[bins->count / 2] : 0;
        f->origin = isfinite(middle) ? middle : 0;
        for (int i = 0; i < MAX_BINS; i++) {
            f->edges[i] = i < bins->count ? bins->values[i] : INFINITY;
            f->coarse[i / 16] = f->fine[i] = shifted_float32(f->edges[i], f->origin);
        }
    }
}

static void read_column(const binner *b, int64_t first, int64_t count, int64_t feature,
                        double *values)
{
    const accel_matrix X = b->row_block;
    const row_subset rows = *b->subset;
    const int64_t first_row = b->first_row;
    for (int64_t i = 0; i < count; i++)
        values[i] = matrix_value(&X, subset_row(&rows, first + i) - first_row, feature);
}

static void bin_column(const binner *b, int64_t first, int64_t count, int64_t feature,
                       uint8_t *bins)
{
    double values[TILE_ROWS];
    read_column(b, first, count, feature, values);
    const int missing = missing_bin(b->rows, feature);
    b->kernels->bin_values(&b->edge_tables[feature], values, count, missing, bins);
    const accel_bins *known = &b->problem->options.bins[feature];
    if (is_categorical(b->problem, feature))
        for (int64_t i = 0; i < count; i++)
            if (bins[i] >= known->count || known->values[bins[i]] != values[i])
                bins[i] = (uint8_t)missing;
    int64_t *has_missing = &b->has_missing[feature];
    if (b->subset == &b->problem->training && !__atomic_load_n(has_missing, __ATOMIC_RELAXED) &&
        memchr(bins, missing, (size_t)count))
        __atomic_store_n(has_missing, 1, __ATOMIC_RELAXED);
}

static void store_bins(const binner *b, int64_t position, int64_t count, int64_t column,
                       const uint8_t *bins)
{
    const binned_rows *rows = b->rows;
    if (b->columns)
        memcpy(b->columns + column * rows->padded_rows + position, bins, (size_t)count);
    if (position >= rows->block_rows)
        return;
    const int64_t block = column / BLOCK_FEATURES, width = feature_block_width(rows, block);
    uint8_t *to = b->feature_blocks + feature_block_offset(rows, block) + position * width +
                  column % BLOCK_FEATURES;
    for (int64_t i = 0; i < count; i++)
        to[i * width] = bins[i];
}

static void bin_task(void *work, int64_t task, int64_t unused, int worker)
{
    (void)unused;
    (void)worker;
    const binner *b = work;
    const int64_t block = task / b->tasks_per_block;
    const int64_t begin = b->begin + task % b->tasks_per_block * TASK_ROWS;
    const int64_t end = min(begin + TASK_ROWS, b->end);
    const int64_t columns_end = min((block + 1) * BLOCK_FEATURES, b->rows->features);
    for (int64_t first = begin; first < end; first += TILE_ROWS) {
        const int64_t count = min(TILE_ROWS, end - first);
        for (int64_t column = block * BLOCK_FEATURES; column < columns_end; column++) {
            uint8_t bins[TILE_ROWS];
            bin_column(b, first, count, b->rows->feature_at[column], bins);
            store_bins(b, b->first_position + first, count, column, bins);
        }
    }
}

static accel_status bin_subset(job *j, binner *b, const row_subset *subset, int64_t begin,
                               int64_t end)
{
    b->subset = subset;
    b->begin = begin;
    b->end = end;
    b->first_position = subset == &b->problem->training ? 0 : b->rows->validation_begin;
    b->tasks_per_block = divide_up(end - begin, TASK_ROWS);
    const int64_t blocks = divide_up(b->rows->features, BLOCK_FEATURES);
    return job_parallel(j, blocks * b->tasks_per_block, 1, bin_task, b);
}

static accel_status bin_whole(job *j, binner *b, const row_subset *subset)
{
    b->row_block = *subset->examples->X;
    return bin_subset(j, b, subset, 0, subset->count);
}

static accel_status bin_row_blocks(job *j, binner *b)
{
    const boost_problem *p = b->problem;
    const int64_t rows = p->training.examples->X->rows;
    for (int64_t held = 0; b->first_row < rows; b->first_row += b->row_block.rows) {
        if (!p->reader->read(p->reader->user, b->first_row, &b->row_block))
            return job_fail(j, ACCEL_CANCELLED, "cancelled by the reader");
        TRY(table_check_view(j, "a block", &b->row_block));
        const int64_t end = b->first_row + b->row_block.rows, held_before = held;
        if (b->row_block.columns != p->features || end == b->first_row || end > rows)
            return job_reject(j, "the block at row %" PRId64 " does not fit X", b->first_row);
        while (held < p->validation.count && p->validation.rows[held] < end)
            held++;
        TRY(bin_subset(j, b, &p->training, b->first_row - held_before, end - held));
        TRY(bin_subset(j, b, &p->validation, held_before, held));
    }
    return ACCEL_OK;
}

static int64_t bins_of(const boost_problem *p, int64_t feature)
{
    return p->options.bins[feature].count + !is_categorical(p, feature);
}

/* Orders the features, and sizes their groups. Features with about as many bins keep their order,
 * so that a block of them is read from few cache lines of X. */
static accel_status lay_out_groups(job *j, arena *memory, const boost_problem *p, binned_rows *rows)
{
    int64_t *column_of = arena_alloc(memory, p->features, sizeof *column_of);
    int64_t *feature_at = arena_alloc(memory, p->features, sizeof *feature_at);
    int64_t *offsets = arena_alloc_zeroed(memory, rows->groups + 1, sizeof *offsets);
    TRY(job_check_memory(j, memory));
    for (int64_t size = MAX_BINS / SIMILAR_BINS, column = 0; size >= 0; size--)
        for (int64_t feature = 0; feature < p->features; feature++)
            if (bins_of(p, feature) / SIMILAR_BINS == size) {
                column_of[feature] = column;
                feature_at[column++] = feature;
            }
    for (int64_t group = 0, column = 0; group < rows->groups; group++) {
        int64_t bins = 1;
        for (; column < min((group + 1) * GROUP_FEATURES, p->features); column++)
            bins = max(bins, bins_of(p, feature_at[column]));
        offsets[group + 1] = offsets[group] + bins + 1;
    }
    rows->column_of = column_of;
    rows->feature_at = feature_at;
    rows->group_offsets = offsets;
    return ACCEL_OK;
}

static accel_status bin_all(job *j, arena *scratch, binner *b)
{
    const boost_problem *p = b->problem;
    b->edge_tables = arena_alloc(scratch, p->features, sizeof *b->edge_tables);
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, p->features, step_for_cost(MAX_BINS), prepare_edge_tables, b));
    if (p->reader) {
        TRY(bin_row_blocks(j, b));
    } else {
        TRY(bin_whole(j, b, &p->training));
        TRY(bin_whole(j, b, &p->validation));
    }
    return shards_sum_integers(j, b->has_missing, p->features);
}

accel_status bin_rows(job *j, arena *memory, const boost_problem *p, binned_rows *rows)
{
    const int64_t validation_begin = round_up(p->training.count, POSITION_PADDING);
    *rows = (binned_rows){.features = p->features,
                          .groups = divide_up(p->features, GROUP_FEATURES),
                          .training = p->training.count,
                          .validation_begin = validation_begin,
                          .padded_rows = validation_begin + p->validation.count};
    const bool has_blocks = j->backend->on_host, has_columns = !has_blocks || !p->reader;
    rows->block_rows = !has_blocks ? 0 : has_columns ? rows->training : rows->padded_rows;
    rows->max_cached_columns =
        has_columns ? 0 : clamp(p->reader->max_cached_columns, 0, p->features);
    const int64_t last = (p->features - 1) / BLOCK_FEATURES;
    /* Position 0 is read even if there are no rows. */
    const int64_t block_bytes = feature_block_offset(rows, last) +
                                rows->block_rows * feature_block_width(rows, last) +
                                2 * BLOCK_FEATURES;
    binner b = {j->kernels->boost,
                p,
                rows,
                has_columns ? arena_alloc_zeroed(memory, p->features, rows->padded_rows) : NULL,
                arena_alloc_zeroed(memory, block_bytes, 1),
                .has_missing = arena_alloc_zeroed(memory, p->features, sizeof *b.has_missing)};
    TRY(lay_out_groups(j, memory, p, rows));
    rows->has_missing = b.has_missing;
    rows->columns = b.columns;
    rows->feature_blocks = b.feature_blocks;
    arena scratch = {0};
    const accel_status status = bin_all(j, &scratch, &b);
    arena_release(&scratch);
    return status;
}
