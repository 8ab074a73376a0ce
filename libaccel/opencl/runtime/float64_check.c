#include "libaccel/opencl/runtime/float64_check.h"

#include <math.h>
#include <string.h>

enum {
    /* As in the kernel apply_float64. */
    OPERANDS = 3,
    RESULTS = 13
};

static double from_bits(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint64_t to_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Marsaglia's xorshift. */
static uint64_t next_random(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    return *state ^= *state << 17;
}

/* Exponents lie near those where rounding changes: 1, 2^52, and the ends of float32's and float64's
 * ranges. Fractions are random, or end in a run of zeros or ones, which makes ties. */
static double awkward_number(uint64_t *state)
{
    static const int exponents[] = {1023, 1023, 1023, 1023, 1023, 1023, 1075, 1085,
                                    0,    0,    2047, 512,  1535, 897,  874,  1150};
    const uint64_t choice = next_random(state), sign = choice >> 63 << 63;
    const int spread = choice >> 4 & 1 ? 3 : 64;
    const int64_t offset = (int64_t)(choice >> 8 & 0xFF) % spread - spread / 2;
    const uint64_t exponent = (uint64_t)clamp(exponents[choice & 15] + offset, 0, 2047);
    const uint64_t run = ((uint64_t)1 << min((int64_t)(choice >> 16 & 63), 52)) - 1;
    const uint64_t fraction = next_random(state) >> 12;
    const uint64_t fractions[] = {fraction, fraction, fraction & ~run, fraction | run};
    return from_bits(sign | exponent << 52 | fractions[choice >> 24 & 3]);
}

/* One triple in four has two operands that nearly cancel. In another, c x b nearly cancels a, which
 * shows a fused multiply-add. */
static void fill_operands(double (*operands)[OPERANDS], int64_t count)
{
    uint64_t state = 88172645463325252U;
    for (int64_t i = 0; i < count; i++) {
        double *x = operands[i];
        for (int k = 0; k < OPERANDS; k++)
            x[k] = awkward_number(&state);
        if (i % 4 == 1)
            x[1] = from_bits(to_bits(x[0]) ^ next_random(&state) >> (8 + i / 4 % 56));
        if (i % 4 == 3)
            x[0] = -(x[2] * x[1]);
    }
}

static void apply_on_host(const double x[OPERANDS], double out[RESULTS])
{
    const double a = x[0], b = x[1], c = x[2];
    const uint32_t high_word = (uint32_t)(to_bits(a) >> 32);
    float as_float;
    memcpy(&as_float, &high_word, sizeof as_float);
    const double results[RESULTS] = {
        a + b,
        a - b,
        a * b,
        a / b,
        sqrt(a),
        c * b + a,
        b < a || isnan(a) ? b : a,
        a < b || isnan(a) ? b : a,
        (double)((int64_t)to_bits(a) >> (to_bits(b) & 63)),
        (double)(fabs(a) < 0x1p63 ? (int64_t)a : 0),
        as_float,
        (float)a,
        from_bits((uint64_t)(a < b) + 2 * (uint64_t)(a <= b) + 4 * (uint64_t)(a == b)),
    };
    memcpy(out, results, sizeof results);
}

static bool matches_host(const job *j, const double x[OPERANDS], const double found[RESULTS])
{
    double expected[RESULTS];
    apply_on_host(x, expected);
    for (int k = 0; k < RESULTS; k++)
        if (to_bits(found[k]) != to_bits(expected[k]) && !(isnan(found[k]) && isnan(expected[k]))) {
            job_log(j, ACCEL_LOG_DEBUG, "%s: float64 operation %d on %a, %a, %a gave %a, not %a",
                    j->session->device->info.filter_string, k, x[0], x[1], x[2], found[k],
                    expected[k]);
            return false;
        }
    return true;
}

static accel_status check_in(job *j, arena *memory, int64_t count, bool *is_exact)
{
    double (*operands)[OPERANDS] = arena_alloc(memory, count, sizeof *operands);
    double (*results)[RESULTS] = arena_alloc(memory, count, sizeof *results);
    TRY(job_check_memory(j, memory));
    fill_operands(operands, count);
    const int64_t in_bytes = count * (int64_t)sizeof *operands;
    const int64_t out_bytes = count * (int64_t)sizeof *results;
    device_buffer *in, *out;
    TRY(device_allocate(j, "the operands", in_bytes, &in));
    TRY(device_allocate(j, "the results", out_bytes, &out));
    TRY(device_write(j, in, 0, operands, in_bytes));
    const kernel_argument arguments[] = {
        {.buffer = in}, {.integer = (int32_t)count}, {.buffer = out}};
    TRY(device_launch(j, &(kernel_launch){"apply_float64", divide_up(count, GROUP_SIZE), arguments,
                                          .argument_count = 3}));
    TRY(device_read(j, out, results, out_bytes));
    *is_exact = true;
    for (int64_t i = 0; i < count && *is_exact; i++)
        *is_exact = matches_host(j, operands[i], results[i]);
    return ACCEL_OK;
}

accel_status float64_check(job *j, int64_t count, bool *is_exact)
{
    arena memory = {0};
    const accel_status status = check_in(j, &memory, count, is_exact);
    arena_release(&memory);
    return status;
}
