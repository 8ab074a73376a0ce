/* Splits on a categorical feature: its well-supported categories are ordered by their smoothed mean
 * gradients, and up to half of them, from either end, go left. The rest go right. */
#include "libaccel/algorithms/hist_gbdt/search.h"

/* Both the rows' worth of hessian that a category needs, and the smoothing of its mean. */
#define SUPPORT 10.0

typedef struct {
    double mean;
    int bin;
} category;

/* A merge sort. Of equal means the later bin comes first, as in scikit-learn's Linux builds. */
static const category *sort_categories(category *items, category *spare, int count)
{
    for (int width = 1; width < count; width *= 2) {
        for (int begin = 0; begin < count; begin += 2 * width) {
            const int middle = (int)min(begin + width, count);
            const int end = (int)min(middle + width, count);
            for (int low = begin, high = middle, out = begin; out < end; out++) {
                const bool lower =
                    high == end || (low < middle && items[low].mean < items[high].mean);
                spare[out] = items[lower ? low : high];
                low += lower;
                high += !lower;
            }
        }
        category *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

static int list_supported(const node_search *s, int64_t feature, const histogram_line *lines,
                          category *listed)
{
    const split_terms *t = &s->terms;
    const double rows_per_hessian = (double)t->total.rows / hessian_of(t, t->total);
    const int64_t known = s->problem->options.bins[feature].count;
    int count = 0;
    for (int number = 0; number <= known; number++) {
        const int bin = number < known ? number : missing_bin(s->rows, feature);
        node_sums sums = {0};
        sums_add(&sums, &lines[bin], feature % BAND_FEATURES);
        if (hessian_of(t, sums) * rows_per_hessian >= SUPPORT)
            listed[count++] =
                (category){gradient_of(t, sums) / (hessian_of(t, sums) + SUPPORT), bin};
    }
    return count;
}

static bool suffices(const split_terms *t, node_sums side)
{
    return side.rows >= t->min_rows && side.hessian >= t->min_hessian;
}

void search_categories(const node_search *s, int64_t feature, const histogram_line *lines,
                       bin_split *best)
{
    const split_terms *t = &s->terms;
    category listed[MAX_BINS], spare[MAX_BINS];
    const int count = list_supported(s, feature, lines, listed);
    const category *sorted = sort_categories(listed, spare, count);
    for (int backward = 0; count > 1 && backward <= 1; backward++) {
        bin_split split = {.feature = feature};
        for (int taken = 0; taken < (count + 1) / 2 - backward; taken++) {
            const int bin = sorted[backward ? count - 1 - taken : taken].bin;
            sums_add(&split.left, &lines[bin], feature % BAND_FEATURES);
            set_add(&split.left_bins, bin);
            const node_sums right = sums_less(t->total, split.left);
            if (!suffices(t, split.left))
                continue;
            if (!suffices(t, right))
                break;
            split.gain = t->loss - gradient_of(t, split.left) * child_value(t, split.left) -
                         gradient_of(t, right) * child_value(t, right);
            if (split_beats(split.gain, feature, best))
                *best = split;
        }
    }
}
