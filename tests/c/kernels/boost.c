/* The entries of hist_gbdt_kernels. All must give the same bits. */
#include "libaccel/ops/hist_gbdt_kernels.h"
#include "trial.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void check_bin_values(trial *t)
{
    const int64_t count = draw_size(t, 1, 300, 1024), edges = draw_size(t, 0, 254, 254);
    const value_kind kind = draw_kind(t, NOT_FINITE);
    edge_finder *f = take(t, 1, sizeof *f);
    for (int i = 0; i < MAX_BINS; i++)
        f->edges[i] = i < edges ? draw_value(t, min(kind, EXTREME)) + 0.0 : INFINITY;
    qsort(f->edges, MAX_BINS, sizeof *f->edges, compare_doubles);
    f->origin = edges ? f->edges[edges / 2] : 0;
    for (int i = 0; i < MAX_BINS; i++)
        f->coarse[i / 16] = f->fine[i] = edge_image(f->edges[i], f->origin);
    double *values = draw_doubles(t, count, kind);
    for (int64_t i = 0; i < count; i++)
        if (one_in(t, 3)) {
            const double edge = f->edges[draw_between(t, 0, edges)];
            values[i] = edge * (1 + (double)draw_between(t, -1, 1) * 0x1p-52);
        }
    uint8_t *bins = take(t, count, sizeof *bins);
    RUN(t, t->kernels->boost->bin_values(f, values, count, MAX_BINS - 1, bins));
    t->work[BYTES_LOADED] = count * 32 * sizeof(float);
    t->work[LOADS] = 4 * count;
    SAME_ITEMS(t, bins, count);
    for (int64_t i = 0; i < count; i++)
        EXPECT(t, isnan(values[i]) ? bins[i] == MAX_BINS - 1
                                   : values[i] <= f->edges[bins[i]] &&
                                         (bins[i] == 0 || values[i] > f->edges[bins[i] - 1]));
}

/* ---- Losses ---- */

static loss_block draw_loss_block(trial *t)
{
    loss_block b = {.quantile = draw_unit(t), .scores_per_row = 1};
    b.count = draw_size(t, 1, LOSS_BLOCK, LOSS_BLOCK);
    b.stride = round_up(b.count, PLACE_PADDING);
    b.loss = (accel_loss)draw_size(t, ACCEL_LOSS_SQUARED, ACCEL_LOSS_LOG, ACCEL_LOSS_LOG);
    if (one_in(t, 5)) {
        b.loss = ACCEL_LOSS_LOG;
        b.scores_per_row = draw_between(t, 3, 6);
    }
    const value_kind kind = draw_kind(t, NOT_FINITE);
    double *y = draw_doubles(t, b.stride, min(kind, SPREAD));
    for (int64_t row = 0; b.loss == ACCEL_LOSS_LOG && row < b.stride; row++)
        y[row] = (double)draw_between(t, 0, max(b.scores_per_row - 1, 1));
    b.y = y;
    b.scores = draw_doubles(t, b.scores_per_row * b.stride, kind);
    b.weights = one_in(t, 2) ? draw_doubles(t, b.stride, min(kind, SPREAD)) : NULL;
    b.scratch = take(t, b.scores_per_row * PLACE_PADDING, sizeof(double));
    return b;
}

static void check_differentiate(trial *t)
{
    const loss_block b = draw_loss_block(t);
    slope *slopes = take(t, b.scores_per_row * b.stride, sizeof *slopes);
    RUN(t, t->kernels->boost->differentiate(&b, slopes));
    /* An exponential takes some 45. */
    t->work[DOUBLE_STEPS] = 55 * b.count;
    for (int64_t s = 0; s < b.scores_per_row; s++)
        SAME_VALUES(t, slopes + s * b.stride, ACCEL_FLOAT32, 2 * b.count);
}

static void check_measure_losses(trial *t)
{
    const loss_block b = draw_loss_block(t);
    double *losses = take(t, b.stride, sizeof *losses);
    RUN(t, t->kernels->boost->measure_losses(&b, losses));
    /* A logarithm takes some 35. */
    t->work[DOUBLE_STEPS] = 88 * b.count;
    SAME_VALUES(t, losses, ACCEL_FLOAT64, b.count);
}

static const slope *draw_slopes(trial *t, int64_t count, value_kind wildest)
{
    const value_kind kind = draw_kind(t, wildest);
    return (const slope *)draw_floats(t, 2 * count, kind);
}

static void check_survey(trial *t)
{
    const int64_t count = draw_size(t, 0, 300, 2048);
    const slope *slopes = draw_slopes(t, count, NOT_FINITE);
    slope_range range = {0, 0, INT32_MAX};
    RUN(t, t->kernels->boost->survey(slopes, count, &range));
    t->work[BYTES_LOADED] = count * sizeof *slopes;
    t->work[INTEGER_STEPS] = 5 * count;
    SAME_ITEMS(t, &range, 1);
}

static void check_weigh(trial *t)
{
    const int64_t count = draw_size(t, 0, 2100, 2048);
    const slope *slopes = draw_slopes(t, count, TIED);
    const float scales[2] = {0x1p18F, 0x1p7F};
    int64_t sums[2] = {1, 2};
    RUN(t, t->kernels->boost->weigh(slopes, count, scales, sums));
    t->work[BYTES_LOADED] = count * sizeof *slopes;
    t->work[INTEGER_STEPS] = 8 * count;
    SAME_ITEMS(t, sums, 2);
}

/* ---- Rows ---- */

static uint8_t *draw_bins(trial *t, int64_t count)
{
    const uint8_t mask = one_in(t, 4) ? 0x81 : 0xFF;
    uint8_t *bins = take(t, count, 1);
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++, bits >>= 8) {
        bits = i % 8 ? bits : draw_bits(t);
        bins[i] = (uint8_t)bits & mask;
    }
    return bins;
}

static const compaction_table *list_compactions(trial *t)
{
    compaction_table *compactions = take_zeroed(t, 1, sizeof *compactions);
    for (int mask = 0; mask < 256; mask++)
        for (int byte = 0, kept = 0; byte < 16; byte++)
            if (mask >> byte / 2 & 1)
                compactions->bytes[mask][kept++] = (uint8_t)byte;
    return compactions;
}

static void check_partition(trial *t)
{
    const int64_t count = draw_size(t, 0, 400, 4096), stride = one_in(t, 2) ? 4 : 1;
    const int64_t first = one_in(t, 4) ? UINT16_MAX - 3 * count : 0;
    const spaced_bins column = {draw_bins(t, (first + 3 * count + 1) * stride), stride};
    uint16_t *rows = take(t, count, sizeof *rows), *spare = take(t, count + 8, sizeof *spare);
    for (int64_t i = 0; i < count; i++)
        rows[i] = (uint16_t)(first + 3 * i + draw_between(t, 0, 2));
    uint32_t goes_left[MAX_BINS];
    const int64_t eighths = draw_size(t, 0, 8, 4);
    for (int bin = 0; bin < MAX_BINS; bin++)
        goes_left[bin] = draw_between(t, 0, 7) < eighths;
    const compaction_table *compactions = list_compactions(t);
    int64_t left;
    RUN(t, left = t->kernels->boost->partition(rows, count, column, goes_left, compactions, spare));
    t->work[LOADS] = 3 * count;
    SAME_INTEGER(t, left);
    SAME_ITEMS(t, rows, count);
    for (int64_t i = 0; i < count; i++)
        EXPECT(t, goes_left[column.bins[rows[i] * stride]] == (i < left));
}

static void check_count(trial *t)
{
    const int64_t count = draw_size(t, 1, 2 * COUNT_CHUNK + 40, 4 * COUNT_CHUNK), rows = count + 9;
    count_problem p = {.stride = QUAD << draw_size(t, 0, 3, 3)};
    p.quads = draw_size(t, 1, p.stride / QUAD, p.stride / QUAD);
    p.bins = draw_bins(t, rows * p.stride + STRIP_FEATURES);
    p.count_bits = one_in(t, 3) ? 0 : 16;
    /* The least scale leaves halves to round, and the greatest leaves nothing. */
    p.gradient_scale = one_in(t, 3) ? 0.5 : 0x1p48;
    p.hessian_scale = 0x1p20;
    const value_kind kind = draw_kind(t, TIED);
    slope *slopes = (slope *)draw_floats(t, 2 * rows, kind);
    for (int64_t row = 0; p.count_bits && row < rows; row++)
        slopes[row].hessian = fabsf(slopes[row].hessian);
    /* One outlier may take nearly all of a sum's bits. */
    slopes[rows - 1].gradient *= one_in(t, 2) ? 0x1p12F : 1;
    p.slopes = slopes;
    p.cells = take_zeroed(t, p.quads, sizeof *p.cells);
    p.scratch = take(t, 1, sizeof *p.scratch);
    int32_t *places = take_zeroed(t, count + 2 * PLACE_PADDING, sizeof *places);
    for (int64_t i = 0; i < count; i++)
        places[i] = (int32_t)(i + 9 * (i + 1) / count);
    RUN(t, t->kernels->boost->count(&p, places, count));
    t->work[LOADS] = 2 * count * p.quads * QUAD;
    t->work[STORES] = count * p.quads * QUAD;
    SAME_ITEMS(t, p.cells, p.quads);
}

/* Of up to 61 bits each, so that two can be added. */
static void *draw_sums(trial *t, int64_t count, size_t size)
{
    int64_t *sums = take(t, count, size);
    for (size_t i = 0; i < count * size / sizeof *sums; i++)
        sums[i] = (int64_t)draw_bits(t) / 4;
    return sums;
}

static void check_drain(trial *t)
{
    const int64_t count = draw_size(t, 1, MAX_BINS, MAX_BINS / 4);
    const int count_bits = (int)draw_size(t, 8, 40, 16);
    const bool adds = one_in(t, 2);
    cell(*cells)[MAX_BINS][QUAD] = draw_sums(t, BAND_FEATURES / QUAD, sizeof *cells);
    histogram_line *lines = draw_sums(t, count, sizeof *lines);
    RUN(t, t->kernels->boost->drain(cells, count_bits, adds, lines, count));
    t->work[BYTES_STORED] = count * (sizeof *lines + BAND_FEATURES * sizeof(cell));
    SAME_ITEMS(t, lines, count);
    SAME_ITEMS(t, cells, BAND_FEATURES / QUAD);
}

static void check_add(trial *t)
{
    const int64_t count = draw_size(t, 1, 40, MAX_BINS / 4);
    const bool subtracts = one_in(t, 2);
    histogram_line *lines = draw_sums(t, count, sizeof *lines);
    const histogram_line *other = draw_sums(t, count, sizeof *other);
    RUN(t, t->kernels->boost->add(lines, other, count, subtracts));
    t->work[BYTES_LOADED] = 2 * count * sizeof *lines;
    t->work[BYTES_STORED] = count * sizeof *lines;
    SAME_ITEMS(t, lines, count);
}

/* ---- The search ---- */

/* Counts some rows into a band, and sets the total. Some features repeat the one before them. */
static const histogram_line *draw_band(trial *t, int64_t bins, split_terms *terms)
{
    histogram_line *lines = take_zeroed(t, bins + 1, sizeof *lines);
    const int64_t rows = draw_size(t, 2, 300, 4096), most = one_in(t, 3) ? 2 : (int64_t)1 << 50;
    const uint64_t repeating = t->timed ? 0 : draw_bits(t), missing = t->timed ? 0 : draw_bits(t);
    terms->gradient_unit = terms->hessian_unit = 1 / (double)most;
    for (int64_t row = 0; row < rows; row++) {
        const int64_t gradient = draw_between(t, -most, most);
        const int64_t hessian = draw_between(t, terms->negative_hessians ? -most / 2 : 1, most);
        terms->total.gradient += gradient;
        terms->total.hessian += hessian;
        terms->total.rows++;
        for (int64_t lane = 0, bin = 0; lane < BAND_FEATURES; lane++) {
            if (lane == 0 || !(repeating >> lane & 1))
                bin = draw_between(t, 0, bins - 1 + (int64_t)(missing >> lane & 1));
            lines[bin].gradients[lane] += gradient;
            lines[bin].hessians[lane] += hessian;
            lines[bin].rows[lane]++;
        }
    }
    return lines;
}

static void check_scan(trial *t)
{
    split_terms terms = {.low = -INFINITY, .high = INFINITY, .min_hessian = 1};
    band_scan s = {.terms = &terms, .bins = draw_size(t, 1, MAX_BINS - 1, MAX_BINS - 1)};
    terms.negative_hessians = one_in(t, 6);
    terms.lowest_of_equal_bins = one_in(t, 2);
    s.lines = draw_band(t, s.bins, &terms);
    terms.l2 = one_in(t, 2) ? draw_unit(t) : 0;
    terms.min_rows = draw_size(t, 1, 7, 20);
    if (one_in(t, 5)) {
        terms.low = -0.25;
        terms.high = 0.125;
    }
    const double gradient = (double)terms.total.gradient * terms.gradient_unit;
    const double hessian = (double)terms.total.hessian * terms.hessian_unit;
    const double value = -gradient / (hessian + terms.l2 + HESSIAN_GUARD);
    terms.loss = gradient * fmin(fmax(value, terms.low), terms.high);
    for (int lane = 0; lane < BAND_FEATURES; lane++) {
        s.tried[lane] = !one_in(t, 5);
        s.monotonic[lane] = one_in(t, 4) ? draw_between(t, -1, 1) : 0;
    }
    s.bar = one_in(t, 3) ? 4 * draw_unit(t) : 0;
    band_splits *found = take(t, 1, sizeof *found);
    RUN(t, t->kernels->boost->scan(&s, found));
    t->work[DOUBLE_STEPS] = 13 * s.bins * BAND_FEATURES;
    t->work[BYTES_LOADED] = s.bins * sizeof *s.lines;

    /* Which of the lesser splits are passed over depends on the vectors' length. */
    int best = 0;
    for (int lane = 1; lane < BAND_FEATURES; lane++)
        best = found->gain[lane] > found->gain[best] ? lane : best;
    const bool reaches = found->gain[best] > 0 && found->gain[best] >= s.bar;
    SAME_INTEGER(t, reaches ? best : -1);
    SAME_DOUBLE(t, reaches ? found->gain[best] : 0);
    SAME_INTEGER(t, reaches ? found->bin[best] : 0);
    SAME_INTEGER(t, reaches ? found->missing_left[best] : 0);
}

static const table_entry entries[] = {
    KERNEL(hist_gbdt_kernels, bin_values),
    KERNEL(hist_gbdt_kernels, differentiate),
    KERNEL(hist_gbdt_kernels, measure_losses),
    KERNEL(hist_gbdt_kernels, survey),
    KERNEL(hist_gbdt_kernels, weigh),
    KERNEL(hist_gbdt_kernels, partition),
    KERNEL(hist_gbdt_kernels, count),
    KERNEL(hist_gbdt_kernels, drain),
    KERNEL(hist_gbdt_kernels, add),
    KERNEL(hist_gbdt_kernels, scan),
};
const checklist boost_checks = CHECKLIST(hist_gbdt_kernels, entries);
