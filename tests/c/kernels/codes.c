/* The entries of code_kernels. Codes are visible only through their bounds, so each check tests
 * those, and times its own kernel. */
#include "check.h"
#include "libaccel/spatial/code_kernels.h"

typedef enum {
    ENCODE,
    MAKE_PANEL,
    BOUND_DISTANCES,
    FIND_CANDIDATES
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

static double distance(const float *row, const float *other, int64_t columns)
{
    double square = 0;
    for (int64_t c = 0; c < columns; c++)
        square += ((double)row[c] - other[c]) * ((double)row[c] - other[c]);
    return sqrt(square);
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
    /* Each row's limit is its distance to one of the lanes, so that lane only just passes. */
    float *limits = guarded_alloc(t, count, sizeof *limits);
    panel_mask *masks = guarded_alloc(t, count, sizeof *masks);
    for (int64_t row = 0; row < count; row++)
        limits[row] = nextafterf(
            (float)distance(rows + row * columns, rows + (count + row % lanes) * columns, columns),
            INFINITY);
    kernels->find_candidates(panel, columns, codes, count, limits, masks);
    if (timed == ENCODE) {
        RUN(t, kernels->encode(rows, columns, codes));
        t->work[MULTIPLY_ADDS] = 4 * columns;
    } else if (timed == MAKE_PANEL) {
        RUN(t, kernels->make_panel(codes + count * words, lanes, columns, panel));
        t->work[BYTES_LOADED] = 2 * PANEL * columns;
    } else {
        if (timed == BOUND_DISTANCES)
            RUN(t, kernels->bound_distances(panel, columns, codes, count, bounds));
        else
            RUN(t, kernels->find_candidates(panel, columns, codes, count, limits, masks));
        t->work[INTEGER_STEPS] = 0.5 * count * PANEL * columns;
    }

    for (int64_t i = 0; i < count * PANEL; i++) {
        const int64_t row = i / PANEL, other = count + min(i % PANEL, lanes - 1);
        const double exact = distance(rows + row * columns, rows + other * columns, columns);
        const float *own = codes + row * words, *other_codes = codes + other * words;
        const double norm = sqrt((double)own[CODE_SQUARE] + other_codes[CODE_SQUARE]);
        const float upper = code_upper_bound(bounds[i], own, other_codes);
        EXPECT(t, bounds[i] <= exact && exact <= upper);
        EXPECT(t, kind > ORDINARY || upper - bounds[i] < 0.06 * norm + 8 * FILTER_FLOOR);
        if (masks[row] & lane_bit((int)(i % PANEL)))
            EXPECT(t, bounds[i] <= limits[row] + 0x1p-16 * (limits[row] + norm) + FILTER_FLOOR);
        else
            EXPECT(t, exact > limits[row]);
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

static void check_find_candidates(check_run *t)
{
    check_bounds(t, FIND_CANDIDATES);
}

static const table_entry entries[] = {
    KERNEL(code_kernels, encode),
    KERNEL(code_kernels, make_panel),
    KERNEL(code_kernels, bound_distances),
    KERNEL(code_kernels, find_candidates),
};
const checklist code_checks = CHECKLIST(code_kernels, entries);
