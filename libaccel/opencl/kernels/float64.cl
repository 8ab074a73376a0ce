/* IEEE 754 binary64 arithmetic, which gives the host's bits on every device. An `f64` holds a
 * number's bits. Results round to nearest, ties to even, and subnormals are kept. A NaN's payload
 * and sign are not defined.
 *
 * With HAS_FLOAT64 the operations use the hardware's doubles, and otherwise integers. */
typedef ulong f64;

#define F64_SIGN 0x8000000000000000UL
#define F64_ZERO 0UL
#define F64_ONE 0x3FF0000000000000UL
#define F64_INFINITY 0x7FF0000000000000UL
#define F64_NAN 0x7FF8000000000000UL
/* The leading bit of a normal number's significand, which is not stored. */
#define F64_LEADING_BIT 0x10000000000000UL
#define F64_BIAS 1023
#define F64(literal) f64_from_float(literal)

f64 f64_neg(f64 a)
{
    return a ^ F64_SIGN;
}

f64 f64_abs(f64 a)
{
    return a & ~F64_SIGN;
}

bool f64_is_nan(f64 a)
{
    return f64_abs(a) > F64_INFINITY;
}

/* An integer that orders as the numbers do, and is 0 for both zeros. */
long f64_order(f64 a)
{
    return a & F64_SIGN ? -(long)f64_abs(a) : (long)a;
}

bool f64_less(f64 a, f64 b)
{
    return f64_order(a) < f64_order(b) && !f64_is_nan(a) && !f64_is_nan(b);
}

bool f64_less_equal(f64 a, f64 b)
{
    return f64_order(a) <= f64_order(b) && !f64_is_nan(a) && !f64_is_nan(b);
}

bool f64_equal(f64 a, f64 b)
{
    return f64_order(a) == f64_order(b) && !f64_is_nan(a);
}

/* As fmin() and fmax(): a NaN loses to a number. Of two equal numbers they return the first. */
f64 f64_min(f64 a, f64 b)
{
    return f64_less(b, a) || f64_is_nan(a) ? b : a;
}

f64 f64_max(f64 a, f64 b)
{
    return f64_less(a, b) || f64_is_nan(a) ? b : a;
}

/* Shifts right, and sets the lowest bit if any bit was lost: the *sticky* bit. */
ulong f64_shift_sticky(ulong bits, int distance)
{
    if (distance >= 63)
        return bits != 0;
    return bits >> distance | ((bits & ((1UL << distance) - 1)) != 0);
}

/* Drops the lowest `count` bits, rounding to nearest, ties to even. */
ulong f64_round_bits(ulong bits, int count)
{
    return (bits + ((1UL << (count - 1)) - 1) + (bits >> count & 1)) >> count;
}

/* Returns the magnitude of a finite, non-zero number as significand x 2^(*exponent), with the
 * significand's leading bit at F64_LEADING_BIT. */
ulong f64_unpack(f64 a, int *exponent)
{
    const int biased = (int)(f64_abs(a) >> 52);
    const ulong fraction = a & (F64_LEADING_BIT - 1);
    const int shift = biased ? 0 : (int)clz(fraction) - 11;
    *exponent = max(biased, 1) - shift - (F64_BIAS + 52);
    return biased ? fraction | F64_LEADING_BIT : fraction << shift;
}

/* Rounds significand x 2^exponent. The significand is from 1 to 2^63 - 1, and its lowest bit may be
 * sticky if it has at least 55 bits. */
f64 f64_pack(ulong sign, ulong significand, int exponent)
{
    const int shift = (int)clz(significand) - 1, biased = exponent - shift + 62 + F64_BIAS;
    if (biased >= 2047)
        return sign | F64_INFINITY;
    significand = f64_shift_sticky(significand << shift, max(1 - biased, 0));
    /* The leading bit adds one to the exponent, and so does a carry from the rounding. */
    return sign | (((ulong)max(biased - 1, 0) << 52) + f64_round_bits(significand, 10));
}

/* The conversions from and to float32 use integers on every device, because hardware may flush
 * float32 subnormals. */
f64 f64_from_float(float a)
{
    const uint bits = as_uint(a), magnitude = bits & 0x7FFFFFFFU;
    const ulong sign = (ulong)(bits >> 31) << 63;
    if (magnitude - 0x800000U < 0x7F000000U)
        return sign | (((ulong)magnitude << 29) + ((ulong)(F64_BIAS - 127) << 52));
    if (magnitude >= 0x7F800000U)
        return sign | F64_INFINITY | (ulong)magnitude << 29;
    const int shift = (int)clz(magnitude) + 21;
    return magnitude ? sign | (((ulong)magnitude << shift) + ((ulong)(925 - shift) << 52)) : sign;
}

/* Reads an element of an array of float32 or of float64. */
f64 f64_load(__global const uint *values, bool is_float64, size_t index)
{
    return is_float64 ? ((__global const f64 *)values)[index]
                      : f64_from_float(as_float(values[index]));
}

float f64_to_float(f64 a)
{
    const uint sign = (uint)(a >> 63) << 31;
    const int biased = (int)(f64_abs(a) >> 52) - F64_BIAS + 127;
    if (biased >= 255)
        return as_float(sign | (f64_is_nan(a) ? 0x7FC00000U : 0x7F800000U));
    const ulong significand =
        f64_shift_sticky((a & (F64_LEADING_BIT - 1)) | F64_LEADING_BIT, max(1 - biased, 0));
    return as_float(sign |
                    (((uint)max(biased - 1, 0) << 23) + (uint)f64_round_bits(significand, 29)));
}

#if HAS_FLOAT64

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

f64 f64_add(f64 a, f64 b)
{
    return as_ulong(as_double(a) + as_double(b));
}

/* Limiting the high word changes only a NaN's payload, but keeps any compiler from fusing the
 * product with a sum. FP_CONTRACT would not: a compiler may fuse after it has inlined, or may apply
 * one setting to the whole program, float32 included. */
f64 f64_mul(f64 a, f64 b)
{
    const ulong product = as_ulong(as_double(a) * as_double(b));
    const uint high = (uint)(product >> 32), limit = (uint)((F64_SIGN | F64_NAN) >> 32);
    return (ulong)(high < limit ? high : limit) << 32 | (uint)product;
}

f64 f64_div(f64 a, f64 b)
{
    return as_ulong(as_double(a) / as_double(b));
}

f64 f64_sqrt(f64 a)
{
    return as_ulong(sqrt(as_double(a)));
}

f64 f64_from_long(long a)
{
    return as_ulong(convert_double(a));
}

long f64_to_long(f64 a)
{
    return convert_long(as_double(a));
}

#else

/* Inlined at every use, these would make the kernels slow to compile. */
#define F64_ROUTINE __attribute__((noinline))

F64_ROUTINE f64 f64_add(f64 a, f64 b)
{
    const bool swaps = f64_abs(a) < f64_abs(b), subtracts = (a ^ b) >> 63;
    const f64 large = swaps ? b : a, small = swaps ? a : b;
    if (f64_abs(large) >= F64_INFINITY)
        return subtracts && f64_abs(small) == F64_INFINITY ? F64_NAN : large;
    if (f64_abs(small) == 0)
        return f64_abs(large) ? large : a & b;
    int exponent, small_exponent;
    const ulong first = f64_unpack(large, &exponent) << 9;
    const ulong unshifted = f64_unpack(small, &small_exponent) << 9;
    const ulong second = f64_shift_sticky(unshifted, exponent - small_exponent);
    const ulong sum = subtracts ? first - second : first + second;
    return sum ? f64_pack(large & F64_SIGN, sum, exponent - 9) : F64_ZERO;
}

F64_ROUTINE f64 f64_mul(f64 a, f64 b)
{
    const ulong sign = (a ^ b) & F64_SIGN;
    const f64 large = max(f64_abs(a), f64_abs(b)), small = min(f64_abs(a), f64_abs(b));
    if (large >= F64_INFINITY)
        return small ? sign | large : F64_NAN;
    if (small == 0)
        return sign;
    int a_exponent, b_exponent;
    const ulong x = f64_unpack(a, &a_exponent) << 10, y = f64_unpack(b, &b_exponent) << 11;
    return f64_pack(sign, mul_hi(x, y) | (x * y != 0), a_exponent + b_exponent + 43);
}

/* Long division, 16 bits at a time. Each digit's float32 estimate is within 1 of the truth. */
F64_ROUTINE f64 f64_div(f64 a, f64 b)
{
    const ulong sign = (a ^ b) & F64_SIGN;
    a = f64_abs(a), b = f64_abs(b);
    if (max(a, b) > F64_INFINITY || (a == b && (a == 0 || a == F64_INFINITY)))
        return F64_NAN;
    if (a == F64_INFINITY || b == 0)
        return sign | F64_INFINITY;
    if (a == 0 || b == F64_INFINITY)
        return sign;
    int a_exponent, b_exponent;
    ulong remainder = f64_unpack(a, &a_exponent), quotient = 0;
    const ulong divisor = f64_unpack(b, &b_exponent) << 2;
    const float scale = 65536.0f / (float)(uint)(divisor >> 24);
    for (int i = 0; i < 4; i++) {
        ulong digit = (uint)((float)(uint)(remainder >> 24) * scale);
        /* The products wrap around, but their difference is small. */
        long rest = (long)((remainder << 16) - digit * divisor);
        if (rest < 0)
            digit--, rest += (long)divisor;
        if (rest >= (long)divisor)
            digit++, rest -= (long)divisor;
        quotient = (quotient << 16) + digit;
        remainder = (ulong)rest;
    }
    return f64_pack(sign, quotient | (remainder != 0), a_exponent - b_exponent - 62);
}

/* Finds the root one bit at a time. */
F64_ROUTINE f64 f64_sqrt(f64 a)
{
    if (f64_abs(a) == 0 || a == F64_INFINITY)
        return a;
    if (a > F64_INFINITY)
        return F64_NAN;
    int exponent;
    ulong radicand = f64_unpack(a, &exponent) << 10, remainder = 0, root = 0;
    radicand <<= exponent & 1;
    for (int i = 0; i < 56; i++, radicand <<= 2) {
        remainder = remainder << 2 | radicand >> 62;
        const ulong trial = root << 2 | 1;
        const bool fits = remainder >= trial;
        remainder -= fits ? trial : 0;
        root = root << 1 | fits;
    }
    return f64_pack(0, root | (remainder != 0), (exponent >> 1) - 29);
}

f64 f64_from_long(long a)
{
    const ulong magnitude = a < 0 ? -(ulong)a : (ulong)a;
    const int halved = (int)(magnitude >> 63);
    return a ? f64_pack((ulong)a & F64_SIGN, magnitude >> halved, halved) : F64_ZERO;
}

long f64_to_long(f64 a)
{
    const int shift = (int)(f64_abs(a) >> 52) - (F64_BIAS + 52);
    const ulong significand = (a & (F64_LEADING_BIT - 1)) | F64_LEADING_BIT;
    const ulong magnitude = shift >= 0 ? significand << shift : significand >> min(-shift, 63);
    return (long)(a & F64_SIGN ? -magnitude : magnitude);
}

#endif

f64 f64_sub(f64 a, f64 b)
{
    return f64_add(a, f64_neg(b));
}

/* Applies every operation to each triple of operands, for runtime/float64_check.c. */
KERNEL void apply_float64(__global const f64 *operands, int count, __global f64 *results)
{
    const size_t i = get_global_id(0);
    if (i >= count)
        return;
    const f64 a = operands[3 * i], b = operands[3 * i + 1], c = operands[3 * i + 2];
    const bool fits = f64_less(f64_abs(a), F64(0x1p63f));
    results += 13 * i;
    results[0] = f64_add(a, b);
    results[1] = f64_sub(a, b);
    results[2] = f64_mul(a, b);
    results[3] = f64_div(a, b);
    results[4] = f64_sqrt(a);
    results[5] = f64_add(f64_mul(c, b), a);
    results[6] = f64_min(a, b);
    results[7] = f64_max(a, b);
    results[8] = f64_from_long((long)a >> (b & 63));
    results[9] = f64_from_long(fits ? f64_to_long(a) : 0);
    results[10] = f64_from_float(as_float((uint)(a >> 32)));
    results[11] = f64_from_float(f64_to_float(a));
    results[12] = f64_less(a, b) + 2 * f64_less_equal(a, b) + 4 * f64_equal(a, b);
}
