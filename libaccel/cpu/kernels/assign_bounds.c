/* Keeps the bounds that cpu/nearest.h describes, as the centres move. A row whose bounds cross is
 * measured against its own centre, and then against only the groups whose bounds still fail. Each
 * step is a loop over many rows, so that no branch waits for a distance. */
#include "libaccel/cpu/kernels/assign.h"

/* Each makes up for the rounding of one addition to a bound. */
#define ROUND_UP (1 + 0x1p-22F)
#define ROUND_DOWN (1 - 0x1p-22F)

enum {
    QUAD = 4,
    BATCH = 64, /* rows that share each group's centres while those are in the cache */
    /* With so few values in all centres, the tile is cheaper than checking groups. */
    FEW_VALUES = 1024
};

/* The differences in the last, partial vector of columns. */
INLINE floats last_gaps(const nearest_centres *c, const float *row, const float *centre)
{
    const int64_t first = c->columns / FLOATS * FLOATS;
    const floats gaps = load_floats(row + first) - load_floats(centre + first);
    return (floats)((ints)gaps & (lane_numbers() < (int32_t)(c->columns - first)));
}

/* Returns each vector's total, in the first four lanes. */
INLINE floats total_quad(floats sums[QUAD])
{
    transpose_quads(sums);
    floats total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    UNROLL
    for (int distance = FLOATS / 2; distance >= QUAD; distance /= 2)
        total += swap_lanes(total, distance);
    return total;
}

/* Sums the squared differences between rows[i] and points[i], for a constant `count` of pairs. It
 * prefetches the rows `ahead`, if there are any. */
INLINE void sum_squares(const nearest_centres *c, int count, const float *const *rows,
                        const float *const *points, const float *const *ahead, floats *sums)
{
    UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = (floats){0};
    for (int64_t column = 0; column + FLOATS <= c->columns; column += FLOATS) {
        UNROLL
        for (int i = 0; i < count; i++) {
            if (ahead)
                __builtin_prefetch(ahead[i] + column);
            const floats gap = load_floats(rows[i] + column) - load_floats(points[i] + column);
            sums[i] = multiply_add(gap, gap, sums[i]);
        }
    }
    if (c->columns % FLOATS == 0)
        return;
    UNROLL
    for (int i = 0; i < count; i++) {
        if (ahead)
            __builtin_prefetch(ahead[i] + c->columns - 1);
        const floats gap = last_gaps(c, rows[i], points[i]);
        sums[i] = multiply_add(gap, gap, sums[i]);
    }
}

/* Writes the squared distances from a normalized row to four centres. */
INLINE void measure_centres(const nearest_centres *c, const float *row, const int32_t *indices,
                            float *squared)
{
    const float *rows[QUAD] = {row, row, row, row}, *points[QUAD];
    UNROLL
    for (int i = 0; i < QUAD; i++)
        points[i] = c->normalized + indices[i] * c->columns;
    floats sums[QUAD];
    sum_squares(c, QUAD, rows, points, NULL, sums);
    const floats total = total_quad(sums);
    memcpy(squared, &total, QUAD * sizeof *squared);
}

/* Returns the nearest of the candidates other than `own`, and writes the two least squared
 * distances. The arrays are padded to whole vectors. */
INLINE int32_t rank_candidates(const int32_t *candidates, const float *squared, int count,
                               int32_t own, float *best, float *second)
{
    floats lowest = splat(INFINITY), next = lowest;
    ints index = {0};
    for (int i = 0; i < count; i += FLOATS) {
        const ints numbers = load_ints(candidates + i);
        const ints valid = (numbers != own) & (lane_numbers() < count - i);
        const floats score =
            (floats)choose(valid, (ints)load_floats(squared + i), (ints)splat(INFINITY));
        index = choose(score < lowest, numbers, index);
        next = smaller(next, larger(lowest, score));
        lowest = smaller(lowest, score);
    }
    *best = min_of(lowest);
    const int lane = __builtin_ctz(at_most(lowest, splat(*best)) | 1U << (FLOATS - 1));
    *second = min_of((floats)choose(lane_numbers() == lane, (ints)next, (ints)lowest));
    return index[lane];
}

/* Which of PANEL groups, from `first` on, may have a centre that is nearer than a row's own. */
INLINE panel_mask failed_groups(const nearest_centres *c, const nearest_block *b, int row,
                                int32_t first)
{
    const float *lower = b->lower + row * c->bounds_size + first;
    panel_mask mask = 0;
    for (int lane = 0; lane < min(PANEL, c->groups - first); lane += FLOATS)
        mask |= at_most(load_floats(lower + lane), splat(b->upper[row])) << lane;
    return mask;
}

INLINE bool prefers_tile(const nearest_centres *c, const nearest_block *b, int row, int failures)
{
    return isinf(b->upper[row]) || failures * c->group_size > max(c->count / 2, 8);
}

/* Measures a row against the groups whose bounds failed, and updates its label and bounds. `own` is
 * the squared distance to its own centre. Returns false if the tile would be faster. */
static bool check_failed_groups(const nearest_centres *c, const nearest_block *b, int row,
                                float own)
{
    const int64_t capacity = candidate_capacity(c);
    const int32_t size = (int32_t)c->group_size, label = b->labels[row];
    float *squared = b->scratch + nearest_scratch(c) - 3 * capacity;
    int32_t *candidates = (int32_t *)(squared + capacity), *failed = candidates + capacity;
    float *lower = b->lower + row * c->bounds_size;
    int failures = 0, count = 0;
    for (int32_t first = 0; first < c->groups; first += PANEL)
        for (panel_mask mask = failed_groups(c, b, row, first); mask;)
            failed[failures++] = first + take_lane(&mask);
    if (prefers_tile(c, b, row, failures))
        return false;
    for (int f = 0; f < failures; f++) {
        for (int32_t i = 0; i < size; i += FLOATS)
            store_ints(candidates + count + i, lane_numbers() + (failed[f] * size + i));
        count += (int)min(size, c->count - failed[f] * size);
    }
    store_ints(candidates + count, splat_int(label));
    for (int i = 0; i < count; i += 4)
        measure_centres(c, normalized_row(c, b, row), candidates + i, squared + i);

    float best, second;
    int32_t winner = rank_candidates(candidates, squared, count, label, &best, &second);
    const float runner_up = best < own ? own : best;
    second = runner_up < second ? runner_up : second;
    winner = best < own ? winner : label;
    best = best < own ? best : own;
    const float slack = filter_slack(b->norms[row]);
    b->labels[row] = winner;
    b->upper[row] = filter_upper(best, c->relative, slack);
    if (!(b->upper[row] < filter_lower(second, c->relative, slack))) {
        PER_ISA(refine_row)(c, b, row);
        return true;
    }
    for (int f = 0; f < failures; f++) {
        floats lowest = splat(INFINITY);
        for (int i = f * size, end = (int)min(i + size, count); i < end; i += FLOATS) {
            const ints valid = (load_ints(candidates + i) != winner) & (lane_numbers() < end - i);
            lowest = smaller((floats)((ints)load_floats(squared + i) | ~valid), lowest);
        }
        lower[failed[f]] = filter_lower(size > 1 ? min_of(lowest) : lowest[0], c->relative, slack);
    }
    if (winner != label)
        lower[label / size] = fminf(lower[label / size], filter_lower(own, c->relative, slack));
    return true;
}

/* Renews two rows' lower bounds for a group, whose size is a multiple of four. Returns a bit for
 * each row whose bound still fails. */
INLINE uint32_t renew_bounds(const nearest_centres *c, const nearest_block *b, const int pair[2],
                             int32_t group)
{
    const int32_t first = group * (int32_t)c->group_size;
    floats lowest[2] = {splat(INFINITY), splat(INFINITY)};
    for (int32_t quad = first; quad < min(first + c->group_size, c->count); quad += QUAD) {
        const float *rows[2 * QUAD], *points[2 * QUAD];
        UNROLL
        for (int i = 0; i < 2 * QUAD; i++) {
            rows[i] = normalized_row(c, b, pair[i / QUAD]);
            points[i] = c->normalized + min(quad + i % QUAD, c->count - 1) * c->columns;
        }
        floats sums[2 * QUAD];
        sum_squares(c, 2 * QUAD, rows, points, NULL, sums);
        const ints numbers = lane_numbers() + quad;
        UNROLL
        for (int r = 0; r < 2; r++) {
            const ints skipped = (numbers == b->labels[pair[r]]) | (numbers >= (int32_t)c->count);
            lowest[r] = smaller((floats)((ints)total_quad(sums + r * QUAD) | skipped), lowest[r]);
        }
    }
    uint32_t failing = 0;
    UNROLL
    for (int r = 0; r < 2; r++) {
        floats least = smaller(lowest[r], swap_lanes(lowest[r], 2));
        least = square_root(smaller(least, swap_lanes(least, 1)));
        const float bound = least[0] * (1 - c->relative) - filter_slack(b->norms[pair[r]]);
        b->lower[pair[r] * c->bounds_size + group] = bound;
        failing |= (uint32_t)!(b->upper[pair[r]] < bound) << r;
    }
    return failing;
}

/* Renews the failed bounds of a batch of rows, a group at a time. Most rows then keep their labels.
 * Returns a mask of the others. */
static uint64_t renew_failed_bounds(const nearest_centres *c, const nearest_block *b,
                                    const row_index *rows, int count)
{
    uint64_t undecided = 0;
    for (int i = 0; i < count; i++) {
        int failures = 0;
        for (int32_t first = 0; first < c->groups; first += PANEL)
            failures += __builtin_popcount(failed_groups(c, b, rows[i], first));
        undecided |= (uint64_t)prefers_tile(c, b, rows[i], failures) << i;
    }
    const uint64_t skipped = undecided;
    for (int32_t first = 0; first < c->groups; first += PANEL) {
        panel_mask by_row[BATCH] = {0}, any = 0;
        for (int i = 0; i < count; i++)
            any |= by_row[i] = failed_groups(c, b, rows[i], first);
        while (any) {
            const int lane = take_lane(&any);
            uint64_t failed = 0;
            UNROLL
            for (int i = 0; i < BATCH; i += FLOATS) {
                const unsigneds masks = (unsigneds)load_ints((const int32_t *)by_row + i);
                failed |= (uint64_t)mask_bits((ints)(masks << (31 - lane)) < 0) << i;
            }
            for (failed &= ~skipped; failed; failed &= failed - 1) {
                const int one = __builtin_ctzll(failed);
                const uint64_t others = failed & (failed - 1);
                failed = others ? others : failed;
                const int two = __builtin_ctzll(failed);
                const uint64_t failing =
                    renew_bounds(c, b, (const int[]){rows[one], rows[two]}, first + lane);
                undecided |= (failing & 1) << one | (failing >> 1) << two;
            }
        }
    }
    return undecided;
}

/* Loosens the bounds by the centres' moves, and writes each row's least lower bound. */
static void loosen_bounds(const nearest_centres *c, const nearest_block *b, float *restrict lowest)
{
    float *restrict upper = b->upper, *restrict lower = b->lower;
    const int32_t *restrict labels = b->labels;
    const float *restrict drifts = c->drifts, *restrict group_drifts = c->group_drifts;
    const int rows = b->count;
    const int64_t size = c->bounds_size;
    for (int row = 0; row < rows; row++)
        upper[row] = (upper[row] + drifts[labels[row]]) * ROUND_UP;
    if (c->groups == 1) {
        for (int row = 0; row < rows; row++)
            lowest[row] = lower[row] = (lower[row] - *group_drifts) * ROUND_DOWN;
        return;
    }
    for (int row = 0; row < rows; row++, lower += size) {
        floats low = splat(INFINITY);
        for (int64_t g = 0; g < size; g += FLOATS) {
            const floats bounds =
                (load_floats(lower + g) - load_floats(group_drifts + g)) * ROUND_DOWN;
            __builtin_prefetch(lower + g + 512, 1);
            store_floats(lower + g, bounds);
            low = smaller(low, bounds);
        }
        lowest[row] = min_of(low);
    }
}

static int list_crossed(const float *upper, const float *lowest, int rows, row_index *crossed)
{
    int count = 0, first = 0;
    for (; first + PANEL <= rows; first += PANEL) {
        panel_mask holds = 0;
        UNROLL
        for (int lane = 0; lane < PANEL; lane += FLOATS)
            holds |=
                mask_bits(load_floats(upper + first + lane) < load_floats(lowest + first + lane))
                << lane;
        for (panel_mask rest = ~holds; rest;)
            crossed[count++] = (row_index)(first + take_lane(&rest));
    }
    for (; first < rows; first++)
        if (!(upper[first] < lowest[first]))
            crossed[count++] = (row_index)first;
    return count;
}

/* Measures four rows against their own centres, and tightens their upper bounds. Returns a mask of
 * those whose bounds still cross. Four more rows must follow them. */
INLINE uint32_t tighten_upper_bounds(const nearest_centres *c, const nearest_block *b,
                                     const row_index *listed, const float *lowest, float *squared)
{
    const float *rows[QUAD], *points[QUAD], *ahead[QUAD];
    floats norms = {0}, lower = {0}, sums[QUAD];
    UNROLL
    for (int i = 0; i < QUAD; i++) {
        rows[i] = normalized_row(c, b, listed[i]);
        ahead[i] = normalized_row(c, b, listed[i + QUAD]);
        points[i] = c->normalized + b->labels[listed[i]] * c->columns;
        norms[i] = b->norms[listed[i]];
        lower[i] = lowest[listed[i]];
    }
    sum_squares(c, QUAD, rows, points, ahead, sums);
    const floats total = total_quad(sums);
    memcpy(squared, &total, QUAD * sizeof *squared);
    const floats bound =
        square_root(total) * (1 + c->relative) + (norms * FILTER_PER_NORM + FILTER_FLOOR);
    const floats upper = (floats)choose(bound < FILTER_CEILING, (ints)bound, (ints)splat(INFINITY));
    UNROLL
    for (int i = 0; i < QUAD; i++)
        b->upper[listed[i]] = upper[i];
    return ~mask_bits(upper < lower) & first_lanes(QUAD);
}

/* Settles a batch of rows whose tightened bounds cross, or adds them to `rest` for the tile. `own`
 * has the squared distances to their own centres. Returns how many it added. */
static int check_batch(const nearest_centres *c, const nearest_block *b, const row_index *rows,
                       const float *own, int count, row_index *rest)
{
    if (c->groups == 1 || c->count * c->columns <= FEW_VALUES) {
        memcpy(rest, rows, (size_t)count * sizeof *rest);
        return count;
    }
    const uint64_t undecided =
        c->group_size % QUAD ? UINT64_MAX : renew_failed_bounds(c, b, rows, count);
    int added = 0;
    for (int i = 0; i < count; i++)
        if (undecided >> i & 1 && !check_failed_groups(c, b, rows[i], own[i]))
            rest[added++] = rows[i];
    return added;
}

int PER_ISA(update_bounds)(const nearest_centres *c, const nearest_block *b, row_index *rows)
{
    float lowest[MAX_BLOCK_ROWS];
    row_index stale[MAX_BLOCK_ROWS + 2 * QUAD], crossed[BATCH];
    loosen_bounds(c, b, lowest);
    const int stale_count = list_crossed(b->upper, lowest, b->count, stale);
    for (int i = 0; stale_count && i < 2 * QUAD; i++)
        stale[stale_count + i] = stale[stale_count - 1];
    /* Groups of one or two are checked a row at a time, while the row is in the first cache. */
    const int batch = c->groups > 1 && c->group_size % QUAD ? QUAD : BATCH;
    float own[BATCH];
    int kept = 0, count = 0;
    for (int first = 0; first < stale_count; first += QUAD) {
        float squared[QUAD];
        const uint32_t mask = tighten_upper_bounds(c, b, stale + first, lowest, squared) &
                              first_lanes(stale_count - first);
        UNROLL
        for (int i = 0; i < QUAD; i++) {
            crossed[count] = stale[first + i];
            own[count] = squared[i];
            count += (int)(mask >> i & 1);
        }
        if (count > batch - QUAD || first + QUAD >= stale_count) {
            kept += check_batch(c, b, crossed, own, count, rows + kept);
            count = 0;
        }
    }
    return kept;
}
