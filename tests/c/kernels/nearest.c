/* The entries of nearest_kernels. The layout of their arguments depends on the vectors' length, so
 * they are called through the CPU backend, which lays them out. */
#include "libaccel/cpu/nearest.h"

#include "check.h"
#include "libaccel/cpu/backend.h"

typedef struct {
    table X;
    value_kind kind;
    void *state;
} problem;

static void open_problem(check_run *t, problem *p, int64_t centre_count, bool quantized)
{
    const int64_t rows = quantized ? draw_size(t, 256, 330, 512) : draw_size(t, 1, 100, 512);
    const int64_t columns = draw_size(t, quantized ? 24 : 1, 80, 64);
    p->kind = draw_kind(t, EXTREME);
    p->X = draw_table(t, rows, columns, p->kind);
    const double magnitude = p->kind == EXTREME ? 0x1p60 : p->kind == SPREAD ? 0x1p20 : 4;
    const nearest_problem opened = {&p->X, centre_count, magnitude, .once = false};
    EXPECT(t, cpu_dense_nearest.open(&t->job, &t->memory, &opened, &p->state) == ACCEL_OK);
}

/* Some centres equal a row, and so at times each other. */
static centres draw_centres(check_run *t, const problem *p, int64_t count)
{
    const centres c =
        centres_wrap(&t->memory, &p->X, count, draw_doubles(t, count * p->X.columns, p->kind));
    for (int64_t i = 0; i < count; i++)
        if (one_in(t, 3))
            table_read_row(&p->X, draw_between(t, 0, p->X.rows - 1), centre_at(&c, i));
    return c;
}

static void move_some(check_run *t, const centres *c)
{
    for (int64_t i = 0; i < c->count; i++) {
        const double step = one_in(t, 2) ? 0 : one_in(t, 8) ? 0.5 : 0.02;
        for (int64_t column = 0; column < c->columns; column++)
            centre_at(c, i)[column] += step * draw_value(t, ORDINARY);
    }
}

/* The later passes build on the bounds that the earlier ones left. */
static void check_assign(check_run *t)
{
    const int64_t count = draw_size(t, 1, 60, 96);
    problem p;
    open_problem(t, &p, count, false);
    const centres c = draw_centres(t, &p, count);
    int32_t *labels = guarded_alloc(t, p.X.rows, sizeof *labels);
    t->work[MULTIPLY_ADDS] = p.X.rows * count * p.X.columns;
    for (int pass = 0; pass < (t->timed ? 1 : 3); pass++) {
        RUN(t, EXPECT(t, !cpu_dense_nearest.assign(&t->job, p.state, &c, pass > 0, labels)));
        SAME_ITEMS(t, labels, p.X.rows);
        for (int64_t row = 0; row < p.X.rows; row++)
            EXPECT(t, labels[row] == centres_nearest(&t->job, &p.X, row, &c).index);
        move_some(t, &c);
    }
}

static void check_seeding_step(check_run *t, bool quantized)
{
    const int64_t chosen = draw_size(t, 1, 6, 4), count = draw_size(t, 1, MAX_CANDIDATES, 16);
    problem p;
    open_problem(t, &p, quantized ? 8 : chosen, quantized);
    const centres seeds = draw_centres(t, &p, chosen), candidates = draw_centres(t, &p, count);
    const int64_t rows = p.X.rows;
    int32_t *nearest_seeds = guarded_alloc(t, rows, sizeof *nearest_seeds);
    double *closest = guarded_alloc(t, rows, sizeof *closest);
    for (int64_t row = 0; row < rows; row++) {
        const nearest_two found = centres_nearest(&t->job, &p.X, row, &seeds);
        nearest_seeds[row] = found.index;
        closest[row] = found.best;
    }
    const seeding_step step = {&seeds, chosen, &candidates, nearest_seeds, closest};
    uint32_t *masks = guarded_alloc(t, rows, sizeof *masks);
    RUN(t, EXPECT(t, !cpu_dense_nearest.prefilter(&t->job, p.state, &step, masks)));
    t->work[MULTIPLY_ADDS] = rows * count * p.X.columns;
    for (int64_t row = 0; row < rows; row++) {
        EXPECT(t, !(masks[row] & ~first_lanes(count)));
        for (int i = 0; i < count; i++) {
            const double distance = centres_distance(&t->job, &p.X, row, &candidates, i);
            /* Among small values, rounding comes nowhere near this margin. */
            if (masks[row] & lane_bit(i))
                EXPECT(t, p.kind > TIED || distance < closest[row] * (quantized ? 1.5 : 1) + 0.125);
            else
                EXPECT(t, distance >= closest[row]);
        }
    }
}

static void check_prefilter(check_run *t)
{
    check_seeding_step(t, false);
}

/* The codes are visible only through the prefilter that reads them, so that is checked and
 * timed. */
static void check_quantize_block(check_run *t)
{
    check_seeding_step(t, true);
}

static const table_entry entries[] = {
    NOT_A_KERNEL(nearest_kernels, vector_floats),
    KERNEL(nearest_kernels, assign),
    KERNEL(nearest_kernels, prefilter),
    KERNEL(nearest_kernels, quantize_block),
};
const checklist nearest_checks = CHECKLIST(nearest_kernels, entries);
