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

static int coarse_exponent(int32_t magnitude_bits)
{
    return (int)max(exponent_above(magnitude_bits) - ESTIMATE_BITS, MIN_STEP_EXPONENT);
}

/* Sums this shard's gradients and hessians in magnitude, in steps that suit the range. */
static accel_status estimate_totals(job *j, const gradient_pair *gpairs, int64_t rows,
                                    const gradient_range *range, int64_t sums[2])
{
    magnitude_sums w = {j->kernels->boost,
                        gpairs,
                        {ldexpf(1, -coarse_exponent(range->max_abs_gradient)),
                         ldexpf(1, -coarse_exponent(range->max_abs_hessian))},
                        {0}};
    TRY(job_parallel(j, rows, 32768, sum_magnitudes, &w));
    sums[0] = w.sums[0];
    sums[1] = w.sums[1];
    return ACCEL_OK;
}

/* Whether totals that were estimated for a guessed range hold for this one. */
static bool is_right_guess(gradient_range guess, const gradient_range *range)
{
    return gradient_range_is_finite(range) && gradient_prescale(range) == 1 &&
           gradient_prescale(&guess) == 1 &&
           exponent_above(guess.max_abs_gradient) == exponent_above(range->max_abs_gradient) &&
           exponent_above(guess.max_abs_hessian) == exponent_above(range->max_abs_hessian);
}

accel_status gradients_summarize(job *j, const gradient_pair *gpairs, int64_t rows,
                                 const gradient_range *own, gradient_summary *summary)
{
    const gradient_range guess = summary->range;
    *summary = (gradient_summary){.range = *own};
    if (!j->shards)
        return ACCEL_OK;
    gradient_range widened = guess;
    gradient_range_widen(&widened, own);
    if (is_right_guess(guess, &widened))
        TRY(estimate_totals(j, gpairs, rows, &guess, summary->sums));
    arena memory = {0};
    gradient_summary *all = arena_alloc(&memory, shards_count(j), sizeof *all);
    TRY(job_check_memory(j, &memory));
    const accel_status status = shards_gather(j, summary, sizeof *summary, all);
    summary->sums[0] = summary->sums[1] = 0;
    for (int i = 0; status == ACCEL_OK && i < shards_count(j); i++) {
        gradient_range_widen(&summary->range, &all[i].range);
        summary->sums[0] += all[i].sums[0];
        summary->sums[1] += all[i].sums[1];
    }
    summary->has_sums = is_right_guess(guess, &summary->range);
    arena_release(&memory);
    return status;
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
                              gradient_summary summary, gradient_quantizer *quantizer)
{
    const gradient_range *range = &summary.range;
    const int coarse[2] = {coarse_exponent(range->max_abs_gradient),
                           coarse_exponent(range->max_abs_hessian)};
    int64_t *sums = summary.sums;
    if (!summary.has_sums) {
        TRY(estimate_totals(j, gpairs, rows, range, sums));
        TRY(shards_sum_integers(j, sums, 2));
    }
    int finest[2];
    for (int i = 0; i < 2; i++) {
        const int bits = 64 - __builtin_clzll((uint64_t)(sums[i] + all_rows));
        finest[i] = (int)max(coarse[i] + bits - 62, MIN_STEP_EXPONENT);
    }

    const bool negative = range->min_hessian < 0;
    const double mean = ldexp((double)(sums[1] + all_rows) / (double)all_rows, coarse[1]);
    const int exponent = negative ? finest[1] : hessian_step_exponent(range, mean, finest[1]);
    *quantizer = (gradient_quantizer){
        ldexp(1, -finest[0]), ldexp(1, -exponent),
        negative ? 64 : (int)max(exponent_above(range->max_abs_hessian) - exponent, 0)};
    return ACCEL_OK;
}
