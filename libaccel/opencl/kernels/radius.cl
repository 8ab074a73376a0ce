/* Radius tests: one work-group tests one pair of leaves. A leaf's panel ends with two columns: each
 * row's inner and outer limit. The structs are those of ops/radius.h and
 * spatial/panel_kernels.h. */

typedef struct {
    int queries, targets;
    uint asked;
} leaf_pair;

typedef struct {
    uint near[PANEL], possible[PANEL], hit;
} radius_answer;

typedef struct {
    float4 stage[STAGE];
    uint near[CELLS], possible[CELLS], hit;
} radius_scratch;

__attribute__((always_inline)) void test_pair(int norm, float power, __global const float4 *queries,
                                              __global const float4 *targets, int per_page,
                                              int columns, __global const leaf_pair *pair,
                                              __global radius_answer *answer,
                                              __local radius_scratch *scratch)
{
    const size_t pitch = ((size_t)columns + 2) * QUADS;
    queries += pair->queries % per_page * pitch;
    targets += pair->targets % per_page * pitch;
    const int row = get_local_id(0);
    if (row == 0)
        scratch->hit = 0;

    float4 sums[4];
    measure_tile(norm, power, queries, targets, columns, scratch->stage, sums);
    __global const float *limits = (__global const float *)queries + (size_t)columns * PANEL;
    for (int i = 0; i < 4; i++) {
        const int query = 4 * row_quad() + i;
        scratch->near[own_cell(i)] = lanes_within(sums[i], limits[query]);
        scratch->possible[own_cell(i)] = lanes_within(sums[i], limits[PANEL + query]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (row < PANEL) {
        const uint possible = join_cells(scratch->possible, row);
        answer->near[row] = join_cells(scratch->near, row);
        answer->possible[row] = possible;
        if (possible)
            atomic_or(&scratch->hit, 1U << row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (row == 0)
        answer->hit = scratch->hit;
}

#define RADIUS_KERNEL(name, norm)                                                                  \
    KERNEL void name(__global const float4 *queries, __global const float4 *targets, int per_page, \
                     int columns, float power, __global const leaf_pair *pairs,                    \
                     __global radius_answer *answers)                                              \
    {                                                                                              \
        __local radius_scratch scratch;                                                            \
        test_pair(norm, power, queries, targets, per_page, columns, pairs + get_group_id(0),       \
                  answers + get_group_id(0), &scratch);                                            \
    }

RADIUS_KERNEL(radius_l2, NORM_L2)
RADIUS_KERNEL(radius_l2_cpu, NORM_L2_CPU)
RADIUS_KERNEL(radius_l1, NORM_L1)
RADIUS_KERNEL(radius_max, NORM_MAX)
RADIUS_KERNEL(radius_lp, NORM_LP)
