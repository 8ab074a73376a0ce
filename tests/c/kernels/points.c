/* The entries of point_panel_kernels. */
#include "check.h"
#include "libaccel/spatial/point_kernels.h"

static filter_norm draw_norm(check_run *t)
{
    return (filter_norm)draw_size(t, NORM_L2, NORM_MAX, NORM_L2);
}

static double add_gap(filter_norm norm, double sum, double gap)
{
    return norm == NORM_L2   ? sum + gap * gap
           : norm == NORM_L1 ? sum + fabs(gap)
                             : fmax(sum, fabs(gap));
}

static double exact_sum(filter_norm norm, const double *a, const double *b, int64_t columns)
{
    double sum = 0;
    for (int64_t c = 0; c < columns; c++)
        sum = add_gap(norm, sum, a[c * PANEL] - b[c * PANEL]);
    return sum;
}

static void check_sum_point(check_run *t)
{
    const filter_norm norm = draw_norm(t);
    const value_kind kind = draw_kind(t, EXTREME);
    const int64_t columns = draw_size(t, 1, 40, 16);
    const double *panel = draw_doubles(t, columns * PANEL, kind);
    const double *point = draw_doubles(t, columns * PANEL, kind);
    double *limits = draw_doubles(t, PANEL, kind), *sums = guarded_alloc(t, PANEL, sizeof *sums);
    limits[3] = exact_sum(norm, point, panel + 3, columns);
    panel_mask within = 0;
    RUN(t,
        within = t->kernels->points->sum_point(norm, panel, columns, point, PANEL, limits, sums));
    t->work[DOUBLE_STEPS] = 3 * columns * PANEL;
    for (int lane = 0; lane < PANEL; lane++) {
        EXPECT(t, sums[lane] == exact_sum(norm, point, panel + lane, columns));
        EXPECT(t, (within >> lane & 1) == (sums[lane] <= limits[lane]));
    }
    SAME_VALUES(t, sums, ACCEL_FLOAT64, PANEL);
}

static void check_mean_shared_squares(check_run *t)
{
    const int64_t count = draw_size(t, 1, 40, 16);
    double *panel = draw_doubles(t, 2 * count * PANEL, ORDINARY);
    const double *values = draw_doubles(t, count, ORDINARY);
    int32_t *columns = guarded_alloc(t, count, sizeof *columns);
    for (int32_t i = 0; i < count; i++)
        columns[i] = 2 * i + one_in(t, 2);
    for (int64_t i = 0; i < 2 * count * PANEL; i++)
        panel[i] = i % PANEL == 5 || one_in(t, 4) ? NAN : panel[i];
    double *means = guarded_alloc(t, PANEL, sizeof *means);
    panel_mask within = 0;
    RUN(t, within =
               t->kernels->points->mean_shared_squares(panel, values, columns, count, 0.7, means));
    t->work[DOUBLE_STEPS] = 6 * count * PANEL;
    for (int lane = 0; lane < PANEL; lane++) {
        double sum = 0, shared = 0;
        for (int64_t i = 0; i < count; i++) {
            const double gap = values[i] - panel[columns[i] * PANEL + lane];
            sum += isnan(gap) ? 0 : gap * gap;
            shared += !isnan(gap);
        }
        EXPECT(t, shared > 0 ? means[lane] == sum / shared : isnan(means[lane]));
        EXPECT(t, (within >> lane & 1) == (means[lane] <= 0.7));
    }
}

static double *draw_squared_panel(check_run *t, int64_t columns, value_kind kind, double offset)
{
    double *panel = draw_doubles(t, (columns + 1) * PANEL, kind),
           *squares = panel + columns * PANEL;
    memset(squares, 0, PANEL * sizeof *squares);
    for (int64_t i = 0; i < columns * PANEL; i++) {
        panel[i] += offset;
        squares[i % PANEL] += panel[i] * panel[i];
    }
    return panel;
}

static void check_estimate_tile(check_run *t)
{
    const value_kind kind = draw_kind(t, EXTREME);
    const int64_t columns = draw_size(t, 8, 110, 96);
    const double offset = one_in(t, 2) ? ldexp(1, (int)draw_between(t, 0, 30)) : 0;
    const double *queries = draw_squared_panel(t, columns, kind, offset);
    const double *targets = draw_squared_panel(t, columns, kind, offset);
    const panel_mask asked = one_in(t, 2) ? (panel_mask)draw_bits(t) : first_lanes(PANEL);
    point_tile *tile = guarded_alloc(t, 1, sizeof *tile);
    panel_mask doubtful = 0;
    RUN(t, doubtful = t->kernels->points->estimate_tile(queries, asked, targets, columns, tile));
    t->work[DOUBLE_STEPS] = columns * PANEL * PANEL;
    EXPECT(t, !(doubtful & ~asked) && (kind != ORDINARY || offset != 0 || !doubtful));
    for (panel_mask sure = asked & ~doubtful; sure;) {
        const int query = take_lane(&sure);
        for (int lane = 0; lane < PANEL; lane++) {
            const double exact = exact_sum(NORM_L2, queries + query, targets + lane, columns);
            EXPECT(t, fabs(tile->values[query][lane] - exact) <= ESTIMATE_ERROR * exact);
        }
    }
}

static void check_total_tile(check_run *t)
{
    const value_kind kind = draw_kind(t, EXTREME);
    const bool takes_roots = !one_in(t, 2);
    const double *values = draw_doubles(t, PANEL * PANEL, kind);
    point_tile *tile = guarded_alloc(t, 1, sizeof *tile);
    double rows[PANEL] = {0}, columns[PANEL] = {0};
    for (int i = 0; i < PANEL * PANEL; i++) {
        const double value = tile->values[i / PANEL][i % PANEL] = fabs(values[i]);
        rows[i / PANEL] += takes_roots ? sqrt(value) : value;
        columns[i % PANEL] += takes_roots ? sqrt(value) : value;
    }
    RUN(t, t->kernels->points->total_tile(tile, takes_roots));
    t->work[DOUBLE_STEPS] = 3 * PANEL * PANEL;
    for (int lane = 0; lane < PANEL; lane++)
        EXPECT(t, fabs(tile->row_totals[lane] - rows[lane]) <= 1e-14 * rows[lane] &&
                      tile->column_totals[lane] == columns[lane]);
    SAME_ITEMS(t, tile, 1);
}

static labelled_queries draw_queries(check_run *t, value_kind kind)
{
    labelled_queries q = {.norm = draw_norm(t)};
    q.columns = draw_size(t, 1, 9, 4);
    q.panel = draw_doubles(t, q.columns * PANEL, kind);
    for (int lane = 0; lane < PANEL; lane++) {
        q.labels[lane] = (double)draw_between(t, 0, 2);
        q.limits[lane] = one_in(t, 8) ? INFINITY : fabs(draw_value(t, kind));
        q.lowest[lane] = one_in(t, 2) ? INFINITY : fabs(draw_value(t, kind));
    }
    return q;
}

static void check_reach_labelled_box(check_run *t)
{
    const value_kind kind = draw_kind(t, EXTREME);
    const labelled_queries before = draw_queries(t, kind);
    labelled_queries q = before;
    double *box = draw_doubles(t, 2 * q.columns, kind);
    for (int64_t c = 0; c < q.columns; c++)
        box[q.columns + c] = box[c] + fabs(box[q.columns + c]);
    const double floor = fabs(draw_value(t, kind)) / 4;
    panel_mask reached = 0;
    RUN(t, reached = t->kernels->points->reach_labelled_box(&q, box, floor, 1));
    t->work[DOUBLE_STEPS] = 5 * q.columns * PANEL;
    for (int lane = 0; lane < PANEL; lane++) {
        double sum = 0;
        for (int64_t c = 0; c < q.columns; c++) {
            const double value = q.panel[c * PANEL + lane];
            sum = add_gap(q.norm, sum, fmax(fmax(box[c] - value, value - box[q.columns + c]), 0));
        }
        sum = fmax(sum, floor);
        const bool other = q.labels[lane] != 1, within = sum <= q.limits[lane];
        EXPECT(t, (reached >> lane & 1) == (other && within));
        EXPECT(t, q.lowest[lane] == fmin(before.lowest[lane], other && !within ? sum : INFINITY));
    }
}

static void check_reach_labelled_lanes(check_run *t)
{
    const value_kind kind = draw_kind(t, EXTREME);
    labelled_queries q = draw_queries(t, kind);
    const labelled_queries targets = draw_queries(t, kind);
    const int query = (int)draw_between(t, 0, PANEL - 1);
    const double *sums = draw_doubles(t, PANEL, kind);
    double lowest = q.lowest[query];
    panel_mask reached = 0;
    RUN(t, reached = t->kernels->points->reach_labelled_lanes(&q, query, sums, 0.5, targets.limits,
                                                              targets.labels));
    t->work[DOUBLE_STEPS] = 4 * PANEL;
    for (int lane = 0; lane < PANEL; lane++) {
        const double sum = fmax(0.5 * sums[lane], targets.limits[lane]);
        const bool other = targets.labels[lane] != q.labels[query];
        EXPECT(t, (reached >> lane & 1) == (other && sum <= q.limits[query]));
        lowest = other ? fmin(lowest, sum) : lowest;
    }
    EXPECT(t, q.lowest[query] == lowest);
}

static double *draw_sizes(check_run *t, value_kind kind)
{
    double *sizes = draw_doubles(t, PANEL, kind);
    for (int lane = 0; lane < PANEL; lane++)
        sizes[lane] = one_in(t, 8) ? INFINITY : fabs(sizes[lane]);
    return sizes;
}

static double offered_for(const reachability_offer *o, double sum, double floor)
{
    const double value = fmax(fmax((o->takes_roots ? sqrt(sum) : sum) / o->alpha, o->core), floor);
    return o->rounding ? rint(value * 1e15) / 1e15 : value;
}

static void check_lower_reachabilities(check_run *t)
{
    const value_kind kind = draw_kind(t, EXTREME);
    reachability_offer o = {.step = 7, .core = fabs(draw_value(t, kind))};
    o.takes_roots = !one_in(t, 2);
    o.alpha = one_in(t, 2) ? 0.7 : 1;
    o.rounding = one_in(t, 2) ? 0 : 1e-15;
    const double *sums = draw_sizes(t, kind), *before = draw_sizes(t, kind),
                 *old_limits = draw_sizes(t, kind), *floors = draw_sizes(t, kind);
    double reachabilities[PANEL], predecessors[PANEL], limits[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        predecessors[lane] = 2 * (lane % 8);
    memcpy(reachabilities, before, sizeof reachabilities);
    bool changed = false, any_takes = false;
    RUN(t, changed = t->kernels->points->lower_reachabilities(
               &o, sums, floors, reachabilities, predecessors,
               memcpy(limits, old_limits, sizeof limits)));
    t->work[DOUBLE_STEPS] = 16 * PANEL;
    for (int lane = 0; lane < PANEL && !t->timed; lane++) {
        const double offered = offered_for(&o, sums[lane], floors[lane]), step = 2 * (lane % 8);
        const bool takes = sums[lane] <= old_limits[lane] &&
                           (offered < before[lane] || (offered == before[lane] && step > 7));
        any_takes |= takes;
        EXPECT(t, reachabilities[lane] == (takes ? offered : before[lane]) &&
                      predecessors[lane] == (takes ? 7 : step));
        EXPECT(t, limits[lane] == old_limits[lane] ||
                      (takes && limits[lane] < old_limits[lane] &&
                       offered_for(&o, nextafter(limits[lane], INFINITY), 0) > offered));
    }
    SAME_VALUES(t, limits, ACCEL_FLOAT64, PANEL);
    EXPECT(t, t->timed || changed == any_takes);
}

static void check_find_extremes(check_run *t)
{
    const value_kind kind = draw_kind(t, EXTREME);
    double *reachabilities = draw_sizes(t, kind), extremes[3], expected[3] = {INFINITY, -1, -1};
    const double *limits = draw_sizes(t, kind), *floors = draw_sizes(t, kind);
    const panel_mask waiting = one_in(t, 4) ? 0 : (panel_mask)draw_bits(t);
    for (int lane = 0; lane < PANEL; lane++) {
        if (waiting >> lane & 1)
            expected[0] = fmin(expected[0], reachabilities[lane]);
        else
            reachabilities[lane] = -1;
        if (reachabilities[lane] > floors[lane])
            expected[1] = fmax(expected[1], reachabilities[lane]);
        expected[2] = fmax(expected[2], limits[lane]);
    }
    panel_mask least = 0;
    RUN(t, least = t->kernels->points->find_extremes(reachabilities, floors, limits, extremes));
    t->work[DOUBLE_STEPS] = 6 * PANEL;
    EXPECT(t,
           extremes[0] == expected[0] && extremes[1] == expected[1] && extremes[2] == expected[2]);
    for (int lane = 0; lane < PANEL; lane++)
        EXPECT(t, (least >> lane & 1) == (reachabilities[lane] == expected[0]));
}

static void check_sum_exponentials(check_run *t)
{
    const value_kind kind = draw_kind(t, SPREAD);
    const double *values = draw_doubles(t, PANEL, kind);
    double *log_weights = draw_doubles(t, PANEL, kind), shift = -1e300, largest = shift, sum = 0;
    log_weights[draw_between(t, 0, PANEL - 1)] = -INFINITY;
    RUN(t, sum = t->kernels->points->sum_exponentials(values, log_weights, 3, &shift));
    t->work[DOUBLE_STEPS] = 40 * PANEL;
    double expected = 0;
    for (int lane = 0; lane < PANEL; lane++) {
        largest = fmax(largest, log_weights[lane] - 3 * values[lane]);
        expected += exp(log_weights[lane] - 3 * values[lane] - shift);
    }
    EXPECT(t, shift == largest && fabs(sum - expected) <= 1e-14 * expected);
    SAME_DOUBLE(t, sum);
}

static const table_entry entries[] = {
    KERNEL(point_panel_kernels, sum_point),
    KERNEL(point_panel_kernels, mean_shared_squares),
    KERNEL(point_panel_kernels, estimate_tile),
    KERNEL(point_panel_kernels, total_tile),
    KERNEL(point_panel_kernels, reach_labelled_box),
    KERNEL(point_panel_kernels, reach_labelled_lanes),
    KERNEL(point_panel_kernels, lower_reachabilities),
    KERNEL(point_panel_kernels, find_extremes),
    KERNEL(point_panel_kernels, sum_exponentials),
};
const checklist point_checks = CHECKLIST(point_panel_kernels, entries);
