/* The float32 filter of k-means: normalized rows and centres, their squared distances, and the
 * bounds that those give. */

/* The bounds of spatial/filter.h. */
float kmeans_lower(float squared, float relative, float slack)
{
    return sqrt(squared) * (1 - relative) - slack;
}

float kmeans_upper(float squared, float relative, float slack)
{
    const float bound = sqrt(squared) * (1 + relative) + slack;
    return bound < FILTER_CEILING ? bound : INFINITY;
}

float kmeans_normalized_square(f64 distance, f64 scale)
{
    return f64_to_float(f64_mul(distance, f64_mul(scale, scale)));
}

float kmeans_scaled_gap(f64 a, f64 b, f64 scale)
{
    return f64_to_float(f64_mul(f64_sub(a, b), scale));
}

float kmeans_normalized(f64 value, f64 origin, f64 scale)
{
    return fmin(fmax(kmeans_scaled_gap(value, origin, scale), -FILTER_CLAMP), FILTER_CLAMP);
}

/* Normalized rows and centres are padded with zeros to whole *quads* of four columns. */
uint kmeans_quads(uint columns)
{
    return (columns + 3) / 4;
}

/* Writes normalized rows and their filter_slack(). Eight work-items share a row. */
LARGE_KERNEL void kmeans_normalize_rows(KMEANS_ROW_PARAMETERS, __global const f64 *origin,
                                        f64 scale, float relative, __global float *normalized,
                                        __global float *slacks, int begin, int end)
{
    __local float squares[LARGE_GROUP_SIZE];
    const kmeans_rows X = KMEANS_ROWS;
    const int item = get_local_id(0), row = begin + (int)(get_global_id(0) / 8);
    const uint pitch = 4 * kmeans_quads(columns);
    float sum = 0;
    for (uint c = item % 8; row < end && c < pitch; c += 8) {
        const float y =
            c < columns ? kmeans_normalized(kmeans_value(&X, row, c), origin[c], scale) : 0;
        normalized[(size_t)row * pitch + c] = y;
        sum += y * y;
    }
    squares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (row < end && item % 8 == 0) {
        for (int i = 1; i < 8; i++)
            sum += squares[item + i];
        slacks[row] = FILTER_PER_NORM * sqrt(sum) * (1 + relative) + FILTER_FLOOR;
    }
}

/* Normalized centres are stored in panels of this many, column by column. */
#define KMEANS_LANES 16
#define KMEANS_LANE_NUMBERS ((int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))

size_t kmeans_first_value(int centre, uint columns)
{
    return (size_t)(centre / KMEANS_LANES) * kmeans_quads(columns) * 4 * KMEANS_LANES +
           centre % KMEANS_LANES;
}

/* A work-group measures a *tile* of 128 rows and four panels of centres. Work-item i keeps in
 * registers the sums of rows i mod 64 and 64 + i mod 64 with panel i / 64. */
#define KMEANS_PAIRS 64
#define KMEANS_TILE_ROWS (2 * KMEANS_PAIRS)
#define KMEANS_TILE_PANELS (LARGE_GROUP_SIZE / KMEANS_PAIRS)
/* Local memory holds four quads of each at a time. The rows' pitch avoids bank conflicts. */
#define KMEANS_STAGE_PITCH (KMEANS_TILE_ROWS + 2)
#define KMEANS_ROW_STAGE (4 * KMEANS_STAGE_PITCH)
#define KMEANS_PANEL_STAGE (16 * KMEANS_TILE_PANELS)

/* Work-item i copies rows i / 4 and 64 + i / 4 of the tile. Returns their numbers, counted from
 * `first`. Those from `end` on repeat the last row. */
int2 kmeans_copied_rows(int first, int end)
{
    return min(first + (int)get_local_id(0) / 4 + (int2)(0, KMEANS_PAIRS), (int2)(end - 1));
}

/* Computes this work-item's sums with the centres from `first` on, unless its panel starts at or
 * after `end`. */
__attribute__((always_inline)) void kmeans_measure(__global const float4 *rows, int2 copied,
                                                   uint quads, __global const float4 *panels,
                                                   int first, int end, __local float4 *row_stage,
                                                   __local float16 *panel_stage, float16 *low,
                                                   float16 *high)
{
    const int item = get_local_id(0), pair = item % KMEANS_PAIRS, panel = item / KMEANS_PAIRS;
    const bool has_panel = panel * KMEANS_LANES < end - first;
    float16 a = 0, b = 0;
    for (uint done = 0; done < quads; done += 4) {
        const int count = min(quads - done, 4U), quad = item % 4;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (quad < count) {
            __local float4 *to = row_stage + quad * KMEANS_STAGE_PITCH + item / 4;
            to[0] = rows[(size_t)copied.x * quads + done + quad];
            to[KMEANS_PAIRS] = rows[(size_t)copied.y * quads + done + quad];
        }
        if (has_panel && pair < count * KMEANS_LANES)
            ((__local float4 *)panel_stage)[item] =
                panels[((size_t)(first / KMEANS_LANES + panel) * quads + done) * KMEANS_LANES +
                       pair];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int q = 0; has_panel && q < count; q++) {
            const float4 x = row_stage[q * KMEANS_STAGE_PITCH + pair];
            const float4 y = row_stage[q * KMEANS_STAGE_PITCH + pair + KMEANS_PAIRS];
            __local const float16 *c = panel_stage + 16 * panel + 4 * q;
#define KMEANS_ADD_COLUMN(i)                                        \
    {                                                               \
        const float16 x_gap = c[i] - x.s##i, y_gap = c[i] - y.s##i; \
        a += x_gap * x_gap;                                         \
        b += y_gap * y_gap;                                         \
    }
            KMEANS_ADD_COLUMN(0)
            KMEANS_ADD_COLUMN(1)
            KMEANS_ADD_COLUMN(2)
            KMEANS_ADD_COLUMN(3)
        }
    }
    *low = a;
    *high = b;
}

/* Oclgrind takes a vector's `.lo` and `.hi` to be uninitialised, so this names each lane. */
#define KMEANS_REDUCE(f, v)                                                \
    f(f(f(f(v.s0, v.s1), f(v.s2, v.s3)), f(f(v.s4, v.s5), f(v.s6, v.s7))), \
      f(f(f(v.s8, v.s9), f(v.sa, v.sb)), f(f(v.sc, v.sd), f(v.se, v.sf))))
