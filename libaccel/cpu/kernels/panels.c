/* Making panels, and plain arithmetic on them. */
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
            const int64_t c = least(next, columns - 4);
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

void PER_ISA(multiply)(const float *panel, int64_t stride, int64_t columns, const float *vectors,
                       int64_t count, float *out)
{
    tile_points(TERM_PRODUCT, panel, stride, columns, vectors, count, PANEL, out);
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
        box[c] = least_of(low);
        box[columns + c] = greatest_of(high);
    }
}
