/* The distances between two panels of 32 rows, by one work-group. A panel is stored column by
 * column, so the group's reads are contiguous; each work-item keeps 4 x 4 sums in registers.
 * The constants are those of core/panel.h and spatial/filter.h. */
#define PANEL 32
#define FILTER_CEILING 0x1p44f
#define NORM_L2 0
#define NORM_L1 1
#define NORM_MAX 2
#define NORM_LP 3
/* Euclidean too, but computed in the way that suits a CPU. */
#define NORM_L2_CPU 4

#define QUADS (PANEL / 4)
/* How many columns of each panel are in local memory at a time. */
#define CHUNK 16
#define STAGE (2 * CHUNK * QUADS)

/* This work-item has rows 4 x row_quad() + i of the first panel, and likewise of the second. */
int row_quad(void)
{
    return get_local_id(0) / QUADS;
}

int lane_quad(void)
{
    return get_local_id(0) % QUADS;
}

int4 own_lanes(void)
{
    return 4 * lane_quad() + (int4)(0, 1, 2, 3);
}

float4 add_term(int norm, float power, float4 sum, float4 diff)
{
    if (norm == NORM_L2)
        return sum + diff * diff;
    if (norm == NORM_L1)
        return sum + fabs(diff);
    if (norm == NORM_MAX)
        return fmax(sum, fabs(diff));
    return sum + pow(fabs(diff), (float4)power);
}

/* A CPU runs a group's items in turn, each in vectors of its own. So in the kernels that end in
 * _cpu, one item computes all the sums: a *block* of rows from `a` at a time, against every lane of
 * `b`. */
#define BLOCK 8

__attribute__((always_inline)) void measure_block(__global const float *a,
                                                  __global const float16 *b, int columns,
                                                  float16 sums[BLOCK][2])
{
#pragma unroll
    for (int i = 0; i < BLOCK; i++)
        sums[i][0] = sums[i][1] = 0;
    for (int c = 0; c < columns; c++, a += PANEL, b += 2) {
#pragma unroll
        for (int i = 0; i < BLOCK; i++) {
            const float16 low = a[i] - b[0], high = a[i] - b[1];
            sums[i][0] += low * low;
            sums[i][1] += high * high;
        }
    }
}

/* Computes the whole tile in one work-item, and writes it as [row][lane]. */
void measure_alone(__global const float *a, __global const float16 *b, int columns,
                   __local float *tile)
{
    for (int first = 0; first < PANEL; first += BLOCK) {
        float16 sums[BLOCK][2];
        measure_block(a + first, b, columns, sums);
#pragma unroll
        for (int i = 0; i < 2 * BLOCK; i++)
            vstore16(sums[i / 2][i % 2], 2 * first + i, tile);
    }
}

/* sums[i] holds row i's sums with this work-item's four lanes of `b`. */
__attribute__((always_inline)) void measure_tile(int norm, float power, __global const float4 *a,
                                                 __global const float4 *b, int columns,
                                                 __local float4 *stage, float4 sums[4])
{
    if (norm == NORM_L2_CPU) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0)
            measure_alone((__global const float *)a, (__global const float16 *)b, columns,
                          (__local float *)stage);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < 4; i++)
            sums[i] = stage[(4 * row_quad() + i) * QUADS + lane_quad()];
        return;
    }
    for (int i = 0; i < 4; i++)
        sums[i] = 0;
    for (int left = columns; left > 0; left -= CHUNK, a += CHUNK * QUADS, b += CHUNK * QUADS) {
        const int count = min(left, CHUNK);
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = get_local_id(0); i < count * QUADS; i += GROUP_SIZE) {
            stage[i] = a[i];
            stage[CHUNK * QUADS + i] = b[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int c = 0; c < count; c++) {
            const float4 rows = stage[c * QUADS + row_quad()];
            const float4 lanes = stage[(CHUNK + c) * QUADS + lane_quad()];
            sums[0] = add_term(norm, power, sums[0], rows.x - lanes);
            sums[1] = add_term(norm, power, sums[1], rows.y - lanes);
            sums[2] = add_term(norm, power, sums[2], rows.z - lanes);
            sums[3] = add_term(norm, power, sums[3], rows.w - lanes);
        }
    }
}

/* For each of its rows, a work-item has a *cell* of local memory, which holds its part of that
 * row's result. The odd pitch avoids bank conflicts. */
#define CELL_PITCH (QUADS + 1)
#define CELLS (PANEL * CELL_PITCH)

int own_cell(int i)
{
    return (4 * row_quad() + i) * CELL_PITCH + lane_quad();
}

/* This work-item's part of a row's mask: its lanes whose sums are at most `limit`. */
uint lanes_within(float4 sums, float limit)
{
    const int4 bits = (sums <= limit) & (int4)(1, 2, 4, 8);
    return (uint)(bits.x | bits.y | bits.z | bits.w) << 4 * lane_quad();
}

uint join_cells(__local const uint *cells, int row)
{
    uint mask = 0;
    for (int quad = 0; quad < QUADS; quad++)
        mask |= cells[row * CELL_PITCH + quad];
    return mask;
}
