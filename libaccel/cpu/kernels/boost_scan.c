/* The search of a band's thresholds, with a feature in each lane. A test without division passes
 * over most of them; the rest get scikit-learn's gain, in its order of operations. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/wide.h"

/* Far more than the rounding of either the test or the gain. */
#define SLACK (1 - 1e-12)

typedef struct {
    longs gradient, hessian, rows;
} side;

typedef struct {
    const split_terms *terms;
    longs alive, monotonic;
    doubles gain, bar;
    longs bin, missing_left;
} lanes;

INLINE doubles value_of(const split_terms *t, doubles gradient, longs hessian)
{
    const doubles value =
        -gradient / (longs_to_doubles(hessian) * t->hessian_unit + t->l2 + HESSIAN_GUARD);
    return smaller_doubles(larger_doubles(value, splat_double(t->low)), splat_double(t->high));
}

/* `near` has the bins scanned so far. Returns whether any lane's best has changed. */
INLINE bool offer(lanes *l, side near, side far, int64_t bin, bool backward)
{
    const split_terms *t = l->terms;
    const longs ready = (near.rows >= t->least_rows) & (near.hessian >= t->least_hessian);
    const longs spent = (far.rows < t->least_rows) | (far.hessian < t->least_hessian);
    /* Negative hessians could revive the far side, but scikit-learn has stopped by then. */
    l->alive &= ~(ready & spent);
    const longs valid = ready & l->alive;
    if (!any_lane(valid))
        return false;

    const side left = backward ? far : near, right = backward ? near : far;
    const doubles left_gradient = longs_to_doubles(left.gradient) * t->gradient_unit;
    const doubles right_gradient = longs_to_doubles(right.gradient) * t->gradient_unit;
    const doubles left_value = value_of(t, left_gradient, left.hessian);
    const doubles right_value = value_of(t, right_gradient, right.hessian);
    const doubles gain = t->loss - left_gradient * left_value - right_gradient * right_value;
    const longs against = ((l->monotonic > 0) & (left_value > right_value)) |
                          ((l->monotonic < 0) & (left_value < right_value));
    const longs better = valid & ~against & (gain > l->gain);
    l->gain = choose_doubles(better, gain, l->gain);
    l->bin = choose_longs(better, splat_long(bin), l->bin);
    l->missing_left = choose_longs(better, splat_long(backward), l->missing_left);
    return true;
}

/* What Gl^2 / Hl + Gr^2 / Hr must reach, in the histogram's units. */
INLINE doubles needed_score(const lanes *l, double factor)
{
    return choose_doubles(l->alive, (l->bar - l->terms->loss) * factor, splat_double(INFINITY));
}

/* Missing values stay on the far side. */
INLINE void sweep(lanes *l, const band_scan *s, int lane, bool backward)
{
    const split_terms *t = s->terms;
    /* A value held to a bound can gain more than a free one. */
    const bool tests =
        t->low == -INFINITY && t->high == INFINITY && !t->negative_hessians && t->l2 < 1e100;
    const double factor = SLACK * t->hessian_unit / (t->gradient_unit * t->gradient_unit);
    const double l2 = (t->l2 + HESSIAN_GUARD) / t->hessian_unit;
    const node_sums total = t->total;
    const int64_t bins = s->bins;
    const histogram_line *lines = s->lines;
    doubles needed = needed_score(l, factor);
    side near = {{0}, {0}, {0}};
    for (int64_t step = 0; step < bins - backward; step++) {
        const int64_t bin = backward ? bins - 1 - step : step;
        const longs rows = load_longs(lines[bin].rows + lane);
        near.gradient += load_longs(lines[bin].gradients + lane);
        near.hessian += load_longs(lines[bin].hessians + lane);
        near.rows += rows;
        const longs far_gradient = total.gradient - near.gradient;
        const longs far_hessian = total.hessian - near.hessian;
        const doubles g = longs_to_doubles(near.gradient), other_g = longs_to_doubles(far_gradient);
        const doubles h = longs_to_doubles(near.hessian) + l2;
        const doubles other_h = longs_to_doubles(far_hessian) + l2;
        const doubles score = g * g * other_h + other_g * other_g * h, reach = needed * h * other_h;
        if (__builtin_expect(tests && !any_at_least(score, reach), 1))
            continue;
        /* An empty bin only repeats the threshold before it. */
        if (tests && !any_lane((score >= reach) & (rows != 0)))
            continue;
        const side far = {far_gradient, far_hessian, total.rows - near.rows};
        if (offer(l, near, far, bin - backward, backward))
            l->bar = larger_doubles(l->bar, spread_greatest(l->gain));
        needed = needed_score(l, factor);
    }
}

void PER_ISA(scan_band)(const band_scan *s, band_splits *found)
{
    doubles bar = splat_double(s->bar);
    for (int lane = 0; lane < BAND_FEATURES; lane += DOUBLES) {
        const longs tried = load_longs(s->tried + lane) != 0;
        lanes l = {s->terms, tried, load_longs(s->monotonic + lane), .bar = bar};
        if (any_lane(l.alive))
            sweep(&l, s, lane, false);
        l.alive = tried & (load_longs(s->lines[s->bins].rows + lane) != 0);
        if (any_lane(l.alive))
            sweep(&l, s, lane, true);
        bar = l.bar;
        store_doubles(found->gain + lane, l.gain);
        store_longs(found->bin + lane, l.bin);
        store_longs(found->missing_left + lane, l.missing_left);
    }
}
