/* The k-means kernels. One work-group takes one panel of normalized rows, whose last column holds
 * each row's absolute error bound (filter_slack() in spatial/filter.h). */

typedef struct {
    float best, second;
    int index;
} nearest_two;

nearest_two merge(nearest_two a, nearest_two b)
{
    const nearest_two both = {fmin(a.best, b.best),
                              fmin(fmax(a.best, b.best), fmin(a.second, b.second)),
                              b.best < a.best ? b.index : a.index};
    return both;
}

nearest_two offer(nearest_two found, float sum, int index)
{
    const nearest_two one = {sum, INFINITY, index};
    return merge(found, one);
}

/* The bounds of spatial/filter.h, as macros so that they serve both scalars and vectors. */
#define IS_CERTAIN(best, second, relative, slack)                                           \
    (sqrt(best) * (1 + (relative)) + (slack) < sqrt(second) * (1 - (relative)) - (slack) && \
     sqrt(best) * (1 + (relative)) + (slack) < FILTER_CEILING)
#define THRESHOLD(closest, relative, slack) ((sqrt(closest) + (slack)) * (1 + (relative)))

/* Writes each row's nearest centre, or -1 where the bounds of the nearest two overlap. */
KERNEL void label_rows_l2(__global const float4 *rows, __global const float4 *centres, int columns,
                          int count, float relative, __global int *labels)
{
    __local float4 stage[STAGE];
    __local nearest_two cells[CELLS];
    rows += get_group_id(0) * ((size_t)columns + 1) * QUADS;

    const nearest_two none = {INFINITY, INFINITY, 0};
    nearest_two found[4] = {none, none, none, none};
    for (int left = count; left > 0; left -= PANEL, centres += (size_t)columns * QUADS) {
        float4 sums[4];
        measure_tile(NORM_L2, 0, rows, centres, columns, stage, sums);
        const int4 index = count - left + own_lanes();
        for (int i = 0; i < 4; i++) {
            const float4 real = select((float4)INFINITY, sums[i], own_lanes() < left);
            found[i] = offer(offer(found[i], real.x, index.x), real.y, index.y);
            found[i] = offer(offer(found[i], real.z, index.z), real.w, index.w);
        }
    }
    for (int i = 0; i < 4; i++)
        cells[own_cell(i)] = found[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    const int row = get_local_id(0);
    if (row < PANEL) {
        nearest_two all = none;
        for (int quad = 0; quad < QUADS; quad++)
            all = merge(all, cells[row * CELL_PITCH + quad]);
        const float slack = ((__global const float *)rows)[(size_t)columns * PANEL + row];
        labels[get_group_id(0) * PANEL + row] =
            IS_CERTAIN(all.best, all.second, relative, slack) ? all.index : -1;
    }
}

/* Sets bit i of a row's mask if candidate i may lie within its `closest` squared distance. */
KERNEL void prefilter_rows_l2(__global const float4 *rows, __global const float4 *candidates,
                              int columns, int count, float relative, __global uint *masks,
                              __global const float *closest)
{
    __local float4 stage[STAGE];
    __local uint cells[CELLS];
    rows += get_group_id(0) * ((size_t)columns + 1) * QUADS;
    closest += get_group_id(0) * PANEL;

    float4 sums[4];
    measure_tile(NORM_L2, 0, rows, candidates, columns, stage, sums);
    __global const float *slacks = (__global const float *)rows + (size_t)columns * PANEL;
    for (int i = 0; i < 4; i++) {
        const int row = 4 * row_quad() + i;
        const float threshold = THRESHOLD(closest[row], relative, slacks[row]);
        cells[own_cell(i)] = lanes_within(sums[i], threshold * threshold);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const int row = get_local_id(0);
    if (row < PANEL)
        masks[get_group_id(0) * PANEL + row] = join_cells(cells, row) & ~0U >> (PANEL - count);
}

/* The same two kernels for a CPU device: one work-item does all the work, with a row in each
 * lane. */
KERNEL void label_rows_l2_cpu(__global const float16 *rows, __global const float *centres,
                              int columns, int count, float relative, __global int16 *labels)
{
    if (get_local_id(0) != 0)
        return;
    rows += get_group_id(0) * ((size_t)columns + 1) * 2;
    float16 best[2] = {INFINITY, INFINITY}, second[2] = {INFINITY, INFINITY};
    int16 nearest[2] = {0, 0};
    for (int first = 0; first < count; first += BLOCK) {
        float16 sums[BLOCK][2];
        measure_block(centres + (size_t)(first / PANEL) * columns * PANEL + first % PANEL, rows,
                      columns, sums);
#pragma unroll
        for (int i = 0; i < 2 * BLOCK; i++) {
            const int centre = first + i / 2, side = i % 2;
            const float16 sum = centre < count ? sums[i / 2][side] : INFINITY;
            const int16 nearer = sum < best[side];
            const float16 runner_up = nearer ? best[side] : sum;
            second[side] = runner_up < second[side] ? runner_up : second[side];
            best[side] = nearer ? sum : best[side];
            nearest[side] = nearer ? centre : nearest[side];
        }
    }
#pragma unroll
    for (int side = 0; side < 2; side++) {
        const float16 slacks = rows[2 * (size_t)columns + side];
        labels[2 * get_group_id(0) + side] =
            IS_CERTAIN(best[side], second[side], relative, slacks) ? nearest[side] : -1;
    }
}

KERNEL void prefilter_rows_l2_cpu(__global const float16 *rows, __global const float *candidates,
                                  int columns, int count, float relative, __global uint16 *masks,
                                  __global const float16 *closest)
{
    if (get_local_id(0) != 0)
        return;
    rows += get_group_id(0) * ((size_t)columns + 1) * 2;
    closest += 2 * get_group_id(0);
    masks += 2 * get_group_id(0);
    __global const float16 *slacks = rows + 2 * (size_t)columns;
    const float16 threshold[2] = {THRESHOLD(closest[0], relative, slacks[0]),
                                  THRESHOLD(closest[1], relative, slacks[1])};
    uint16 within[2] = {0, 0};
    for (int first = 0; first < count; first += BLOCK) {
        float16 sums[BLOCK][2];
        measure_block(candidates + first, rows, columns, sums);
#pragma unroll
        for (int i = 0; i < 2 * BLOCK; i++)
            within[i % 2] |= as_uint16(sums[i / 2][i % 2] <= threshold[i % 2] * threshold[i % 2]) &
                             1U << (first + i / 2);
    }
    masks[0] = within[0] & ~0U >> (PANEL - count);
    masks[1] = within[1] & ~0U >> (PANEL - count);
}
