/* A launch compares every panel of queries with a run of leaves. The leaves are dealt in turn into
 * `sets`, and a work-group takes one panel and one set. The structs are those of backend.h. */

/* A pseudo-norm: `leaves` is the run's product with the queries. */
#define NORM_PRODUCT 5

typedef struct {
    int query, leaf;
    uint lanes;
} sweep_hit;

typedef struct {
    int first, count; /* the run, among all leaves */
    int first_here;   /* its start in this buffer */
    int places, sets, columns;
    float power;
} leaf_run;

#define RUN_PARAMETERS                                                                   \
    __global const float4 *queries, __global const float4 *leaves, int first, int count, \
        int first_here, int places, int sets, int columns, float power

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
    const int4 real = own_lanes() < run.places - (run.first + offset) * PANEL;
    for (int i = 0; i < 4; i++)
        sums[i] = select((float4)NAN, sums[i], real);
}

/* Keeps the nearest row in each lane of each set, as nominees[query][set][lane] = (sum, place). */
__attribute__((always_inline)) void nominate(int norm, leaf_run run, __global const float4 *queries,
                                             __global const float4 *leaves, __local float4 *stage,
                                             __global int8 *nominees)
{
    const size_t first_query = (size_t)query_panel(run) * PANEL + 4 * row_quad();
    nominees += (first_query * run.sets + get_group_id(0) % run.sets) * QUADS + lane_quad();
    float4 best[4];
    int4 places[4];
    for (int i = 0; i < 4; i++) {
        best[i] = run.first ? as_float4(nominees[i * run.sets * QUADS].even) : (float4)INFINITY;
        places[i] = run.first ? nominees[i * run.sets * QUADS].odd : (int4)-1;
    }
    for (int offset = first_offset(run); offset < run.count; offset += run.sets) {
        float4 sums[4];
        measure_leaf(norm, run, offset, queries, leaves, stage, sums);
        for (int i = 0; i < 4; i++) {
            const int4 nearer = sums[i] <= best[i];
            best[i] = select(best[i], sums[i], nearer);
            places[i] = select(places[i], (run.first + offset) * PANEL + own_lanes(), nearer);
        }
    }
    for (int i = 0; i < 4; i++) {
        int8 pairs;
        pairs.even = as_int4(best[i]);
        pairs.odd = places[i];
        nominees[i * run.sets * QUADS] = pairs;
    }
}

/* `found` counts all hits, also those past `room`, which are dropped. */
__attribute__((always_inline)) void screen(int norm, leaf_run run, __global const float4 *queries,
                                           __global const float4 *leaves, __local float4 *stage,
                                           __global const float *limits, __global sweep_hit *hits,
                                           int room, __global int *found)
{
    const int first_query = query_panel(run) * PANEL + 4 * row_quad();
    float own_limits[4];
    for (int i = 0; i < 4; i++)
        own_limits[i] = limits[first_query + i];
    for (int offset = first_offset(run); offset < run.count; offset += run.sets) {
        float4 sums[4];
        measure_leaf(norm, run, offset, queries, leaves, stage, sums);
        for (int i = 0; i < 4; i++) {
            const sweep_hit hit = {first_query + i, run.first + offset,
                                   lanes_within(sums[i], own_limits[i])};
            const int slot = hit.lanes ? atomic_inc(found) : room;
            if (slot < room)
                hits[slot] = hit;
        }
    }
}

#define SWEEP_KERNELS(suffix, norm)                                                      \
    KERNEL void nominate_##suffix(RUN_PARAMETERS, __global int8 *nominees)               \
    {                                                                                    \
        __local float4 stage[STAGE];                                                     \
        const leaf_run run = {first, count, first_here, places, sets, columns, power};   \
        nominate(norm, run, queries, leaves, stage, nominees);                           \
    }                                                                                    \
    KERNEL void screen_##suffix(RUN_PARAMETERS, __global const float *limits,            \
                                __global sweep_hit *hits, int room, __global int *found) \
    {                                                                                    \
        __local float4 stage[STAGE];                                                     \
        const leaf_run run = {first, count, first_here, places, sets, columns, power};   \
        screen(norm, run, queries, leaves, stage, limits, hits, room, found);            \
    }

SWEEP_KERNELS(l2, NORM_L2)
SWEEP_KERNELS(l2_cpu, NORM_L2_CPU)
SWEEP_KERNELS(l1, NORM_L1)
SWEEP_KERNELS(max, NORM_MAX)
SWEEP_KERNELS(lp, NORM_LP)
SWEEP_KERNELS(product, NORM_PRODUCT)
