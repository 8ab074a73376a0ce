/* Labels one block of rows. A tile measures them against every centre, and sets the bounds that
 * cpu/nearest.h describes. A row whose nearest two centres are too close for float32 to separate
 * is refined in float64. */
#include "libaccel/cpu/kernels/assign.h"
#include "libaccel/cpu/kernels/tile.h"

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

void PER_ISA(refine_row)(const nearest_centres *c, const nearest_block *b, int row)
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
                    PER_ISA(refine_row)(c, b, row);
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

void PER_ISA(assign)(const nearest_centres *c, const nearest_block *block, bool resume)
{
    row_index rows[MAX_BLOCK_ROWS];
    int count = block->count;
    if (resume)
        count = PER_ISA(update_bounds)(c, block, rows);
    else
        for (int row = 0; row < count; row++)
            rows[row] = (row_index)row;
    for (int first = 0; first < count; first += PANEL)
        run_tile(c, block, rows + first, (int)min(PANEL, count - first));
}
