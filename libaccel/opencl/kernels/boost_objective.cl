/* Boosting's gradients and losses. Each float64 operation is the one of cpu/kernels/boost_losses.c
 * and wide.h, in the same order. The constants match accel_loss and ops/boosting_round.h. */
#define LOSS_SQUARED 0
#define LOSS_ABSOLUTE 1
#define LOSS_QUANTILE 2
#define LOSS_POISSON 3
#define LOSS_GAMMA 4
/* A loss_sum: the digits, then counts of +infinity, -infinity and NaN. */
#define LOSS_SUM_LONGS (EXACT_DIGITS + 3)

#define BOOST_ROUNDER 0x4338000000000000UL      /* 1.5 x 2^52 */
#define BOOST_LOG_TWO_HIGH 0x3FE62E42FEE00000UL /* ln 2, in two parts */
#define BOOST_LOG_TWO_LOW 0x3DEA39EF35793C76UL
#define BOOST_LOG2_E 0x3FF71547652B82FEUL
#define BOOST_SQRT_HALF 0x3FE6A09E667F3BCDUL

/* 1 / 13!, 1 / 12!, ... 1 / 2! */
__constant f64 boost_exp_series[12] = {
    0x3DE6124613A86D09UL, 0x3E21EED8EFF8D898UL, 0x3E5AE64567F544E4UL, 0x3E927E4FB7789F5CUL,
    0x3EC71DE3A556C734UL, 0x3EFA01A01A01A01AUL, 0x3F2A01A01A01A01AUL, 0x3F56C16C16C16C17UL,
    0x3F81111111111111UL, 0x3FA5555555555555UL, 0x3FC5555555555555UL, 0x3FE0000000000000UL};
/* 2 / 21, 2 / 19, ... 2 / 3 */
__constant f64 boost_log_series[10] = {
    0x3FB8618618618618UL, 0x3FBAF286BCA1AF28UL, 0x3FBE1E1E1E1E1E1EUL, 0x3FC1111111111111UL,
    0x3FC3B13B13B13B14UL, 0x3FC745D1745D1746UL, 0x3FCC71C71C71C71CUL, 0x3FD2492492492492UL,
    0x3FD999999999999AUL, 0x3FE5555555555555UL};

/* Returns 2^exponent, which must be a normal float64. */
f64 boost_power_of_two(int exponent)
{
    return (ulong)(exponent + 1023) << 52;
}

f64 boost_exp(f64 x)
{
    if (f64_is_nan(x))
        return x;
    x = f64_less(x, F64(-750.0f)) ? F64(-750.0f) : f64_less(F64(710.0f), x) ? F64(710.0f) : x;
    const f64 shifted = f64_add(f64_mul(x, BOOST_LOG2_E), BOOST_ROUNDER);
    const f64 twos = f64_sub(shifted, BOOST_ROUNDER);
    const f64 rest =
        f64_sub(f64_sub(x, f64_mul(twos, BOOST_LOG_TWO_HIGH)), f64_mul(twos, BOOST_LOG_TWO_LOW));
    f64 series = boost_exp_series[0];
    for (int term = 1; term < 12; term++)
        series = f64_add(f64_mul(series, rest), boost_exp_series[term]);
    const f64 mantissa = f64_add(F64_ONE, f64_add(rest, f64_mul(f64_mul(rest, rest), series)));
    /* The first product is exact, so any two halves of the exponent give the host's result. */
    const int exponent = (long)(shifted - BOOST_ROUNDER);
    return f64_mul(f64_mul(mantissa, boost_power_of_two(exponent / 2)),
                   boost_power_of_two(exponent - exponent / 2));
}

/* For NaN, and finite numbers that are at least 1. */
f64 boost_log(f64 x)
{
    if (f64_is_nan(x))
        return x;
    const ulong exponent = (x - BOOST_SQRT_HALF) >> 52;
    const f64 mantissa = x - (exponent << 52), twos = f64_from_long(exponent);
    const f64 ratio = f64_div(f64_sub(mantissa, F64_ONE), f64_add(mantissa, F64_ONE));
    const f64 square = f64_mul(ratio, ratio);
    f64 series = F64_ZERO;
    for (int term = 0; term < 10; term++)
        series = f64_mul(f64_add(series, boost_log_series[term]), square);
    const f64 small = f64_add(f64_mul(ratio, series), f64_mul(twos, BOOST_LOG_TWO_LOW));
    return f64_add(f64_mul(twos, BOOST_LOG_TWO_HIGH), f64_add(f64_add(ratio, ratio), small));
}

/* Returns the sum of exp(score - top) over a row's classes, and sets `top` to the highest score. */
f64 sum_class_odds(__global const f64 *scores, int classes, size_t stride, f64 *top)
{
    *top = scores[0];
    for (int s = 1; s < classes; s++)
        *top = f64_less(*top, scores[s * stride]) ? scores[s * stride] : *top;
    f64 sum = F64_ZERO;
    for (int s = 0; s < classes; s++)
        sum = f64_add(sum, boost_exp(f64_sub(scores[s * stride], *top)));
    return sum;
}

/* Returns the bits of the float32 pair, so that no subnormal number is flushed. */
uint2 weighted_gradient_pair(f64 gradient, f64 hessian, f64 weight)
{
    return (uint2)(as_uint(f64_to_float(f64_mul(gradient, weight))),
                   as_uint(f64_to_float(f64_mul(hessian, weight))));
}

/* Returns the gradient, and sets the hessian unless it is 1. */
f64 loss_derivatives(int loss, f64 quantile, f64 y, f64 score, f64 *hessian)
{
    if (loss == LOSS_SQUARED)
        return f64_sub(score, y);
    if (loss == LOSS_ABSOLUTE)
        return f64_less(y, score) ? F64_ONE : f64_neg(F64_ONE);
    if (loss == LOSS_QUANTILE)
        return f64_less_equal(score, y) ? f64_neg(quantile) : f64_sub(F64_ONE, quantile);
    const bool is_direct =
        loss == LOSS_POISSON || (loss != LOSS_GAMMA && f64_less_equal(score, F64(-37.0f)));
    const f64 power = boost_exp(is_direct ? score : f64_neg(score)), scaled = f64_mul(y, power);
    if (loss == LOSS_GAMMA) {
        *hessian = scaled;
        return f64_sub(F64_ONE, scaled);
    }
    const f64 all = f64_add(F64_ONE, power);
    *hessian = loss == LOSS_POISSON ? power : f64_div(power, f64_mul(all, all));
    return is_direct ? f64_sub(power, y) : f64_div(f64_sub(f64_sub(F64_ONE, y), scaled), all);
}

/* Score s of a row is at [s x stride + row]. */
#define EXAMPLE_PARAMETERS                                                         \
    int loss, f64 quantile, int classes, long stride, __global const f64 *targets, \
        int has_weights, __global const f64 *weights, __global const f64 *scores

/* Writes `training` gradient pairs for each score. */
KERNEL void compute_gradient_pairs(EXAMPLE_PARAMETERS, int training, __global uint2 *gpairs,
                                   int begin, int end)
{
    const size_t row = begin + get_global_id(0);
    if (row >= end)
        return;
    const f64 y = targets[row], weight = has_weights ? weights[row] : F64_ONE;
    if (classes == 1) {
        f64 hessian = F64_ONE;
        const f64 gradient = loss_derivatives(loss, quantile, y, scores[row], &hessian);
        gpairs[row] = weighted_gradient_pair(gradient, hessian, weight);
        return;
    }
    f64 top;
    const f64 sum = sum_class_odds(scores + row, classes, stride, &top);
    const int own_class = f64_to_long(y);
    for (int s = 0; s < classes; s++) {
        const f64 probability = f64_div(boost_exp(f64_sub(scores[s * stride + row], top)), sum);
        gpairs[(size_t)s * training + row] =
            weighted_gradient_pair(s == own_class ? f64_sub(probability, F64_ONE) : probability,
                                   f64_mul(probability, f64_sub(F64_ONE, probability)), weight);
    }
}

f64 loss_of_row(int loss, f64 quantile, int classes, size_t stride, f64 y,
                __global const f64 *scores)
{
    if (classes > 1) {
        f64 top;
        const f64 sum = sum_class_odds(scores, classes, stride, &top);
        return f64_sub(f64_add(boost_log(sum), top), scores[f64_to_long(y) * stride]);
    }
    const f64 score = *scores, excess = f64_sub(score, y);
    if (loss == LOSS_SQUARED)
        return f64_mul(f64_mul(F64(0.5f), excess), excess);
    if (loss == LOSS_ABSOLUTE)
        return f64_abs(excess);
    if (loss == LOSS_QUANTILE)
        return f64_mul(f64_less_equal(score, y) ? f64_neg(quantile) : f64_sub(F64_ONE, quantile),
                       excess);
    const f64 power = boost_exp(loss == LOSS_POISSON ? score
                                : loss == LOSS_GAMMA ? f64_neg(score)
                                                     : f64_neg(f64_abs(score)));
    if (loss == LOSS_GAMMA)
        return f64_add(score, f64_mul(y, power));
    if (loss == LOSS_POISSON)
        return f64_sub(power, f64_mul(y, score));
    const f64 rounded = f64_add(F64_ONE, power);
    const f64 tail = f64_add(boost_log(rounded), f64_sub(power, f64_sub(rounded, F64_ONE)));
    const f64 softplus = f64_add(f64_less(score, F64_ZERO) ? F64_ZERO : score, tail);
    return f64_sub(softplus, f64_mul(y, score));
}

/* Values that are not finite are only counted. */
void add_to_loss_sum(__local long *sum, f64 value)
{
    if (f64_abs(value) < F64_INFINITY)
        exact_add(sum, value);
    else
        add_long_local((__local uint *)(sum + EXACT_DIGITS + (f64_is_nan(value) ? 2 : value >> 63)),
                       1);
}

/* Adds the rows' weighted losses to loss_sum number `kind`. */
KERNEL void sum_losses(EXAMPLE_PARAMETERS, int kind, __global long *sums, int begin, int end)
{
    __local long sum[LOSS_SUM_LONGS];
    clear_sums(sum, LOSS_SUM_LONGS);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (size_t row = begin + get_global_id(0); row < end; row += get_global_size(0)) {
        const f64 value = loss_of_row(loss, quantile, classes, stride, targets[row], scores + row);
        add_to_loss_sum(sum, has_weights ? f64_mul(value, weights[row]) : value);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    flush_sums(sum, LOSS_SUM_LONGS, sums + kind * LOSS_SUM_LONGS);
}
