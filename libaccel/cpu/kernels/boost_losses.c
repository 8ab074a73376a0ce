/* Losses and their derivatives. The order of operations is scikit-learn's, so that gradients and
 * hessians round to the same float32 values. opencl/kernels/boost_objective.cl keeps it too. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/wide.h"

typedef struct {
    doubles gradient, hessian;
} derivatives;

INLINE doubles weights_at(const loss_block *b, int64_t row)
{
    return b->weights ? load_doubles(b->weights + row) : splat_double(1);
}

INLINE void store_gpairs(gradient_pair *to, derivatives d, doubles weights)
{
    const half_floats gradients = __builtin_convertvector(d.gradient * weights, half_floats);
    const half_floats hessians = __builtin_convertvector(d.hessian * weights, half_floats);
    store_floats((float *)to, interleave(gradients, hessians));
}

/* For such scores, the formula in exp(-score) loses precision and may overflow. */
INLINE longs is_very_negative(doubles score)
{
    return score <= -37;
}

INLINE bool has_exponential(accel_loss loss)
{
    return loss == ACCEL_LOSS_POISSON || loss == ACCEL_LOSS_GAMMA || loss == ACCEL_LOSS_LOG;
}

INLINE doubles exponent_for(accel_loss loss, doubles score)
{
    return loss == ACCEL_LOSS_POISSON ? score
           : loss == ACCEL_LOSS_GAMMA ? -score
                                      : choose_doubles(is_very_negative(score), score, -score);
}

/* `power` is the exponential of exponent_for(), for a loss that has one. */
INLINE derivatives derivatives_of(accel_loss loss, double quantile, doubles y, doubles score,
                                  doubles power)
{
    const doubles one = splat_double(1);
    switch (loss) {
    case ACCEL_LOSS_SQUARED:
        return (derivatives){score - y, one};
    case ACCEL_LOSS_ABSOLUTE:
        return (derivatives){choose_doubles(score > y, one, -one), one};
    case ACCEL_LOSS_QUANTILE:
        return (derivatives){choose_doubles(y >= score, splat_double(-quantile), one - quantile),
                             one};
    case ACCEL_LOSS_POISSON:
        return (derivatives){power - y, power};
    case ACCEL_LOSS_GAMMA:
        return (derivatives){1 - y * power, y * power};
    default: {
        const doubles all = 1 + power;
        return (derivatives){
            choose_doubles(is_very_negative(score), power - y, (1 - y - y * power) / all),
            power / (all * all)};
    }
    }
}

INLINE doubles softplus(doubles x)
{
    const doubles small = exponential(-absolute_doubles(x)), rounded = 1 + small;
    return larger_doubles(splat_double(0), x) + (logarithm(rounded) + (small - (rounded - 1)));
}

INLINE doubles loss_of(accel_loss loss, double quantile, doubles y, doubles score)
{
    const doubles excess = score - y;
    switch (loss) {
    case ACCEL_LOSS_SQUARED:
        return 0.5 * excess * excess;
    case ACCEL_LOSS_ABSOLUTE:
        return absolute_doubles(excess);
    case ACCEL_LOSS_QUANTILE:
        return choose_doubles(y >= score, -quantile * excess, (1 - quantile) * excess);
    case ACCEL_LOSS_POISSON:
        return exponential(score) - y * score;
    case ACCEL_LOSS_GAMMA:
        return score + y * exponential(-score);
    default:
        return softplus(score) - y * score;
    }
}

/* Leaves exp(score - top) for each class in the scratch, and returns their sum. */
INLINE doubles exponentiate_classes(const loss_block *b, int64_t row, doubles *top)
{
    *top = load_doubles(b->scores + row);
    for (int64_t s = 1; s < b->scores_per_row; s++)
        *top = larger_doubles(load_doubles(b->scores + s * b->stride + row), *top);
    doubles sum = {0};
    for (int64_t s = 0; s < b->scores_per_row; s++) {
        const doubles odds = exponential(load_doubles(b->scores + s * b->stride + row) - *top);
        store_doubles(b->scratch + s * DOUBLES, odds);
        sum += odds;
    }
    return sum;
}

static void differentiate_classes(const loss_block *b, gradient_pair *gpairs)
{
    for (int64_t row = 0; row < b->count; row += DOUBLES) {
        doubles top;
        const doubles sum = exponentiate_classes(b, row, &top);
        const doubles y = load_doubles(b->y + row), weights = weights_at(b, row);
        for (int64_t s = 0; s < b->scores_per_row; s++) {
            const doubles probability = load_doubles(b->scratch + s * DOUBLES) / sum;
            const derivatives d = {choose_doubles(y == (double)s, probability - 1, probability),
                                   probability * (1 - probability)};
            store_gpairs(gpairs + s * b->stride + row, d, weights);
        }
    }
}

void PER_ISA(differentiate)(const loss_block *block, gradient_pair *gpairs)
{
    const loss_block b = *block;
    if (b.scores_per_row > 1) {
        differentiate_classes(&b, gpairs);
        return;
    }
    enum {
        TOGETHER = DOUBLES < 8 ? MAX_EXPONENTIALS : POSITION_PADDING / DOUBLES
    };
    for (int64_t first = 0; first < b.count; first += TOGETHER * DOUBLES) {
        doubles powers[TOGETHER] = {0};
        if (has_exponential(b.loss)) {
            UNROLL
            for (int v = 0; v < TOGETHER; v++)
                powers[v] = exponent_for(b.loss, load_doubles(b.scores + first + v * DOUBLES));
            exponentiate(powers, TOGETHER);
        }
        for (int64_t v = 0, row = first; v < TOGETHER; v++, row += DOUBLES) {
            const derivatives d = derivatives_of(b.loss, b.quantile, load_doubles(b.y + row),
                                                 load_doubles(b.scores + row), powers[v]);
            store_gpairs(gpairs + row, d, weights_at(&b, row));
        }
    }
}

INLINE doubles class_loss(const loss_block *b, int64_t row)
{
    doubles top, own;
    const doubles sum = exponentiate_classes(b, row, &top);
    for (int lane = 0; lane < DOUBLES; lane++)
        own[lane] = b->scores[(int64_t)b->y[row + lane] * b->stride + row + lane];
    return logarithm(sum) + top - own;
}

void PER_ISA(measure_losses)(const loss_block *block, double *losses)
{
    const loss_block b = *block;
    for (int64_t row = 0; row < b.count; row += DOUBLES) {
        const doubles loss = b.scores_per_row > 1
                                 ? class_loss(&b, row)
                                 : loss_of(b.loss, b.quantile, load_doubles(b.y + row),
                                           load_doubles(b.scores + row));
        store_doubles(losses + row, loss * weights_at(&b, row));
    }
}

/* These two are plain loops, which compilers vectorise. */

void PER_ISA(update_gradient_range)(const gradient_pair *gpairs, int64_t count,
                                    gradient_range *range)
{
    gradient_range r = *range;
    for (int64_t row = 0; row < count; row++) {
        int32_t gradient, hessian;
        memcpy(&gradient, &gpairs[row].gradient, sizeof gradient);
        memcpy(&hessian, &gpairs[row].hessian, sizeof hessian);
        r.min_hessian = hessian < r.min_hessian ? hessian : r.min_hessian;
        gradient &= INT32_MAX;
        hessian &= INT32_MAX;
        r.max_abs_gradient = gradient > r.max_abs_gradient ? gradient : r.max_abs_gradient;
        r.max_abs_hessian = hessian > r.max_abs_hessian ? hessian : r.max_abs_hessian;
    }
    *range = r;
}

void PER_ISA(sum_gradient_magnitudes)(const gradient_pair *gpairs, int64_t count,
                                      const float scales[2], int64_t sums[2])
{
    for (int64_t first = 0; first < count; first += 1024) {
        int32_t gradients = 0, hessians = 0;
        for (int64_t row = first; row < min(first + 1024, count); row++) {
            gradients += (int32_t)(fabsf(gpairs[row].gradient) * scales[0]);
            hessians += (int32_t)(fabsf(gpairs[row].hessian) * scales[1]);
        }
        sums[0] += gradients;
        sums[1] += hessians;
    }
}
