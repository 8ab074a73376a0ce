/* Radius tests: a panel of queries against a box, or against another panel. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/tile.h"

#define FOR_NORM(norm, function, ...)                            \
    ((norm) == NORM_L2    ? function(TERM_SQUARE, __VA_ARGS__)   \
     : (norm) == NORM_L1  ? function(TERM_ABSOLUTE, __VA_ARGS__) \
     : (norm) == NORM_MAX ? function(TERM_MAX, __VA_ARGS__)      \
                          : function(TERM_POWER, __VA_ARGS__))

/* Tests the box's nearest point, which is no farther than any row in it, by the same arithmetic as
 * a row. */
INLINE panel_mask reach(tile_term term, const radius_queries *q, const float *box)
{
    floats sums[PANEL_VECTORS] = {0};
    panel_mask reached = ~(panel_mask)0;
    for (int64_t begin = 0; begin < q->columns && reached; begin += STAGE_COLUMNS) {
        for (int64_t c = begin; c < min(begin + STAGE_COLUMNS, q->columns); c++) {
            const floats low = splat(box[c]), high = splat(box[q->columns + c]);
            UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++) {
                const floats lanes = load_floats(q->panel + c * PANEL + v * FLOATS);
                sums[v] = add_difference(term, sums[v], lanes - smaller(larger(lanes, low), high),
                                         q->power);
            }
        }
        reached = 0;
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            reached |= at_most(sums[v], load_floats(q->outer + v * FLOATS)) << v * FLOATS;
    }
    return reached;
}

panel_mask PER_ISA(reach_box)(const radius_queries *queries, const float *box)
{
    return FOR_NORM(queries->norm, reach, queries, box);
}

INLINE panel_mask lanes_within(const floats *sums, float limit)
{
    panel_mask lanes = 0;
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        lanes |= at_most(sums[v], splat(limit)) << v * FLOATS;
    return lanes;
}

INLINE bool any_within(const floats *sums, float limit)
{
    floats lowest = sums[0];
    UNROLL
    for (int v = 1; v < PANEL_VECTORS; v++)
        lowest = smaller(lowest, sums[v]);
    return at_most(lowest, splat(limit)) != 0;
}

INLINE void test_pairs(tile_term term, const radius_queries *q, panel_mask asked,
                       const float *targets, radius_answer *answer)
{
    enum {
        QUERIES = PANEL_VECTORS < 8 ? 8 / PANEL_VECTORS : 1
    };
    const tile_shape shape = {term, QUERIES, PANEL_VECTORS, PANEL, PANEL, q->power};
    panel_mask hit = 0;
    while (asked) {
        int lanes[QUERIES];
        const float *points[QUERIES];
        UNROLL
        for (int p = 0; p < QUERIES; p++) {
            lanes[p] = p == 0 || asked ? take_lane(&asked) : lanes[0];
            points[p] = q->panel + lanes[p];
        }
        floats sums[QUERIES * PANEL_VECTORS] = {0};
        bool alive = true;
        for (int64_t begin = 0; begin < q->columns && alive; begin += STAGE_COLUMNS) {
            tile_add(shape, targets, points, begin, min(begin + STAGE_COLUMNS, q->columns), sums);
            alive = false;
            UNROLL
            for (int p = 0; p < QUERIES; p++)
                alive |= any_within(sums + p * PANEL_VECTORS, q->outer[lanes[p]]);
        }
        if (!alive)
            continue;
        UNROLL
        for (int p = 0; p < QUERIES; p++) {
            const panel_mask possible = lanes_within(sums + p * PANEL_VECTORS, q->outer[lanes[p]]);
            answer->near[lanes[p]] = lanes_within(sums + p * PANEL_VECTORS, q->inner[lanes[p]]);
            answer->possible[lanes[p]] = possible;
            hit |= (panel_mask)(possible != 0) << lanes[p];
        }
    }
    answer->hit = hit;
}

void PER_ISA(radius_tile)(const radius_queries *queries, panel_mask asked, const float *targets,
                          radius_answer *answer)
{
    FOR_NORM(queries->norm, test_pairs, queries, asked, targets, answer);
}

INLINE void measure_panel(tile_term term, const radius_queries *q, int query, const float *targets,
                          floats *sums)
{
    const tile_shape shape = {term, 1, PANEL_VECTORS, PANEL, PANEL, q->power};
    const float *point = q->panel + query;
    tile_add(shape, targets, &point, 0, q->columns, sums);
}

/* Sums are not negative, so their bits order as they do. With the lane in the lowest bits no two
 * are equal, and each one's rank is the number that are smaller. */
void PER_ISA(rank_panel)(const radius_queries *queries, int query, const float *targets,
                         ranked_lane *ranked)
{
    floats sums[PANEL_VECTORS] = {0};
    FOR_NORM(queries->norm, measure_panel, queries, query, targets, sums);
    ints keys[PANEL_VECTORS], ranks[PANEL_VECTORS] = {0};
    UNROLL
    for (int v = 0; v < PANEL_VECTORS; v++)
        keys[v] = ((ints)sums[v] & -PANEL) | (lane_numbers() + v * FLOATS);
    int32_t key_of[PANEL], rank_of[PANEL];
    memcpy(key_of, keys, sizeof keys);
    for (int lane = 0; lane < PANEL; lane++) {
        UNROLL
        for (int v = 0; v < PANEL_VECTORS; v++)
            ranks[v] -= (key_of[lane] - keys[v]) >> 31;
    }
    memcpy(rank_of, ranks, sizeof ranks);
    for (int lane = 0; lane < PANEL; lane++)
        ranked[rank_of[lane]] = (ranked_lane)key_of[lane];
}
