/* The entries of hist_gbdt_kernels. All must give the same bits. */
#include "check.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <stdlib.h>

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void check_bin_values(check_run *t)
{
    const int64_t count = draw_size(t, 1, 300, 1024), edges = draw_size(t, 0, 254, 254);
    const value_kind kind = draw_kind(t, NOT_FINITE);
    edge_table *f = guarded_alloc(t, 1, sizeof *f);
    for (int i = 0; i < MAX_BINS; i++)
        f->edges[i] = i < edges ? draw_value(t, min(kind, EXTREME)) + 0.0 : INFINITY;
    qsort(f->edges, MAX_BINS, sizeof *f->edges, compare_doubles);
    f->origin = edges ? f->edges[edges / 2] : 0;
    for (int i = 0; i < MAX_BINS; i++)
        f->coarse[i / 16] = f->fine[i] = shifted_float32(f->edges[i], f->origin);
    double *values = draw_doubles(t, count, kind);
    for (int64_t i = 0; i < count; i++)
        if (one_in(t, 3)) {
            const double edge = f->edges[draw_between(t, 0, edges)];
            values[i] = edge * (1 + (double)draw_between(t, -1, 1) * 0x1p-52);
        }
    uint8_t *bins = guarded_alloc(t, count, sizeof *bins);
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

static loss_block draw_loss_block(check_run *t)
{
    loss_block b = {.quantile = draw_unit(t), .scores_per_row = 1};
    b.count = draw_size(t, 1, LOSS_BLOCK, LOSS_BLOCK);
    b.stride = round_up(b.count, POSITION_PADDING);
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
    b.scratch = guarded_alloc(t, b.scores_per_row * POSITION_PADDING, sizeof(double));
    return b;
}

static void check_differentiate(check_run *t)
{
    const loss_block b = draw_loss_block(t);
    gradient_pair *gpairs = guarded_alloc(t, b.scores_per_row * b.stride, sizeof *gpairs);
    RUN(t, t->kernels->boost->differentiate(&b, gpairs));
    /* An exponential takes some 45. */
    t->work[DOUBLE_STEPS] = 55 * b.count;
    for (int64_t s = 0; s < b.scores_per_row; s++)
        SAME_VALUES(t, gpairs + s * b.stride, ACCEL_FLOAT32, 2 * b.count);
}

static void check_measure_losses(check_run *t)
{
    const loss_block b = draw_loss_block(t);
    double *losses = guarded_alloc(t, b.stride, sizeof *losses);
    RUN(t, t->kernels->boost->measure_losses(&b, losses));
    /* A logarithm takes some 35. */
    t->work[DOUBLE_STEPS] = 88 * b.count;
    SAME_VALUES(t, losses, ACCEL_FLOAT64, b.count);
}

static const gradient_pair *draw_gpairs(check_run *t, int64_t count, value_kind wildest)
{
    const value_kind kind = draw_kind(t, wildest);
    return (const gradient_pair *)draw_floats(t, 2 * count, kind);
}

static void check_update_range(check_run *t)
{
    const int64_t count = draw_size(t, 0, 300, 2048);
    const gradient_pair *gpairs = draw_gpairs(t, count, NOT_FINITE);
    gradient_range range = {0, 0, INT32_MAX};
    RUN(t, t->kernels->boost->update_range(gpairs, count, &range));
    t->work[BYTES_LOADED] = count * sizeof *gpairs;
    t->work[INTEGER_STEPS] = 5 * count;
    SAME_ITEMS(t, &range, 1);
}

static void check_sum_magnitudes(check_run *t)
{
    const int64_t count = draw_size(t, 0, 2100, 2048);
    const gradient_pair *gpairs = draw_gpairs(t, count, TIED);
    const float scales[2] = {0x1p18F, 0x1p7F};
    int64_t sums[2] = {1, 2};
    RUN(t, t->kernels->boost->sum_magnitudes(gpairs, count, scales, sums));
    t->work[BYTES_LOADED] = count * sizeof *gpairs;
    t->work[INTEGER_STEPS] = 8 * count;
    SAME_ITEMS(t, sums, 2);
}

/* ---- Rows ---- */

static uint8_t *draw_bins(check_run *t, int64_t count)
{
    const uint8_t mask = one_in(t, 4) ? 0x81 : 0xFF;
    uint8_t *bins = guarded_alloc(t, count, 1);
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++, bits >>= 8) {
        bits = i % 8 ? bits : draw_bits(t);
        bins[i] = (uint8_t)bits & mask;
    }
    return bins;
}

static const compaction_table *list_compactions(check_run *t)
{
    compaction_table *compactions = guarded_alloc_zeroed(t, 1, sizeof *compactions);
    for (int mask = 0; mask < 256; mask++)
        for (int byte = 0, kept = 0; byte < 16; byte++)
            if (mask >> byte / 2 & 1)
                compactions->bytes[mask][kept++] = (uint8_t)byte;
    return compactions;
}

static void check_partition(check_run *t)
{
    const int64_t count = draw_size(t, 0, 400, 4096), stride = one_in(t, 2) ? 4 : 1;
    const int64_t first = one_in(t, 4) ? UINT16_MAX - 3 * count : 0;
    const strided_bins column = {draw_bins(t, (first + 3 * count + 1) * stride), stride};
    uint16_t *rows = guarded_alloc(t, count, sizeof *rows),
             *temp = guarded_alloc(t, count + 8, sizeof *temp);
    for (int64_t i = 0; i < count; i++)
        rows[i] = (uint16_t)(first + 3 * i + draw_between(t, 0, 2));
    uint32_t goes_left[MAX_BINS];
    const int64_t eighths = draw_size(t, 0, 8, 4);
    for (int bin = 0; bin < MAX_BINS; bin++)
        goes_left[bin] = draw_between(t, 0, 7) < eighths;
    const compaction_table *compactions = list_compactions(t);
    int64_t left;
    RUN(t, left = t->kernels->boost->partition(rows, count, column, goes_left, compactions, temp));
    t->work[LOADS] = 3 * count;
    SAME_INTEGER(t, left);
    SAME_ITEMS(t, rows, count);
    for (int64_t i = 0; i < count; i++)
        EXPECT(t, goes_left[column.bins[rows[i] * stride]] == (i < left));
}

static void check_accumulate(check_run *t)
{
    const int64_t count = draw_size(t, 1, 2 * GATHER_ROWS + 40, 4 * GATHER_ROWS), rows = count + 9;
    accumulate_problem p = {.stride = TUPLE_FEATURES << draw_size(t, 0, 3, 3)};
    p.tuples = draw_size(t, 1, p.stride / TUPLE_FEATURES, p.stride / TUPLE_FEATURES);
    p.narrow_from = draw_size(t, 0, p.tuples, p.tuples);
    p.bins = draw_bins(t, rows * p.stride + BLOCK_FEATURES);
    p.count_bits = one_in(t, 3) ? 0 : 16;
    /* The small scale gives ties to round, and the large one gives whole numbers. */
    p.gradient_scale = one_in(t, 3) ? 0.5 : 0x1p48;
    p.hessian_scale = 0x1p20;
    const value_kind kind = draw_kind(t, TIED);
    gradient_pair *gpairs = (gradient_pair *)draw_floats(t, 2 * rows, kind);
    for (int64_t row = 0; p.count_bits && row < rows; row++)
        gpairs[row].hessian = fabsf(gpairs[row].hessian);
    /* One outlier may take nearly all of a sum's bits. */
    gpairs[rows - 1].gradient *= one_in(t, 2) ? 0x1p12F : 1;
    p.gpairs = gpairs;
    p.packed = guarded_alloc_zeroed(t, p.tuples, sizeof *p.packed);
    p.scratch = guarded_alloc(t, 1, sizeof *p.scratch);
    int32_t *positions = guarded_alloc_zeroed(t, count + 2 * POSITION_PADDING, sizeof *positions);
    for (int64_t i = 0; i < count; i++)
        positions[i] = (int32_t)(i + 9 * (i + 1) / count);
    RUN(t, t->kernels->boost->accumulate(&p, positions, count));
    t->work[LOADS] = 2 * count * p.tuples * TUPLE_FEATURES;
    t->work[STORES] = count * p.tuples * TUPLE_FEATURES;
    SAME_ITEMS(t, p.packed, p.tuples);
}

/* Of up to 61 bits each, so that two can be added. */
static void *draw_sums(check_run *t, int64_t count, size_t size)
{
    int64_t *sums = guarded_alloc(t, count, size);
    for (size_t i = 0; i < count * size / sizeof *sums; i++)
        sums[i] = (int64_t)draw_bits(t) / 4;
    return sums;
}

static void check_flush(check_run *t)
{
    const int64_t count = draw_size(t, 1, MAX_BINS, MAX_BINS / 4);
    const int count_bits = (int)draw_size(t, 8, 40, 16);
    const bool adds = one_in(t, 2);
    packed_bin(*packed)[MAX_BINS][TUPLE_FEATURES] =
        draw_sums(t, GROUP_FEATURES / TUPLE_FEATURES, sizeof *packed);
    histogram_bin *hist = draw_sums(t, count, sizeof *hist);
    RUN(t, t->kernels->boost->flush(packed, count_bits, adds, hist, count));
    t->work[BYTES_STORED] = count * (sizeof *hist + GROUP_FEATURES * sizeof(packed_bin));
    SAME_ITEMS(t, hist, count);
    SAME_ITEMS(t, packed, GROUP_FEATURES / TUPLE_FEATURES);
}

static void check_add(check_run *t)
{
    const int64_t count = draw_size(t, 1, 40, MAX_BINS / 4);
    const bool subtracts = one_in(t, 2);
    histogram_bin *hist = draw_sums(t, count, sizeof *hist);
    const histogram_bin *other = draw_sums(t, count, sizeof *other);
    RUN(t, t->kernels->boost->add(hist, other, count, subtracts));
    t->work[BYTES_LOADED] = 2 * count * sizeof *hist;
    t->work[BYTES_STORED] = count * sizeof *hist;
    SAME_ITEMS(t, hist, count);
}

/* ---- The search ---- */

/* Builds a feature group's histogram of random rows, and sets the total. Some features repeat the
 * one before them. */
static const histogram_bin *draw_group_histogram(check_run *t, int64_t bins, gain_params *params)
{
    histogram_bin *hist = guarded_alloc_zeroed(t, bins + 1, sizeof *hist);
    const int64_t rows = draw_size(t, 2, 300, 4096),
                  max_value = one_in(t, 3) ? 2 : (int64_t)1 << 50;
    const uint64_t repeating = t->timed ? 0 : draw_bits(t), missing = t->timed ? 0 : draw_bits(t);
    params->gradient_step = params->hessian_step = 1 / (double)max_value;
    for (int64_t row = 0; row < rows; row++) {
        const int64_t gradient = draw_between(t, -max_value, max_value);
        const int64_t hessian =
            draw_between(t, params->negative_hessians ? -max_value / 2 : 1, max_value);
        params->total.gradient += gradient;
        params->total.hessian += hessian;
        params->total.rows++;
        for (int64_t lane = 0, bin = 0; lane < GROUP_FEATURES; lane++) {
            if (lane == 0 || !(repeating >> lane & 1))
                bin = draw_between(t, 0, bins - 1 + (int64_t)(missing >> lane & 1));
            hist[bin].gradients[lane] += gradient;
            hist[bin].hessians[lane] += hessian;
            hist[bin].rows[lane]++;
        }
    }
    return hist;
}

static void check_find_splits(check_run *t)
{
    gain_params params = {.lower_bound = -INFINITY, .upper_bound = INFINITY, .min_hessian = 1};
    group_scan s = {.params = &params, .bins = draw_size(t, 1, MAX_BINS - 1, MAX_BINS - 1)};
    params.negative_hessians = one_in(t, 6);
    params.lowest_of_equal_bins = one_in(t, 2);
    s.hist = draw_group_histogram(t, s.bins, &params);
    params.l2 = one_in(t, 2) ? draw_unit(t) : 0;
    params.min_rows = draw_size(t, 1, 7, 20);
    if (one_in(t, 5)) {
        params.lower_bound = -0.25;
        params.upper_bound = 0.125;
    }
    const double gradient = (double)params.total.gradient * params.gradient_step;
    const double hessian = (double)params.total.hessian * params.hessian_step;
    const double value = -gradient / (hessian + params.l2 + HESSIAN_GUARD);
    params.loss = gradient * fmin(fmax(value, params.lower_bound), params.upper_bound);
    for (int lane = 0; lane < GROUP_FEATURES; lane++) {
        s.sampled[lane] = !one_in(t, 5);
        s.monotonic[lane] = one_in(t, 4) ? draw_between(t, -1, 1) : 0;
    }
    s.min_gain = one_in(t, 3) ? 4 * draw_unit(t) : 0;
    group_splits *found = guarded_alloc(t, 1, sizeof *found);
    RUN(t, t->kernels->boost->find_splits(&s, found));
    t->work[DOUBLE_STEPS] = 13 * s.bins * GROUP_FEATURES;
    t->work[BYTES_LOADED] = s.bins * sizeof *s.hist;

    /* Which of the worse splits are skipped depends on the vector length. */
    int best = 0;
    for (int lane = 1; lane < GROUP_FEATURES; lane++)
        best = found->gain[lane] > found->gain[best] ? lane : best;
    const bool reaches = found->gain[best] > 0 && found->gain[best] >= s.min_gain;
    SAME_INTEGER(t, reaches ? best : -1);
    SAME_DOUBLE(t, reaches ? found->gain[best] : 0);
    SAME_INTEGER(t, reaches ? found->bin[best] : 0);
    SAME_INTEGER(t, reaches ? found->missing_left[best] : 0);
}

static const table_entry entries[] = {
    KERNEL(hist_gbdt_kernels, bin_values),
    KERNEL(hist_gbdt_kernels, differentiate),
    KERNEL(hist_gbdt_kernels, measure_losses),
    KERNEL(hist_gbdt_kernels, update_range),
    KERNEL(hist_gbdt_kernels, sum_magnitudes),
    KERNEL(hist_gbdt_kernels, partition),
    KERNEL(hist_gbdt_kernels, accumulate),
    KERNEL(hist_gbdt_kernels, flush),
    KERNEL(hist_gbdt_kernels, add),
    KERNEL(hist_gbdt_kernels, find_splits),
};
const checklist boost_checks = CHECKLIST(hist_gbdt_kernels, entries);
