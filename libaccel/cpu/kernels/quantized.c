/* The kernels of cpu/scalar_quantizer.h: encoding rows, and the k-means++ prefilter on their codes,
 * with a row in each lane. */
#include "libaccel/cpu/kernels/bytes.h"
#include "libaccel/cpu/kernels/routines.h"

enum {
    LARGE_BATCH = PADDED_CANDIDATES - MAX_CANDIDATES,
    SMALL_BATCH = 4
};

typedef uint16_t code_pairs __attribute__((vector_size(2 * FLOATS)));

/* Encodes one column of a vector of rows, and adds to their squared norms and squared errors. */
INLINE ints encode_column(const scalar_quantizer *s, const float *normalized, int64_t column,
                          floats *squares, floats *errors)
{
    const floats gap = load_floats(normalized + column * PANEL) - s->midpoints[column];
    const floats steps = smaller(larger(gap * s->per_step, splat(-MAX_CODE)), splat(MAX_CODE));
    const floats rounded = steps + 0x1.8p23F - 0x1.8p23F;
    *squares = multiply_add(rounded, rounded, *squares);
    *errors = multiply_add(steps - rounded, steps - rounded, *errors);
    return __builtin_convertvector(rounded, ints) & 0xFF;
}

void PER_ISA(quantize_block)(const scalar_quantizer *s, const nearest_block *block)
{
    for (int first = 0; first < block->count; first += PANEL) {
        const float *rows[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            rows[lane] = block->normalized + min(first + lane, block->count - 1) * s->columns;
        PER_ISA(transpose)(rows, s->columns, block->scratch);
        quantized_panel *panel = quantized_panel_at(s, block->first_row + first);
        for (int lane = 0; lane < PANEL; lane += FLOATS) {
            floats squares = {0}, errors = {0};
            for (int64_t c = 0; c < s->columns; c += 2) {
                ints pair = encode_column(s, block->scratch + lane, c, &squares, &errors);
                if (c + 1 < s->columns)
                    pair |= encode_column(s, block->scratch + lane, c + 1, &squares, &errors) << 8;
                const code_pairs packed = __builtin_convertvector(pair, code_pairs);
                memcpy(panel->codes[c / 2] + lane, &packed, sizeof packed);
            }
            store_floats(panel->squares + lane, squares);
            store_floats(panel->errors + lane, square_root(errors));
        }
    }
}

/* Tests `batch` candidates, a compile-time constant, against two vectors of rows, and prefetches
 * the same lanes of the next panel. */
INLINE void test_candidates(int batch, const prefilter_candidates *c, const quantized_panel *panel,
                            int lane, int64_t first, const floats threshold[2], unsigneds masks[2])
{
    const scalar_quantizer *s = c->quantizer;
    const int64_t panel_bytes = PANEL * quantized_row_bytes(s->columns);
    ints sums[LARGE_BATCH][2] = {{{0}}};
    for (int64_t pair = 0; pair < s->pairs; pair++) {
        const int8_t *codes = (const int8_t *)(panel->codes[pair] + lane);
        __builtin_prefetch(codes + panel_bytes, 0, 2);
        const ints rows[2] = {widen_bytes(codes), widen_bytes(codes + 2 * FLOATS)};
        UNROLL
        for (int i = 0; i < batch; i++) {
            int32_t both;
            memcpy(&both, s->candidates[pair][first + i], sizeof both);
            UNROLL
            for (int v = 0; v < 2; v++)
                sums[i][v] += multiply_pairs(rows[v], splat_int(both));
        }
    }
    UNROLL
    for (int i = 0; i < batch; i++) {
        const uint32_t bit = first + i < c->count ? lane_bit((int)(first + i)) : 0;
        UNROLL
        for (int v = 0; v < 2; v++) {
            const floats squares =
                load_floats(panel->squares + lane + v * FLOATS) + s->candidate_squares[first + i];
            const floats lowest = multiply_add(to_floats(sums[i][v]), splat(-2 / s->subdivisions),
                                               squares * deflation(c->relative));
            masks[v] |= (unsigneds)(lowest <= threshold[v]) & bit;
        }
    }
}

/* As filter_max_square(), in steps. */
INLINE floats threshold_in_steps(const prefilter_candidates *c, floats squared, floats norms,
                                 floats errors)
{
    const floats distance = square_root(squared) + (norms * FILTER_PER_NORM + FILTER_FLOOR);
    const floats threshold =
        (distance * c->quantizer->per_step + (errors + c->quantizer->candidate_error)) *
        (1 + c->relative);
    return threshold * threshold;
}

/* `count` is PANEL, except in the last panel. */
INLINE void prefilter_panel(const prefilter_candidates *c, const quantized_panel *panel,
                            const double *closest, const float *norms, int count, uint32_t *masks)
{
    float squared[PANEL] = {0}, own_norms[PANEL] = {0};
    unsigneds found[PANEL_VECTORS] = {{0}};
    for (int i = 0; i < count; i++) {
        squared[i] = (float)(closest[i] * (c->scale * c->scale));
        own_norms[i] = norms[i];
    }
    for (int lane = 0; lane < PANEL; lane += 2 * FLOATS) {
        floats threshold[2];
        UNROLL
        for (int v = 0; v < 2; v++) {
            const int at = lane + v * FLOATS;
            threshold[v] =
                threshold_in_steps(c, load_floats(squared + at), load_floats(own_norms + at),
                                   load_floats(panel->errors + at));
        }
        int64_t first = 0;
        for (; c->count - first > SMALL_BATCH; first += LARGE_BATCH)
            test_candidates(LARGE_BATCH, c, panel, lane, first, threshold, found + lane / FLOATS);
        if (first < c->count)
            test_candidates(SMALL_BATCH, c, panel, lane, first, threshold, found + lane / FLOATS);
    }
    memcpy(masks, found, (size_t)count * sizeof *masks);
}

void PER_ISA(prefilter_quantized)(const prefilter_candidates *c, const nearest_block *block,
                                  const double *closest, uint32_t *masks)
{
    for (int first = 0; first < block->count; first += PANEL) {
        const quantized_panel *panel = quantized_panel_at(c->quantizer, block->first_row + first);
        if (first + PANEL <= block->count)
            prefilter_panel(c, panel, closest + first, block->norms + first, PANEL, masks + first);
        else
            prefilter_panel(c, panel, closest + first, block->norms + first, block->count - first,
                            masks + first);
    }
}
