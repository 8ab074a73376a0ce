/* The search of a band's thresholds, with a feature in each lane. A pass in float32 bounds their
 * scores; the few that come near the best get scikit-learn's gain, in its order of operations. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/wide.h"

/* Far more than the rounding of either a bound or a gain. */
#define SLACK (1 - 0x1p-18)
/* The best score is seldom under this share of the highest bound. */
#define GUESS_SHARE (1 - 0x1p-10F)

enum {
    /* The vectors of 64-bit lanes whose halves are bounded together. */
    PARTS = (int)DOUBLES < (int)BAND_FEATURES ? 2 : 1,
    GROUP_FEATURES = PARTS * DOUBLES
};

typedef struct {
    longs gradient, hessian, rows;
} side;

typedef struct {
    const split_terms *terms;
    longs alive, monotonic;
    doubles gain;
    longs bin, missing_left;
} lanes;

INLINE doubles value_of(const split_terms *t, doubles gradient, longs hessian)
{
    const doubles value =
        -gradient / (longs_to_doubles(hessian) * t->hessian_unit + t->l2 + HESSIAN_GUARD);
    return smaller_doubles(larger_doubles(value, splat_double(t->low)), splat_double(t->high));
}

/* Some features of a band, swept one way, with their missing values on one side. Of equal gains,
 * the first in the sweep wins. */
typedef struct {
    const band_scan *scan;
    int lane;
    bool backward, missing_left;
    int64_t steps;
} sweep;

/* `near` has the bins scanned so far. */
INLINE void offer(const sweep *w, lanes *l, side near, side far, int64_t bin)
{
    const split_terms *t = l->terms;
    const longs ready = (near.rows >= t->min_rows) & (near.hessian >= t->min_hessian);
    const longs spent = (far.rows < t->min_rows) | (far.hessian < t->min_hessian);
    /* Negative hessians could revive the far side, but scikit-learn has stopped by then. */
    l->alive &= ~(ready & spent);
    const longs valid = ready & l->alive;
    if (!any_lane(valid))
        return;

    const side left = w->backward ? far : near, right = w->backward ? near : far;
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
    l->missing_left = choose_longs(better, splat_long(w->missing_left), l->missing_left);
}

INLINE int64_t bin_at(const sweep *w, int64_t step)
{
    return w->backward ? w->scan->bins - 1 - step : step;
}

INLINE void add_bin(side near[PARTS], const sweep *w, int64_t bin)
{
    const histogram_line *line = &w->scan->lines[bin];
    UNROLL
    for (int part = 0; part < PARTS; part++) {
        const int lane = w->lane + part * DOUBLES;
        near[part].gradient += load_longs(line->gradients + lane);
        near[part].hessian += load_longs(line->hessians + lane);
        near[part].rows += load_longs(line->rows + lane);
    }
}

/* Missing values are on the far side, unless they go left in a forward sweep. */
INLINE void add_missing(side near[PARTS], const sweep *w)
{
    if (w->missing_left && !w->backward)
        add_bin(near, w, w->scan->bins);
}

/* A value held to a bound can gain more than a free one. */
INLINE bool can_bound(const split_terms *t)
{
    return t->low == -INFINITY && t->high == INFINITY && !t->negative_hessians &&
           t->min_hessian > 0 && t->total.hessian > t->min_hessian && t->total.rows < INT32_MAX;
}

/* Bounds see only the upper halves of sums, so hessians are first shifted up this far. */
INLINE int hessian_shift(const split_terms *t)
{
    return __builtin_clzll((uint64_t)t->total.hessian) - 1;
}

INLINE double coarse_per_hessian(const split_terms *t)
{
    return (double)((int64_t)1 << hessian_shift(t)) * 0x1p-32;
}

/* No split whose bound is under this has that gain. */
INLINE float bound_for_gain(const split_terms *t, double gain)
{
    const double unit = t->gradient_unit * 0x1p32;
    const double bound = (gain - t->loss) * t->hessian_unit / (coarse_per_hessian(t) * unit * unit);
    return bound > 0x1p-100 ? (float)((bound < 0x1p100 ? bound : 0x1p100) * SLACK) : 0;
}

/* Bounds each step's Gl^2 / Hl + Gr^2 / Hr; a bound is NaN where a side has too few rows.
 * An upper half falls short of its sum by under 1. Returns the highest bound. */
INLINE float bound_scores(const sweep *w, const lanes l[PARTS], floats *bounds)
{
    const split_terms *t = w->scan->terms;
    const int shift = hessian_shift(t);
    const double ridge = t->l2 / t->hessian_unit * coarse_per_hessian(t);
    const float l2 = (float)(ridge < 0x1p40 ? ridge : 0x1p40);
    const floats lightest = splat((float)((double)t->min_hessian * coarse_per_hessian(t)));
    const uint32_t gradient = (uint32_t)((uint64_t)t->total.gradient >> 32);
    const int32_t hessian = (int32_t)(t->total.hessian << shift >> 32) - 1;
    /* Counted from INT32_MIN, rows that are too few wrap around, and one comparison tests both. */
    const int64_t choices = max(t->total.rows - 2 * t->min_rows + 1, 0);
    const ints too_many = choose(halves(l[0].alive, l[PARTS - 1].alive, 0),
                                 splat_int((int32_t)(INT32_MIN + choices)), splat_int(INT32_MIN));
    side near[PARTS], *first = near, *last = near + PARTS - 1;
    UNROLL
    for (int part = 0; part < PARTS; part++)
        near[part] = (side){.rows = splat_long(INT32_MIN - t->min_rows)};
    add_missing(near, w);
    for (int64_t step = 0; step < w->steps; step++) {
        add_bin(near, w, bin_at(w, step));
        const ints near_g = halves(first->gradient, last->gradient, 1);
        const ints near_h = halves((longs)((words)first->hessian << shift),
                                   (longs)((words)last->hessian << shift), 1);
        const floats g = absolute(to_floats(near_g)) + 1;
        const floats other_g = absolute(to_floats((ints)(gradient - (unsigneds)near_g))) + 1;
        const floats h = larger(to_floats(near_h), lightest) + l2;
        const floats other_h =
            larger(to_floats((ints)((uint32_t)hessian - (unsigneds)near_h)), lightest) + l2;
        const floats score = multiply_add(g * g, other_h, other_g * other_g * h) / (h * other_h);
        bounds[step] = (floats)((ints)score | (halves(first->rows, last->rows, 0) >= too_many));
    }
    /* In the loop above, these would find no register. */
    floats highest[4] = {splat(-1), splat(-1), splat(-1), splat(-1)};
    memcpy(bounds + w->steps, highest, sizeof highest);
    for (int64_t step = 0; step < w->steps; step += 4) {
        UNROLL
        for (int i = 0; i < 4; i++)
            highest[i] = larger(bounds[step + i], highest[i]);
    }
    return max_of(larger(larger(highest[0], highest[1]), larger(highest[2], highest[3])));
}

/* Offers the steps whose bounds reach a floor, or all if there are no bounds. */
INLINE void offer_steps(const sweep *w, lanes l[PARTS], const floats *bounds, float floor)
{
    const node_sums total = w->scan->terms->total;
    side near[PARTS] = {{{0}, {0}, {0}}};
    add_missing(near, w);
    for (int64_t step = 0, added = 0; step < w->steps; step++) {
        if (bounds && __builtin_expect(!at_most(splat(floor), bounds[step]), 1))
            continue;
        while (added <= step)
            add_bin(near, w, bin_at(w, added++));
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const side far = {total.gradient - near[part].gradient,
                              total.hessian - near[part].hessian, total.rows - near[part].rows};
            offer(w, &l[part], near[part], far, bin_at(w, step) - w->backward);
        }
    }
}

INLINE double best_gain(const lanes l[PARTS], double bar)
{
    const double gain = spread_greatest(larger_doubles(l[0].gain, l[PARTS - 1].gain))[0];
    return gain > bar ? gain : bar;
}

INLINE void search(const band_scan *s, int lane, bool missing_left, lanes l[PARTS], double bar)
{
    const bool backward = missing_left && !s->terms->lowest_of_equal_bins;
    const sweep w = {s, lane, backward, missing_left, s->bins - missing_left};
    floats room[MAX_BINS + 4], *bounds = can_bound(s->terms) ? room : NULL;
    if (!any_lane(l[0].alive | l[PARTS - 1].alive))
        return;
    const float highest = bounds ? bound_scores(&w, l, room) : 0;
    const float needed = bounds ? bound_for_gain(s->terms, best_gain(l, bar)) : 0;
    if (highest < needed)
        return;
    const lanes before[2] = {l[0], l[PARTS - 1]};
    /* A guess that proves too high is replaced by what was found, which cannot be. */
    for (float floor = highest * GUESS_SHARE > needed ? highest * GUESS_SHARE : needed;;) {
        offer_steps(&w, l, bounds, floor);
        const float reached = bounds ? bound_for_gain(s->terms, best_gain(l, bar)) : 0;
        if (reached >= floor)
            return;
        floor = reached;
        memcpy(l, before, PARTS * sizeof *l);
    }
}

void PER_ISA(scan_band)(const band_scan *s, band_splits *found)
{
    double bar = s->bar;
    for (int lane = 0; lane < BAND_FEATURES; lane += GROUP_FEATURES) {
        lanes l[PARTS];
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const int own = lane + part * DOUBLES;
            l[part] = (lanes){s->terms, load_longs(s->tried + own) != 0,
                              .monotonic = load_longs(s->monotonic + own)};
        }
        search(s, lane, false, l, bar);
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const int own = lane + part * DOUBLES;
            l[part].alive =
                (load_longs(s->tried + own) != 0) & (load_longs(s->lines[s->bins].rows + own) != 0);
        }
        search(s, lane, true, l, bar);
        bar = best_gain(l, bar);
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const int own = lane + part * DOUBLES;
            store_doubles(found->gain + own, l[part].gain);
            store_longs(found->bin + own, l[part].bin);
            store_longs(found->missing_left + own, l[part].missing_left);
        }
    }
}
