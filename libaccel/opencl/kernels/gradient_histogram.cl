/* Partitions rows and builds gradient histograms, for both of boosting's device operations. The
 * constants and structs match those of opencl/ops/binned_panels.h and ops/gradient_histogram.h.
 *
 * Here and in the boost_*.cl files, a work-group with nothing to do still passes every barrier.
 * PoCL 3.1 miscompiles some kernels whose barriers are conditional, even uniformly. */
#define MAX_BINS 256
#define BIN_SET_WORDS (MAX_BINS / 32)
#define TUPLE_FEATURES 4
#define GROUP_FEATURES 8
/* A histogram_bin has gradients, hessians and row counts, each for a feature group. */
#define BIN_SUMS (3 * GROUP_FEATURES)
#define TUPLE_ENTRIES (MAX_BINS * TUPLE_FEATURES)
#define ITEM_ROWS 16
#define PARTITION_ROWS (ITEM_ROWS * GROUP_SIZE)
#define GATHERED_ROWS 256

typedef struct {
    int begin, end, leaf;
} leaf_piece;

typedef struct {
    int from, count, to, column;
    uint left_bins[BIN_SET_WORDS];
    int moved[2];
} partition_task;

typedef struct {
    int begin, end, slot, score;
    float gradient_scale, hessian_scale;
} build_task;

size_t tuple_offset(int tuples, int panel_bits, int tuple, uint row)
{
    const size_t column = (size_t)(row >> panel_bits) * tuples + tuple;
    return (column << panel_bits) + (row & ((1 << panel_bits) - 1));
}

/* Returns a row's bin indices for a feature tuple, one in each byte. */
uint read_tuple(__global const uint *bins, int tuples, int panel_bits, int tuple, uint row)
{
    return bins[tuple_offset(tuples, panel_bits, tuple, row)];
}

uint read_bin_index(__global const uint *bins, int tuples, int panel_bits, uint column, uint row)
{
    const uint tuple = read_tuple(bins, tuples, panel_bits, column / TUPLE_FEATURES, row);
    return tuple >> column % TUPLE_FEATURES * 8 & 0xFF;
}

/* Fills `order` with copies of 0, 1, ... `rows` - 1. */
KERNEL void init_row_order(__global int *order, int count, uint rows)
{
    if (get_global_id(0) < count)
        order[get_global_id(0)] = (uint)get_global_id(0) % rows;
}

typedef struct {
    int rows[PARTITION_ROWS];
    uchar goes_left[PARTITION_ROWS];
    uint left_bins[BIN_SET_WORDS];
    /* For each ITEM_ROWS rows: which go left, and how many of the earlier rows do. */
    uint masks[GROUP_SIZE];
    int lefts_before[GROUP_SIZE];
    int left_start, right_start;
} partition_scratch;

/* Moves one work-group's PARTITION_ROWS rows of a task. The left rows fill the task's new range
 * from its start, and the right ones from its end. The work-group reserves space for its rows
 * atomically, and keeps their order. */
void partition_part(__global const uint *bins, int tuples, int panel_bits, __global int *order,
                    __global partition_task *task, int part, __local partition_scratch *s)
{
    const int own = get_local_id(0), first = part * PARTITION_ROWS;
    const int count = clamp(task->count - first, 0, PARTITION_ROWS);
    if (count > 0 && own < BIN_SET_WORDS)
        s->left_bins[own] = task->left_bins[own];
    barrier(CLK_LOCAL_MEM_FENCE);

    /* Loops of a fixed length let a work-item's loads overlap. The last row pads them. */
    if (own < count) {
        int rows[ITEM_ROWS];
        for (int i = 0; i < ITEM_ROWS; i++)
            rows[i] = order[task->from + first + min(i * GROUP_SIZE + own, count - 1)];
        for (int i = 0; i < ITEM_ROWS; i++) {
            const uint bin = read_bin_index(bins, tuples, panel_bits, task->column, rows[i]);
            s->rows[i * GROUP_SIZE + own] = rows[i];
            s->goes_left[i * GROUP_SIZE + own] = s->left_bins[bin / 32] >> bin % 32 & 1;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint mask = 0;
    for (int i = 0; i < min(ITEM_ROWS, count - own * ITEM_ROWS); i++)
        mask |= (uint)s->goes_left[own * ITEM_ROWS + i] << i;
    s->masks[own] = mask;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (count > 0 && own == 0) {
        int lefts = 0;
        for (int item = 0; item < GROUP_SIZE; item++) {
            s->lefts_before[item] = lefts;
            lefts += popcount(s->masks[item]);
        }
        const int rights = count - lefts;
        s->left_start = task->to + atomic_add(&task->moved[0], lefts);
        s->right_start = task->to + task->count - rights - atomic_add(&task->moved[1], rights);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = own; i < count; i += GROUP_SIZE) {
        const uint earlier = s->masks[i / ITEM_ROWS] & ((1U << i % ITEM_ROWS) - 1);
        const int lefts = s->lefts_before[i / ITEM_ROWS] + popcount(earlier);
        const int left = s->left_start + lefts, right = s->right_start + i - lefts;
        order[s->goes_left[i] ? left : right] = s->rows[i];
    }
}

KERNEL void partition_leaf_rows(__global const uint *bins, int tuples, int panel_bits,
                                __global int *order, __global partition_task *task)
{
    __local partition_scratch scratch;
    partition_part(bins, tuples, panel_bits, order, task, get_group_id(0), &scratch);
}

/* The histogram of one feature tuple in local memory, by bin and then feature. */
typedef struct {
    union {
        long2 whole[TUPLE_ENTRIES];
        uint words[TUPLE_ENTRIES][4]; /* low before high */
    } gpairs;
    uint rows[TUPLE_ENTRIES];
} tuple_histogram;

uint tuple_entry(uint tuple, uint feature)
{
    return (tuple >> feature * 8 & 0xFF) * TUPLE_FEATURES + feature;
}

/* A work-group takes one feature tuple and one part of a task's rows. */
typedef struct {
    int tuple, entries;
    int begin, end; /* in `order` */
    int is_only_part;
    float2 scales; /* powers of two, so scaling is exact */
    __global const float2 *gpairs;
    __global ulong *sums; /* the gradient sum of the tuple's first feature, in its first bin */
} tuple_task;

/* Adds each task's rows to the histogram in its slot, for `span_tuples` tuples from `first_tuple`
 * on. A slot holds `slot_bins` bins, from bin `first_bin` on. A task has up to `parts` parts, of
 * at least about `part_rows` rows. Rows from `training` on are skipped. */
#define BUILD_PARAMETERS                                                                  \
    __global const uint *bins, int tuples, int panel_bits, __global const float2 *gpairs, \
        int training, __global const int *order, __global const build_task *tasks,        \
        __global const int *group_offsets, __global const uchar *wanted, int first_tuple, \
        int span_tuples, int parts, int part_rows, int first_bin, int slot_bins,          \
        __global ulong *hist
#define BUILD_ARGUMENTS                                                                           \
    bins, tuples, panel_bits, gpairs, training, order, tasks, group_offsets, wanted, first_tuple, \
        span_tuples, parts, part_rows, first_bin, slot_bins, hist

/* A work-group with no rows gets no entries either. */
void find_tuple_task(BUILD_PARAMETERS, tuple_task *t)
{
    const uint index = get_group_id(0);
    const int part = index / span_tuples % parts;
    __global const build_task *task = tasks + index / span_tuples / parts;
    const int rows = task->end - task->begin, used_parts = clamp(rows / part_rows, 1, parts);
    t->tuple = first_tuple + index % span_tuples;
    const int column = t->tuple * TUPLE_FEATURES, group = column / GROUP_FEATURES;
    t->entries = t->begin = t->end = 0;
    if (rows == 0 || part >= used_parts || !wanted[group])
        return;
    t->entries = (group_offsets[group + 1] - group_offsets[group]) * TUPLE_FEATURES;
    t->begin = task->begin + (long)rows * part / used_parts;
    t->end = task->begin + (long)rows * (part + 1) / used_parts;
    t->is_only_part = used_parts == 1;
    t->scales = (float2)(task->gradient_scale, task->hessian_scale);
    t->gpairs = gpairs + (size_t)task->score * training;
    t->sums = hist +
              ((size_t)task->slot * slot_bins + group_offsets[group] - first_bin) * BIN_SUMS +
              column % GROUP_FEATURES;
}

/* In these two, `workers` of the work-group's items share the work. */
void clear_tuple_histogram(__local tuple_histogram *local_hist, int entries, int workers)
{
    for (int entry = get_local_id(0); entry < entries; entry += workers) {
        local_hist->gpairs.whole[entry] = 0;
        local_hist->rows[entry] = 0;
    }
}

void flush_tuple_histogram(__local const tuple_histogram *local_hist, const tuple_task *t,
                           int workers)
{
    for (uint entry = get_local_id(0); entry < t->entries; entry += workers) {
        const uint rows = local_hist->rows[entry];
        if (rows == 0)
            continue;
        const long2 gpair = local_hist->gpairs.whole[entry];
        __global ulong *to = t->sums + entry / TUPLE_FEATURES * BIN_SUMS + entry % TUPLE_FEATURES;
        if (t->is_only_part) {
            to[0] += gpair.x;
            to[GROUP_FEATURES] += gpair.y;
            to[2 * GROUP_FEATURES] += rows;
        } else {
            add_long_global((__global uint *)to, gpair.x);
            add_long_global((__global uint *)(to + GROUP_FEATURES), gpair.y);
            add_long_global((__global uint *)(to + 2 * GROUP_FEATURES), rows);
        }
    }
}

LARGE_KERNEL void build_gradient_histogram_gpu(BUILD_PARAMETERS)
{
    __local tuple_histogram local_hist;
    tuple_task t;
    find_tuple_task(BUILD_ARGUMENTS, &t);
    clear_tuple_histogram(&local_hist, t.entries, LARGE_GROUP_SIZE);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint i = t.begin + get_local_id(0); i < t.end; i += LARGE_GROUP_SIZE) {
        const int row = order[i];
        if (row >= training)
            continue;
        const uint tuple = read_tuple(bins, tuples, panel_bits, t.tuple, row);
        const long2 addend = convert_long2(rint(t.gpairs[row] * t.scales));
        for (int shift = 0; shift < TUPLE_FEATURES; shift++) {
            /* Work-items start on different features, so that fewer update one entry at once. */
            const int entry = tuple_entry(tuple, (shift + get_local_id(0)) % TUPLE_FEATURES);
            add_long_local(local_hist.gpairs.words[entry], addend.x);
            add_long_local(local_hist.gpairs.words[entry] + 2, addend.y);
            atomic_inc(&local_hist.rows[entry]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    flush_tuple_histogram(&local_hist, &t, LARGE_GROUP_SIZE);
}

#if IS_CPU_DEVICE
/* As rint(), which a CPU's driver may leave as a call. Float32 has no fractions from 2^23 on. */
float2 round_to_even(float2 value)
{
    const float2 shift = as_float2(as_uint2(value) & 0x80000000 | as_uint(0x1p23f));
    return value * value < 0x1p46f ? value + shift - shift : value;
}

/* For CPU devices: one work-item per work-group, which needs no local atomics. It gathers rows
 * first, so that their cache misses overlap. */
KERNEL void build_gradient_histogram_cpu(BUILD_PARAMETERS)
{
    __local tuple_histogram local_hist;
    __local uint gathered_tuples[GATHERED_ROWS];
    __local float2 gathered_gpairs[GATHERED_ROWS];
    if (get_local_id(0) != 0)
        return;
    tuple_task t;
    find_tuple_task(BUILD_ARGUMENTS, &t);
    clear_tuple_histogram(&local_hist, t.entries, 1);
    for (int first = t.begin; first < t.end; first += GATHERED_ROWS) {
        int count = 0;
        for (int i = first, last = min(first + GATHERED_ROWS, t.end); i < last; i++) {
            const int row = order[i];
            gathered_tuples[count] = read_tuple(bins, tuples, panel_bits, t.tuple, row);
            gathered_gpairs[count] = t.gpairs[row < training ? row : 0];
            count += row < training;
        }
        for (int i = 0; i < count; i++) {
            const uint tuple = gathered_tuples[i];
            const long2 addend = convert_long2(round_to_even(gathered_gpairs[i] * t.scales));
#pragma unroll
            for (int feature = 0; feature < TUPLE_FEATURES; feature++) {
                local_hist.gpairs.whole[tuple_entry(tuple, feature)] += addend;
                local_hist.rows[tuple_entry(tuple, feature)]++;
            }
        }
    }
    flush_tuple_histogram(&local_hist, &t, 1);
}
#endif

KERNEL void write_leaf_indices(__global const leaf_piece *pieces, __global const int *order,
                               __global int *leaves)
{
    const leaf_piece p = pieces[get_group_id(0)];
    for (int i = p.begin + get_local_id(0); i < p.end; i += GROUP_SIZE)
        leaves[order[i]] = p.leaf;
}
