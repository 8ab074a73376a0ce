#include "libaccel/algorithms/hist_gbdt/units.h"

#include "libaccel/core/shards.h"
#include "libaccel/core/sortable_bits.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>

enum {
    WEIGHED_BITS = 20,
    /* Keeps scales within float32, and its denormal numbers, which devices may flush, at zero. */
    MIN_UNIT = -120,
    /* A unit this fine gives 26 bits to the least hessian that a leaf may have. */
    LEAF_HESSIAN_UNIT = -36,
    MEAN_HESSIAN_BITS = 32
};

void slope_range_widen(slope_range *range, const slope_range *other)
{
    range->largest_gradient = (int32_t)max(range->largest_gradient, other->largest_gradient);
    range->largest_hessian = (int32_t)max(range->largest_hessian, other->largest_hessian);
    range->min_hessian = (int32_t)min(range->min_hessian, other->min_hessian);
}

accel_status slope_ranges_total(job *j, slope_range *ranges, int64_t count)
{
    if (!j->shards)
        return ACCEL_OK;
    arena memory = {0};
    slope_range *all = arena_alloc(&memory, shards_count(j) * count, sizeof *all);
    TRY(job_check_memory(j, &memory));
    const accel_status status = shards_gather(j, ranges, count * sizeof *ranges, all);
    for (int64_t i = 0; status == ACCEL_OK && i < shards_count(j) * count; i++)
        slope_range_widen(&ranges[i % count], &all[i]);
    arena_release(&memory);
    return status;
}

/* A float32 magnitude is under 2 to this power. */
static int exponent_above(int32_t bits)
{
    return (bits >> 23) - 126;
}

double gradient_prescale(const slope_range *range)
{
    return range->largest_gradient > 0 && range->largest_gradient < float_bits(0x1p-60F) ? 0x1p90
                                                                                         : 1;
}

void prescale_gradients(const slope *slopes, int64_t rows, slope *scaled, slope_range *range)
{
    const double factor = gradient_prescale(range);
    for (int64_t row = 0; row < rows; row++)
        scaled[row] = (slope){(float)(slopes[row].gradient * factor), slopes[row].hessian};
    float largest;
    memcpy(&largest, &range->largest_gradient, sizeof largest);
    range->largest_gradient = float_bits((float)(largest * factor));
}

typedef struct {
    const hist_gbdt_kernels *kernels;
    const slope *slopes;
    float scales[2];
    _Atomic int64_t sums[2];
} weighing;

static void weigh_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    weighing *w = work;
    int64_t sums[2] = {0};
    w->kernels->weigh(w->slopes + begin, end - begin, w->scales, sums);
    w->sums[0] += sums[0];
    w->sums[1] += sums[1];
}

/* Hessians share a word with a count if they can, so they take no more bits than they need. Those
 * that need too many are mostly tiny, as with rare classes, and then get all that there are. */
static int hessian_unit(const slope_range *range, double mean, int finest)
{
    const int lossless = exponent_above(range->min_hessian) - FLT_MANT_DIG;
    const int64_t enough = max(lossless, min(LEAF_HESSIAN_UNIT, ilogb(mean) - MEAN_HESSIAN_BITS));
    const bool shares = exponent_above(range->largest_hessian) - enough <= SHARED_HESSIAN_BITS;
    return shares ? (int)max(enough, finest) : finest;
}

/* The unit comes from the sum of the magnitudes, not from the largest, so an outlier costs the
 * other rows no bits that float64 would keep. */
accel_status units_choose(job *j, const slope *slopes, int64_t rows, int64_t all_rows,
                          const slope_range *range, slope_units *units)
{
    const int tops[2] = {exponent_above(range->largest_gradient),
                         exponent_above(range->largest_hessian)};
    int coarse[2], finest[2];
    weighing w = {j->kernels->boost, slopes, .sums = {0}};
    for (int i = 0; i < 2; i++) {
        coarse[i] = (int)max(tops[i] - WEIGHED_BITS, MIN_UNIT);
        w.scales[i] = ldexpf(1, -coarse[i]);
    }
    TRY(job_parallel(j, rows, 32768, weigh_rows, &w));
    int64_t sums[2] = {w.sums[0], w.sums[1]};
    TRY(shards_sum_integers(j, sums, 2));
    for (int i = 0; i < 2; i++) {
        const int bits = 64 - __builtin_clzll((uint64_t)(sums[i] + all_rows));
        finest[i] = (int)max(coarse[i] + bits - 62, MIN_UNIT);
    }

    const bool negative = range->min_hessian < 0;
    const double mean = ldexp((double)(sums[1] + all_rows) / (double)all_rows, coarse[1]);
    const int unit = negative ? finest[1] : hessian_unit(range, mean, finest[1]);
    *units = (slope_units){ldexp(1, -finest[0]), ldexp(1, -unit),
                           negative ? 64 : (int)max(tops[1] - unit, 0)};
    return ACCEL_OK;
}
