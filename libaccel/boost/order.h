/* Integers that order as float64 values do. */
#ifndef ACCEL_BOOST_ORDER_H
#define ACCEL_BOOST_ORDER_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define ORDER_SIGN ((uint64_t)1 << 63)

/* Adding zero makes the two zeros one. */
static inline uint64_t order_code(double value)
{
    uint64_t bits;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    return bits ^ ((0 - (bits >> 63)) | ORDER_SIGN);
}

static inline double order_value(uint64_t code)
{
    const uint64_t bits = code & ORDER_SIGN ? code ^ ORDER_SIGN : ~code;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
