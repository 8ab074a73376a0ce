/* The histograms of libaccel/ops/exact_trees_kernels.h. Each group takes a *piece*: a run of one
 * node's rows, under one ordering. */
#define LOCAL_CELLS 4096

/* As in histograms.c. */
typedef struct {
    int image, stride, layers; /* where the node's rows, planes and amounts are */
    int begin, end;
    int column, zero_key;
    int bucket_bits, cell_count;
    int result; /* where the range is, as its lowest key inverted and its highest; cells follow */
} piece;

int read_key(__global const uchar *keys, int key_bytes, int rows, piece p, int row)
{
    const size_t at = (size_t)p.column * rows + row;
    const int key = key_bytes == 1   ? keys[at]
                    : key_bytes == 2 ? ((__global const ushort *)keys)[at]
                                     : ((__global const int *)keys)[at];
    return key ? key : p.zero_key;
}

KERNEL void clear_results(__global int *results, int count)
{
    for (int i = get_global_id(0); i < count; i += get_global_size(0))
        results[i] = 0;
}

KERNEL void find_key_ranges(__global const piece *pieces, __global const uchar *keys, int key_bytes,
                            int rows, __global const int *images, __global int *results)
{
    __local int extremes[2];
    const piece p = pieces[get_group_id(0)];
    const int own = get_local_id(0);
    if (own < 2)
        extremes[own] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int lowest = INT_MAX, highest = 0;
    for (int i = p.begin + own; i < p.end; i += GROUP_SIZE) {
        const int key = read_key(keys, key_bytes, rows, p, images[p.image + i]);
        lowest = min(lowest, key);
        highest = max(highest, key);
    }
    atomic_max(&extremes[0], INT_MAX - lowest);
    atomic_max(&extremes[1], highest);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (own < 2)
        atomic_max(&results[p.result + own], extremes[own]);
}

KERNEL void count_buckets(__global const piece *pieces, __global const uchar *keys, int key_bytes,
                          int rows, __global const int *images, __global int *results)
{
    __local int near_cells[LOCAL_CELLS];
    const piece p = pieces[get_group_id(0)];
    const int own = get_local_id(0), near_count = min(p.cell_count, LOCAL_CELLS);
    __global int *cells = results + p.result + 2;
    for (int cell = own; cell < near_count; cell += GROUP_SIZE)
        near_cells[cell] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    const int lowest = INT_MAX - results[p.result];
    const uint span = results[p.result + 1] - lowest;
    const int shift = span >> 13 ? 19 - clz(span) : 0;
    const int spare = (1 << shift) - 1, last = (1 << p.bucket_bits) - 1;
    const int steps = (span + spare) >> shift;
    const int factor = steps > last ? (last << 16) / steps : 1 << 16;
    __global const int *planes = images + p.image + p.stride;
    __global const int *amounts = planes + p.layers * p.stride;
    for (int i = p.begin + own; i < p.end; i += GROUP_SIZE) {
        const int key = read_key(keys, key_bytes, rows, p, images[p.image + i]);
        const int bucket = (((key - lowest + spare) >> shift) * factor + 0xFFFF) >> 16;
        for (int at = i; at < p.layers * p.stride; at += p.stride) {
            const int cell = (planes[at] << p.bucket_bits) + bucket;
            if (cell < LOCAL_CELLS)
                atomic_add(&near_cells[cell], amounts[at]);
            else
                atomic_add(&cells[cell], amounts[at]);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int cell = own; cell < near_count; cell += GROUP_SIZE)
        if (near_cells[cell])
            atomic_add(&cells[cell], near_cells[cell]);
}
