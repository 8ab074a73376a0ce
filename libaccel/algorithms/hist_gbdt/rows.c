#include "libaccel/algorithms/hist_gbdt/rows.h"

#include "libaccel/core/shards.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <inttypes.h>
#include <math.h>

enum {
    TILE_ROWS = 256,
    TASK_ROWS = 16 * TILE_ROWS
};

typedef struct {
    const hist_gbdt_kernels *kernels;
    const boost_problem *problem;
    const binned_rows *rows;
    uint8_t *columns, *strips;
    edge_finder *finders;
    /* In hand: the chosen rows [begin, end) of one kind, in a block that starts at `first_row`. */
    accel_matrix block;
    const row_choice *chosen;
    int64_t first_row, begin, end, first_place, tasks_per_strip;
    int64_t *has_missing;
} binner;

static void prepare_finders(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const binner *b = work;
    for (int64_t feature = begin; feature < end; feature++) {
        const accel_bins *bins = &b->problem->options.bins[feature];
        edge_finder *f = &b->finders[feature];
        const double middle = bins->count ? bins->values[bins->count / 2] : 0;
        f->origin = isfinite(middle) ? middle : 0;
        for (int i = 0; i < MAX_BINS; i++) {
            f->edges[i] = i < bins->count ? bins->values[i] : INFINITY;
            f->coarse[i / 16] = f->fine[i] = edge_image(f->edges[i], f->origin);
        }
    }
}

static void read_column(const binner *b, int64_t first, int64_t count, int64_t feature,
                        double *values)
{
    const accel_matrix X = b->block;
    const row_choice rows = *b->chosen;
    const int64_t first_row = b->first_row;
    for (int64_t i = 0; i < count; i++)
        values[i] = matrix_value(&X, chosen_row(&rows, first + i) - first_row, feature);
}

static void bin_column(const binner *b, int64_t first, int64_t count, int64_t feature,
                       uint8_t *bins)
{
    double values[TILE_ROWS];
    read_column(b, first, count, feature, values);
    const int missing = missing_bin(b->rows, feature);
    b->kernels->bin_values(&b->finders[feature], values, count, missing, bins);
    const accel_bins *known = &b->problem->options.bins[feature];
    if (is_categorical(b->problem, feature))
        for (int64_t i = 0; i < count; i++)
            if (bins[i] >= known->count || known->values[bins[i]] != values[i])
                bins[i] = (uint8_t)missing;
    int64_t *has_missing = &b->has_missing[feature];
    if (b->chosen == &b->problem->training && !__atomic_load_n(has_missing, __ATOMIC_RELAXED) &&
        memchr(bins, missing, (size_t)count))
        __atomic_store_n(has_missing, 1, __ATOMIC_RELAXED);
}

static void store_bins(const binner *b, int64_t place, int64_t count, int64_t feature,
                       const uint8_t *bins)
{
    const binned_rows *rows = b->rows;
    if (b->columns)
        memcpy(b->columns + feature * rows->places + place, bins, (size_t)count);
    if (place >= rows->strip_places)
        return;
    const int64_t strip = feature / STRIP_FEATURES, width = strip_width(rows, strip);
    uint8_t *to = b->strips + strip_offset(rows, strip) + place * width + feature % STRIP_FEATURES;
    for (int64_t i = 0; i < count; i++)
        to[i * width] = bins[i];
}

static void bin_task(void *work, int64_t task, int64_t unused, int worker)
{
    (void)unused;
    (void)worker;
    const binner *b = work;
    const int64_t strip = task / b->tasks_per_strip;
    const int64_t begin = b->begin + task % b->tasks_per_strip * TASK_ROWS;
    const int64_t end = min(begin + TASK_ROWS, b->end);
    const int64_t features_end = min((strip + 1) * STRIP_FEATURES, b->rows->features);
    for (int64_t first = begin; first < end; first += TILE_ROWS) {
        const int64_t count = min(TILE_ROWS, end - first);
        for (int64_t feature = strip * STRIP_FEATURES; feature < features_end; feature++) {
            uint8_t bins[TILE_ROWS];
            bin_column(b, first, count, feature, bins);
            store_bins(b, b->first_place + first, count, feature, bins);
        }
    }
}

static accel_status bin_chosen(job *j, binner *b, const row_choice *chosen, int64_t begin,
                               int64_t end)
{
    b->chosen = chosen;
    b->begin = begin;
    b->end = end;
    b->first_place = chosen == &b->problem->training ? 0 : b->rows->validation_begin;
    b->tasks_per_strip = divide_up(end - begin, TASK_ROWS);
    const int64_t strips = divide_up(b->rows->features, STRIP_FEATURES);
    return job_parallel(j, strips * b->tasks_per_strip, 1, bin_task, b);
}

static accel_status bin_whole(job *j, binner *b, const row_choice *chosen)
{
    b->block = *chosen->examples->X;
    return bin_chosen(j, b, chosen, 0, chosen->count);
}

static accel_status bin_blocks(job *j, binner *b)
{
    const boost_problem *p = b->problem;
    const int64_t rows = p->training.examples->X->rows;
    for (int64_t held = 0; b->first_row < rows; b->first_row += b->block.rows) {
        if (!p->reader->read(p->reader->user, b->first_row, &b->block))
            return job_fail(j, ACCEL_CANCELLED, "cancelled by the reader");
        TRY(table_check_view(j, "a block", &b->block));
        const int64_t end = b->first_row + b->block.rows, held_before = held;
        if (b->block.columns != p->features || end == b->first_row || end > rows)
            return job_reject(j, "the block at row %" PRId64 " does not fit X", b->first_row);
        while (held < p->validation.count && p->validation.rows[held] < end)
            held++;
        TRY(bin_chosen(j, b, &p->training, b->first_row - held_before, end - held));
        TRY(bin_chosen(j, b, &p->validation, held_before, held));
    }
    return ACCEL_OK;
}

static void lay_out_bands(const boost_problem *p, int64_t bands, int64_t *starts)
{
    starts[0] = 0;
    for (int64_t band = 0, feature = 0; band < bands; band++) {
        int64_t bins = 1;
        for (; feature < min((band + 1) * BAND_FEATURES, p->features); feature++)
            bins = max(bins, p->options.bins[feature].count + !is_categorical(p, feature));
        starts[band + 1] = starts[band] + bins + 1;
    }
}

static accel_status bin_all(job *j, arena *scratch, binner *b)
{
    const boost_problem *p = b->problem;
    b->finders = arena_alloc(scratch, p->features, sizeof *b->finders);
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, p->features, step_for_cost(MAX_BINS), prepare_finders, b));
    if (p->reader) {
        TRY(bin_blocks(j, b));
    } else {
        TRY(bin_whole(j, b, &p->training));
        TRY(bin_whole(j, b, &p->validation));
    }
    return shards_sum_integers(j, b->has_missing, p->features);
}

accel_status rows_bin(job *j, arena *memory, const boost_problem *p, binned_rows *rows)
{
    const int64_t validation_begin = round_up(p->training.count, PLACE_PADDING);
    *rows = (binned_rows){.features = p->features,
                          .bands = divide_up(p->features, BAND_FEATURES),
                          .training = p->training.count,
                          .validation_begin = validation_begin,
                          .places = validation_begin + p->validation.count};
    const bool has_strips = j->backend->on_host, has_columns = !has_strips || !p->reader;
    rows->strip_places = !has_strips ? 0 : has_columns ? rows->training : rows->places;
    rows->spare_columns = has_columns ? 0 : clamp(p->reader->spare_columns, 0, p->features);
    const int64_t last = (p->features - 1) / STRIP_FEATURES;
    /* Place 0 is read even if there is no such row. */
    const int64_t strip_bytes = strip_offset(rows, last) +
                                rows->strip_places * strip_width(rows, last) + 2 * STRIP_FEATURES;
    int64_t *band_starts = arena_alloc(memory, rows->bands + 1, sizeof *band_starts);
    binner b = {j->kernels->boost,
                p,
                rows,
                has_columns ? arena_alloc_zeroed(memory, p->features, rows->places) : NULL,
                arena_alloc_zeroed(memory, strip_bytes, 1),
                .has_missing = arena_alloc_zeroed(memory, p->features, sizeof *b.has_missing)};
    TRY(job_check_memory(j, memory));
    lay_out_bands(p, rows->bands, band_starts);
    rows->band_starts = band_starts;
    rows->has_missing = b.has_missing;
    rows->columns = b.columns;
    rows->strips = b.strips;
    arena scratch = {0};
    const accel_status status = bin_all(j, &scratch, &b);
    arena_release(&scratch);
    return status;
}
