/* Labels one block of rows, with the bounds that cpu/nearest.h describes. A row whose bounds cross
 * is first measured against only the groups whose bounds failed. If there are too many, the tile
 * measures it against every centre. A row whose nearest two centres are too close for float32 to
 * separate is refined in float64. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/tile.h"

/* Each makes up for the rounding of one addition to a bound. */
#define ROUND_UP (1 + 0x1p-22F)
#define ROUND_DOWN (1 - 0x1p-22F)

typedef uint16_t row_index;

static const float *normalized_row(const nearest_centres *c, const nearest_block *b, int row)
{
    return b->normalized + row * c->columns;
}

static int64_t row_in_table(const nearest_block *b, int row)
{
    return b->first_row + (b->offsets ? b->offsets[row] : row);
}

static void set_exact_label(const nearest_centres *c, const nearest_block *b, int row,
                            nearest_two found)
{
    const double squared_scale = c->scale * c->scale;
    const float second = (float)fmin(found.second * squared_scale, 0x1p100);
    b->labels[row] = found.index;
    b->upper[row] = filter_upper((float)(found.best * squared_scale), c->relative, FILTER_FLOOR);
    for (int64_t g = 0; g < c->bounds_size; g++)
        b->lower[row * c->bounds_size + g] =
            g < c->groups ? filter_lower(second, c->relative, FILTER_FLOOR) : INFINITY;
}

/* Labels a row by its float64 distance to every centre. */
static void refine_row(const nearest_centres *c, const nearest_block *b, int row)
{
    set_exact_label(c, b, row, centres_nearest(c->job, c->X, row_in_table(b, row), c->exact));
}

/* As refine_row(), among the centres whose scores, stored PANEL apart, are at most `limit`. */
static void refine_candidates(const nearest_centres *c, const nearest_block *b, int row,
                              const float *scores, double limit)
{
    const typed_kernels *kernels = kernels_for(c->job, c->X->type);
    const void *values = table_row(c->X, row_in_table(b, row));
    nearest_two found = NEAREST_NONE;
    for (int32_t i = 0; i < c->count; i++)
        if (scores[(int64_t)i * PANEL] <= limit)
            nearest_offer(&found, i, kernels->distance(values, centre_at(c->exact, i), c->columns));
    found.second = found.best; /* all that is known of the others */
    set_exact_label(c, b, row, found);
}

/* ---- The tile: PANEL rows against every centre ---- */

typedef struct {
    floats best[PANEL_VECTORS], second[PANEL_VECTORS];
    ints index[PANEL_VECTORS];
} best_two;

/* Updates each row's best two from scores[centre][lane], for `count` centres from `first` on. */
INLINE void rank_centres(best_two *s, const float *scores, int64_t first, int64_t count)
{
    for (int v = 0; v < PANEL_VECTORS; v += 2) {
        floats best[2] = {s->best[v], s->best[v + 1]};
        floats second[2] = {s->second[v], s->second[v + 1]};
        ints index[2] = {s->index[v], s->index[v + 1]};
        ints centre = (int32_t)first + (ints){0};
        for (int64_t i = 0; i < count; i++, centre += 1) {
            UNROLL
            for (int h = 0; h < 2; h++) {
                const floats score = load_floats(scores + i * PANEL + (v + h) * FLOATS);
                index[h] = choose(score < best[h], centre, index[h]);
                second[h] = smaller(second[h], larger(best[h], score));
                best[h] = smaller(best[h], score);
            }
        }
        UNROLL
        for (int h = 0; h < 2; h++) {
            s->best[v + h] = best[h];
            s->second[v + h] = second[h];
            s->index[v + h] = index[h];
        }
    }
}

/* Whether to score by dot products rather than by differences. Narrow rows use differences, unless
 * one is so far from every centre that its squared distances would all round to the same value. */
static bool uses_products(const nearest_centres *c, const float *norms)
{
    if (c->columns > DIRECT_COLUMNS)
        return true;
    floats largest = load_floats(norms);
    for (int v = 1; v < PANEL_VECTORS; v++)
        largest = larger(largest, load_floats(norms + v * FLOATS));
    return at_most(splat(256 * c->largest_norm), largest) != 0;
}

/* Writes scores[centre][lane]: the squared distance or, with `products`, |c|^2 - 2 y.c, deflated so
 * that it gives a lower bound. */
static void score_centres(const nearest_centres *c, bool products, const float *panel,
                          int64_t first, int64_t count, float *scores)
{
    const float *normalized = c->normalized + first * c->columns;
    if (!products) {
        tile_points(TERM_SQUARE, panel, PANEL, c->columns, normalized, count, PANEL, scores);
        return;
    }
    PER_ISA(multiply)(panel, PANEL, c->columns, normalized, count, scores);
    for (int64_t i = 0; i < count; i++) {
        const floats square = splat(c->squares[first + i] * deflation(c->relative));
        UNROLL
        for (float *at = scores + i * PANEL; at < scores + (i + 1) * PANEL; at += FLOATS)
            store_floats(at, multiply_add(load_floats(at), splat(-2), square));
    }
}

/* Keeps each group's minimum score in group_scores[group][lane]. */
static void update_group_minima(const nearest_centres *c, const float *scores, int64_t first,
                                int64_t count, float *group_scores)
{
    int64_t group = first / c->group_size, member = first % c->group_size;
    for (int64_t i = 0; i < count; i++) {
        UNROLL
        for (int lane = 0; lane < PANEL; lane += FLOATS) {
            float *lowest = group_scores + group * PANEL + lane;
            const floats score = load_floats(scores + i * PANEL + lane);
            store_floats(lowest, member == 0 ? score : smaller(score, load_floats(lowest)));
        }
        if (++member == c->group_size) {
            member = 0;
            group++;
        }
    }
}

INLINE floats lower_bounds(const nearest_centres *c, floats squared, floats slack)
{
    return square_root(larger(squared, splat(0))) * (1 - c->relative) - slack;
}

/* Turns scores into bounds: upper[lane], second[lane], and group_scores in place. */
static void bound_scores(const nearest_centres *c, bool products, const best_two *s,
                         const float *norms, float *upper, float *second, float *group_scores)
{
    for (int v = 0; v < PANEL_VECTORS; v++) {
        const floats norm = load_floats(norms + v * FLOATS);
        const floats slack = norm * FILTER_PER_NORM + FILTER_FLOOR;
        floats base = {0}, spread = {0};
        if (products) {
            for (int lane = 0; lane < FLOATS; lane++)
                spread[lane] = c->squares[s->index[v][lane]];
            base = norm * norm * deflation(c->relative);
            spread = (spread + norm * norm) * (4 * c->relative);
        }
        const floats best = larger(s->best[v] + base + spread, splat(0));
        store_floats(upper + v * FLOATS, square_root(best) * (1 + c->relative) + slack);
        store_floats(second + v * FLOATS, lower_bounds(c, s->second[v] + base, slack));
        for (int64_t g = 0; c->groups > 1 && g < c->groups; g++) {
            float *at = group_scores + g * PANEL + v * FLOATS;
            store_floats(at, lower_bounds(c, load_floats(at) + base, slack));
        }
    }
}

/* No centre whose product score is above this can be a row's nearest, even if the bounds on the
 * distances overlap. A score leaves out |y|^2, which is the same for all centres, so its error
 * grows only as |y| |c|. The last term covers the rounding of the float64 definition. */
static double candidate_limit(const nearest_centres *c, const best_two *s, int lane, double norm)
{
    const double largest = (double)c->largest_norm + FILTER_FLOOR, farthest = norm + largest;
    const double error =
        c->relative * (largest * (2 * norm + 4 * largest) + 0x1p-28 * farthest * farthest);
    const double best = s->best[lane / FLOATS][lane % FLOATS];
    return farthest < FILTER_CEILING ? best + 2 * error + FILTER_FLOOR : INFINITY;
}

/* Measures up to PANEL rows against every centre, and sets their labels and bounds. */
static void run_tile(const nearest_centres *c, const nearest_block *b, const row_index *rows,
                     int count)
{
    float *panel = b->scratch, *scores = panel + PANEL * c->columns;
    float *group_scores = scores + PANEL * scored_centres(c);
    const float *normalized[PANEL];
    float norms[PANEL], upper[PANEL], second[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        normalized[lane] = normalized_row(c, b, rows[min(lane, count - 1)]);
        norms[lane] = b->norms[rows[min(lane, count - 1)]];
    }
    PER_ISA(transpose)(normalized, c->columns, panel);

    const bool products = uses_products(c, norms);
    best_two s;
    for (int v = 0; v < PANEL_VECTORS; v++) {
        s.best[v] = s.second[v] = splat(INFINITY);
        s.index[v] = (ints){0};
    }
    for (int64_t first = 0; first < c->count; first += TILE_CENTRES) {
        const int64_t chunk = min(TILE_CENTRES, c->count - first);
        float *own = scores + (keeps_all_scores(c) ? first * PANEL : 0);
        score_centres(c, products, panel, first, chunk, own);
        rank_centres(&s, own, first, chunk);
        if (c->groups > 1)
            update_group_minima(c, own, first, chunk, group_scores);
    }
    bound_scores(c, products, &s, norms, upper, second, group_scores);

    int32_t labels[PANEL];
    memcpy(labels, s.index, sizeof labels);
    for (int lane = 0; lane < count; lane++) {
        const int row = rows[lane];
        if (!(upper[lane] < second[lane] && upper[lane] < FILTER_CEILING)) {
            const double limit = products ? candidate_limit(c, &s, lane, norms[lane]) : INFINITY;
            if (!(s.second[lane / FLOATS][lane % FLOATS] > limit)) {
                if (keeps_all_scores(c) && limit < INFINITY)
                    refine_candidates(c, b, row, scores + lane, limit);
                else
                    refine_row(c, b, row);
                continue;
            }
        }
        b->labels[row] = labels[lane];
        b->upper[row] = upper[lane];
        if (c->groups == 1) {
            b->lower[row] = second[lane];
            continue;
        }
        float *lower = b->lower + row * c->bounds_size;
        for (int64_t g = 0; g < c->bounds_size; g++)
            lower[g] = g < c->groups ? group_scores[g * PANEL + lane] : INFINITY;
        lower[labels[lane] / (int32_t)c->group_size] = c->group_size > 1 ? second[lane] : INFINITY;
    }
}

/* ---- Single rows ---- */

/* Writes the squared distances from one normalized row to `count` centres, where `count` is the
 * constant 1 or 4. With 1, it also prefetches the row `ahead`. */
INLINE void measure(const nearest_centres *c, const float *values, const int32_t *indices,
                    int count, const float *ahead, float *squared)
{
    const int64_t columns = c->columns;
    const float *others[4];
    floats sums[4] = {0};
    UNROLL
    for (int i = 0; i < count; i++)
        others[i] = c->normalized + indices[i] * columns;
    int64_t column = 0;
    for (; count == 1 && column + 4 * FLOATS <= columns; column += 4 * FLOATS) {
        UNROLL
        for (int line = 0; line < 4 * FLOATS; line += 16)
            __builtin_prefetch(ahead + column + line);
        UNROLL
        for (int i = 0; i < 4; i++) {
            const int64_t at = column + i * FLOATS;
            const floats gap = load_floats(values + at) - load_floats(others[0] + at);
            sums[i] = multiply_add(gap, gap, sums[i]);
        }
    }
    for (; column + FLOATS <= columns; column += FLOATS) {
        if (count == 1)
            __builtin_prefetch(ahead + column);
        UNROLL
        for (int i = 0; i < count; i++) {
            const floats gap = load_floats(values + column) - load_floats(others[i] + column);
            sums[i] = multiply_add(gap, gap, sums[i]);
        }
    }
    if (count == 1)
        __builtin_prefetch(ahead + columns - 1);
    const ints inside = lane_numbers() < (int32_t)(columns - column);
    UNROLL
    for (int i = 0; i < count; i++) {
        const floats whole = load_floats(values + column) - load_floats(others[i] + column);
        const floats gap = (floats)((ints)whole & inside);
        sums[i] = multiply_add(gap, gap, sums[i]);
    }
    if (count > 1)
        transpose_quads(sums);
    floats total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    if (count == 1) {
        *squared = sum_of(total);
        return;
    }
    UNROLL
    for (int distance = FLOATS / 2; distance >= 4; distance /= 2)
        total += swap_lanes(total, distance);
    memcpy(squared, &total, 4 * sizeof *squared);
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
    for (int32_t first = 0; first < c->groups; first += PANEL) {
        panel_mask mask = 0;
        for (int lane = 0; lane < min(PANEL, c->groups - first); lane += FLOATS)
            mask |= at_most(load_floats(lower + first + lane), splat(b->upper[row])) << lane;
        while (mask)
            failed[failures++] = first + take_lane(&mask);
    }
    if (isinf(b->upper[row]) || (int64_t)failures * size > max(c->count / 2, 8))
        return false;
    for (int f = 0; f < failures; f++) {
        for (int32_t i = 0; i < size; i += FLOATS)
            store_ints(candidates + count + i, lane_numbers() + (failed[f] * size + i));
        count += (int)min(size, c->count - failed[f] * size);
    }
    store_ints(candidates + count, splat_int(label));
    for (int i = 0; i < count; i += 4)
        measure(c, normalized_row(c, b, row), candidates + i, 4, NULL, squared + i);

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
        refine_row(c, b, row);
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

/* Loosens the bounds by the centres' moves. Lists the rows whose bounds now cross, and writes each
 * row's least lower bound. */
static int loosen_bounds(const nearest_centres *c, const nearest_block *b, row_index *stale,
                         float *lowest)
{
    float *restrict upper = b->upper, *restrict lower = b->lower;
    const int rows = b->count;
    if (c->groups == 1) {
        const float drift = c->group_drifts[0];
        for (int row = 0; row < rows; row++)
            lowest[row] = lower[row] = (lower[row] - drift) * ROUND_DOWN;
    } else {
        for (int row = 0; row < rows; row++, lower += c->bounds_size) {
            floats low = splat(INFINITY);
            for (int64_t g = 0; g < c->bounds_size; g += FLOATS) {
                const floats bounds =
                    (load_floats(lower + g) - load_floats(c->group_drifts + g)) * ROUND_DOWN;
                store_floats(lower + g, bounds);
                low = smaller(low, bounds);
            }
            lowest[row] = min_of(low);
        }
    }
    int count = 0;
    for (int row = 0; row < rows; row++) {
        upper[row] = (upper[row] + c->drifts[b->labels[row]]) * ROUND_UP;
        stale[count] = (row_index)row;
        count += !(upper[row] < lowest[row]);
    }
    return count;
}

/* Updates the bounds, relabels the rows that need few distances, and lists in `rows` those that
 * need the tile. Within a batch, the distances to the rows' own centres come first: no branch waits
 * on those, and the rows then stay in L1 cache for the rest. */
static int update_stale_rows(const nearest_centres *c, const nearest_block *b, row_index *rows)
{
    enum {
        MAX_BATCH = 64,
        BATCH_FLOATS = 4096,
        /* With so few values in all centres, the tile is cheaper than check_failed_groups(). */
        FEW_VALUES = 1024
    };
    float lowest[MAX_BLOCK_ROWS];
    const int stale = loosen_bounds(c, b, rows, lowest);
    const int batch = (int)clamp(BATCH_FLOATS / c->columns, 4, MAX_BATCH);
    const int lookahead = (int)clamp(512 / c->columns, 1, 8);
    const bool checks_groups = c->groups > 1 && c->count * c->columns > FEW_VALUES;
    int kept = 0;
    // NOLINTBEGIN(clang-analyzer-core.*): it loses count in lists built without branches
    for (int first = 0; first < stale; first += batch) {
        row_index crossed[MAX_BATCH];
        float own[MAX_BATCH];
        int count = 0;
        for (int i = first; i < min(first + batch, stale); i++) {
            const int row = rows[i];
            float squared;
            measure(c, normalized_row(c, b, row), &b->labels[row], 1,
                    normalized_row(c, b, rows[min(i + lookahead, stale - 1)]), &squared);
            b->upper[row] = filter_upper(squared, c->relative, filter_slack(b->norms[row]));
            crossed[count] = (row_index)row;
            own[count] = squared;
            count += !(b->upper[row] < lowest[row]);
        }
        for (int i = 0; i < count; i++)
            if (!checks_groups || !check_failed_groups(c, b, crossed[i], own[i]))
                rows[kept++] = crossed[i];
    }
    // NOLINTEND(clang-analyzer-core.*)
    return kept;
}

void PER_ISA(assign)(const nearest_centres *c, const nearest_block *block, bool resume)
{
    row_index rows[MAX_BLOCK_ROWS];
    int count = block->count;
    if (resume)
        count = update_stale_rows(c, block, rows);
    else
        for (int row = 0; row < count; row++)
            rows[row] = (row_index)row;
    for (int first = 0; first < count; first += PANEL)
        run_tile(c, block, rows + first, (int)min(PANEL, count - first));
}
