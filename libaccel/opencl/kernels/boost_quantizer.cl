/* Chooses a tree's fixed-point scales, as algorithms/hist_gbdt/quantizer.c does. That file explains
 * the rules and the constants. */
#define ESTIMATE_BITS 20
#define MIN_STEP_EXPONENT (-120)
#define LEAF_HESSIAN_EXPONENT (-36)
#define MEAN_HESSIAN_BITS 32
#define SHARED_HESSIAN_BITS 41
#define PRESCALE_EXPONENT 90

/* Starts as zeros. Extremes are the bits of float32 numbers. */
typedef struct {
    uint max_abs_gradient, max_abs_hessian;
    uint reversed_min_hessian; /* INT_MAX less the lowest, so that it is a maximum too */
    uint padding;
    ulong sums[2]; /* of the gradients' and the hessians' magnitudes, in coarse steps */
} gradient_summary;

/* A work-group takes one of `parts` interleaved parts of one score's gradient pairs. */
#define SUMMARY_PARAMETERS \
    __global uint2 *gpairs, int training, int parts, __global gradient_summary *summaries

KERNEL void find_gradient_range(SUMMARY_PARAMETERS)
{
    __local uint4 maxima[GROUP_SIZE];
    const uint score = get_group_id(0) / parts, step = parts * GROUP_SIZE;
    uint4 own = 0;
    for (uint row = get_global_id(0) % step; row < training; row += step) {
        const uint2 pair = gpairs[(size_t)score * training + row];
        own = max(own, (uint4)(pair.x & INT_MAX, pair.y & INT_MAX, INT_MAX - pair.y, 0));
    }
    maxima[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) != 0)
        return;
    for (int item = 1; item < GROUP_SIZE; item++)
        own = max(own, maxima[item]);
    atomic_max(&summaries[score].max_abs_gradient, own.x);
    atomic_max(&summaries[score].max_abs_hessian, own.y);
    atomic_max(&summaries[score].reversed_min_hessian, own.z);
}

bool gradients_are_finite(__global const gradient_summary *s)
{
    return max(s->max_abs_gradient, s->max_abs_hessian) < 0x7F800000;
}

bool gradients_are_tiny(__global const gradient_summary *s)
{
    return s->max_abs_gradient > 0 && s->max_abs_gradient < as_uint(0x1p-60f);
}

uint prescale_gradient(uint bits)
{
    return as_uint(f64_to_float(
        f64_mul(f64_from_float(as_float(bits)), boost_power_of_two(PRESCALE_EXPONENT))));
}

int float_exponent_above(uint bits)
{
    return (int)(bits >> 23) - 126;
}

/* Returns the exponents of the coarse steps, after any prescaling. */
int2 coarse_exponents(__global const gradient_summary *s)
{
    const uint gradient =
        gradients_are_tiny(s) ? prescale_gradient(s->max_abs_gradient) : s->max_abs_gradient;
    const int2 above =
        (int2)(float_exponent_above(gradient), float_exponent_above(s->max_abs_hessian));
    return max(above - ESTIMATE_BITS, (int2)(MIN_STEP_EXPONENT));
}

float2 scales_for_steps(int2 exponents)
{
    return as_float2((127 - exponents) << 23);
}

/* Also prescales tiny gradients, in place. The sums mean nothing if a pair is not finite. */
KERNEL void sum_gradient_magnitudes(SUMMARY_PARAMETERS)
{
    __local long2 sums[GROUP_SIZE];
    const uint score = get_group_id(0) / parts, step = parts * GROUP_SIZE;
    __global gradient_summary *s = summaries + score;
    const bool is_finite = gradients_are_finite(s), is_tiny = gradients_are_tiny(s);
    const float2 scales = scales_for_steps(coarse_exponents(s));
    long2 own = 0;
    for (uint row = get_global_id(0) % step; is_finite && row < training; row += step) {
        __global uint2 *at = gpairs + (size_t)score * training + row;
        uint2 pair = *at;
        if (is_tiny) {
            pair.x = prescale_gradient(pair.x);
            *at = pair;
        }
        own += convert_long2(convert_int2(as_float2(pair & INT_MAX) * scales));
    }
    sums[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) != 0)
        return;
    for (int item = 1; item < GROUP_SIZE; item++)
        own += sums[item];
    add_long_global((__global uint *)&s->sums[0], own.x);
    add_long_global((__global uint *)&s->sums[1], own.y);
}

/* Returns the exponents of the gradients' and the hessians' steps, for finite pairs. */
int2 choose_step_exponents(__global const gradient_summary *s, int training)
{
    const int2 coarse = coarse_exponents(s);
    const int2 bits = 64 - (int2)((int)clz(s->sums[0] + training), (int)clz(s->sums[1] + training));
    const int2 finest = max(coarse + bits - 62, (int2)(MIN_STEP_EXPONENT));
    if (s->reversed_min_hessian > INT_MAX)
        return finest;
    const f64 mean = f64_div(f64_from_long(s->sums[1] + training), f64_from_long(training));
    const int mean_exponent = (int)(mean >> 52) - 1023 + coarse.y;
    const int lossless = float_exponent_above(INT_MAX - s->reversed_min_hessian) - FLT_MANT_DIG;
    const int enough = max(lossless, min(LEAF_HESSIAN_EXPONENT, mean_exponent - MEAN_HESSIAN_BITS));
    const bool shares = float_exponent_above(s->max_abs_hessian) - enough <= SHARED_HESSIAN_BITS;
    return (int2)(finest.x, shares ? max(enough, finest.y) : finest.y);
}
