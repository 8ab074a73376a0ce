/* The entries of code_kernels. Codes are visible only through their bounds, so each check tests
 * those, and times its own kernel. */
#include "check.h"
#include "libaccel/spatial/code_kernels.h"

typedef enum {
    ENCODE,
    MAKE_PANEL,
    BOUND_DISTANCES
} timed_kernel;

/* Some rows are a multiple of the first, and some have one size in all columns. Those give the
 * largest sums of products. */
static const float *draw_rows(check_run *t, int64_t count, int64_t columns, value_kind kind)
{
    float *rows = draw_floats(t, count * columns, kind);
    const bool is_flat = one_in(t, 4);
    const float unit = one_in(t, 8) ? 0x1p-50F : 1;
    for (int64_t i = 0; i < count * columns; i++)
        rows[i] = is_flat ? copysignf(unit, rows[i])
                          : fmaxf(fminf(rows[i] * unit, NORMALIZED_CLAMP), -NORMALIZED_CLAMP);
    for (int64_t row = 1; row < count; row++) {
        if (!one_in(t, 4))
            continue;
        const float factor = (float)draw_between(t, -2, 2) / 2;
        for (int64_t c = 0; c < columns; c++)
            rows[row * columns + c] = rows[c] * factor;
    }
    return rows;
}

static void check_bounds(check_run *t, timed_kernel timed)
{
    const code_kernels *kernels = t->kernels->codes;
    const int64_t columns = draw_size(t, 1, 200, 256), words = code_row_words(columns);
    const int64_t count = draw_size(t, 1, 20, 48), lanes = draw_size(t, 1, PANEL, PANEL);
    const value_kind kind = draw_kind(t, EXTREME);
    const float *rows = draw_rows(t, count + lanes, columns, kind);
    float *codes = guarded_alloc(t, (count + lanes) * words, sizeof *codes);
    float *panel = guarded_alloc(t, code_panel_words(columns), sizeof *panel);
    float *bounds = guarded_alloc(t, count * PANEL, sizeof *bounds);
    for (int64_t row = 0; row < count + lanes; row++)
        kernels->encode(rows + row * columns, columns, codes + row * words);
    kernels->make_panel(codes + count * words, lanes, columns, panel);
    kernels->bound_distances(panel, columns, codes, count, bounds);
    if (timed == ENCODE) {
        RUN(t, kernels->encode(rows, columns, codes));
        t->work[MULTIPLY_ADDS] = 4 * columns;
    } else if (timed == MAKE_PANEL) {
        RUN(t, kernels->make_panel(codes + count * words, lanes, columns, panel));
        t->work[BYTES_LOADED] = 2 * PANEL * columns;
    } else {
        RUN(t, kernels->bound_distances(panel, columns, codes, count, bounds));
        t->work[INTEGER_STEPS] = 0.5 * count * PANEL * columns;
    }

    for (int64_t i = 0; i < count * PANEL; i++) {
        const int64_t row = i / PANEL, other = count + min(i % PANEL, lanes - 1);
        double square = 0, norms = 0;
        for (int64_t c = 0; c < columns; c++) {
            const double a = rows[row * columns + c], b = rows[other * columns + c];
            square += (a - b) * (a - b);
            norms += a * a + b * b;
        }
        const float upper = code_upper_bound(bounds[i], codes + row * words, codes + other * words);
        EXPECT(t, bounds[i] <= sqrt(square) && sqrt(square) <= upper);
        EXPECT(t, kind > ORDINARY || upper - bounds[i] < 0.06 * sqrt(norms) + 8 * FILTER_FLOOR);
    }
}

static void check_encode(check_run *t)
{
    check_bounds(t, ENCODE);
}

static void check_make_panel(check_run *t)
{
    check_bounds(t, MAKE_PANEL);
}

static void check_bound_distances(check_run *t)
{
    check_bounds(t, BOUND_DISTANCES);
}

static const table_entry entries[] = {
    KERNEL(code_kernels, encode),
    KERNEL(code_kernels, make_panel),
    KERNEL(code_kernels, bound_distances),
};
const checklist code_checks = CHECKLIST(code_kernels, entries);
