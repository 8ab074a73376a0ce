/* The histograms of libaccel/ops/exact_trees_kernels.h. Each work-group takes one task: a range of
 * one node's rows, under one feature order. */
#define LOCAL_CELLS 4096

/* It must match opencl/ops/split_histogram.c. */
typedef struct {
    int node, stride, updates; /* where the node's rows, counters and increments are */
    int begin, end;
    int column, zero_rank;
    int bucket_bits, cell_count;
    int result; /* in `results`: INT_MAX - lowest rank, the highest rank, then the cells */
} histogram_task;

int read_rank(__global const uchar *ranks, int rank_bytes, int rows, histogram_task task, int row)
{
    const size_t at = (size_t)task.column * rows + row;
    const int rank = rank_bytes == 1   ? ranks[at]
                     : rank_bytes == 2 ? ((__global const ushort *)ranks)[at]
                                       : ((__global const int *)ranks)[at];
    return rank ? rank : task.zero_rank;
}

KERNEL void clear_results(__global int *results, int count)
{
    for (int i = get_global_id(0); i < count; i += get_global_size(0))
        results[i] = 0;
}

KERNEL void find_rank_ranges(__global const histogram_task *tasks, __global const uchar *ranks,
                             int rank_bytes, int rows, __global const int *nodes,
                             __global int *results)
{
    __local int extremes[2];
    const histogram_task task = tasks[get_group_id(0)];
    const int local_id = get_local_id(0);
    if (local_id < 2)
        extremes[local_id] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int lowest = INT_MAX, highest = 0;
    for (int i = task.begin + local_id; i < task.end; i += GROUP_SIZE) {
        const int rank = read_rank(ranks, rank_bytes, rows, task, nodes[task.node + i]);
        lowest = min(lowest, rank);
        highest = max(highest, rank);
    }
    atomic_max(&extremes[0], INT_MAX - lowest);
    atomic_max(&extremes[1], highest);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (local_id < 2)
        atomic_max(&results[task.result + local_id], extremes[local_id]);
}

KERNEL void count_buckets(__global const histogram_task *tasks, __global const uchar *ranks,
                          int rank_bytes, int rows, __global const int *nodes,
                          __global int *results)
{
    __local int local_cells[LOCAL_CELLS];
    const histogram_task task = tasks[get_group_id(0)];
    const int local_id = get_local_id(0), local_count = min(task.cell_count, LOCAL_CELLS);
    __global int *cells = results + task.result + 2;
    for (int cell = local_id; cell < local_count; cell += GROUP_SIZE)
        local_cells[cell] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    const int lowest = INT_MAX - results[task.result];
    const uint span = results[task.result + 1] - lowest;
    const int shift = span >> 13 ? 19 - clz(span) : 0;
    const int rounding = (1 << shift) - 1, last = (1 << task.bucket_bits) - 1;
    const int steps = (span + rounding) >> shift;
    const int factor = steps > last ? (last << 16) / steps : 1 << 16;
    __global const int *counters = nodes + task.node + task.stride;
    __global const int *increments = counters + task.updates * task.stride;
    for (int i = task.begin + local_id; i < task.end; i += GROUP_SIZE) {
        const int rank = read_rank(ranks, rank_bytes, rows, task, nodes[task.node + i]);
        const int bucket = (((rank - lowest + rounding) >> shift) * factor + 0xFFFF) >> 16;
        for (int at = i; at < task.updates * task.stride; at += task.stride) {
            const int cell = (counters[at] << task.bucket_bits) + bucket;
            if (cell < LOCAL_CELLS)
                atomic_add(&local_cells[cell], increments[at]);
            else
                atomic_add(&cells[cell], increments[at]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int cell = local_id; cell < local_count; cell += GROUP_SIZE)
        if (local_cells[cell])
            atomic_add(&cells[cell], local_cells[cell]);
}
