/* The entries of panel_kernels. Those in float32 are held to the bounds of filter.h. */
#include "check.h"

/* Covers what underflows in a float32 sum, and where its powers stop. */
#define UNDERFLOW_PER_COLUMN 0x1p-124

static void check_multiply(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 70, 64), count = draw_size(t, 1, 20, 48);
    const int64_t stride = PANEL * draw_size(t, 1, 2, 1);
    const value_kind kind = draw_kind(t, SPREAD);
    const float *panel = draw_floats(t, (columns - 1) * stride + PANEL, kind);
    const float *vectors = draw_floats(t, count * columns, kind);
    float *out = guarded_alloc(t, count, PANEL * sizeof *out);
    RUN(t, t->kernels->panels->multiply(panel, stride, columns, vectors, count, out));
    t->work[MULTIPLY_ADDS] = count * columns * PANEL;
    const double relative = filter_relative_error(columns);
    for (int64_t i = 0; i < count * PANEL; i++) {
        double exact = 0, size = 0;
        for (int64_t c = 0; c < columns; c++) {
            const double term =
                (double)panel[c * stride + i % PANEL] * vectors[i / PANEL * columns + c];
            exact += term;
            size += fabs(term);
        }
        EXPECT(t, fabs(out[i] - exact) <= relative * size);
    }
}

static void check_bound_panel(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 40, 64);
    const float *panel = draw_floats(t, columns * PANEL, draw_kind(t, EXTREME));
    float *box = guarded_alloc(t, 2 * columns, sizeof *box);
    RUN(t, t->kernels->panels->bound_panel(panel, columns, box));
    t->work[BYTES_LOADED] = columns * PANEL * sizeof *panel;
    t->work[INTEGER_STEPS] = 2 * columns * PANEL;
    for (int64_t c = 0; c < columns; c++) {
        float low = INFINITY, high = -INFINITY;
        for (int lane = 0; lane < PANEL; lane++) {
            low = fminf(low, panel[c * PANEL + lane]);
            high = fmaxf(high, panel[c * PANEL + lane]);
        }
        EXPECT(t, box[c] == low && box[columns + c] == high);
    }
}

/* ---- Radius tests ---- */

static int64_t columns_with_squares(int64_t columns)
{
    return columns + divide_up(columns, STAGE_COLUMNS);
}

/* Panels of queries and of targets, each with room for its squares. The limits are unset. */
typedef struct {
    radius_queries q;
    float *queries, *targets, *inner, *outer;
    double relative, floor; /* the error of a sum */
} radius_problem;

static radius_problem draw_radius_problem(check_run *t, filter_norm norm)
{
    static const float powers[] = {0.5F, 1.5F, 3, 4.25F};
    const int64_t columns = draw_size(t, 1, norm == NORM_LP ? 36 : 100, 64);
    const value_kind kind = draw_kind(t, SPREAD);
    radius_problem p;
    p.queries = draw_floats(t, columns_with_squares(columns) * PANEL, kind);
    p.targets = draw_floats(t, columns_with_squares(columns) * PANEL, kind);
    for (int lane = 0; lane < PANEL; lane++)
        for (int64_t c = one_in(t, 8) ? 0 : columns; c < columns; c++)
            p.targets[c * PANEL + lane] = p.queries[c * PANEL + lane];
    p.inner = guarded_alloc(t, PANEL, sizeof(float));
    p.outer = guarded_alloc(t, PANEL, sizeof(float));
    const float power = powers[draw_between(t, 0, COUNT(powers) - 1)];
    p.q = (radius_queries){p.queries, p.inner, p.outer, columns, norm, power};
    p.relative = filter_relative_error(columns) + (norm == NORM_LP ? power * 0x1p-14 : 0);
    p.floor = columns *
              (norm == NORM_LP ? pow(UNDERFLOW_PER_COLUMN, fmin(power, 1)) : UNDERFLOW_PER_COLUMN);
    return p;
}

static filter_norm draw_norm(check_run *t)
{
    return (filter_norm)draw_size(t, NORM_L2, NORM_LP, NORM_L2);
}

static double add_difference(const radius_queries *q, double sum, double diff)
{
    return q->norm == NORM_L2    ? sum + diff * diff
           : q->norm == NORM_L1  ? sum + fabs(diff)
           : q->norm == NORM_MAX ? fmax(sum, fabs(diff))
                                 : sum + pow(fabs(diff), q->power);
}

static double pair_sum(const radius_problem *p, int query, int target)
{
    double sum = 0;
    for (int64_t c = 0; c < p->q.columns; c++)
        sum = add_difference(
            &p->q, sum, (double)p->queries[c * PANEL + query] - p->targets[c * PANEL + target]);
    return sum;
}

/* Often just past what rounding can change. Timed limits are high, so that no tile ends early. */
static float draw_limit(check_run *t, const radius_problem *p, double sum, bool is_short)
{
    const double factors[] = {1, 1 - 2 * p->relative, 1 + 2 * p->relative, 0.5, 2, INFINITY};
    return (float)((sum + p->floor) * (is_short ? 0.01 : factors[draw_size(t, 0, 5, 4)]));
}

/* Whether a lane's bit is one that rounding, and a further `slack` over the limit, allow. */
static bool is_allowed(const radius_problem *p, panel_mask mask, int lane, double sum, double limit,
                       double slack)
{
    const double error = p->relative * sum + p->floor;
    return mask & lane_bit(lane) ? sum - error - slack <= limit : sum + error > limit;
}

static void check_reach_box(check_run *t)
{
    const radius_problem p = draw_radius_problem(t, draw_norm(t));
    const int64_t columns = p.q.columns;
    const bool all_short = one_in(t, 6);
    float *box = guarded_alloc(t, 2 * columns, sizeof *box);
    for (int64_t c = 0; c < columns; c++) {
        box[c] = fminf(p.targets[c * PANEL], p.targets[c * PANEL + 1]);
        box[columns + c] = fmaxf(p.targets[c * PANEL], p.targets[c * PANEL + 1]);
    }
    double sums[PANEL] = {0};
    for (int lane = 0; lane < PANEL; lane++) {
        for (int64_t c = 0; c < columns; c++) {
            const double value = p.queries[c * PANEL + lane];
            sums[lane] = add_difference(&p.q, sums[lane],
                                        value - fmin(fmax(value, box[c]), box[columns + c]));
        }
        p.outer[lane] = draw_limit(t, &p, sums[lane], all_short);
    }
    panel_mask reached;
    RUN(t, reached = t->kernels->panels->reach_box(&p.q, box));
    t->work[MULTIPLY_ADDS] = columns * PANEL;
    t->work[INTEGER_STEPS] = 4 * columns * PANEL;
    for (int lane = 0; lane < PANEL; lane++)
        EXPECT(t, is_allowed(&p, reached, lane, sums[lane], p.outer[lane], 0));
}

/* Sets the limits, and returns the queries to ask about. */
static panel_mask draw_questions(check_run *t, const radius_problem *p)
{
    const bool mostly_short = one_in(t, 3);
    for (int query = 0; query < PANEL; query++) {
        const double sum = pair_sum(p, query, (int)draw_between(t, 0, PANEL - 1));
        p->outer[query] = draw_limit(t, p, sum, mostly_short && !one_in(t, 8));
        p->inner[query] = fminf(p->outer[query], draw_limit(t, p, sum, false));
    }
    panel_mask asked = first_lanes(PANEL);
    for (int64_t thinnings = draw_size(t, 0, 5, 0); thinnings > 0; thinnings--)
        asked &= (panel_mask)draw_bits(t);
    return asked;
}

static bool is_unwritten(panel_mask mask)
{
    return mask == UNWRITTEN * 0x01010101U;
}

static void check_radius_tile(check_run *t)
{
    const radius_problem p = draw_radius_problem(t, draw_norm(t));
    const panel_mask asked = draw_questions(t, &p);
    radius_answer *answer = guarded_alloc(t, 1, sizeof *answer);
    RUN(t, t->kernels->panels->radius_tile(&p.q, asked, p.targets, answer));
    t->work[MULTIPLY_ADDS] = p.q.columns * PANEL * PANEL;
    EXPECT(t, !(answer->hit & ~asked));
    for (int query = 0; query < PANEL; query++) {
        if (!(asked & lane_bit(query))) {
            EXPECT(t, is_unwritten(answer->near[query]) && is_unwritten(answer->possible[query]));
            continue;
        }
        const bool hit = answer->hit & lane_bit(query);
        const panel_mask near = hit ? answer->near[query] : 0;
        const panel_mask possible = hit ? answer->possible[query] : 0;
        EXPECT(t, hit == (possible != 0) && !(near & ~possible));
        for (int target = 0; target < PANEL; target++) {
            const double sum = pair_sum(&p, query, target);
            EXPECT(t, is_allowed(&p, near, target, sum, p.inner[query], 0));
            EXPECT(t, is_allowed(&p, possible, target, sum, p.outer[query], 0));
        }
    }
}

static void check_rank_panel(check_run *t)
{
    const radius_problem p = draw_radius_problem(t, draw_norm(t));
    const int query = (int)draw_between(t, 0, PANEL - 1);
    ranked_lane *ranked = guarded_alloc(t, PANEL, sizeof *ranked);
    RUN(t, t->kernels->panels->rank_panel(&p.q, query, p.targets, ranked));
    t->work[MULTIPLY_ADDS] = p.q.columns * PANEL;
    t->work[BYTES_LOADED] = p.q.columns * PANEL * sizeof(float);
    panel_mask listed = 0;
    for (int rank = 0; rank < PANEL; rank++) {
        const int lane = (int)(ranked[rank] % PANEL);
        const double sum = pair_sum(&p, query, lane), found = ranked_sum(ranked[rank]);
        listed |= lane_bit(lane);
        EXPECT(t, rank == 0 || ranked[rank - 1] < ranked[rank]);
        EXPECT(t, found <= sum * (1 + p.relative) + p.floor);
        EXPECT(t, found >= sum * (1 - p.relative - PANEL * 0x1p-23) - p.floor);
    }
    EXPECT(t, listed == first_lanes(PANEL));
}

static void check_square_panel(check_run *t)
{
    const int64_t columns = draw_size(t, 1, 100, 64), size = columns_with_squares(columns) * PANEL;
    float *panel = draw_floats(t, size, draw_kind(t, SPREAD));
    RUN(t, t->kernels->panels->square_panel(panel, columns, 0x1p-18F));
    t->work[DOUBLE_STEPS] = 2 * columns * PANEL;
    SAME_ITEMS(t, panel, size);
}

static double squared_norm(const float *panel, int64_t columns, int lane)
{
    double sum = 0;
    for (int64_t c = 0; c < columns; c++)
        sum += (double)panel[c * PANEL + lane] * panel[c * PANEL + lane];
    return sum;
}

static void check_product_tile(check_run *t)
{
    const radius_problem p = draw_radius_problem(t, NORM_L2);
    const int64_t columns = p.q.columns;
    const panel_mask asked = draw_questions(t, &p);
    t->kernels->panels->square_panel(p.queries, columns, (float)p.relative);
    t->kernels->panels->square_panel(p.targets, columns, (float)p.relative);
    radius_answer *answer = guarded_alloc(t, 1, sizeof *answer);
    int64_t read = 0;
    RUN(t, read = t->kernels->panels->product_tile(&p.q, asked, p.targets, answer));
    EXPECT(t, read >= count_lanes(asked) && read <= count_lanes(asked) * columns);
    t->work[MULTIPLY_ADDS] = columns * PANEL * PANEL;
    EXPECT(t, !(answer->hit & ~asked));
    for (int query = 0; query < PANEL; query++) {
        if (!(asked & lane_bit(query))) {
            EXPECT(t, is_unwritten(answer->possible[query]));
            continue;
        }
        const panel_mask possible = answer->hit & lane_bit(query) ? answer->possible[query] : 0;
        const double own = squared_norm(p.queries, columns, query);
        for (int target = 0; target < PANEL; target++) {
            /* Half of it is the deflation, and half the rounding that this makes up for. */
            const double slack = 4 * p.relative * (own + squared_norm(p.targets, columns, target));
            const double sum = pair_sum(&p, query, target);
            EXPECT(t, is_allowed(&p, possible, target, sum, p.outer[query], slack));
        }
    }
}

static void check_sum_pairs(check_run *t)
{
    const pair_term term = (pair_term)draw_size(t, PAIR_SQUARES, PAIR_PRODUCTS, PAIR_SQUARES);
    const int64_t wide_rows = draw_size(t, 0, 2, 2);
    const value_kind kind = draw_kind(t, EXTREME);
    row_pairs p = {.a_type = wide_rows == 2 ? ACCEL_FLOAT64 : ACCEL_FLOAT32,
                   .b_type = wide_rows >= 1 ? ACCEL_FLOAT64 : ACCEL_FLOAT32,
                   .columns = draw_size(t, PAIRS, 70, 128)};
    for (int i = 0; i < PAIRS; i++) {
        p.a[i] = draw_values(t, p.a_type, p.columns, kind);
        p.b[i] = draw_values(t, p.b_type, p.columns, kind);
        p.a_units[i] = ldexp(1, (int)draw_between(t, -60, 60));
        p.b_units[i] = ldexp(1, (int)draw_between(t, -60, 60));
    }
    double *sums = guarded_alloc(t, PAIRS, sizeof *sums);
    RUN(t, t->kernels->panels->sum_pairs(term, &p, sums));
    t->work[DOUBLE_STEPS] = 3 * PAIRS * p.columns;
    t->work[BYTES_LOADED] = p.columns * 2 * PAIRS * sizeof(double);
    SAME_VALUES(t, sums, ACCEL_FLOAT64, PAIRS);
}

static void check_sum_panel(check_run *t)
{
    const pair_term term = (pair_term)draw_size(t, PAIR_SQUARES, PAIR_PRODUCTS, PAIR_PRODUCTS);
    const value_kind kind = draw_kind(t, EXTREME);
    const int64_t columns = draw_size(t, 1, 70, 128), count = draw_size(t, 1, 20, 24);
    const double *row_groups = draw_doubles(t, PANEL * columns, kind);
    const double *points = draw_doubles(t, count * columns, kind);
    double *sums = guarded_alloc(t, count * PANEL, sizeof *sums);
    const int64_t rows = draw_size(t, 1, PANEL, PANEL);
    RUN(t, t->kernels->panels->sum_panel(term, row_groups, rows, columns, points, count, sums));
    t->work[DOUBLE_STEPS] = 2 * PANEL * count * columns;
    for (int64_t i = 0; i < count; i++)
        SAME_VALUES(t, sums + i * PANEL, ACCEL_FLOAT64, rows);
}

static void check_list_at_most(check_run *t)
{
    const int64_t panels = draw_size(t, 1, 20, 64), stride = PANEL * draw_size(t, 1, 3, 1);
    const value_kind kind = draw_kind(t, NOT_FINITE);
    const float *values = draw_floats(t, panels * stride, kind);
    const float limit = t->timed ? -1 : (float)draw_value(t, kind);
    int32_t *positions = guarded_alloc(t, panels * PANEL, sizeof *positions);
    int64_t count = 0, seen = 0;
    RUN(t, count = t->kernels->panels->list_at_most(values, stride, panels, limit, positions));
    t->work[BYTES_LOADED] = panels * PANEL * sizeof(float);
    for (int64_t at = 0; at < panels * PANEL; at++)
        if (values[at / PANEL * stride + at % PANEL] <= limit) {
            EXPECT(t, seen < count && positions[seen] == at);
            seen++;
        }
    EXPECT(t, seen == count);
}

static void check_scan_overlaps(check_run *t)
{
    const value_kind kind = draw_kind(t, SPREAD);
    const int64_t columns = draw_size(t, 1, 9, 8), panels = draw_size(t, 1, 6, 64);
    overlap_scan s = {.norm = one_in(t, 2) ? NORM_L1 : NORM_L2,
                      .panel_size = columns * PANEL,
                      .panel_count = panels};
    s.count = (int32_t)draw_size(t, 0, columns, 3);
    int32_t *chosen = guarded_alloc(t, s.count, sizeof *chosen);
    for (int32_t i = 0; i < s.count; i++)
        chosen[i] = (int32_t)draw_between(t, 0, columns - 1);
    s.columns = chosen;
    s.values = draw_doubles(t, s.count, kind);
    s.panels = draw_doubles(t, panels * s.panel_size, kind);
    s.sizes = draw_doubles(t, panels * PANEL, kind);
    s.overlaps = draw_doubles(t, panels * PANEL, kind);
    s.limit = t->timed ? -100 : draw_value(t, kind);
    int32_t *positions = guarded_alloc(t, panels * PANEL, sizeof *positions), count = 0;
    double *estimates = guarded_alloc(t, panels * PANEL, sizeof *estimates);
    RUN(t, count = t->kernels->panels->scan_overlaps(&s, positions, estimates));
    t->work[BYTES_LOADED] = panels * PANEL * (s.count + 2) * sizeof(double);
    SAME_INTEGER(t, count);
    SAME_ITEMS(t, positions, count);
    SAME_VALUES(t, estimates, ACCEL_FLOAT64, count);
    for (int64_t row = 0; row < panels * PANEL; row++)
        EXPECT(t, s.overlaps[row] == 0 && signbit(s.overlaps[row]));
}

static const table_entry entries[] = {
    KERNEL(panel_kernels, multiply),      KERNEL(panel_kernels, bound_panel),
    KERNEL(panel_kernels, reach_box),     KERNEL(panel_kernels, radius_tile),
    KERNEL(panel_kernels, rank_panel),    KERNEL(panel_kernels, square_panel),
    KERNEL(panel_kernels, product_tile),  KERNEL(panel_kernels, sum_pairs),
    KERNEL(panel_kernels, sum_panel),     KERNEL(panel_kernels, list_at_most),
    KERNEL(panel_kernels, scan_overlaps),
};
const checklist panel_checks = CHECKLIST(panel_kernels, entries);
