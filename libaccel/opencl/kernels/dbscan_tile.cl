/* The float32 filter of DBSCAN's search: a leaf's rows against another leaf's rows, or against the
 * boxes of PANEL nodes. A box stands for its nearest point, which is no farther than any row in
 * it. */

#define QUADS (PANEL / 4)
/* How many columns of each panel are in local memory at a time. */
#define CHUNK 16

/* This work-item has rows 4 x row_quad() + i of the first panel, and likewise of the second. */
int row_quad(void)
{
    return get_local_id(0) / QUADS;
}

int lane_quad(void)
{
    return get_local_id(0) % QUADS;
}

/* This work-item's part of a row's mask: its lanes whose sums are at most `limit`. */
uint lanes_within(float4 sums, float limit)
{
    const int4 bits = (sums <= limit) & (int4)(1, 2, 4, 8);
    return (uint)(bits.x | bits.y | bits.z | bits.w) << 4 * lane_quad();
}

typedef struct {
    float4 stage[3][CHUNK][QUADS];
    float inner[PANEL], outer[PANEL];
    /* For each query: the targets that surely are within the radius, and those that may be. */
    uint near[PANEL], possible[PANEL];
    int live_columns; /* grows by a chunk if columns remain, and some pair is within its limit */
} dbscan_tile;

typedef struct {
    __global const float *queries;
    __global const float *lows, *highs; /* the boxes, or else a panel twice */
    size_t pitch;                       /* from one column of those to the next */
    int columns, are_boxes;
    uint asked; /* the other queries get empty masks */
    float power;
} dbscan_tile_task;

__attribute__((always_inline)) void dbscan_stage_chunk(const dbscan_tile_task *t, int first,
                                                       int count, __local dbscan_tile *tile)
{
    for (int i = get_local_id(0); i < count * QUADS; i += GROUP_SIZE) {
        const int c = i / QUADS, quad = i % QUADS;
        const size_t in_panel = (size_t)first * QUADS + i;
        tile->stage[0][c][quad] = ((__global const float4 *)t->queries)[in_panel];
        if (t->are_boxes) {
            tile->stage[1][c][quad] = vload4(quad, t->lows + (first + c) * t->pitch);
            tile->stage[2][c][quad] = vload4(quad, t->highs + (first + c) * t->pitch);
        } else {
            tile->stage[1][c][quad] = ((__global const float4 *)t->lows)[in_panel];
        }
    }
}

__attribute__((always_inline)) void dbscan_add_chunk(int norm, float power, bool are_boxes,
                                                     int count, __local const dbscan_tile *tile,
                                                     float4 sums[4])
{
    for (int c = 0; c < count; c++) {
        const float4 quad = tile->stage[0][c][row_quad()], lows = tile->stage[1][c][lane_quad()];
        const float rows[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float4 nearest =
                are_boxes ? min(max(lows, rows[i]), tile->stage[2][c][lane_quad()]) : lows;
            sums[i] = add_term(norm, power, sums[i], rows[i] - nearest);
        }
    }
}

/* Each work-item keeps 4 x 4 sums in registers. `live_columns` must be CHUNK. The masks must be
 * zero, and are ready after the next barrier. */
__attribute__((always_inline)) void dbscan_filter(int norm, const dbscan_tile_task *t,
                                                  __local dbscan_tile *tile)
{
    float4 sums[4] = {0, 0, 0, 0};
    float outer[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        outer[i] = t->asked >> (4 * row_quad() + i) & 1 ? tile->outer[4 * row_quad() + i] : -1;
    for (int first = 0; first < tile->live_columns; first += CHUNK) {
        const int count = min(CHUNK, t->columns - first);
        dbscan_stage_chunk(t, first, count, tile);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (t->are_boxes)
            dbscan_add_chunk(norm, t->power, true, count, tile, sums);
        else
            dbscan_add_chunk(norm, t->power, false, count, tile, sums);
        if (first + CHUNK < t->columns && any((sums[0] <= outer[0]) | (sums[1] <= outer[1]) |
                                              (sums[2] <= outer[2]) | (sums[3] <= outer[3])))
            atomic_max(&tile->live_columns, first + 2 * CHUNK);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const int query = 4 * row_quad() + i;
        const uint possible = lanes_within(sums[i], outer[i]);
        if (possible) {
            atomic_or(&tile->possible[query], possible);
            atomic_or(&tile->near[query], lanes_within(sums[i], tile->inner[query]));
        }
    }
}

#if IS_CPU_DEVICE
/* ---- For a CPU: the same in one work-item, with two vectors for each query ---- */

__attribute__((always_inline)) float16 dbscan_add_terms(int norm, float power, float16 sum,
                                                        float16 diff)
{
    return norm == NORM_L2    ? sum + diff * diff
           : norm == NORM_L1  ? sum + fabs(diff)
           : norm == NORM_MAX ? max(sum, fabs(diff))
                              : sum + pow(fabs(diff), (float16)power);
}

__attribute__((always_inline)) uint dbscan_mask_within(const float16 sums[2], float limit)
{
    const uint16 lanes = (uint16)1
                         << (uint16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    const uint16 bits =
        (as_uint16(sums[0] <= limit) & lanes) | (as_uint16(sums[1] <= limit) & lanes << 16);
    return dbscan_sum_lanes(bits);
}

__attribute__((always_inline)) void dbscan_filter_queries(int norm, bool are_boxes,
                                                          const dbscan_tile_task *t,
                                                          __local dbscan_tile *tile)
{
    for (uint asked = t->asked; asked;) {
        const int query = dbscan_take_lane(&asked);
        float16 sums[2] = {0, 0};
        uint possible = ~0U;
        for (int first = 0; first < t->columns && possible; first += 2 * CHUNK) {
            for (size_t c = first; c < min(first + 2 * CHUNK, t->columns); c++) {
                const float value = t->queries[c * PANEL + query];
#pragma unroll
                for (int i = 0; i < 2; i++) {
                    float16 nearest = vload16(i, t->lows + c * t->pitch);
                    if (are_boxes)
                        nearest = min(max(nearest, value), vload16(i, t->highs + c * t->pitch));
                    sums[i] = dbscan_add_terms(norm, t->power, sums[i], value - nearest);
                }
            }
            possible = dbscan_mask_within(sums, tile->outer[query]);
        }
        tile->possible[query] = possible;
        tile->near[query] = possible ? dbscan_mask_within(sums, tile->inner[query]) : 0;
    }
}

__attribute__((always_inline)) void dbscan_filter_alone(int norm, const dbscan_tile_task *t,
                                                        __local dbscan_tile *tile)
{
    if (norm == NORM_L2 && !t->are_boxes)
        dbscan_filter_queries(NORM_L2, false, t, tile);
    else
        dbscan_filter_queries(norm, t->are_boxes, t, tile);
}
#endif
