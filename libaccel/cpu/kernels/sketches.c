/* Making the sketches of libaccel/cpu/sketch.h, and screening by them with a row in each lane. */
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/cpu/kernels/routines.h"

enum {
    MAX_TOGETHER = CANDIDATE_ROOM - MAX_CANDIDATES,
    FEW_TOGETHER = 4
};

typedef uint16_t code_pairs __attribute__((vector_size(2 * FLOATS)));

/* Codes one column of some rows, and adds to their sums of squares. */
INLINE ints code_column(const sketch *s, const float *images, int64_t column, floats *squares,
                        floats *errors)
{
    const floats gap = load_floats(images + column * PANEL) - s->middles[column];
    const floats steps =
        smaller(larger(gap * s->per_step, splat(-LARGEST_CODE)), splat(LARGEST_CODE));
    const floats rounded = steps + 0x1.8p23F - 0x1.8p23F;
    *squares = multiply_add(rounded, rounded, *squares);
    *errors = multiply_add(steps - rounded, steps - rounded, *errors);
    return __builtin_convertvector(rounded, ints) & 0xFF;
}

void PER_ISA(sketch_block)(const sketch *s, const nearest_block *block)
{
    for (int first = 0; first < block->count; first += PANEL) {
        const float *rows[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            rows[lane] = block->images + min(first + lane, block->count - 1) * s->columns;
        PER_ISA(transpose)(rows, s->columns, block->scratch);
        sketch_panel *panel = sketch_at(s, block->first_row + first);
        for (int lane = 0; lane < PANEL; lane += FLOATS) {
            floats squares = {0}, errors = {0};
            for (int64_t c = 0; c < s->columns; c += 2) {
                ints pair = code_column(s, block->scratch + lane, c, &squares, &errors);
                if (c + 1 < s->columns)
                    pair |= code_column(s, block->scratch + lane, c + 1, &squares, &errors) << 8;
                const code_pairs packed = __builtin_convertvector(pair, code_pairs);
                memcpy(panel->codes[c / 2] + lane, &packed, sizeof packed);
            }
            store_floats(panel->squares + lane, squares);
            store_floats(panel->errors + lane, square_root(errors));
        }
    }
}

/* Tries `together` candidates, a constant number, on two vectors of rows, and fetches the same
 * codes of the next panel. */
INLINE void try_candidates(int together, const screen_candidates *c, const sketch_panel *panel,
                           int lane, int64_t first, const floats reach[2], unsigneds masks[2])
{
    const sketch *s = c->sketch;
    const int64_t panel_bytes = PANEL * sketch_row_bytes(s->columns);
    ints sums[MAX_TOGETHER][2] = {{{0}}};
    for (int64_t pair = 0; pair < s->pairs; pair++) {
        const int8_t *codes = (const int8_t *)(panel->codes[pair] + lane);
        __builtin_prefetch(codes + panel_bytes, 0, 2);
        const ints rows[2] = {widen_bytes(codes), widen_bytes(codes + 2 * FLOATS)};
        UNROLL
        for (int i = 0; i < together; i++) {
            int32_t both;
            memcpy(&both, s->candidates[pair][first + i], sizeof both);
            UNROLL
            for (int v = 0; v < 2; v++)
                sums[i][v] += multiply_pairs(rows[v], splat_int(both));
        }
    }
    UNROLL
    for (int i = 0; i < together; i++) {
        const uint32_t bit = first + i < c->count ? lane_bit((int)(first + i)) : 0;
        UNROLL
        for (int v = 0; v < 2; v++) {
            const floats squares =
                load_floats(panel->squares + lane + v * FLOATS) + s->candidate_squares[first + i];
            const floats lowest = multiply_add(to_floats(sums[i][v]), splat(-2 / s->fineness),
                                               squares * deflation(c->relative));
            masks[v] |= (unsigneds)(lowest <= reach[v]) & bit;
        }
    }
}

/* As filter_max_square(), in steps. */
INLINE floats reach_in_steps(const screen_candidates *c, floats squared, floats norms,
                             floats errors)
{
    const floats distance = square_root(squared) + (norms * FILTER_PER_NORM + FILTER_FLOOR);
    const floats reach = (distance * c->sketch->per_step + (errors + c->sketch->candidate_error)) *
                         (1 + c->relative);
    return reach * reach;
}

/* `count` is PANEL but at the end of the rows. */
INLINE void screen_panel(const screen_candidates *c, const sketch_panel *panel,
                         const double *closest, const float *norms, int count, uint32_t *masks)
{
    float squared[PANEL] = {0}, own_norms[PANEL] = {0};
    unsigneds found[PANEL_VECTORS] = {{0}};
    for (int i = 0; i < count; i++) {
        squared[i] = (float)(closest[i] * (c->scale * c->scale));
        own_norms[i] = norms[i];
    }
    for (int lane = 0; lane < PANEL; lane += 2 * FLOATS) {
        floats reach[2];
        UNROLL
        for (int v = 0; v < 2; v++) {
            const int at = lane + v * FLOATS;
            reach[v] = reach_in_steps(c, load_floats(squared + at), load_floats(own_norms + at),
                                      load_floats(panel->errors + at));
        }
        int64_t first = 0;
        for (; c->count - first > FEW_TOGETHER; first += MAX_TOGETHER)
            try_candidates(MAX_TOGETHER, c, panel, lane, first, reach, found + lane / FLOATS);
        if (first < c->count)
            try_candidates(FEW_TOGETHER, c, panel, lane, first, reach, found + lane / FLOATS);
    }
    memcpy(masks, found, (size_t)count * sizeof *masks);
}

void PER_ISA(screen_sketches)(const screen_candidates *c, const nearest_block *block,
                              const double *closest, uint32_t *masks)
{
    for (int first = 0; first < block->count; first += PANEL) {
        const sketch_panel *panel = sketch_at(c->sketch, block->first_row + first);
        if (first + PANEL <= block->count)
            screen_panel(c, panel, closest + first, block->norms + first, PANEL, masks + first);
        else
            screen_panel(c, panel, closest + first, block->norms + first, block->count - first,
                         masks + first);
    }
}
