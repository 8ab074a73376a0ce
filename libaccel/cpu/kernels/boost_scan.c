/* Searches a feature group's thresholds, with a feature in each lane. A float32 pass bounds every
 * threshold's score; the few that come near the best are then given scikit-learn's gain, in its
 * order of operations. */
#include "libaccel/cpu/kernels/boost_routines.h"
#include "libaccel/cpu/kernels/wide.h"

/* Far more than the rounding of either a bound or a gain. */
#define SLACK (1 - 0x1p-18)
/* The best score is seldom under this fraction of the highest bound. */
#define GUESS_FRACTION (1 - 0x1p-10F)

enum {
    /* How many vectors of 64-bit sums are narrowed into one float32 vector for bounding. */
    PARTS = (int)DOUBLES < (int)GROUP_FEATURES ? 2 : 1,
    PASS_FEATURES = PARTS * DOUBLES
};

typedef struct {
    longs gradient, hessian, rows;
} lane_stats;

typedef struct {
    const gain_params *params;
    longs active, monotonic;
    doubles gain;
    longs bin, missing_left;
} lane_best;

INLINE doubles value_of(const gain_params *t, doubles gradient, longs hessian)
{
    const doubles value =
        -gradient / (longs_to_doubles(hessian) * t->hessian_step + t->l2 + HESSIAN_GUARD);
    return smaller_doubles(larger_doubles(value, splat_double(t->lower_bound)),
                           splat_double(t->upper_bound));
}

/* One pass over the bins of some features, in one direction, with missing values on one side. Ties
 * go to the threshold that it meets first. */
typedef struct {
    const group_scan *scan;
    int lane;
    bool backward, missing_left;
    int64_t steps;
} scan_pass;

/* Computes one threshold's exact gain in each lane, and keeps it where it is the best so far.
 * `scanned` sums the bins passed so far, and `rest` the others. */
INLINE void evaluate_threshold(const scan_pass *w, lane_best *l, lane_stats scanned,
                               lane_stats rest, int64_t bin)
{
    const gain_params *t = l->params;
    const longs ready = (scanned.rows >= t->min_rows) & (scanned.hessian >= t->min_hessian);
    const longs exhausted = (rest.rows < t->min_rows) | (rest.hessian < t->min_hessian);
    /* Negative hessians could make `rest` valid again, but scikit-learn has stopped by then. */
    l->active &= ~(ready & exhausted);
    const longs valid = ready & l->active;
    if (!any_lane(valid))
        return;

    const lane_stats left = w->backward ? rest : scanned, right = w->backward ? scanned : rest;
    const doubles left_gradient = longs_to_doubles(left.gradient) * t->gradient_step;
    const doubles right_gradient = longs_to_doubles(right.gradient) * t->gradient_step;
    const doubles left_value = value_of(t, left_gradient, left.hessian);
    const doubles right_value = value_of(t, right_gradient, right.hessian);
    const doubles gain = t->loss - left_gradient * left_value - right_gradient * right_value;
    const longs violates = ((l->monotonic > 0) & (left_value > right_value)) |
                           ((l->monotonic < 0) & (left_value < right_value));
    const longs better = valid & ~violates & (gain > l->gain);
    l->gain = choose_doubles(better, gain, l->gain);
    l->bin = choose_longs(better, splat_long(bin), l->bin);
    l->missing_left = choose_longs(better, splat_long(w->missing_left), l->missing_left);
}

INLINE int64_t bin_at(const scan_pass *w, int64_t step)
{
    return w->backward ? w->scan->bins - 1 - step : step;
}

INLINE void add_bin(lane_stats scanned[PARTS], const scan_pass *w, int64_t bin)
{
    const histogram_bin *entry = &w->scan->hist[bin];
    UNROLL
    for (int part = 0; part < PARTS; part++) {
        const int lane = w->lane + part * DOUBLES;
        scanned[part].gradient += load_longs(entry->gradients + lane);
        scanned[part].hessian += load_longs(entry->hessians + lane);
        scanned[part].rows += load_longs(entry->rows + lane);
    }
}

/* Missing values belong to `rest`, unless they go left in a forward pass. */
INLINE void add_missing(lane_stats scanned[PARTS], const scan_pass *w)
{
    if (w->missing_left && !w->backward)
        add_bin(scanned, w, w->scan->bins);
}

/* Whether bound_scores() is valid. It is not if values are clipped, since a clipped value can gain
 * more than a free one. */
INLINE bool can_bound(const gain_params *t)
{
    return t->lower_bound == -INFINITY && t->upper_bound == INFINITY && !t->negative_hessians &&
           t->min_hessian > 0 && t->total.hessian > t->min_hessian && t->total.rows < INT32_MAX;
}

/* Bounds see only the upper halves of sums, so hessians are first shifted up this far. */
INLINE int hessian_shift(const gain_params *t)
{
    return __builtin_clzll((uint64_t)t->total.hessian) - 1;
}

INLINE double coarse_per_hessian(const gain_params *t)
{
    return (double)((int64_t)1 << hessian_shift(t)) * 0x1p-32;
}

/* Converts a gain to the scale of the bounds: a split with a lower bound than this cannot reach
 * that gain. */
INLINE float bound_for_gain(const gain_params *t, double gain)
{
    const double unit = t->gradient_step * 0x1p32;
    const double bound = (gain - t->loss) * t->hessian_step / (coarse_per_hessian(t) * unit * unit);
    return bound > 0x1p-100 ? (float)((bound < 0x1p100 ? bound : 0x1p100) * SLACK) : 0;
}

/* Writes an upper bound on each step's Gl^2 / Hl + Gr^2 / Hr, or NaN where a side has too few rows,
 * and returns the highest. It uses the upper 32 bits of each sum, which fall short of it by under
 * 1. */
INLINE float bound_scores(const scan_pass *w, const lane_best l[PARTS], floats *bounds)
{
    const gain_params *t = w->scan->params;
    const int shift = hessian_shift(t);
    const double ridge = t->l2 / t->hessian_step * coarse_per_hessian(t);
    const float l2 = (float)(ridge < 0x1p40 ? ridge : 0x1p40);
    const floats min_h = splat((float)((double)t->min_hessian * coarse_per_hessian(t)));
    const uint32_t gradient = (uint32_t)((uint64_t)t->total.gradient >> 32);
    const int32_t hessian = (int32_t)(t->total.hessian << shift >> 32) - 1;
    /* Counts start from INT32_MIN - min_rows, so too few rows wrap around to the top, and one
     * comparison tests both sides. */
    const int64_t choices = max(t->total.rows - 2 * t->min_rows + 1, 0);
    const ints too_many = choose(halves(l[0].active, l[PARTS - 1].active, 0),
                                 splat_int((int32_t)(INT32_MIN + choices)), splat_int(INT32_MIN));
    lane_stats scanned[PARTS], *first = scanned, *last = scanned + PARTS - 1;
    UNROLL
    for (int part = 0; part < PARTS; part++)
        scanned[part] = (lane_stats){.rows = splat_long(INT32_MIN - t->min_rows)};
    add_missing(scanned, w);
    for (int64_t step = 0; step < w->steps; step++) {
        add_bin(scanned, w, bin_at(w, step));
        const ints scanned_g = halves(first->gradient, last->gradient, 1);
        const ints scanned_h = halves((longs)((words)first->hessian << shift),
                                      (longs)((words)last->hessian << shift), 1);
        const floats g = absolute(to_floats(scanned_g)) + 1;
        const floats other_g = absolute(to_floats((ints)(gradient - (unsigneds)scanned_g))) + 1;
        const floats h = larger(to_floats(scanned_h), min_h) + l2;
        const floats other_h =
            larger(to_floats((ints)((uint32_t)hessian - (unsigneds)scanned_h)), min_h) + l2;
        const floats score = multiply_add(g * g, other_h, other_g * other_g * h) / (h * other_h);
        bounds[step] = (floats)((ints)score | (halves(first->rows, last->rows, 0) >= too_many));
    }
    /* A separate loop, because the one above has no registers left. */
    floats highest[4] = {splat(-1), splat(-1), splat(-1), splat(-1)};
    memcpy(bounds + w->steps, highest, sizeof highest);
    for (int64_t step = 0; step < w->steps; step += 4) {
        UNROLL
        for (int i = 0; i < 4; i++)
            highest[i] = larger(bounds[step + i], highest[i]);
    }
    return max_of(larger(larger(highest[0], highest[1]), larger(highest[2], highest[3])));
}

/* Evaluates the steps whose bounds reach `cutoff`, or all steps if `bounds` is null. */
INLINE void evaluate_steps(const scan_pass *w, lane_best l[PARTS], const floats *bounds,
                           float cutoff)
{
    const gradient_stats total = w->scan->params->total;
    lane_stats scanned[PARTS] = {{{0}, {0}, {0}}};
    add_missing(scanned, w);
    for (int64_t step = 0, added = 0; step < w->steps; step++) {
        if (bounds && __builtin_expect(!at_most(splat(cutoff), bounds[step]), 1))
            continue;
        while (added <= step)
            add_bin(scanned, w, bin_at(w, added++));
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const lane_stats rest = {total.gradient - scanned[part].gradient,
                                     total.hessian - scanned[part].hessian,
                                     total.rows - scanned[part].rows};
            evaluate_threshold(w, &l[part], scanned[part], rest, bin_at(w, step) - w->backward);
        }
    }
}

INLINE double best_gain(const lane_best l[PARTS], double min_gain)
{
    const double gain = broadcast_max(larger_doubles(l[0].gain, l[PARTS - 1].gain))[0];
    return gain > min_gain ? gain : min_gain;
}

INLINE void search(const group_scan *s, int lane, bool missing_left, lane_best l[PARTS],
                   double min_gain)
{
    const bool backward = missing_left && !s->params->lowest_of_equal_bins;
    const scan_pass w = {s, lane, backward, missing_left, s->bins - missing_left};
    floats storage[MAX_BINS + 4], *bounds = can_bound(s->params) ? storage : NULL;
    if (!any_lane(l[0].active | l[PARTS - 1].active))
        return;
    const float highest = bounds ? bound_scores(&w, l, storage) : 0;
    const float needed = bounds ? bound_for_gain(s->params, best_gain(l, min_gain)) : 0;
    if (highest < needed)
        return;
    const lane_best before[2] = {l[0], l[PARTS - 1]};
    /* Start from a guessed cutoff. If the best gain found falls short of it, repeat with that gain
     * as the cutoff, which is safe. */
    for (float cutoff = highest * GUESS_FRACTION > needed ? highest * GUESS_FRACTION : needed;;) {
        evaluate_steps(&w, l, bounds, cutoff);
        const float reached = bounds ? bound_for_gain(s->params, best_gain(l, min_gain)) : 0;
        if (reached >= cutoff)
            return;
        cutoff = reached;
        memcpy(l, before, PARTS * sizeof *l);
    }
}

void PER_ISA(find_group_splits)(const group_scan *s, group_splits *found)
{
    double min_gain = s->min_gain;
    for (int lane = 0; lane < GROUP_FEATURES; lane += PASS_FEATURES) {
        lane_best l[PARTS];
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const int own = lane + part * DOUBLES;
            l[part] = (lane_best){s->params, load_longs(s->sampled + own) != 0,
                                  .monotonic = load_longs(s->monotonic + own)};
        }
        search(s, lane, false, l, min_gain);
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const int own = lane + part * DOUBLES;
            l[part].active = (load_longs(s->sampled + own) != 0) &
                             (load_longs(s->hist[s->bins].rows + own) != 0);
        }
        search(s, lane, true, l, min_gain);
        min_gain = best_gain(l, min_gain);
        UNROLL
        for (int part = 0; part < PARTS; part++) {
            const int own = lane + part * DOUBLES;
            store_doubles(found->gain + own, l[part].gain);
            store_longs(found->bin + own, l[part].bin);
            store_longs(found->missing_left + own, l[part].missing_left);
        }
    }
}
