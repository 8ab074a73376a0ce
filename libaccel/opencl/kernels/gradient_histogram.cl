/* The kernels that opencl/ops/gradient_histogram.c launches. The constants match that file's, and
 * those of libaccel/ops/gradient_histogram.h. */
#define MAX_BINS 256
#define TUPLE_FEATURES 4
#define GROUP_TUPLES 2
/* A histogram_bin has gradients, hessians and row counts, each for a feature group. This is its
 * length in long4. */
#define BIN_VECTORS (3 * GROUP_TUPLES)
#define TUPLE_ENTRIES (MAX_BINS * TUPLE_FEATURES)
#define ITEM_ROWS 16
#define GATHERED_ROWS 256

typedef struct {
    int begin, end, leaf;
} leaf_piece;

/* Returns a row's bin indices for a feature tuple, one in each byte. */
uint read_tuple(__global const uint *bins, int tuples, int panel_bits, int tuple, uint row)
{
    const size_t column = (size_t)(row >> panel_bits) * tuples + tuple;
    return bins[(column << panel_bits) + (row & ((1 << panel_bits) - 1))];
}

KERNEL void init_row_order(__global int *order, int count)
{
    if (get_global_id(0) < count)
        order[get_global_id(0)] = get_global_id(0);
}

/* Partitions `count` rows of `order` into the range at `to`: the left ones fill it from its start,
 * and the right ones from its end. Each work-group reserves space for its rows atomically, and
 * keeps their order. */
KERNEL void partition_leaf_rows(__global const uint *bins, int tuples, int panel_bits, int feature,
                                __global int *order, int from, int count, int to,
                                __global uint *moved_counts, uint lefts_before, uint rights_before,
                                uint set0, uint set1, uint set2, uint set3, uint set4, uint set5,
                                uint set6, uint set7)
{
    __local uint left_bins[MAX_BINS / 32];
    __local int lefts_ahead[GROUP_SIZE], starts[2];
    const int own = get_local_id(0), first = get_global_id(0) * ITEM_ROWS;
    const int own_count = clamp(count - first, 0, ITEM_ROWS);
    if (own == 0)
        vstore8((uint8)(set0, set1, set2, set3, set4, set5, set6, set7), 0, left_bins);
    barrier(CLK_LOCAL_MEM_FENCE);

    uint goes_left = 0;
    for (int i = 0; i < own_count; i++) {
        const uint tuple =
            read_tuple(bins, tuples, panel_bits, feature / TUPLE_FEATURES, order[from + first + i]);
        const uint bin = tuple >> feature % TUPLE_FEATURES * 8 & 0xFF;
        goes_left |= (left_bins[bin / 32] >> bin % 32 & 1) << i;
    }
    lefts_ahead[own] = popcount(goes_left);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (own == 0) {
        int lefts = 0;
        for (int item = 0; item < GROUP_SIZE; item++) {
            const int its = lefts_ahead[item];
            lefts_ahead[item] = lefts;
            lefts += its;
        }
        const int rights = min(count - first, GROUP_SIZE * ITEM_ROWS) - lefts;
        starts[0] = to + (atomic_add(&moved_counts[0], lefts) - lefts_before);
        starts[1] = to + count - rights - (atomic_add(&moved_counts[1], rights) - rights_before);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int left = starts[0] + lefts_ahead[own], right = starts[1] + own * ITEM_ROWS - lefts_ahead[own];
    for (int i = 0; i < own_count; i++) {
        const int side = goes_left >> i & 1;
        order[right + ((left - right) & -side)] = order[from + first + i];
        left += side;
        right += 1 - side;
    }
}

/* The histogram of one feature tuple in local memory, by bin and then feature. */
typedef struct {
    union {
        long2 whole[TUPLE_ENTRIES];
        uint words[TUPLE_ENTRIES][4]; /* low before high */
    } gpairs;
    uint rows[TUPLE_ENTRIES];
} tuple_histogram;

/* A 64-bit addition from 32-bit atomics. The work-item that wraps the low word adds the carry, so
 * the sum is exact in any order. */
void add_long_atomically(__local uint *words, long addend)
{
    const uint low = addend;
    const uint carry = low && atomic_add(&words[0], low) > ~low;
    const uint high = (uint)(addend >> 32) + carry;
    if (high)
        atomic_add(&words[1], high);
}

uint tuple_entry(uint tuple, uint feature)
{
    return (tuple >> feature * 8 & 0xFF) * TUPLE_FEATURES + feature;
}

void write_histogram_bin(__local const tuple_histogram *local_hist, int bin, int adds,
                         __global long4 *to)
{
    const long8 gpairs = vload8(bin, (__local const long *)local_hist->gpairs.whole);
    const long4 rows = convert_long4(vload4(bin, local_hist->rows));
    to[0] = adds ? to[0] + gpairs.even : gpairs.even;
    to[GROUP_TUPLES] = adds ? to[GROUP_TUPLES] + gpairs.odd : gpairs.odd;
    to[2 * GROUP_TUPLES] = adds ? to[2 * GROUP_TUPLES] + rows : rows;
}

/* A work-group takes one feature tuple and one part of the rows. Each part has its own partial
 * histogram. */
typedef struct {
    int tuple, bin_count;
    int begin, end; /* in `order` */
    size_t first_bin;
} tuple_task;

tuple_task find_tuple_task(int tuples, int begin, int end, __global const int *group_offsets,
                           __global const uchar *wanted, int first_group, int end_group)
{
    const int span_tuples = (end_group - first_group) * GROUP_TUPLES;
    const int part = get_group_id(0) / span_tuples, parts = get_num_groups(0) / span_tuples;
    const int tuple = first_group * GROUP_TUPLES + get_group_id(0) % span_tuples,
              group = tuple / GROUP_TUPLES;
    const int part_rows = wanted[group] && tuple < tuples ? (end - begin + parts - 1) / parts : 0;
    const int span_start = group_offsets[first_group],
              span_bins = group_offsets[end_group] - span_start;
    const tuple_task task = {tuple, group_offsets[group + 1] - group_offsets[group],
                             begin + part * part_rows, min(end, begin + (part + 1) * part_rows),
                             (size_t)part * span_bins + group_offsets[group] - span_start};
    return task;
}

/* In these two, `workers` of the work-group's items share the work. */
void clear_tuple_histogram(__local tuple_histogram *local_hist, int bin_count, int workers)
{
    for (int entry = get_local_id(0); entry < bin_count * TUPLE_FEATURES; entry += workers) {
        local_hist->gpairs.whole[entry] = 0;
        local_hist->rows[entry] = 0;
    }
}

void write_tuple_histogram(__local const tuple_histogram *local_hist, tuple_task task, int workers,
                           int adds, __global long4 *hist)
{
    hist += task.first_bin * BIN_VECTORS + task.tuple % GROUP_TUPLES;
    for (int bin = get_local_id(0); bin < task.bin_count; bin += workers)
        write_histogram_bin(local_hist, bin, adds, hist + bin * BIN_VECTORS);
}

/* The scales are powers of two, so scaling is exact. Rows from `training` on are skipped. */
#define BUILD_PARAMETERS                                                                     \
    __global const uint *bins, int tuples, int panel_bits, __global const float2 *gpairs,    \
        float gradient_scale, float hessian_scale, int training, __global const int *order,  \
        int begin, int end, __global const int *group_offsets, __global const uchar *wanted, \
        int first_group, int end_group, int adds, __global long4 *hist

KERNEL void build_gradient_histogram_gpu(BUILD_PARAMETERS)
{
    __local tuple_histogram local_hist;
    const tuple_task task =
        find_tuple_task(tuples, begin, end, group_offsets, wanted, first_group, end_group);
    clear_tuple_histogram(&local_hist, task.bin_count, GROUP_SIZE);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = task.begin + get_local_id(0); i < task.end; i += GROUP_SIZE) {
        const int row = order[i];
        if (row >= training)
            continue;
        const uint tuple = read_tuple(bins, tuples, panel_bits, task.tuple, row);
        const long2 addend =
            convert_long2(rint(gpairs[row] * (float2)(gradient_scale, hessian_scale)));
        for (int shift = 0; shift < TUPLE_FEATURES; shift++) {
            /* Work-items start on different features, so that fewer update one entry at once. */
            const int entry = tuple_entry(tuple, (shift + get_local_id(0)) % TUPLE_FEATURES);
            add_long_atomically(local_hist.gpairs.words[entry], addend.x);
            add_long_atomically(local_hist.gpairs.words[entry] + 2, addend.y);
            atomic_inc(&local_hist.rows[entry]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    write_tuple_histogram(&local_hist, task, GROUP_SIZE, adds, hist);
}

/* As rint(), which a CPU's driver may leave as a call. Float32 has no fractions from 2^23 on. */
float2 round_to_even(float2 value)
{
    const float2 shift = as_float2(as_uint2(value) & 0x80000000 | as_uint(0x1p23f));
    return value * value < 0x1p46f ? value + shift - shift : value;
}

/* For CPU devices: one work-item per work-group, which needs no atomics. It gathers rows first, so
 * that their cache misses overlap. */
KERNEL void build_gradient_histogram_cpu(BUILD_PARAMETERS)
{
    __local tuple_histogram local_hist;
    __local uint gathered_tuples[GATHERED_ROWS];
    __local float2 gathered_gpairs[GATHERED_ROWS];
    if (get_local_id(0) != 0)
        return;
    const tuple_task task =
        find_tuple_task(tuples, begin, end, group_offsets, wanted, first_group, end_group);
    clear_tuple_histogram(&local_hist, task.bin_count, 1);
    for (int first = task.begin; first < task.end; first += GATHERED_ROWS) {
        int count = 0;
        for (int i = first, last = min(first + GATHERED_ROWS, task.end); i < last; i++) {
            const int row = order[i];
            gathered_tuples[count] = read_tuple(bins, tuples, panel_bits, task.tuple, row);
            gathered_gpairs[count] = gpairs[row < training ? row : 0];
            count += row < training;
        }
        for (int i = 0; i < count; i++) {
            const uint tuple = gathered_tuples[i];
            const long2 addend = convert_long2(
                round_to_even(gathered_gpairs[i] * (float2)(gradient_scale, hessian_scale)));
#pragma unroll
            for (int feature = 0; feature < TUPLE_FEATURES; feature++) {
                local_hist.gpairs.whole[tuple_entry(tuple, feature)] += addend;
                local_hist.rows[tuple_entry(tuple, feature)]++;
            }
        }
    }
    write_tuple_histogram(&local_hist, task, 1, adds, hist);
}

/* Adds the other partial histograms to the first. */
KERNEL void sum_partial_histograms(__global long *sums, int count, int parts)
{
    const size_t own = get_global_id(0);
    if (own >= count)
        return;
    long total = 0;
    for (size_t part = 0; part < parts; part++)
        total += sums[part * count + own];
    sums[own] = total;
}

KERNEL void write_leaf_indices(__global const leaf_piece *pieces, __global const int *order,
                               __global int *leaves)
{
    const leaf_piece p = pieces[get_group_id(0)];
    for (int i = p.begin + get_local_id(0); i < p.end; i += GROUP_SIZE)
        leaves[order[i]] = p.leaf;
}
