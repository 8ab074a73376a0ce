/* The steps of greedy k-means++, as algorithms/kmeans/seeding.c defines them. `closest` holds each
 * row's squared distance to its nearest seed, and its *potential* is that times its weight. The
 * exact sum of the potentials is kept for each page, and for each block of a page's rows. */

/* As in ops/nearest_centre.h and opencl/ops/kmeans_seeding.c. */
#define KMEANS_MAX_CANDIDATES 32
#define KMEANS_MAX_BLOCK 2048

/* Adds superaccumulators [begin, end) to `digits`. The whole work-group calls it. */
void kmeans_add_sums(__local long *digits, __global const long *sums, int begin, int end)
{
    const int shares = LARGE_GROUP_SIZE / EXACT_DIGITS;
    const int digit = get_local_id(0) % EXACT_DIGITS, share = get_local_id(0) / EXACT_DIGITS;
    long sum = 0;
    for (int i = begin + share; share < shares && i < end; i += shares)
        sum += sums[(size_t)i * EXACT_DIGITS + digit];
    add_long_local((__local uint *)(digits + digit), sum);
}

/* A work-group draws one candidate: the first row at which the cumulative potential reaches its
 * draw x the total, or else the last row. It finds the page, the block and the row by bisection. If
 * the page is this launch's, it writes the row's values and its index in X. */
LARGE_KERNEL void kmeans_draw_candidates(KMEANS_ROW_PARAMETERS, __global const f64 *closest,
                                         int page, int pages, int first_row, int rows,
                                         __global const long *page_sums,
                                         __global const long *block_sums, int first_block,
                                         int block_rows, __global const f64 *draws, long first_draw,
                                         __global f64 *candidates, __global int *candidate_rows)
{
    __local long digits[EXACT_DIGITS];
    __local int is_reached;
    const kmeans_rows X = KMEANS_ROWS;
    const int item = get_local_id(0), candidate = get_group_id(0);
    clear_sums(digits, EXACT_DIGITS);
    barrier(CLK_LOCAL_MEM_FENCE);
    kmeans_add_sums(digits, page_sums, 0, pages);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        exact_carry(digits);
        const f64 target = f64_mul(draws[first_draw + candidate], exact_value(digits));
        for (int i = 0; i < EXACT_DIGITS; i++)
            digits[i] = 0;
        /* The first draw must exceed its target, so that it never takes a row of zero weight. */
        exact_add(digits, f64_neg(f64_abs(target) + (first_draw == 0)));
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    /* This work-item's digit of the potential before `low`, less the target. */
    long balance = item < EXACT_DIGITS ? digits[item] : 0;
    block_sums += (size_t)first_block * EXACT_DIGITS;
    int low = 0, high = pages;
    bool is_here = true;
    for (int level = 0; level < 3; level++) {
        while (high - low > 1) {
            const int middle = low + (high - low) / 2;
            if (item < EXACT_DIGITS)
                digits[item] = balance;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (level < 2)
                kmeans_add_sums(digits, level == 0 ? page_sums : block_sums, low, middle);
            else
                for (int row = low + item; row < middle; row += LARGE_GROUP_SIZE)
                    exact_add(digits, kmeans_weighted(&X, row, closest[row]));
            barrier(CLK_LOCAL_MEM_FENCE);
            if (item == 0) {
                exact_carry(digits);
                is_reached = digits[EXACT_DIGITS - 1] >= 0;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            if (!is_reached && item < EXACT_DIGITS)
                balance = digits[item];
            low = is_reached ? low : middle;
            high = is_reached ? middle : high;
        }
        if (level == 0) {
            is_here = low == page;
            low = 0;
            high = is_here ? (rows - 1) / block_rows + 1 : 0;
        } else if (level == 1 && is_here) {
            low *= block_rows;
            high = min(low + block_rows, rows);
        }
    }
    for (uint c = item; is_here && c < columns; c += LARGE_GROUP_SIZE)
        candidates[(size_t)candidate * columns + c] = kmeans_value(&X, low, c);
    if (is_here && item == 0)
        candidate_rows[candidate] = first_row + low;
}

#define KMEANS_OR(a, b) ((a) | (b))

/* The lanes of a panel that may lie within a row's `closest` squared distance. */
uint kmeans_lanes_within(float16 sums, f64 closest, f64 scale, float relative, float slack)
{
    const float radius = (sqrt(kmeans_normalized_square(closest, scale)) + slack) * (1 + relative);
    const int16 bits = (sums <= radius * radius) & ((int16)1 << KMEANS_LANE_NUMBERS);
    return KMEANS_REDUCE(KMEANS_OR, bits);
}

/* Sets bit i of a row's mask if candidate i may be nearer than its seed. */
LARGE_KERNEL void kmeans_prefilter_rows(__global const float4 *rows, __global const float *slacks,
                                        uint columns, __global const float4 *panels, int count,
                                        f64 scale, float relative, __global const f64 *closest,
                                        __global uint *masks, int begin, int end)
{
    __local float4 row_stage[KMEANS_ROW_STAGE];
    __local float16 panel_stage[KMEANS_PANEL_STAGE];
    __local uint cells[KMEANS_MAX_CANDIDATES / KMEANS_LANES][KMEANS_TILE_ROWS];
    const int item = get_local_id(0), first = begin + (int)get_group_id(0) * KMEANS_TILE_ROWS;
    float16 low, high;
    kmeans_measure(rows, kmeans_copied_rows(first, end), kmeans_quads(columns), panels, 0, count,
                   row_stage, panel_stage, &low, &high);
    const int pair = item % KMEANS_PAIRS, panel = item / KMEANS_PAIRS;
    if (panel * KMEANS_LANES < count) {
        const int2 own = min(first + pair + (int2)(0, KMEANS_PAIRS), (int2)(end - 1));
        cells[panel][pair] =
            kmeans_lanes_within(low, closest[own.x], scale, relative, slacks[own.x]);
        cells[panel][pair + KMEANS_PAIRS] =
            kmeans_lanes_within(high, closest[own.y], scale, relative, slacks[own.y]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < min(KMEANS_TILE_ROWS, end - first)) {
        const uint second = count > KMEANS_LANES ? cells[1][item] : 0;
        masks[first + item] =
            (cells[0][item] | second << KMEANS_LANES) & ~0U >> (KMEANS_MAX_CANDIDATES - count);
    }
}

/* Lists those of `rows` masks that share a bit with `wanted`, so that adjacent work-items all have
 * work. The whole work-group calls it. */
__attribute__((always_inline)) void kmeans_list_rows(__global const uint *masks, int rows,
                                                     uint wanted, __local ushort *listed,
                                                     __local uint *count)
{
    if (get_local_id(0) == 0)
        *count = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_local_id(0); i < rows; i += LARGE_GROUP_SIZE)
        if (masks[i] & wanted)
            listed[atomic_inc(count)] = i;
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

/* Adds up each candidate's gain, and clears the prefilter's false positives. A work-group takes one
 * block. */
LARGE_KERNEL void kmeans_score_candidates(KMEANS_ROW_PARAMETERS, __global const f64 *candidates,
                                          int count, __global const f64 *closest,
                                          __global uint *masks, __global long *gains,
                                          int block_rows, int begin, int end)
{
    __local long own_gains[KMEANS_MAX_CANDIDATES * EXACT_DIGITS];
    __local ushort listed[KMEANS_MAX_BLOCK];
    __local uint listed_count;
    const kmeans_rows X = KMEANS_ROWS;
    const int first = begin + (int)get_group_id(0) * block_rows;
    clear_sums(own_gains, count * EXACT_DIGITS);
    kmeans_list_rows(masks + first, min(block_rows, end - first), ~0U, listed, &listed_count);
    for (uint i = get_local_id(0); i < listed_count; i += LARGE_GROUP_SIZE) {
        const int row = first + listed[i];
        uint nearer = 0;
        for (uint rest = masks[row]; rest;) {
            const int candidate = 31 - clz(rest);
            rest ^= 1U << candidate;
            const f64 distance = kmeans_distance(&X, row, candidates, candidate);
            if (distance < closest[row]) {
                __local long *gain = own_gains + candidate * EXACT_DIGITS;
                exact_add(gain, kmeans_weighted(&X, row, closest[row]));
                exact_add(gain, f64_neg(kmeans_weighted(&X, row, distance)));
                nearer |= 1U << candidate;
            }
        }
        masks[row] = nearer;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    flush_sums(own_gains, count * EXACT_DIGITS, gains);
}

/* Makes the first candidate of highest gain the next seed, and clears the gains. */
KERNEL void kmeans_pick_winner(__global long *gains, int count, __global const int *candidate_rows,
                               __global int *winner, __global int *seed_rows, int chosen)
{
    __local long digits[KMEANS_MAX_CANDIDATES * EXACT_DIGITS];
    const int item = get_local_id(0);
    for (int i = item; i < count * EXACT_DIGITS; i += GROUP_SIZE) {
        digits[i] = gains[i];
        gains[i] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < count)
        exact_carry(digits + item * EXACT_DIGITS);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0) {
        int best = 0;
        for (int candidate = 1; candidate < count; candidate++) {
            long difference = 0;
            for (int i = EXACT_DIGITS - 1; i >= 0 && difference == 0; i--)
                difference = digits[candidate * EXACT_DIGITS + i] - digits[best * EXACT_DIGITS + i];
            best = difference > 0 ? candidate : best;
        }
        *winner = best;
        seed_rows[chosen] = candidate_rows[best];
    }
}

/* Moves to the winner the rows whose masks have its bit, and updates the sums of potentials. Before
 * the first seed, which is drawn by weight alone, it gives those rows a distance of 1 instead. A
 * work-group takes one block. */
LARGE_KERNEL void kmeans_apply_winner(KMEANS_ROW_PARAMETERS, __global const f64 *candidates,
                                      __global const int *winner, int has_seed,
                                      __global f64 *closest, __global const uint *masks, int page,
                                      __global long *page_sums, __global long *block_sums,
                                      int first_block, int block_rows, int begin, int end)
{
    __local long change[EXACT_DIGITS];
    __local ushort listed[KMEANS_MAX_BLOCK];
    __local uint listed_count;
    const kmeans_rows X = KMEANS_ROWS;
    const int first = begin + (int)get_group_id(0) * block_rows;
    clear_sums(change, EXACT_DIGITS);
    kmeans_list_rows(masks + first, min(block_rows, end - first), 1U << *winner, listed,
                     &listed_count);
    for (uint i = get_local_id(0); i < listed_count; i += LARGE_GROUP_SIZE) {
        const int row = first + listed[i];
        f64 distance = F64_ONE;
        if (has_seed) {
            exact_add(change, f64_neg(kmeans_weighted(&X, row, closest[row])));
            distance = kmeans_distance(&X, row, candidates, *winner);
        }
        closest[row] = distance;
        exact_add(change, kmeans_weighted(&X, row, distance));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    const size_t block = first_block + first / block_rows;
    flush_sums(change, EXACT_DIGITS, block_sums + block * EXACT_DIGITS);
    flush_sums(change, EXACT_DIGITS, page_sums + (size_t)page * EXACT_DIGITS);
}
