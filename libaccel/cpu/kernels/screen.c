/* One sweep scores all of a k-means++ step's candidates, which sit in the lanes. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/tile.h"

enum {
    ROWS = 8
};

/* Whether so many rows are exposed that reading all sketches is quicker than their images. */
static bool favours_sketches(const screen_candidates *c, const double *closest,
                             const int32_t *owners, int rows)
{
    enum {
        STRIDE = 16,
        IMAGE_COST = 5
    };
    int exposed = 0;
    for (int i = 0; i < rows && c->sketched_from < INFINITY; i += STRIDE)
        exposed += (closest[i] > c->safe[owners[i]]) & (closest[i] > c->sketched_from);
    return exposed * STRIDE * IMAGE_COST > rows;
}

/* Lists the rows whose images must be read, and gives all others their masks. */
static int list_exposed(const screen_candidates *c, const nearest_block *block,
                        const seeding_step *step, uint32_t *masks, uint16_t *exposed)
{
    const double *closest = step->closest + block->first_row;
    const int32_t *owners = step->owners + block->first_row;
    int count = 0;
    if (!favours_sketches(c, closest, owners, block->count)) {
        memset(masks, 0, (size_t)block->count * sizeof *masks);
        for (int i = 0; i < block->count; i++) {
            exposed[count] = (uint16_t)i;
            count += closest[i] > c->safe[owners[i]];
        }
        return count;
    }
    PER_ISA(screen_sketches)(c, block, closest, masks);
    for (int i = 0; i < block->count; i++)
        if (__builtin_expect(closest[i] <= c->sketched_from, 0) && masks[i]) {
            masks[i] = 0;
            exposed[count] = (uint16_t)i;
            count += closest[i] > c->safe[owners[i]];
        }
    return count;
}

INLINE void screen_block(tile_term term, const screen_candidates *c, const nearest_block *block,
                         const seeding_step *step, uint32_t *masks)
{
    const double *closest = step->closest + block->first_row;
    uint16_t exposed[MAX_BLOCK_ROWS + 2 * ROWS];
    const int count = list_exposed(c, block, step, masks, exposed);
    for (int i = 0; i < 2 * ROWS && count > 0; i++)
        exposed[count + i] = exposed[count - 1];

    const int64_t columns = c->columns;
    const tile_shape shape = {term, ROWS, 1, c->lanes, 1, 0};
    const uint32_t real_lanes = (uint32_t)(((uint64_t)1 << c->count) - 1);
    const double squared_scale = c->scale * c->scale;
    for (const uint16_t *batch = exposed; batch < exposed + count; batch += ROWS) {
        const float *rows[ROWS];
        float reach[ROWS], norms[ROWS];
        UNROLL
        for (int r = 0; r < ROWS; r++) {
            rows[r] = block->images + batch[r] * columns;
            reach[r] = (float)(closest[batch[r]] * squared_scale);
            norms[r] = block->norms[batch[r]];
        }
        for (int r = 0; r < ROWS; r++)
            reach[r] = filter_max_square(sqrtf(reach[r]), c->relative, filter_slack(norms[r]));

        for (int lane = 0; lane < c->lanes; lane += FLOATS) {
            floats sums[ROWS] = {0};
            for (int64_t begin = 0; begin < columns; begin += 16) {
                UNROLL
                for (int r = 0; r < ROWS; r++)
                    __builtin_prefetch(block->images + batch[ROWS + r] * columns + begin);
                tile_add(shape, c->by_column + lane, rows, begin, min(begin + 16, columns), sums);
            }
            const floats squares = load_floats(c->squares + lane);
            UNROLL
            for (int r = 0; r < ROWS; r++) {
                if (term == TERM_PRODUCT)
                    sums[r] =
                        multiply_add(sums[r], splat(-2),
                                     (squares + norms[r] * norms[r]) * deflation(c->relative));
                masks[batch[r]] |= at_most(sums[r], splat(reach[r])) << lane & real_lanes;
            }
        }
    }
}

void PER_ISA(screen)(const screen_candidates *c, const nearest_block *block,
                     const seeding_step *step, uint32_t *masks)
{
    if (c->columns <= DIRECT_COLUMNS)
        screen_block(TERM_SQUARE, c, block, step, masks);
    else
        screen_block(TERM_PRODUCT, c, block, step, masks);
}
