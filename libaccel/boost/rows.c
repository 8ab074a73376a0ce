#include "libaccel/boost/rows.h"

#include "libaccel/boost/kernels.h"
#include "libaccel/kernels.h"
#include "libaccel/shards.h"

#include <math.h>

enum {
    TILE_ROWS = 256,
    TASK_ROWS = 16 * TILE_ROWS
};

typedef struct {
    const boost_kernels *kernels;
    const boost_problem *problem;
    const binned_rows *rows;
    uint8_t *columns, *strips;
    edge_finder *finders;
    const row_choice *chosen; /* the kind of row in hand */
    int64_t first_place, tasks_per_strip;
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
        for (int i = 0; i < MOST_BINS; i++) {
            f->edges[i] = i < bins->count ? bins->values[i] : INFINITY;
            f->coarse[i / 16] = f->fine[i] = edge_image(f->edges[i], f->origin);
        }
    }
}

static void read_column(const row_choice *chosen, int64_t first, int64_t count, int64_t feature,
                        double *values)
{
    const accel_matrix X = *chosen->examples->X;
    const row_choice rows = *chosen;
    for (int64_t i = 0; i < count; i++)
        values[i] = matrix_value(&X, chosen_row(&rows, first + i), feature);
}

static void bin_column(const binner *b, int64_t first, int64_t count, int64_t feature)
{
    double values[TILE_ROWS];
    read_column(b->chosen, first, count, feature, values);
    uint8_t *bins = b->columns + feature * b->rows->places + b->first_place + first;
    const int missing = missing_bin(b->rows, feature);
    b->kernels->bin_values(&b->finders[feature], values, count, missing, bins);
    if (!is_categorical(b->problem, feature))
        return;
    const accel_bins *known = &b->problem->options.bins[feature];
    for (int64_t i = 0; i < count; i++)
        if (bins[i] >= known->count || known->values[bins[i]] != values[i])
            bins[i] = (uint8_t)missing;
}

/* Copies the bins of some training rows from their columns into a strip. */
static void fill_strip(const binner *b, int64_t strip, int64_t first, int64_t count)
{
    const binned_rows *rows = b->rows;
    const int64_t width = strip_width(rows, strip), begin = strip * STRIP_FEATURES;
    uint8_t *to = b->strips + strip_offset(rows, strip) + first * width;
    for (int64_t feature = begin; feature < least(begin + width, rows->features); feature++) {
        const uint8_t *bins = b->columns + feature * rows->places + first;
        for (int64_t i = 0; i < count; i++)
            to[i * width + feature - begin] = bins[i];
    }
}

static void bin_block(void *work, int64_t task, int64_t unused, int worker)
{
    (void)unused;
    (void)worker;
    const binner *b = work;
    const int64_t strip = task / b->tasks_per_strip, begin = task % b->tasks_per_strip * TASK_ROWS;
    const int64_t end = least(begin + TASK_ROWS, b->chosen->count);
    const int64_t features_end = least((strip + 1) * STRIP_FEATURES, b->rows->features);
    for (int64_t first = begin; first < end; first += TILE_ROWS) {
        const int64_t count = least(TILE_ROWS, end - first);
        for (int64_t feature = strip * STRIP_FEATURES; feature < features_end; feature++)
            bin_column(b, first, count, feature);
        if (b->chosen == &b->problem->training)
            fill_strip(b, strip, first, count);
    }
}

static accel_status bin_kind(job *j, binner *b, const row_choice *chosen, int64_t first_place)
{
    b->chosen = chosen;
    b->first_place = first_place;
    b->tasks_per_strip = divide_up(chosen->count, TASK_ROWS);
    const int64_t strips = divide_up(b->rows->features, STRIP_FEATURES);
    return job_parallel(j, strips * b->tasks_per_strip, 1, bin_block, b);
}

static void look_for_missing(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const binner *b = work;
    for (int64_t feature = begin; feature < end; feature++)
        b->has_missing[feature] = memchr(b->columns + feature * b->rows->places,
                                         missing_bin(b->rows, feature), b->rows->training) != NULL;
}

static void lay_out_bands(const boost_problem *p, int64_t bands, int64_t *starts)
{
    starts[0] = 0;
    for (int64_t band = 0, feature = 0; band < bands; band++) {
        int64_t bins = 1;
        for (; feature < least((band + 1) * BAND_FEATURES, p->features); feature++)
            bins = greatest(bins, p->options.bins[feature].count + !is_categorical(p, feature));
        starts[band + 1] = starts[band] + bins + 1;
    }
}

static accel_status bin_all(job *j, arena *scratch, binner *b)
{
    const boost_problem *p = b->problem;
    b->finders = arena_take(scratch, p->features, sizeof *b->finders);
    TRY(job_check_memory(j, scratch));
    TRY(job_parallel(j, p->features, step_for_cost(MOST_BINS), prepare_finders, b));
    TRY(bin_kind(j, b, &p->training, 0));
    TRY(bin_kind(j, b, &p->validation, b->rows->validation_begin));
    TRY(job_parallel(j, p->features, step_for_cost(p->training.count / 16), look_for_missing, b));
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
    const int64_t last = (p->features - 1) / STRIP_FEATURES;
    /* Place 0 is read even if there is no such row. */
    const int64_t strip_bytes =
        strip_offset(rows, last) + rows->training * strip_width(rows, last) + 2 * STRIP_FEATURES;
    int64_t *band_starts = arena_take(memory, rows->bands + 1, sizeof *band_starts);
    binner b = {j->kernels->boost,
                p,
                rows,
                arena_take_zeroed(memory, p->features, rows->places),
                arena_take_zeroed(memory, strip_bytes, 1),
                .has_missing = arena_take(memory, p->features, sizeof *b.has_missing)};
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
