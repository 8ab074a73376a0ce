#include "libaccel/algorithms/impute/donors.h"

#include <inttypes.h>
#include <math.h>

accel_status reject_large_value(job *j, const char *name, const accel_matrix *X)
{
    for (int64_t i = 0; i < X->rows * X->columns; i++)
        if (isinf(matrix_value(X, i / X->columns, i % X->columns)))
            return job_reject(j, "%s contains infinity, at index %" PRId64, name, i);
    return job_fail(j, ACCEL_UNSUPPORTED, "%s has a value beyond %g", name, MAX_IMPUTED_MAGNITUDE);
}

/* A step near rows / the golden ratio, whose multiples visit every row. */
static int64_t scrambling_step(int64_t rows)
{
    for (int64_t step = (int64_t)((double)rows * 0.618) + 1;; step++) {
        int64_t a = rows, b = step;
        while (b) {
            const int64_t rest = a % b;
            a = b;
            b = rest;
        }
        if (a == 1)
            return step;
    }
}

typedef struct {
    const donors *donors;
    const accel_matrix *fitted;
    int64_t step;
    _Atomic bool has_large_value;
} packing;

static void pack_panels(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    packing *p = work;
    const accel_matrix X = *p->fitted;
    bool has_large_value = false;
    for (int64_t panel = begin; panel < end; panel++) {
        const int count = (int)min(PANEL, X.rows - panel * PANEL);
        int64_t rows[PANEL];
        for (int lane = 0; lane < count; lane++)
            rows[lane] = (panel * PANEL + lane) * p->step % X.rows;
        for (int64_t c = 0, at = panel * X.columns; c < X.columns; c++, at++) {
            panel_mask present = 0;
            for (int lane = 0; lane < PANEL; lane++) {
                const double value = lane < count ? matrix_value(&X, rows[lane], c) : NAN;
                p->donors->values[at * PANEL + lane] = value;
                present |= (panel_mask)!isnan(value) << lane;
                has_large_value |= fabs(value) > MAX_IMPUTED_MAGNITUDE;
            }
            p->donors->present[at] = present;
        }
    }
    if (has_large_value)
        p->has_large_value = true;
}

static void average_columns(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const donors *d = work;
    for (int64_t c = begin; c < end; c++) {
        double sums[PANEL] = {0}, sum = 0;
        int64_t count = 0;
        for (int64_t at = c; at < d->panels * d->columns; at += d->columns) {
            const double *values = d->values + at * PANEL;
            for (int lane = 0; lane < PANEL; lane++)
                sums[lane] += isnan(values[lane]) ? 0 : values[lane];
            count += count_lanes(d->present[at]);
        }
        for (int lane = 0; lane < PANEL; lane++)
            sum += sums[lane];
        d->means[c] = count ? sum / (double)count : NAN;
    }
}

accel_status donors_create(donors *d, job *j, arena *memory, const accel_matrix *fitted)
{
    *d = (donors){.columns = fitted->columns, .panels = divide_up(fitted->rows, PANEL)};
    d->values = arena_alloc(memory, d->panels * d->columns, PANEL * sizeof *d->values);
    d->present = arena_alloc(memory, d->panels * d->columns, sizeof *d->present);
    d->means = arena_alloc(memory, d->columns, sizeof *d->means);
    TRY(job_check_memory(j, memory));
    packing p = {d, fitted, .step = scrambling_step(fitted->rows)};
    TRY(job_parallel(j, d->panels, step_for_cost(d->columns * PANEL), pack_panels, &p));
    if (p.has_large_value)
        return reject_large_value(j, "fitted", fitted);
    return job_parallel(j, d->columns, step_for_cost(fitted->rows), average_columns, d);
}
