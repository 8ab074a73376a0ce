/* The entries of table_kernels, for float32 and for float64, and of layout_kernels. */
#include "check.h"

static void check_scan_range(check_run *t)
{
    const int64_t count = draw_size(t, 0, 100, 2048);
    const void *values = draw_values(t, t->type, count, draw_kind(t, NOT_FINITE));
    value_range range =
        one_in(t, 4) ? (value_range){0.25, 0.5, true} : (value_range){INFINITY, 0, true};
    RUN(t, table_kernels_for(&t->job, t->type)->scan_range(values, count, &range));
    t->work[BYTES_LOADED] = count * type_bytes(t->type);
    t->work[INTEGER_STEPS] = t->work[BYTES_LOADED] / 4 * 6;
    SAME_DOUBLE(t, range.smallest);
    SAME_DOUBLE(t, range.largest);
    SAME_INTEGER(t, range.finite);
}

static void check_transpose(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 70, 64);
    const float *rows[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = draw_floats(t, columns, draw_kind(t, NOT_FINITE));
    float *panel = guarded_alloc(t, columns, PANEL * sizeof *panel);
    RUN(t, t->kernels->layout->transpose(rows, columns, panel));
    t->work[BYTES_STORED] = columns * PANEL * sizeof *panel;
    SAME_ITEMS(t, panel, columns * PANEL);
    for (int64_t i = 0; i < columns * PANEL; i++)
        EXPECT(t, panel[i] == rows[i % PANEL][i / PANEL] || isnan(panel[i]));
}

static const table_entry table_entries[] = {KERNEL(table_kernels, scan_range)};
const checklist table_checks = CHECKLIST(table_kernels, table_entries);

static const table_entry layout_entries[] = {KERNEL(layout_kernels, transpose)};
const checklist layout_checks = CHECKLIST(layout_kernels, layout_entries);
