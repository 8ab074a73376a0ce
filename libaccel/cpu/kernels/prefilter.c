/* The prefilter of a k-means++ step: finds the rows that each candidate may win, in one pass over
 * the rows with a candidate in each lane. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/tile.h"

enum {
    ROWS = 8
};

/* Whether the triangle inequality prunes so few rows that reading all rows' codes is faster than
 * reading the unpruned rows in float32. */
static bool prefers_codes(const prefilter_candidates *c, const double *closest,
                          const int32_t *nearest_seeds, int rows)
{
    enum {
        STRIDE = 16,
        FLOAT_ROW_COST = 5
    };
    int unpruned = 0;
    for (int i = 0; i < rows && c->quantized_beyond < INFINITY; i += STRIDE)
        unpruned += (closest[i] > c->safe[nearest_seeds[i]]) & (closest[i] > c->quantized_beyond);
    return unpruned * STRIDE * FLOAT_ROW_COST > rows;
}

/* Lists the rows that must be measured in float32, and writes the masks of all the others. */
static int list_unpruned(const prefilter_candidates *c, const nearest_block *block,
                         const seeding_step *step, uint32_t *masks, uint16_t *unpruned)
{
    const double *closest = step->closest + block->first_row;
    const int32_t *nearest_seeds = step->nearest_seeds + block->first_row;
    int count = 0;
    if (!prefers_codes(c, closest, nearest_seeds, block->count)) {
        memset(masks, 0, (size_t)block->count * sizeof *masks);
        const double *safe = c->safe;
        for (int first = 0; first < block->count; first += PANEL) {
            panel_mask listed = 0;
            for (int lane = 0, lanes = (int)min(PANEL, block->count - first); lane < lanes; lane++)
                listed |= (panel_mask)(closest[first + lane] > safe[nearest_seeds[first + lane]])
                          << lane;
            while (listed)
                unpruned[count++] = (uint16_t)(first + take_lane(&listed));
        }
        return count;
    }
    PER_ISA(prefilter_quantized)(c, block, closest, masks);
    for (int i = 0; i < block->count; i++)
        if (__builtin_expect(closest[i] <= c->quantized_beyond, 0) && masks[i]) {
            masks[i] = 0;
            unpruned[count] = (uint16_t)i;
            count += closest[i] > c->safe[nearest_seeds[i]];
        }
    return count;
}

INLINE void prefilter_block(tile_term term, const prefilter_candidates *c,
                            const nearest_block *block, const seeding_step *step, uint32_t *masks)
{
    const double *closest = step->closest + block->first_row;
    uint16_t unpruned[MAX_BLOCK_ROWS + 2 * ROWS];
    const int count = list_unpruned(c, block, step, masks, unpruned);
    for (int i = 0; i < 2 * ROWS && count > 0; i++)
        unpruned[count + i] = unpruned[count - 1];

    const int64_t columns = c->columns;
    const tile_shape shape = {term, ROWS, 1, c->lanes, 1, 0};
    const uint32_t real_lanes = (uint32_t)(((uint64_t)1 << c->count) - 1);
    const double squared_scale = c->scale * c->scale;
    for (const uint16_t *batch = unpruned; batch < unpruned + count; batch += ROWS) {
        const float *rows[ROWS];
        float threshold[ROWS], norms[ROWS];
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            rows[r] = block->normalized + batch[r] * columns;
            threshold[r] = (float)(closest[batch[r]] * squared_scale);
            norms[r] = block->norms[batch[r]];
        }
        for (int r = 0; r < ROWS; r++)
            threshold[r] =
                filter_max_square(sqrtf(threshold[r]), c->relative, filter_slack(norms[r]));

        for (int lane = 0; lane < c->lanes; lane += FLOATS) {
            floats sums[ROWS] = {0};
            for (int64_t begin = 0; begin < columns; begin += 16) {
                UNROLL
                for (int r = 0; r < ROWS; r++)
                    __builtin_prefetch(block->normalized + batch[ROWS + r] * columns + begin);
                tile_add(shape, c->by_column + lane, rows, begin, min(begin + 16, columns), sums);
            }
            const floats squares = load_floats(c->squares + lane);
            UNROLL
            for (int r = 0; r < ROWS; r++) {
                if (term == TERM_PRODUCT)
                    sums[r] =
                        multiply_add(sums[r], splat(-2),
                                     (squares + norms[r] * norms[r]) * deflation(c->relative));
                masks[batch[r]] |= at_most(sums[r], splat(threshold[r])) << lane & real_lanes;
            }
        }
    }
}

void PER_ISA(prefilter)(const prefilter_candidates *c, const nearest_block *block,
                        const seeding_step *step, uint32_t *masks)
{
    if (c->columns <= DIRECT_COLUMNS)
        prefilter_block(TERM_SQUARE, c, block, step, masks);
    else
        prefilter_block(TERM_PRODUCT, c, block, step, masks);
}
