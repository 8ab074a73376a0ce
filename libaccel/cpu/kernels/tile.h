/* The register tile that all float32 distance kernels use: a few points, each broadcast a column at
 * a time, against the lanes of a panel. */
#ifndef ACCEL_CPU_KERNELS_TILE_H
#define ACCEL_CPU_KERNELS_TILE_H

#include "libaccel/cpu/kernels/vector.h"

/* Sixteen registers hold this many sums: two vectors of lanes by six points, or four by three. */
enum {
    TILE_SUMS = 12
};

typedef enum {
    TERM_SQUARE = NORM_L2,
    TERM_ABSOLUTE = NORM_L1,
    TERM_MAX = NORM_MAX,
    TERM_POWER = NORM_LP,
    TERM_PRODUCT
} tile_term;

/* diff^power for diff >= 0, within [2^-126, 2^126]. Its power-th root is off by under 2^-14. */
INLINE floats approximate_pow(floats diff, float power)
{
    /* diff = m x 2^e with m in [0.707, 1.414), and ln m = 2 artanh((m - 1) / (m + 1)). */
    const ints exponent = ((ints)diff - 0x3F3504F3) >> 23;
    const floats m = (floats)((ints)diff - exponent * (1 << 23));
    const floats t = (m - 1) / (m + 1), tt = t * t;
    const floats series = multiply_add(tt, multiply_add(tt, splat(0.57707802F), splat(0.96179669F)),
                                       splat(2.88539008F));
    const floats log2 = multiply_add(t, series, __builtin_convertvector(exponent, floats));

    /* 2^y = 2^round(y) x e^(f ln 2), by Taylor's series. */
    const floats y = larger(smaller(log2 * power, splat(126)), splat(-125));
    const floats rounded = y + 0x1.8p23F, f = y - (rounded - 0x1.8p23F);
    floats value = multiply_add(f, splat(1.3333558e-3F), splat(9.6181291e-3F));
    value = multiply_add(f, value, splat(5.5504109e-2F));
    value = multiply_add(f, value, splat(0.24022651F));
    value = multiply_add(f, value, splat(0.69314718F));
    value = multiply_add(f, value, splat(1));
    return (floats)((ints)value + ((ints)rounded - 0x4B400000) * (1 << 23));
}

INLINE floats add_difference(tile_term term, floats sum, floats diff, float power)
{
    switch (term) {
    case TERM_ABSOLUTE:
        return sum + absolute(diff);
    case TERM_MAX:
        return larger(sum, absolute(diff));
    case TERM_POWER:
        return sum + approximate_pow(absolute(diff), power);
    default:
        return multiply_add(diff, diff, sum);
    }
}

typedef struct {
    tile_term term;
    int points, vectors; /* constants, so that the sums stay in registers */
    int64_t panel_stride, point_stride;
    float power;
} tile_shape;

/* Adds columns [begin, end) to sums[point x vectors + vector]. */
INLINE void tile_add(tile_shape shape, const float *panel, const float *const *points,
                     int64_t begin, int64_t end, floats *sums)
{
    for (int64_t c = begin; c < end; c++) {
        UNROLL
        for (int p = 0; p < shape.points; p++) {
            const floats value = splat(points[p][c * shape.point_stride]);
            UNROLL
            for (int v = 0; v < shape.vectors; v++) {
                const floats lanes = load_floats(panel + c * shape.panel_stride + v * FLOATS);
                floats *sum = &sums[p * shape.vectors + v];
                *sum = shape.term == TERM_PRODUCT
                           ? multiply_add(value, lanes, *sum)
                           : add_difference(shape.term, *sum, value - lanes, shape.power);
            }
        }
    }
}

/* out[point][lane] for `count` contiguous points and the first `lanes` lanes of a panel. */
INLINE void tile_points(tile_term term, const float *panel, int64_t stride, int64_t columns,
                        const float *points, int64_t count, int lanes, float *out)
{
    enum {
        POINTS = TILE_SUMS / 2
    };
    const tile_shape shape = {term, POINTS, 2, stride, 1, 0};
    for (int lane = 0; lane < lanes; lane += 2 * FLOATS)
        for (int64_t first = 0; first < count; first += POINTS) {
            const float *rows[POINTS];
            floats sums[TILE_SUMS] = {0};
            UNROLL
            for (int p = 0; p < POINTS; p++)
                rows[p] = points + min(first + p, count - 1) * columns;
            tile_add(shape, panel + lane, rows, 0, columns, sums);
            UNROLL
            for (int i = 0; i < TILE_SUMS; i++)
                store_floats(out + min(first + i / 2, count - 1) * PANEL + lane + i % 2 * FLOATS,
                             sums[i]);
        }
}

#endif
