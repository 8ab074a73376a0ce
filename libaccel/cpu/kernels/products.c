/* Euclidean radius tests by products. |y - c|^2 <= limit is y.c - |c|^2 / 2 >= (|y|^2 - limit) / 2,
 * and deflating both squares makes up for the rounding. That holds though the sums start from
 * -|c|^2 / 2: they stay under 0.81 (|y|^2 + |c|^2), and a stage adds only two roundings. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/tile.h"

void PER_ISA(square_panel)(float *panel, int64_t columns, float relative)
{
    float *out = panel + columns * PANEL;
    double squares[PANEL] = {0};
    for (int64_t begin = 0; begin < columns; begin += STAGE_COLUMNS, out += PANEL) {
        for (int64_t c = begin; c < min(begin + STAGE_COLUMNS, columns); c++)
            for (int lane = 0; lane < PANEL; lane++)
                squares[lane] += (double)panel[c * PANEL + lane] * panel[c * PANEL + lane];
        for (int lane = 0; lane < PANEL; lane++)
            out[lane] = (float)(0.5 * squares[lane] * deflation(relative));
    }
}

enum {
    /* As many as the registers hold. */
    MAX_QUERIES = FLOATS == 16 ? 8 : TILE_SUMS / PANEL_VECTORS
};

/* Tests the lowest `count` queries of `asked`, a constant number, and returns the others. Writes
 * how many columns it read. */
INLINE panel_mask test_queries(int count, const radius_queries *q, panel_mask asked,
                               const float *targets, radius_answer *answer, int64_t *read)
{
    const tile_shape shape = {TERM_PRODUCT, count, PANEL_VECTORS, PANEL, PANEL, 0};
    const float *points[MAX_QUERIES];
    UNROLL
    for (int p = 0; p < count; p++)
        points[p] = p == 0 || asked ? q->panel + take_lane(&asked) : points[0];

    floats sums[MAX_QUERIES * PANEL_VECTORS];
    const float *squares = targets + q->columns * PANEL;
    UNROLL
    for (int i = 0; i < count * PANEL_VECTORS; i++)
        sums[i] = -load_floats(squares + i % PANEL_VECTORS * FLOATS);
    for (int64_t begin = 0;; squares += PANEL) {
        const int64_t end = min(begin + STAGE_COLUMNS, q->columns);
        tile_add(shape, targets, points, begin, end, sums);
        *read = begin = end;

        float floors[MAX_QUERIES];
        floats margin = {0};
        UNROLL
        for (int p = 0; p < count; p++) {
            floors[p] = points[p][squares - targets] - 0.5F * q->outer[points[p] - q->panel];
            floats best = sums[p * PANEL_VECTORS];
            UNROLL
            for (int v = 1; v < PANEL_VECTORS; v++)
                best = larger(best, sums[p * PANEL_VECTORS + v]);
            margin = p ? larger(margin, best - floors[p]) : best - floors[p];
        }
        if (!at_most(splat(0), margin))
            return asked;
        if (end < q->columns) {
            UNROLL
            for (int i = 0; i < count * PANEL_VECTORS; i++) {
                const float *before = squares + i % PANEL_VECTORS * FLOATS;
                sums[i] += load_floats(before) - load_floats(before + PANEL);
            }
            continue;
        }

        UNROLL
        for (int p = 0; p < count; p++) {
            panel_mask possible = 0;
            UNROLL
            for (int v = 0; v < PANEL_VECTORS; v++)
                possible |= at_most(splat(floors[p]), sums[p * PANEL_VECTORS + v]) << v * FLOATS;
            answer->possible[points[p] - q->panel] = possible;
            answer->hit |= (panel_mask)(possible != 0) << (points[p] - q->panel);
        }
        return asked;
    }
}

int64_t PER_ISA(product_tile)(const radius_queries *queries, panel_mask asked, const float *targets,
                              radius_answer *answer)
{
    enum {
        FEW_QUERIES = (MAX_QUERIES + 1) / 2
    };
    int64_t total = 0, read;
    answer->hit = 0;
    int left = count_lanes(asked);
    for (; left > FEW_QUERIES; left -= MAX_QUERIES) {
        asked = test_queries(MAX_QUERIES, queries, asked, targets, answer, &read);
        total += min(left, MAX_QUERIES) * read;
    }
    if (!asked)
        return total;
    (void)test_queries(FEW_QUERIES, queries, asked, targets, answer, &read);
    return total + left * read;
}
