/* Builds the tree that DBSCAN searches. The rows are put in the order of a k-d tree whose nodes
 * span powers of two. Each PANEL consecutive rows are a leaf, which is a node of level 0, and each
 * PANEL consecutive nodes of one level are a node of the next. The order affects only the speed.
 *
 * The constants are those of opencl/ops/dbscan_tree.c. */
#define LEVEL_BITS 5
#define KD_SAMPLES 256
#define KD_BUCKETS GROUP_SIZE
#define KD_CHUNK 512

int dbscan_level_size(int leaves, int level)
{
    return ((leaves - 1) >> LEVEL_BITS * level) + 1;
}

/* The nodes are numbered level by level, from the leaves up. */
int dbscan_level_start(int leaves, int level)
{
    int start = 0;
    while (level > 0)
        start += dbscan_level_size(leaves, --level);
    return start;
}

/* Oclgrind takes a vector's halves to be uninitialised, so this names each lane. */
__attribute__((always_inline)) uint dbscan_sum_lanes(uint16 v)
{
    return v.s0 + v.s1 + v.s2 + v.s3 + v.s4 + v.s5 + v.s6 + v.s7 + v.s8 + v.s9 + v.sa + v.sb +
           v.sc + v.sd + v.se + v.sf;
}

/* ---- One level of the k-d tree ----
 *
 * A node of up to KD_SAMPLES rows is sorted by its widest column. A larger one is sorted only into
 * buckets, whose pivots are the samples nearest to its middle. That leaves few rows in the wrong
 * half, and those are close to the other. */

typedef struct {
    int column;
    float pivots[KD_BUCKETS - 1];
    int sizes[KD_BUCKETS];
} kd_buckets;

/* The index of one of `samples` rows, out of `count`. The jitter avoids periods in the data. */
int kd_sample(int sample, int samples, int count)
{
    const int first = (long)sample * count / samples, end = (long)(sample + 1) * count / samples;
    return first + mul_hi((uint)sample * 0x9E3779B9U, (uint)(end - first));
}

/* Returns the bits of a multiple of a column's variance, which order as the variances do. */
uint kd_spread(__global const float *column, int columns, __local const int *ids, int count)
{
    const int step = max(2, count / 64);
    const float origin = column[(size_t)ids[count / 2] * columns];
    float sum = 0, squares = 0, samples = 0;
    for (int i = 0; i < count; i += step, samples++) {
        const float value = column[(size_t)ids[i] * columns] - origin;
        sum += value;
        squares += value * value;
    }
    return as_uint(fabs(squares * samples - sum * sum));
}

/* Returns a key that orders nearly as the values do, and differs for each sample. */
uint kd_sort_key(float value, int sample)
{
    const uint bits = as_uint(value), sortable = bits >> 31 ? ~bits : bits | 0x80000000U;
    return sortable / KD_SAMPLES * KD_SAMPLES + sample;
}

/* Counts the keys below one. They are padded to a multiple of 16. */
int kd_rank(__local const uint16 *keys, int count, uint key)
{
    int16 below = 0;
    for (int i = 0; 16 * i < count; i++)
        below -= keys[i] < key;
    return dbscan_sum_lanes(as_uint16(below));
}

/* A work-group sorts a small node into `sorted`, or chooses a large one's buckets. */
KERNEL void kd_split_nodes(__global const float *coords, int rows, int columns, long span,
                           __global const int *order, __global int *sorted,
                           __global kd_buckets *buckets)
{
    __local int ids[KD_SAMPLES], widest;
    __local uint largest_spread;
    __local uint16 key_vectors[KD_SAMPLES / 16];
    __local uint *keys = (__local uint *)key_vectors;
    const int item = get_local_id(0), first = get_group_id(0) * span;
    const int count = min(span, (long)rows - first), samples = min(count, KD_SAMPLES);
    for (int i = item; i < samples; i += GROUP_SIZE)
        ids[i] = order[first + (count > samples ? kd_sample(i, samples, count) : i)];
    if (item == 0) {
        largest_spread = 0;
        widest = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint own_spread = 0;
    int own_column = 0;
    for (int c = item; c < columns; c += GROUP_SIZE) {
        const uint spread = kd_spread(coords + c, columns, ids, samples);
        own_column = spread >= own_spread ? c : own_column;
        own_spread = max(spread, own_spread);
    }
    if (own_spread)
        atomic_max(&largest_spread, own_spread);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own_spread && own_spread == largest_spread)
        atomic_max(&widest, own_column);
    barrier(CLK_LOCAL_MEM_FENCE);
    coords += widest;
    const float origin = coords[(size_t)ids[samples / 2] * columns];
    for (int i = item; i < (samples + 15) / 16 * 16; i += GROUP_SIZE)
        keys[i] = i < samples ? kd_sort_key(coords[(size_t)ids[i] * columns] - origin, i) : ~0U;
    barrier(CLK_LOCAL_MEM_FENCE);

    const int middle = min(span / 2, (long)count) * samples / count;
    const int pivots = min(samples, KD_BUCKETS - 1);
    const int first_pivot = clamp(middle - pivots / 2, 0, samples - pivots);
    for (int i = item; i < samples; i += GROUP_SIZE) {
        const int rank = kd_rank(key_vectors, samples, keys[i]);
        if (span <= KD_SAMPLES)
            sorted[first + rank] = ids[i];
        else if (rank >= first_pivot && rank < first_pivot + pivots)
            buckets[get_group_id(0)].pivots[rank - first_pivot] = coords[(size_t)ids[i] * columns];
    }
    if (span > KD_SAMPLES) {
        __global kd_buckets *own = &buckets[get_group_id(0)];
        own->sizes[item] = 0;
        if (item == 0)
            own->column = widest;
        if (item >= pivots && item < KD_BUCKETS - 1)
            own->pivots[item] = INFINITY;
    }
}

/* A work-group gives each of KD_CHUNK rows its bucket, and an index in that bucket. */
KERNEL void kd_count_buckets(__global const float *coords, int rows, int columns, long span,
                             __global const int *order, __global kd_buckets *buckets,
                             __global int2 *slots)
{
    __local float pivots[KD_BUCKETS - 1];
    __local int sizes[KD_BUCKETS];
    const int item = get_local_id(0), first = get_group_id(0) * KD_CHUNK;
    const int count = min(KD_CHUNK, rows - first);
    __global kd_buckets *own = &buckets[first / span];
    if (item < KD_BUCKETS - 1)
        pivots[item] = own->pivots[item];
    sizes[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item; i < count; i += GROUP_SIZE) {
        const float value = coords[(size_t)order[first + i] * columns + own->column];
        int bucket = 0;
        for (int step = KD_BUCKETS / 2; step > 0; step /= 2)
            bucket += pivots[bucket + step - 1] <= value ? step : 0;
        slots[first + i] = (int2)(bucket, atomic_inc(&sizes[bucket]));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (sizes[item])
        sizes[item] = atomic_add(&own->sizes[item], sizes[item]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item; i < count; i += GROUP_SIZE)
        slots[first + i] += (int2)(0, sizes[slots[first + i].x]);
}

KERNEL void kd_scatter_rows(int rows, long span, __global const int *order,
                            __global const kd_buckets *buckets, __global const int2 *slots,
                            __global int *sorted)
{
    __local int starts[KD_BUCKETS];
    const int item = get_local_id(0), first = get_group_id(0) * KD_CHUNK;
    int start = first / span * span;
    for (int bucket = 0; bucket < item; bucket++)
        start += buckets[first / span].sizes[bucket];
    starts[item] = start;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = item; i < min(KD_CHUNK, rows - first); i += GROUP_SIZE)
        sorted[starts[slots[first + i].x] + slots[first + i].y] = order[first + i];
}

KERNEL void kd_list_rows(int rows, __global int *order)
{
    if (get_global_id(0) < rows)
        order[get_global_id(0)] = get_global_id(0);
}

/* ---- Leaves and boxes ---- */

/* A work-group writes a leaf's panel. The last leaf repeats its last row in the unused lanes. */
KERNEL void dbscan_fill_leaves(__global const float *coords, int rows, int columns,
                               __global const int *order, __global float *panels)
{
    const int lane = get_local_id(0) % PANEL, leaf = get_group_id(0);
    coords += (size_t)order[min(leaf * PANEL + lane, rows - 1)] * columns;
    for (int c = get_local_id(0) / PANEL; c < columns; c += GROUP_SIZE / PANEL)
        panels[((size_t)leaf * columns + c) * PANEL + lane] = coords[c];
}

/* Writes boxes[column][low or high][node] for one level, with a work-item for each column of each
 * of its nodes. */
KERNEL void dbscan_bound_nodes(__global const float *panels, int leaves, int nodes, int columns,
                               int level, __global float *boxes)
{
    const int size = dbscan_level_size(leaves, level), start = dbscan_level_start(leaves, level);
    const size_t node = get_global_id(0) % size, column = get_global_id(0) / size;
    if (column >= columns)
        return;
    boxes += 2 * column * nodes;
    __global const float *lows = panels + (node * columns + column) * PANEL, *highs = lows;
    int count = PANEL;
    if (level > 0) {
        const int children = dbscan_level_size(leaves, level - 1);
        lows = boxes + start - children + node * PANEL;
        highs = lows + nodes;
        count = min(count, children - (int)node * PANEL);
    }
    float low = lows[0], high = highs[0];
    for (int i = 1; i < count; i++) {
        low = min(low, lows[i]);
        high = max(high, highs[i]);
    }
    boxes[start + node] = low;
    boxes[nodes + start + node] = high;
}
