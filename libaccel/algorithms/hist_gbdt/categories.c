/* The split search on a categorical feature. Categories with enough support are sorted by their
 * smoothed mean gradient, and up to half of them, from either end, go left. The rest go right. */
#include "libaccel/algorithms/hist_gbdt/search.h"

/* scikit-learn's MIN_CAT_SUPPORT: a category needs the hessian of this many average rows. It also
 * smooths the category's mean gradient. */
#define MIN_CAT_SUPPORT 10.0

typedef struct {
    double mean;
    int bin;
} category;

/* A merge sort. Of equal means the later bin comes first, as in scikit-learn's Linux builds. */
static const category *sort_categories(category *items, category *temp, int count)
{
    for (int width = 1; width < count; width *= 2) {
        for (int begin = 0; begin < count; begin += 2 * width) {
            const int middle = (int)min(begin + width, count);
            const int end = (int)min(middle + width, count);
            for (int low = begin, high = middle, out = begin; out < end; out++) {
                const bool lower =
                    high == end || (low < middle && items[low].mean < items[high].mean);
                temp[out] = items[lower ? low : high];
                low += lower;
                high += !lower;
            }
        }
        category *sorted = temp;
        temp = items;
        items = sorted;
    }
    return items;
}

static int lane_of(const node_search *s, int64_t feature)
{
    return (int)(s->rows->column_of[feature] % GROUP_FEATURES);
}

static int list_supported(const node_search *s, int64_t feature, const histogram_bin *hist,
                          category *listed)
{
    const gain_params *t = &s->params;
    const double rows_per_hessian = (double)t->total.rows / hessian_of(t, t->total);
    const int64_t known = s->problem->options.bins[feature].count;
    const int lane = lane_of(s, feature);
    int count = 0;
    for (int number = 0; number <= known; number++) {
        const int bin = number < known ? number : missing_bin(s->rows, feature);
        gradient_stats sums = {0};
        stats_add_bin(&sums, &hist[bin], lane);
        if (hessian_of(t, sums) * rows_per_hessian >= MIN_CAT_SUPPORT)
            listed[count++] =
                (category){gradient_of(t, sums) / (hessian_of(t, sums) + MIN_CAT_SUPPORT), bin};
    }
    return count;
}

static bool is_large_enough(const gain_params *t, gradient_stats side)
{
    return side.rows >= t->min_rows && side.hessian >= t->min_hessian;
}

/* Whether every split falls short of `gain`. None gains more than giving each listed category a
 * leaf of its own, and the others one more, unless values are clipped. */
static bool cannot_reach(const gain_params *t, const histogram_bin *hist, int lane,
                         const category *listed, int count, double gain)
{
    if (t->lower_bound > -INFINITY || t->upper_bound < INFINITY || t->negative_hessians)
        return false;
    gradient_stats rest = t->total;
    double score = 0;
    for (int i = 0; i <= count; i++) {
        gradient_stats sums = {0};
        if (i < count)
            stats_add_bin(&sums, &hist[listed[i].bin], lane);
        else
            sums = rest;
        rest = stats_subtract(rest, sums);
        const double gradient = gradient_of(t, sums);
        score += sums.gradient ? gradient * (gradient / hessian_of(t, sums)) : 0;
    }
    /* The margins cover rounding and underflow. */
    return gain > 0x1p-900 && score * (1 + 0x1p-30) < gain - t->loss;
}

void search_categories(const node_search *s, int64_t feature, const histogram_bin *hist,
                       split_info *best)
{
    const gain_params *t = &s->params;
    category listed[MAX_BINS], temp[MAX_BINS];
    const int count = list_supported(s, feature, hist, listed);
    const int lane = lane_of(s, feature);
    if (count < 2 || cannot_reach(t, hist, lane, listed, count, best->gain))
        return;
    const category *sorted = sort_categories(listed, temp, count);
    for (int backward = 0; backward <= 1; backward++) {
        split_info split = {.feature = feature};
        for (int taken = 0; taken < (count + 1) / 2 - backward; taken++) {
            const int bin = sorted[backward ? count - 1 - taken : taken].bin;
            stats_add_bin(&split.left, &hist[bin], lane);
            set_add(&split.left_bins, bin);
            const gradient_stats right = stats_subtract(t->total, split.left);
            if (!is_large_enough(t, split.left))
                continue;
            if (!is_large_enough(t, right))
                break;
            split.gain = t->loss - gradient_of(t, split.left) * child_value(t, split.left) -
                         gradient_of(t, right) * child_value(t, right);
            if (split_beats(split.gain, feature, best))
                *best = split;
        }
    }
}
