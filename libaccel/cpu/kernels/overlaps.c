/* The filter for sparse rows, with a row in each lane. */
#include "libaccel/cpu/kernels/routines.h"
#include "libaccel/cpu/kernels/wide.h"

enum {
    /* The sums that stay in registers. */
    VECTORS = PANEL / DOUBLES < 8 ? PANEL / DOUBLES : 8,
    ROWS = VECTORS * DOUBLES
};

/* overlap_term() of one value and a vector. */
INLINE doubles overlap_terms(filter_norm norm, double value, doubles others)
{
    if (norm == NORM_L2)
        return value * others;
    const doubles alike = others * copysign(1, value);
    return larger_doubles(smaller_doubles(alike, splat_double(fabs(value))), splat_double(0));
}

INLINE int32_t scan_rows(filter_norm norm, const overlap_scan *scan, int32_t *restrict positions,
                         double *restrict estimates)
{
    const overlap_scan s = *scan;
    const doubles limit = splat_double(s.limit), cleared = -splat_double(0);
    int32_t count = 0;
    for (int64_t first = 0; first < s.panel_count * PANEL; first += ROWS) {
        const double *panel = s.panels + first / PANEL * s.panel_size + first % PANEL;
        doubles sums[VECTORS];
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            sums[v] = load_doubles(s.overlaps + first + v * DOUBLES);
            store_doubles(s.overlaps + first + v * DOUBLES, cleared);
        }
        for (int32_t i = 0; i < s.count; i++) {
            const double *column = panel + (int64_t)s.columns[i] * PANEL;
            UNROLL
            for (int v = 0; v < VECTORS; v++)
                sums[v] += overlap_terms(norm, s.values[i], load_doubles(column + v * DOUBLES));
        }
        panel_mask passed = 0;
        UNROLL
        for (int v = 0; v < VECTORS; v++) {
            sums[v] = load_doubles(s.sizes + first + v * DOUBLES) - (sums[v] + sums[v]);
            passed |= doubles_at_most(sums[v], limit) << v * DOUBLES;
        }
        if (!passed)
            continue;
        double lanes[ROWS];
        UNROLL
        for (int v = 0; v < VECTORS; v++)
            store_doubles(lanes + v * DOUBLES, sums[v]);
        for (; passed; count++) {
            const int lane = take_lane(&passed);
            positions[count] = (int32_t)first + lane;
            estimates[count] = lanes[lane];
        }
    }
    return count;
}

int32_t PER_ISA(scan_overlaps)(const overlap_scan *scan, int32_t *positions, double *estimates)
{
    return scan->norm == NORM_L2 ? scan_rows(NORM_L2, scan, positions, estimates)
                                 : scan_rows(NORM_L1, scan, positions, estimates);
}
