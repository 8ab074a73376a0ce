/* Labels rows with their nearest centres. A *pass* lists the rows whose distance bounds cross,
 * measures those in float32, and refines in float64 the ones that are still undecided.
 *
 * A row's bounds are Hamerly's, in normalized units: x is at least its distance to its centre, and
 * y at most its distance to any other. Both keep the margin of spatial/filter.h, which covers the
 * rounding of the float64 distances. A kernel that ends in `begin, end` takes those rows of a page,
 * or those entries of a list. */

/* As in opencl/ops/kmeans_rows.h. */
typedef struct {
    uint stop, is_unfinished, has_empty_cluster;
    uint largest_drift;
    uint active, undecided, moved;
    uint moved_in_pass;
    long iterations, measured, refined;
    long inertia[EXACT_DIGITS];
} kmeans_status;

/* Ends a kernel whose work-groups may return before their barriers. Without it, PoCL 3.1 sends
 * every work-item down the first one's side of the last branch. */
#define KMEANS_FINAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE)

/* Replaces the centres by the incoming ones, normalizes them, and bounds how far each one moved:
 * its *drift*. A work-group takes one centre. The float64 arrays start at `first_centre`. */
KERNEL void kmeans_load_centres(__global kmeans_status *status, __global const f64 *incoming,
                                __global f64 *centres, int first_centre, uint columns,
                                __global const f64 *origin, f64 scale, float relative,
                                __global float *panels, __global float *drifts, int begin, int end)
{
    __local float squares[GROUP_SIZE];
    if (status->stop)
        return;
    const int item = get_local_id(0), centre = first_centre + begin + (int)get_group_id(0);
    const size_t first = (begin + get_group_id(0)) * columns;
    panels += kmeans_first_value(centre, columns);
    float sum = 0;
    for (uint c = item; c < columns; c += GROUP_SIZE) {
        const f64 value = incoming[first + c];
        const float gap = kmeans_scaled_gap(value, centres[first + c], scale);
        sum += gap * gap;
        centres[first + c] = value;
        panels[(size_t)c * KMEANS_LANES] = kmeans_normalized(value, origin[c], scale);
    }
    squares[item] = sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        for (int i = 1; i < GROUP_SIZE; i++)
            sum += squares[i];
        const float drift = kmeans_upper(sum, relative, FILTER_FLOOR);
        drifts[centre] = drift;
        atomic_max(&status->largest_drift, as_uint(drift));
    }
    KMEANS_FINAL_BARRIER;
}

/* Loosens each row's bounds by the drifts, and lists the row as *active* if they cross. If
 * `is_fresh`, it takes away every row's label instead. A row without a label is always active. */
LARGE_KERNEL void kmeans_test_bounds(__global kmeans_status *status, __global const float *drifts,
                                     int is_fresh, __global int *labels, __global float2 *bounds,
                                     __global int *active, int begin, int end)
{
    __local uint count, start;
    if (status->stop)
        return;
    if (get_local_id(0) == 0)
        count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const int row = begin + (int)get_global_id(0);
    bool is_active = row < end;
    if (is_active && is_fresh) {
        labels[row] = -1;
    } else if (is_active && labels[row] >= 0) {
        /* The factors undo the rounding of the sums. */
        const float2 drift = (float2)(drifts[labels[row]], -as_float(status->largest_drift));
        const float2 loosened = (bounds[row] + drift) * (float2)(1 + 0x1p-22f, 1 - 0x1p-22f);
        bounds[row] = loosened;
        is_active = !(loosened.x < loosened.y);
    }
    const uint at = is_active ? atomic_inc(&count) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0)
        start = count ? atomic_add(&status->active, count) : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_active)
        active[start + at] = row;
    KMEANS_FINAL_BARRIER;
}

/* The *nearest two* centres: x and y are the bits of their sums, which order as the sums do, and z
 * is the nearest one's index. */
#define KMEANS_NO_SUM 0x7F800000U

uint4 kmeans_merge(uint4 a, uint4 b)
{
    return (uint4)(min(a.x, b.x), min(max(a.x, b.x), min(a.y, b.y)), b.x < a.x ? b.z : a.z, 0);
}

uint kmeans_min_lane(uint16 lanes)
{
    return KMEANS_REDUCE(min, lanes);
}

/* The nearest two in the panel that starts at centre `first`. Only its first `count` lanes hold
 * centres. */
uint4 kmeans_nearest_in_panel(float16 sums, int first, int count)
{
    const uint16 numbers = as_uint16(KMEANS_LANE_NUMBERS), none = KMEANS_NO_SUM;
    const uint16 bits = select(none, as_uint16(sums), KMEANS_LANE_NUMBERS < count);
    const uint best = kmeans_min_lane(bits);
    const uint lane = kmeans_min_lane(select(none, numbers, bits == best));
    return (uint4)(best, kmeans_min_lane(select(bits, none, numbers == lane)), first + lane, 0);
}

/* If `lists_moves`, a row whose label changes is listed as *moved*, with its old label. */
void kmeans_set_label(__global kmeans_status *status, __global int *labels, int lists_moves,
                      __global int2 *moved, int row, int label)
{
    const int old = labels[row];
    labels[row] = label;
    if (lists_moves && old != label)
        moved[atomic_inc(&status->moved)] = (int2)(row, old);
}

/* Measures the active rows against centres [first_centre, end_centre). Until the last range, a
 * row's nearest two wait in `bounds` and `nearest`. Then the row gets its label, or is listed as
 * *undecided* if the two centres' bounds overlap. */
LARGE_KERNEL void kmeans_label_rows(__global kmeans_status *status, __global const float4 *rows,
                                    __global const float *slacks, uint columns,
                                    __global const float4 *panels, int first_centre, int end_centre,
                                    int centre_count, float relative, __global const int *active,
                                    __global int *nearest, __global int *undecided,
                                    __global int *labels, __global float2 *bounds, int lists_moves,
                                    __global int2 *moved, int begin, int end)
{
    __local float4 row_stage[KMEANS_ROW_STAGE];
    __local float16 panel_stage[KMEANS_PANEL_STAGE];
    const int item = get_local_id(0), first = begin + (int)get_group_id(0) * KMEANS_TILE_ROWS;
    end = min(end, (int)status->active);
    if (first >= end)
        return;
    const int2 entries = kmeans_copied_rows(first, end);
    const int2 copied = (int2)(active[entries.x], active[entries.y]);
    const int pair = item % KMEANS_PAIRS, panel = item / KMEANS_PAIRS;

    uint4 found_low = (uint4)(KMEANS_NO_SUM, KMEANS_NO_SUM, 0, 0), found_high = found_low;
    for (int left = end_centre - first_centre; left > 0;
         left -= KMEANS_TILE_PANELS * KMEANS_LANES) {
        float16 low, high;
        kmeans_measure(rows, copied, kmeans_quads(columns), panels, end_centre - left, end_centre,
                       row_stage, panel_stage, &low, &high);
        const int count = left - panel * KMEANS_LANES;
        if (count > 0) {
            const int own = end_centre - count;
            found_low = kmeans_merge(found_low, kmeans_nearest_in_panel(low, own, count));
            found_high = kmeans_merge(found_high, kmeans_nearest_in_panel(high, own, count));
        }
    }
    __local uint4 *cells = (__local uint4 *)row_stage;
    barrier(CLK_LOCAL_MEM_FENCE);
    cells[panel * KMEANS_TILE_ROWS + pair] = found_low;
    cells[panel * KMEANS_TILE_ROWS + pair + KMEANS_PAIRS] = found_high;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (item < min(KMEANS_TILE_ROWS, end - first)) {
        const int row = active[first + item];
        uint4 found = cells[item];
        for (int i = 1; i < KMEANS_TILE_PANELS; i++)
            found = kmeans_merge(found, cells[i * KMEANS_TILE_ROWS + item]);
        if (first_centre > 0)
            found = kmeans_merge(
                found, (uint4)(as_uint(bounds[row].x), as_uint(bounds[row].y), nearest[row], 0));
        const float upper = kmeans_upper(as_float(found.x), relative, slacks[row]);
        const float lower = kmeans_lower(as_float(found.y), relative, slacks[row]);
        if (end_centre < centre_count) {
            bounds[row] = (float2)(as_float(found.x), as_float(found.y));
            nearest[row] = found.z;
        } else if (upper < lower) {
            bounds[row] = (float2)(upper, lower);
            kmeans_set_label(status, labels, lists_moves, moved, row, found.z);
        } else {
            bounds[row] = (float2)(upper, 0);
            undecided[atomic_inc(&status->undecided)] = row;
        }
    }
    KMEANS_FINAL_BARRIER;
}

/* The nearest of some centres by float64 distance, and a lower bound for the rest of them. */
typedef struct {
    f64 distance;
    int index;
    float lower;
} kmeans_nearest;

/* Ties go to the lower index. */
void kmeans_offer(kmeans_nearest *found, f64 distance, int index, f64 scale, float relative)
{
    const float loser = fmin(kmeans_normalized_square(max(distance, found->distance), scale),
                             FILTER_CEILING * FILTER_CEILING);
    found->lower = fmin(found->lower, kmeans_lower(loser, relative, FILTER_FLOOR));
    if (distance < found->distance || (distance == found->distance && index < found->index)) {
        found->distance = distance;
        found->index = index;
    }
}

/* Labels the undecided rows. A work-group takes one at a time, and computes a float64 distance for
 * each centre that may lie within the row's upper bound. */
KERNEL void kmeans_refine_rows(__global kmeans_status *status, KMEANS_ROW_PARAMETERS,
                               __global const float *normalized, __global const float *slacks,
                               __global const f64 *centres, __global const float *panels,
                               int centre_count, f64 scale, float relative,
                               __global const int *undecided, __global int *labels,
                               __global float2 *bounds, int lists_moves, __global int2 *moved,
                               int begin, int end)
{
    __local kmeans_nearest cells[GROUP_SIZE];
    const kmeans_rows X = KMEANS_ROWS;
    const int item = get_local_id(0);
    end = min(end, (int)status->undecided);
    for (int entry = begin + (int)get_group_id(0); entry < end; entry += (int)get_num_groups(0)) {
        const int row = undecided[entry];
        __global const float *own = normalized + (size_t)row * 4 * kmeans_quads(columns);
        kmeans_nearest found = {F64_INFINITY, 0, INFINITY};
        for (uint centre = item; centre < centre_count; centre += GROUP_SIZE) {
            __global const float *lane = panels + kmeans_first_value(centre, columns);
            float sum = 0;
            for (uint c = 0; c < columns; c++) {
                const float gap = own[c] - lane[(size_t)c * KMEANS_LANES];
                sum += gap * gap;
            }
            const float lower = kmeans_lower(sum, relative, slacks[row]);
            if (lower > bounds[row].x)
                found.lower = fmin(found.lower, lower);
            else
                kmeans_offer(&found, kmeans_distance(&X, row, centres, centre), centre, scale,
                             relative);
        }
        cells[item] = found;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

        if (item == 0) {
            for (int i = 1; i < min(GROUP_SIZE, centre_count); i++) {
                found.lower = fmin(found.lower, cells[i].lower);
                if (cells[i].distance != F64_INFINITY)
                    kmeans_offer(&found, cells[i].distance, cells[i].index, scale, relative);
            }
            const float square = kmeans_normalized_square(found.distance, scale);
            bounds[row] = (float2)(kmeans_upper(square, relative, FILTER_FLOOR), found.lower);
            kmeans_set_label(status, labels, lists_moves, moved, row, found.index);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

/* Adds the rows' weighted squared distances from their centres to the inertia. */
LARGE_KERNEL void kmeans_add_inertia(__global kmeans_status *status, KMEANS_ROW_PARAMETERS,
                                     __global const f64 *centres, __global const int *labels,
                                     int begin, int end)
{
    __local long digits[EXACT_DIGITS];
    const kmeans_rows X = KMEANS_ROWS;
    const int row = begin + (int)get_global_id(0);
    clear_sums(digits, EXACT_DIGITS);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (row < end && labels[row] >= 0)
        exact_add(digits, kmeans_weighted(&X, row, kmeans_distance(&X, row, centres, labels[row])));
    barrier(CLK_LOCAL_MEM_FENCE);
    flush_sums(digits, EXACT_DIGITS, status->inertia);
}

/* Counts and empties a page's lists. Only the first `max_refined` undecided rows were refined. */
KERNEL void kmeans_end_page(__global kmeans_status *status, uint max_refined)
{
    if (get_local_id(0) != 0)
        return;
    status->is_unfinished |= status->undecided > max_refined;
    status->measured += status->active;
    status->refined += min(status->undecided, max_refined);
    status->moved_in_pass += status->moved;
    status->active = status->undecided = status->moved = 0;
}
