/* Kernels that transpose rows into panels, and multiply, bound and compare panels. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/tile.h"

void PER_ISA(transpose)(const float *const *rows, int64_t columns, float *panel)
{
    if (columns < 4) {
        for (int64_t c = 0; c < columns; c++) {
            UNROLL
            for (int lane = 0; lane < PANEL; lane++)
                panel[c * PANEL + lane] = rows[lane][c];
        }
        return;
    }
    for (int lane = 0; lane < PANEL; lane += FLOATS)
        for (int64_t next = 0; next < columns; next += 4) {
            const int64_t c = min(next, columns - 4);
            floats quads[4];
            UNROLL
            for (int i = 0; i < 4; i++)
                quads[i] = load_quads(rows + lane + i, c);
            transpose_quads(quads);
            UNROLL
            for (int i = 0; i < 4; i++)
                store_floats(panel + (c + i) * PANEL + lane, quads[i]);
        }
}

enum {
    PRODUCT_POINTS = TILE_SUMS / 2
};

/* Two vectors of lanes by up to PRODUCT_POINTS points. Inlined, it would be short of registers. */
static __attribute__((noinline)) void multiply_tile(const float *lanes, int64_t stride,
                                                    int64_t columns, const float *points,
                                                    int64_t count, float *out)
{
    const tile_shape shape = {TERM_PRODUCT, PRODUCT_POINTS, 2, 0, 1, 0};
    const float *rows[PRODUCT_POINTS];
    floats sums[TILE_SUMS] = {0};
    UNROLL
    for (int p = 0; p < PRODUCT_POINTS; p++)
        rows[p] = points + min(p, count - 1) * columns;
    for (int64_t c = 0; c < columns; c++, lanes += stride) {
        /* A wide panel does not stay in the first cache from one tile to the next. */
        __builtin_prefetch(lanes + 16 * stride);
        tile_add(shape, lanes, rows, c, c + 1, sums);
    }
    UNROLL
    for (int i = 0; i < TILE_SUMS; i++)
        if (i / 2 < count)
            store_floats(out + i / 2 * PANEL + i % 2 * FLOATS, sums[i]);
}

void PER_ISA(multiply)(const float *panel, int64_t stride, int64_t columns, const float *vectors,
                       int64_t count, float *out)
{
    for (int lane = 0; lane < PANEL; lane += 2 * FLOATS)
        for (int64_t first = 0; first < count; first += PRODUCT_POINTS)
            multiply_tile(panel + lane, stride, columns, vectors + first * columns, count - first,
                          out + first * PANEL + lane);
}

void PER_ISA(bound_panel)(const float *panel, int64_t columns, float *box)
{
    for (int64_t c = 0; c < columns; c++, panel += PANEL) {
        floats low = load_floats(panel), high = low;
        UNROLL
        for (int lane = FLOATS; lane < PANEL; lane += FLOATS) {
            low = smaller(low, load_floats(panel + lane));
            high = larger(high, load_floats(panel + lane));
        }
        box[c] = min_of(low);
        box[columns + c] = max_of(high);
    }
}

int64_t PER_ISA(list_at_most)(const float *values, int64_t stride, int64_t panels, float limit,
                              int32_t *positions)
{
    int64_t count = 0;
    for (int64_t panel = 0; panel < panels; panel++, values += stride) {
        panel_mask lanes = 0;
        UNROLL
        for (int lane = 0; lane < PANEL; lane += FLOATS)
            lanes |= at_most(load_floats(values + lane), splat(limit)) << lane;
        while (lanes)
            positions[count++] = (int32_t)(panel * PANEL + take_lane(&lanes));
    }
    return count;
}
