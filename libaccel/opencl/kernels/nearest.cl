/* One work-group takes one panel of rows, which ends with a column of their slacks. */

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

/* Writes each row's nearest centre, or -1 where the bounds of the nearest two overlap. */
KERNEL void label_rows(__global const float4 *rows, __global const float4 *centres, int columns,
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
        const float upper = sqrt(all.best) * (1 + relative) + slack;
        const float lower = sqrt(all.second) * (1 - relative) - slack;
        labels[get_group_id(0) * PANEL + row] =
            upper < lower && upper < FILTER_CEILING ? all.index : -1;
    }
}

/* Sets bit i of a row's mask if candidate i may lie within its `closest` squared distance. */
KERNEL void screen_rows(__global const float4 *rows, __global const float4 *candidates, int columns,
                        int count, float relative, __global uint *masks,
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
        const float reach = (sqrt(closest[row]) + slacks[row]) * (1 + relative);
        cells[own_cell(i)] = lanes_within(sums[i], reach * reach);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    const int row = get_local_id(0);
    if (row < PANEL)
        masks[get_group_id(0) * PANEL + row] = join_cells(cells, row) & ~0U >> (PANEL - count);
}
