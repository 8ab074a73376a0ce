/* The rest of one of Lloyd's iterations, after a pass of nearest_centre.cl: the clusters' sums,
 * their means, and the test of convergence. The sums' layout is in ops/nearest_centre.h. */

#define KMEANS_BIN_PARAMETERS                                                                \
    int value_count, int value_bottom, int value_width, int weight_count, int weight_bottom, \
        int weight_width

/* Sums that fit in local memory are added there first. With so few, the work-groups would contend
 * for them in global memory. */
#define KMEANS_LOCAL_SUMS 2048

/* Adds the moved rows to their new clusters' sums, and takes them from their old ones'. A work-item
 * takes one value at a time, and a row's weight counts as a last column. */
LARGE_KERNEL void kmeans_move_rows(__global const kmeans_status *status, KMEANS_ROW_PARAMETERS,
                                   KMEANS_BIN_PARAMETERS, int clusters, __global const int *labels,
                                   __global const int2 *moved, __global long *sums, int begin,
                                   int end)
{
    __local long own_sums[KMEANS_LOCAL_SUMS];
    const uint count = max(min(end, (int)status->moved) - begin, 0) * (columns + 1);
    if (get_group_id(0) * LARGE_GROUP_SIZE >= count)
        return;
    const kmeans_rows X = KMEANS_ROWS;
    const size_t weight_offset = (size_t)value_count * columns;
    const size_t record = weight_offset + weight_count;
    const int own_count = clusters * record <= KMEANS_LOCAL_SUMS ? clusters * record : 0;
    clear_sums(own_sums, own_count);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint i = get_global_id(0); i < count; i += get_global_size(0)) {
        const int2 entry = moved[begin + i / (columns + 1)];
        const int row = entry.x, from = entry.y, to = labels[row];
        const uint column = i % (columns + 1);
        const bool is_weight = column == columns;
        const kmeans_bins bins = {is_weight ? weight_count : value_count,
                                  is_weight ? weight_bottom : value_bottom,
                                  is_weight ? weight_width : value_width};
        const f64 value =
            kmeans_weighted(&X, row, is_weight ? F64_ONE : kmeans_value(&X, row, column));
        int exponent;
        long rest = (value & F64_SIGN ? -1 : 1) * (long)f64_significand(value, &exponent);
        for (int bin = 0; rest != 0 && bin < bins.count; bin++) {
            const long part = kmeans_take_part(&rest, kmeans_bin_exponent(&bins, bin) - exponent);
            const size_t at = is_weight ? weight_offset + bin : (size_t)bin * columns + column;
            if (own_count) {
                add_long_local((__local uint *)(own_sums + to * record + at), part);
                if (from >= 0)
                    add_long_local((__local uint *)(own_sums + from * record + at), -part);
            } else {
                add_long_global((__global uint *)(sums + to * record + at), part);
                if (from >= 0)
                    add_long_global((__global uint *)(sums + from * record + at), -part);
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    flush_sums(own_sums, own_count, sums);
    KMEANS_FINAL_BARRIER;
}

/* Writes each cluster's mean, and its squared distance from the centre, adding the columns in
 * order. A work-group takes one cluster. No weight may be negative. */
KERNEL void kmeans_find_means(__global kmeans_status *status, uint columns, KMEANS_BIN_PARAMETERS,
                              __global const long *sums, __global const f64 *centres,
                              __global f64 *means, __global f64 *shifts, int begin, int end)
{
    __local f64 squares[GROUP_SIZE];
    if (status->stop || status->is_unfinished)
        return;
    const kmeans_bins value_bins = {value_count, value_bottom, value_width};
    const kmeans_bins weight_bins = {weight_count, weight_bottom, weight_width};
    const int item = get_local_id(0);
    const size_t cluster = begin + get_group_id(0), weight_offset = (size_t)value_count * columns;
    sums += cluster * (weight_offset + weight_count);
    const f64 weight = kmeans_quotient(&weight_bins, sums + weight_offset, 1, F64_ONE);
    if (weight == F64_ZERO && item == 0)
        atomic_or(&status->has_empty_cluster, 1);

    f64 shift = F64_ZERO;
    for (uint first = 0; first < columns; first += GROUP_SIZE) {
        const int count = min(columns - first, (uint)GROUP_SIZE);
        if (item < count) {
            const size_t at = cluster * columns + first + item;
            const f64 mean = weight == F64_ZERO ? F64_ZERO
                                                : kmeans_quotient(&value_bins, sums + first + item,
                                                                  columns, weight);
            means[at] = mean;
            squares[item] = kmeans_squared_gap(mean, centres[at]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; item == 0 && i < count; i++)
            shift = f64_add(shift, squares[i]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0)
        shifts[cluster] = shift;
    KMEANS_FINAL_BARRIER;
}

/* Counts the iteration, and stops the loop if it has converged. An iteration that needs the host
 * stops the loop too, and is not counted. */
KERNEL void kmeans_end_iteration(__global kmeans_status *status, __global const f64 *shifts,
                                 int clusters, f64 tolerance)
{
    if (get_local_id(0) != 0 || status->stop)
        return;
    if (status->is_unfinished || status->has_empty_cluster) {
        status->stop = 1;
        return;
    }
    f64 shift = F64_ZERO;
    for (int cluster = 0; cluster < clusters; cluster++)
        shift = f64_add(shift, shifts[cluster]);
    status->stop = status->moved_in_pass == 0 || f64_less_equal(shift, tolerance);
    status->iterations++;
    status->moved_in_pass = status->largest_drift = 0;
}
