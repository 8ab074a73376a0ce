/* Brute-force neighbour search; see ops/brute_force.h. A launch of a filter_*() kernel compares a
 * batch of queries with a *run* of consecutive rows, and appends each pair whose sum is under the
 * query's bound to a list. Both sides are panels with one more column, of deflated squared norms.
 *
 * A work-group takes a tile of 128 queries and 128 rows. Each work-item keeps 8 x 8 sums in
 * registers: for 8 consecutive queries, and for two quads of rows that are 64 apart, so that
 * neighbouring items read consecutive words of local memory. */
#define SEARCH_TILE 128
#define SEARCH_QUADS (SEARCH_TILE / 4)
#define SEARCH_PANEL_QUADS (PANEL / 4)
/* The columns in a *stage*: the part of both sides that is in local memory. */
#define SEARCH_DEPTH 8
#define SEARCH_STAGE (2 * SEARCH_DEPTH * SEARCH_QUADS)
/* Groups are numbered so that those which run together share this many tiles of rows, in cache. */
#define SEARCH_BAND 8
/* In place of a norm: the terms are products. */
#define SEARCH_PRODUCTS (-1)

typedef struct {
    int query_count;
    int first_row, row_count; /* the run, among all rows */
    int columns;
    float power;
    int capacity;       /* of a list */
    int is_single_list; /* for all queries; else each has its own */
} search_run;

/* The run starts at `first_panel` of `rows`. The functions below take a pointer to that start. */
#define SEARCH_PARAMETERS                                                                      \
    __global const float4 *queries, __global const float4 *rows, __global const float *bounds, \
        __global uint *counts, __global ulong *lists, int query_count, int first_row,          \
        int row_count, int first_panel, int columns, float power, int capacity, int is_single_list
#define SEARCH_RUN {query_count, first_row, row_count, columns, power, capacity, is_single_list}

/* The first query of this group's tile, and its first row in the run. */
int2 search_tile_origin(search_run run)
{
    const int query_tiles = (run.query_count - 1) / SEARCH_TILE + 1;
    const int row_tiles = (run.row_count - 1) / SEARCH_TILE + 1;
    const int group = get_group_id(0), in_band = group % (SEARCH_BAND * query_tiles);
    const int first = group / (SEARCH_BAND * query_tiles) * SEARCH_BAND;
    const int height = min(SEARCH_BAND, row_tiles - first);
    int2 origin = 0;
    origin.x = in_band / height * SEARCH_TILE;
    origin.y = (first + in_band % height) * SEARCH_TILE;
    return origin;
}

/* This work-item's first quad of queries, and of rows, within the tile. */
int search_query_quad(void)
{
    return (int)get_local_id(0) / 16 * 2;
}

int search_row_quad(void)
{
    return (int)get_local_id(0) % 16;
}

/* Where a panel starts, in quads. */
size_t search_panel_start(search_run run, int panel)
{
    return (size_t)panel * ((size_t)run.columns + 1) * SEARCH_PANEL_QUADS;
}

/* The first column of four consecutive rows. */
__global const float4 *search_quad(search_run run, __global const float4 *panels, int first)
{
    return panels + search_panel_start(run, first / PANEL) + first % PANEL / 4;
}

/* Their deflated squared norms. */
float4 search_squares(search_run run, __global const float4 *panels, int first)
{
    return search_quad(run, panels, first)[(size_t)run.columns * SEARCH_PANEL_QUADS];
}

__attribute__((always_inline)) float4 search_add_term(int norm, float power, float4 sum,
                                                      float query, float4 rows)
{
    return norm == SEARCH_PRODUCTS ? sum + query * rows : add_term(norm, power, sum, query - rows);
}

/* Adds one column of a stage. sums[i][h] is for query i and quad h of the rows. */
__attribute__((always_inline)) void
search_add_column(int norm, float power, __local const float4 *column, float4 sums[8][2])
{
    __local const float4 *queries = column + search_query_quad();
    __local const float4 *rows = column + SEARCH_STAGE / 2 + search_row_quad();
    const float4 low = queries[0], high = queries[1];
    const float values[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    const float4 quads[2] = {rows[0], rows[SEARCH_QUADS / 2]};
#pragma unroll
    for (int i = 0; i < 16; i++)
        sums[i / 2][i % 2] =
            search_add_term(norm, power, sums[i / 2][i % 2], values[i / 2], quads[i % 2]);
}

/* Sums the terms of a tile. Each work-item copies one quad of each side to a stage, and reads its
 * next two quads while the group works on that stage. The two stages alternate, so one barrier
 * for each is enough. */
__attribute__((always_inline)) void search_sum_tile(int norm, search_run run,
                                                    __global const float4 *queries,
                                                    __global const float4 *rows,
                                                    __local float4 *stages, float4 sums[8][2])
{
    const int2 origin = search_tile_origin(run);
    const int item = get_local_id(0), panel_quads = SEARCH_DEPTH * SEARCH_PANEL_QUADS;
    const int panel = item / panel_quads, quad = item % panel_quads;
    const int column = quad / SEARCH_PANEL_QUADS;
    const int slot = column * SEARCH_QUADS + panel * SEARCH_PANEL_QUADS + quad % SEARCH_PANEL_QUADS;
    /* A tile at an edge repeats the last panel. */
    const int query_panel = min(origin.x / PANEL + panel, (run.query_count - 1) / PANEL);
    const int row_panel = min(origin.y / PANEL + panel, (run.row_count - 1) / PANEL);
    queries += search_panel_start(run, query_panel) + quad;
    rows += search_panel_start(run, row_panel) + quad;
    const bool has_queries = origin.x + 4 * search_query_quad() < run.query_count;

#pragma unroll
    for (int i = 0; i < 16; i++)
        sums[i / 2][i % 2] = 0;
    float4 next_queries = 0, next_rows = 0;
    if (column < run.columns) {
        next_queries = *queries;
        next_rows = *rows;
    }
    for (int left = run.columns, turn = 0; left > 0; left -= SEARCH_DEPTH, turn ^= 1) {
        __local float4 *stage = stages + turn * SEARCH_STAGE;
        stage[slot] = next_queries;
        stage[SEARCH_STAGE / 2 + slot] = next_rows;
        barrier(CLK_LOCAL_MEM_FENCE);
        next_queries = next_rows = 0;
        if (SEARCH_DEPTH + column < left) {
            queries += panel_quads;
            rows += panel_quads;
            next_queries = *queries;
            next_rows = *rows;
        }
        /* Products are for wide rows, so their last stage is padded, and the loop is unrolled.
         * Unrolled whole, it spills registers on Arc. */
        if (has_queries && norm == SEARCH_PRODUCTS) {
#pragma unroll 4
            for (int c = 0; c < SEARCH_DEPTH; c++)
                search_add_column(norm, 0, stage + c * SEARCH_QUADS, sums);
        } else if (has_queries) {
            for (int c = 0; c < min(left, SEARCH_DEPTH); c++)
                search_add_column(norm, run.power, stage + c * SEARCH_QUADS, sums);
        }
    }
}

#if IS_CPU_DEVICE
/* Oclgrind cannot join or split vectors by shuffles. */
typedef union {
    float8 whole;
    float4 halves[2];
} search_quads;

/* As search_sum_tile() for a CPU, for products or squared differences. Barriers are slow there, and
 * its caches do the work of local memory. */
__attribute__((always_inline)) void search_sum_tile_cpu(bool by_products, search_run run,
                                                        __global const float4 *queries,
                                                        __global const float4 *rows,
                                                        float4 sums[8][2])
{
    const int2 origin = search_tile_origin(run);
    const int query = origin.x + 4 * search_query_quad(), row = origin.y + 4 * search_row_quad();
    float8 wide[8] = {0, 0, 0, 0, 0, 0, 0, 0};
    if (query < run.query_count && row < run.row_count) {
        const int other = row + SEARCH_TILE / 2 < run.row_count ? row + SEARCH_TILE / 2 : row;
        __global const float *values = (__global const float *)search_quad(run, queries, query);
        __global const float4 *low = search_quad(run, rows, row);
        __global const float4 *high = search_quad(run, rows, other);
        for (size_t c = 0; c < run.columns; c++) {
            search_quads quads;
            quads.halves[0] = low[c * SEARCH_PANEL_QUADS];
            quads.halves[1] = high[c * SEARCH_PANEL_QUADS];
            const float8 lanes = quads.whole;
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const float8 value = values[c * PANEL + i], diff = value - lanes;
                wide[i] = by_products ? wide[i] + value * lanes : wide[i] + diff * diff;
            }
        }
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const search_quads quads = {wide[i]};
        sums[i][0] = quads.halves[0];
        sums[i][1] = quads.halves[1];
    }
}
#endif

/* As sortable_from_bits() and float_from_sortable(), in core/sortable_bits.h. */
uint search_key(float sum)
{
    const uint bits = as_uint(sum);
    return bits >> 31 ? 0 - bits : bits ^ 0x80000000u;
}

float search_sum(uint key)
{
    return as_float(key >> 31 ? key ^ 0x80000000u : 0 - key);
}

/* Appends a query's pairs with this work-item's rows, if their sums are under `bound`. A list's
 * count includes the pairs that do not fit. */
void search_append(search_run run, int query, int row, float4 low, float4 high, float bound,
                   __global uint *counts, __global ulong *lists)
{
    const int4 bits =
        ((low < bound) & (int4)(1, 2, 4, 8)) | ((high < bound) & (int4)(16, 32, 64, 128));
    uint found = bits.x | bits.y | bits.z | bits.w;
    if (!found)
        return;
    const int list = run.is_single_list ? 0 : query;
    lists += (size_t)list * run.capacity;
    for (uint at = atomic_add(counts + list, popcount(found)); found && at < run.capacity; at++) {
        const int i = 31 - clz(found);
        found ^= 1u << i;
        const float4 quad = i < 4 ? low : high;
        const float sum = i & 2 ? (i & 1 ? quad.w : quad.z) : (i & 1 ? quad.y : quad.x);
        const uint key = run.is_single_list ? query : search_key(sum);
        lists[at] = (ulong)key << 32 | (uint)(row + i / 4 * (SEARCH_TILE / 2) + i % 4);
    }
}

/* Turns a tile's dot products into sums if need be, and appends the pairs within the bounds. */
__attribute__((always_inline)) void
search_filter_tile(bool are_products, search_run run, __global const float4 *queries,
                   __global const float4 *rows, float4 sums[8][2], __global const float *bounds,
                   __global uint *counts, __global ulong *lists)
{
    const int2 origin = search_tile_origin(run);
    const int query = origin.x + 4 * search_query_quad(), row = origin.y + 4 * search_row_quad();
    if (query >= run.query_count || row >= run.row_count)
        return;
    /* What each row adds to its sums. It is infinite past the last row, which fails every bound. */
    float4 added[2], low = 0, high = 0;
#pragma unroll
    for (int h = 0; h < 2; h++) {
        const int first = row + h * (SEARCH_TILE / 2);
        added[h] = 0;
        if (are_products && first < run.row_count)
            added[h] = search_squares(run, rows, first);
        added[h] = select((float4)INFINITY, added[h], (int4)(0, 1, 2, 3) < run.row_count - first);
    }
    if (are_products) {
        low = search_squares(run, queries, query);
        high = search_squares(run, queries, query + 4);
    }
    const float squares[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 8; i++) {
        /* Every real pair is made finite, so that it passes an infinite bound. */
#pragma unroll
        for (int h = 0; h < 2; h++)
            sums[i][h] = added[h] +
                         fmin(are_products ? squares[i] - 2 * sums[i][h] : sums[i][h], FLT_MAX / 2);
        if (query + i < run.query_count)
            search_append(run, query + i, run.first_row + row, sums[i][0], sums[i][1],
                          bounds[query + i], counts, lists);
    }
}

#define SEARCH_KERNEL(suffix, norm)                                                           \
    LARGE_KERNEL void filter_by_##suffix(SEARCH_PARAMETERS)                                   \
    {                                                                                         \
        __local float4 stages[2 * SEARCH_STAGE];                                              \
        const search_run run = SEARCH_RUN;                                                    \
        float4 sums[8][2];                                                                    \
        rows += search_panel_start(run, first_panel);                                         \
        search_sum_tile(norm, run, queries, rows, stages, sums);                              \
        search_filter_tile(norm == SEARCH_PRODUCTS, run, queries, rows, sums, bounds, counts, \
                           lists);                                                            \
    }

SEARCH_KERNEL(products, SEARCH_PRODUCTS)
SEARCH_KERNEL(l2, NORM_L2)
SEARCH_KERNEL(l1, NORM_L1)
SEARCH_KERNEL(max, NORM_MAX)
SEARCH_KERNEL(lp, NORM_LP)

#if IS_CPU_DEVICE
#define SEARCH_CPU_KERNEL(suffix, by_products)                                            \
    LARGE_KERNEL void filter_by_##suffix##_cpu(SEARCH_PARAMETERS)                         \
    {                                                                                     \
        const search_run run = SEARCH_RUN;                                                \
        float4 sums[8][2];                                                                \
        rows += search_panel_start(run, first_panel);                                     \
        search_sum_tile_cpu(by_products, run, queries, rows, sums);                       \
        search_filter_tile(by_products, run, queries, rows, sums, bounds, counts, lists); \
    }

SEARCH_CPU_KERNEL(products, true)
SEARCH_CPU_KERNEL(l2, false)
#endif

/* The same for dot products that are given, as matrix[query][row], padded to whole panels. */
LARGE_KERNEL void filter_by_matrix(SEARCH_PARAMETERS, __global const float4 *matrix)
{
    const search_run run = SEARCH_RUN;
    const int2 origin = search_tile_origin(run);
    const int pitch = ((row_count - 1) / PANEL + 1) * SEARCH_PANEL_QUADS;
    float4 sums[8][2];
#pragma unroll
    for (int i = 0; i < 16; i++) {
        const int query = origin.x + 4 * search_query_quad() + i / 2;
        const int quad = origin.y / 4 + search_row_quad() + i % 2 * (SEARCH_QUADS / 2);
        sums[i / 2][i % 2] = 0;
        if (query < query_count && quad < pitch)
            sums[i / 2][i % 2] = matrix[(size_t)query * pitch + quad];
    }
    rows += search_panel_start(run, first_panel);
    search_filter_tile(true, run, queries, rows, sums, bounds, counts, lists);
}

/* A work-group cuts one query's list down to the `length` items with the smallest keys, copies them
 * to its shortlist, and makes the largest its bound. The list must have that many. The largest key
 * is found by radix selection, a byte at a time. */
KERNEL void keep_shortlists(__global float *bounds, __global uint *counts, __global ulong *lists,
                            int capacity, int length, __global ulong *shortlists,
                            __global float *cutoffs)
{
    __local uint histogram[256], chosen[2], taken[2];
    const uint item = get_local_id(0), query = get_group_id(0);
    const uint appended = counts[query], count = min(appended, (uint)capacity);
    lists += (size_t)query * capacity;
    shortlists += (size_t)query * length;
    if (item < 2)
        taken[item] = 0;

    /* The key's bytes so far, and how many of the items that start with them are wanted. */
    uint largest = 0, wanted = length;
    for (int shift = 24; shift >= 0; shift -= 8) {
        for (uint digit = item; digit < 256; digit += GROUP_SIZE)
            histogram[digit] = 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = item; i < count; i += GROUP_SIZE) {
            const uint key = lists[i] >> 32;
            if ((key ^ largest) >> shift >> 8 == 0)
                atomic_inc(histogram + (key >> shift & 255));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item == 0) {
            uint digit = 0, rest = wanted;
            for (; digit < 255 && histogram[digit] < rest; digit++)
                rest -= histogram[digit];
            chosen[0] = largest | digit << shift;
            chosen[1] = rest;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        largest = chosen[0];
        wanted = chosen[1];
    }

    for (uint i = item; i < count; i += GROUP_SIZE) {
        const uint key = lists[i] >> 32;
        if (key > largest)
            continue;
        const uint at = key < largest ? atomic_inc(taken) : length - wanted + atomic_inc(taken + 1);
        if (at < length)
            shortlists[at] = lists[i];
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    for (uint i = item; i < length; i += GROUP_SIZE)
        lists[i] = shortlists[i];
    if (item == 0) {
        counts[query] = length;
        bounds[query] = search_sum(largest);
        /* A list that overflowed has lost rows of any sum. */
        cutoffs[query] = appended > count ? -INFINITY : fmin(cutoffs[query], search_sum(largest));
    }
}
