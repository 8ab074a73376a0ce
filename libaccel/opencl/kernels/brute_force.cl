/* Brute-force neighbour search. A launch compares every panel of queries with a run of consecutive
 * leaves. Leaf i belongs to set i % `sets`, and a work-group takes one panel and one set. The
 * structs are those of ops/brute_force.h. */

/* A pseudo-norm: `leaves` is the run's product with the queries. */
#define NORM_PRODUCT 5

typedef struct {
    int query, leaf;
    uint lanes;
} leaf_hit;

typedef struct {
    int first, count; /* the run, among all leaves */
    int first_here;   /* its start in this buffer */
    int row_count, sets, columns;
    float power;
} leaf_run;

#define RUN_PARAMETERS                                                                   \
    __global const float4 *queries, __global const float4 *leaves, int first, int count, \
        int first_here, int row_count, int sets, int columns, float power

int query_panel(leaf_run run)
{
    return get_group_id(0) / run.sets;
}

/* The offset in the run of this group's first leaf. */
int first_offset(leaf_run run)
{
    return (get_group_id(0) % run.sets + run.sets - run.first % run.sets) % run.sets;
}

/* Lanes past the last row get NaN, which fails every comparison. */
__attribute__((always_inline)) void measure_leaf(int norm, leaf_run run, int offset,
                                                 __global const float4 *queries,
                                                 __global const float4 *leaves,
                                                 __local float4 *stage, float4 sums[4])
{
    const size_t pitch = (size_t)run.columns * QUADS;
    if (norm == NORM_PRODUCT)
        load_tile(leaves, query_panel(run), offset, run.count, sums);
    else
        measure_tile(norm, run.power, queries + query_panel(run) * pitch,
                     leaves + (run.first_here + offset) * pitch, run.columns, stage, sums);
    const int4 real = own_lanes() < run.row_count - (run.first + offset) * PANEL;
    for (int i = 0; i < 4; i++)
        sums[i] = select((float4)NAN, sums[i], real);
}

/* Keeps the nearest row in each lane of each set, as candidates[query][set][lane] = (sum,
 * index). */
__attribute__((always_inline)) void
find_candidates(int norm, leaf_run run, __global const float4 *queries,
                __global const float4 *leaves, __local float4 *stage, __global int8 *candidates)
{
    const size_t first_query = (size_t)query_panel(run) * PANEL + 4 * row_quad();
    candidates += (first_query * run.sets + get_group_id(0) % run.sets) * QUADS + lane_quad();
    float4 best[4];
    int4 indices[4];
    for (int i = 0; i < 4; i++) {
        best[i] = run.first ? as_float4(candidates[i * run.sets * QUADS].even) : (float4)INFINITY;
        indices[i] = run.first ? candidates[i * run.sets * QUADS].odd : (int4)-1;
    }
    for (int offset = first_offset(run); offset < run.count; offset += run.sets) {
        float4 sums[4];
        measure_leaf(norm, run, offset, queries, leaves, stage, sums);
        for (int i = 0; i < 4; i++) {
            const int4 nearer = sums[i] <= best[i];
            best[i] = select(best[i], sums[i], nearer);
            indices[i] = select(indices[i], (run.first + offset) * PANEL + own_lanes(), nearer);
        }
    }
    for (int i = 0; i < 4; i++) {
        int8 pairs;
        pairs.even = as_int4(best[i]);
        pairs.odd = indices[i];
        candidates[i * run.sets * QUADS] = pairs;
    }
}

/* Lists the lanes within each query's limit. `found` counts all hits, also those past `capacity`,
 * which are dropped. */
__attribute__((always_inline)) void find_hits(int norm, leaf_run run,
                                              __global const float4 *queries,
                                              __global const float4 *leaves, __local float4 *stage,
                                              __global const float *limits, __global leaf_hit *hits,
                                              int capacity, __global int *found)
{
    const int first_query = query_panel(run) * PANEL + 4 * row_quad();
    float own_limits[4];
    for (int i = 0; i < 4; i++)
        own_limits[i] = limits[first_query + i];
    for (int offset = first_offset(run); offset < run.count; offset += run.sets) {
        float4 sums[4];
        measure_leaf(norm, run, offset, queries, leaves, stage, sums);
        for (int i = 0; i < 4; i++) {
            const leaf_hit hit = {first_query + i, run.first + offset,
                                  lanes_within(sums[i], own_limits[i])};
            const int slot = hit.lanes ? atomic_inc(found) : capacity;
            if (slot < capacity)
                hits[slot] = hit;
        }
    }
}

#define BRUTE_FORCE_KERNELS(suffix, norm)                                                      \
    KERNEL void find_candidates_##suffix(RUN_PARAMETERS, __global int8 *candidates)            \
    {                                                                                          \
        __local float4 stage[STAGE];                                                           \
        const leaf_run run = {first, count, first_here, row_count, sets, columns, power};      \
        find_candidates(norm, run, queries, leaves, stage, candidates);                        \
    }                                                                                          \
    KERNEL void find_hits_##suffix(RUN_PARAMETERS, __global const float *limits,               \
                                   __global leaf_hit *hits, int capacity, __global int *found) \
    {                                                                                          \
        __local float4 stage[STAGE];                                                           \
        const leaf_run run = {first, count, first_here, row_count, sets, columns, power};      \
        find_hits(norm, run, queries, leaves, stage, limits, hits, capacity, found);           \
    }

BRUTE_FORCE_KERNELS(l2, NORM_L2)
BRUTE_FORCE_KERNELS(l2_cpu, NORM_L2_CPU)
BRUTE_FORCE_KERNELS(l1, NORM_L1)
BRUTE_FORCE_KERNELS(max, NORM_MAX)
BRUTE_FORCE_KERNELS(lp, NORM_LP)
BRUTE_FORCE_KERNELS(product, NORM_PRODUCT)
