#include "libaccel/algorithms/hist_gbdt/quantizer.h"

#include "libaccel/core/shards.h"
#include "libaccel/core/sortable_bits.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>

enum {
    /* The precision at which magnitudes are summed to estimate their total. */
    ESTIMATE_BITS = 20,
    /* A step is the real value of a quantized 1. This limit keeps scales within float32, and makes
     * denormal numbers, which devices may flush, quantize to zero. */
    MIN_STEP_EXPONENT = -120,
    /* A step this fine gives 26 bits to the lowest hessian sum that a leaf may have. */
    LEAF_HESSIAN_EXPONENT = -36,
    MEAN_HESSIAN_BITS = 32
};

void gradient_range_widen(gradient_range *range, const gradient_range *other)
{
    range->max_abs_gradient = (int32_t)max(range->max_abs_gradient, other->max_abs_gradient);
    range->max_abs_hessian = (int32_t)max(range->max_abs_hessian, other->max_abs_hessian);
    range->min_hessian = (int32_t)min(range->min_hessian, other->min_hessian);
}

accel_status gradient_ranges_allreduce(job *j, gradient_range *ranges, int64_t count)
{
    if (!j->shards)
        return ACCEL_OK;
    arena memory = {0};
    gradient_range *all = arena_alloc(&memory, shards_count(j) * count, sizeof *all);
    TRY(job_check_memory(j, &memory));
    const accel_status status = shards_gather(j, ranges, count * sizeof *ranges, all);
    for (int64_t i = 0; status == ACCEL_OK && i < shards_count(j) * count; i++)
        gradient_range_widen(&ranges[i % count], &all[i]);
    arena_release(&memory);
    return status;
}

/* Returns e such that the float32 magnitude with these bits is under 2^e. */
static int exponent_above(int32_t bits)
{
    return (bits >> 23) - 126;
}

double gradient_prescale(const gradient_range *range)
{
    return range->max_abs_gradient > 0 && range->max_abs_gradient < float_bits(0x1p-60F) ? 0x1p90
                                                                                         : 1;
}

void prescale_gradients(const gradient_pair *gpairs, int64_t rows, gradient_pair *scaled,
                        gradient_range *range)
{
    const double factor = gradient_prescale(range);
    for (int64_t row = 0; row < rows; row++)
        scaled[row] = (gradient_pair){(float)(gpairs[row].gradient * factor), gpairs[row].hessian};
    float largest;
    memcpy(&largest, &range->max_abs_gradient, sizeof largest);
    range->max_abs_gradient = float_bits((float)(largest * factor));
}

typedef struct {
    const hist_gbdt_kernels *kernels;
    const gradient_pair *gpairs;
    float scales[2];
    _Atomic int64_t sums[2];
} magnitude_sums;

static void sum_magnitudes(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    magnitude_sums *w = work;
    int64_t sums[2] = {0};
    w->kernels->sum_magnitudes(w->gpairs + begin, end - begin, w->scales, sums);
    w->sums[0] += sums[0];
    w->sums[1] += sums[1];
}

/* Returns the exponent of the hessians' step. If they can share a word with the row count, they get
 * only the bits that they need. If not, most are tiny (as with rare classes), and they get the
 * finest step. */
static int hessian_step_exponent(const gradient_range *range, double mean, int finest)
{
    const int lossless = exponent_above(range->min_hessian) - FLT_MANT_DIG;
    const int64_t enough =
        max(lossless, min(LEAF_HESSIAN_EXPONENT, ilogb(mean) - MEAN_HESSIAN_BITS));
    const bool shares = exponent_above(range->max_abs_hessian) - enough <= SHARED_HESSIAN_BITS;
    return shares ? (int)max(enough, finest) : finest;
}

/* The step follows from the sum of the magnitudes, not from the largest, so an outlier costs the
 * other rows no bits that a float64 sum would keep. */
accel_status quantizer_choose(job *j, const gradient_pair *gpairs, int64_t rows, int64_t all_rows,
                              const gradient_range *range, gradient_quantizer *quantizer)
{
    const int tops[2] = {exponent_above(range->max_abs_gradient),
                         exponent_above(range->max_abs_hessian)};
    int coarse[2], finest[2];
    magnitude_sums w = {j->kernels->boost, gpairs, .sums = {0}};
    for (int i = 0; i < 2; i++) {
        coarse[i] = (int)max(tops[i] - ESTIMATE_BITS, MIN_STEP_EXPONENT);
        w.scales[i] = ldexpf(1, -coarse[i]);
    }
    TRY(job_parallel(j, rows, 32768, sum_magnitudes, &w));
    int64_t sums[2] = {w.sums[0], w.sums[1]};
    TRY(shards_sum_integers(j, sums, 2));
    for (int i = 0; i < 2; i++) {
        const int bits = 64 - __builtin_clzll((uint64_t)(sums[i] + all_rows));
        finest[i] = (int)max(coarse[i] + bits - 62, MIN_STEP_EXPONENT);
    }

    const bool negative = range->min_hessian < 0;
    const double mean = ldexp((double)(sums[1] + all_rows) / (double)all_rows, coarse[1]);
    const int exponent = negative ? finest[1] : hessian_step_exponent(range, mean, finest[1]);
    *quantizer = (gradient_quantizer){ldexp(1, -finest[0]), ldexp(1, -exponent),
                                      negative ? 64 : (int)max(tops[1] - exponent, 0)};
    return ACCEL_OK;
}
