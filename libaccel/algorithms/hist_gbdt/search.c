#include "libaccel/algorithms/hist_gbdt/search.h"

static split_info describe_threshold(const group_scan *scan, const group_splits *found, int lane,
                                     int64_t feature)
{
    split_info split = {found->gain[lane], feature, .bin = found->bin[lane]};
    for (int bin = 0; bin <= split.bin; bin++)
        stats_add_bin(&split.left, &scan->hist[bin], lane);
    for (int word = 0; word <= split.bin / 32; word++)
        split.left_bins.words[word] = UINT32_MAX >> max(0, 32 * word + 31 - split.bin);
    if (found->missing_left[lane]) {
        stats_add_bin(&split.left, &scan->hist[scan->bins], lane);
        set_add(&split.left_bins, (int)scan->bins);
    }
    return split;
}

void search_group(const node_search *s, int64_t group, const histogram_bin *hist, split_info *best)
{
    const int64_t first = group * GROUP_FEATURES, *features = s->rows->feature_at + first;
    const int64_t lanes = min(GROUP_FEATURES, s->rows->features - first);
    group_scan scan = {&s->params, hist, .bins = group_bin_count(s->rows, group) - 1};
    for (int lane = 0; lane < lanes; lane++) {
        scan.sampled[lane] =
            s->sampled[features[lane]] && !is_categorical(s->problem, features[lane]);
        scan.monotonic[lane] = monotonic_direction(s->problem, features[lane]);
    }
    scan.min_gain = best->gain;
    group_splits found;
    s->kernels->find_splits(&scan, &found);
    int winner = 0;
    for (int lane = 1; lane < lanes; lane++)
        if (found.gain[lane] > found.gain[winner] ||
            (found.gain[lane] == found.gain[winner] && features[lane] < features[winner]))
            winner = lane;
    if (split_beats(found.gain[winner], features[winner], best))
        *best = describe_threshold(&scan, &found, winner, features[winner]);
    for (int lane = 0; lane < lanes; lane++)
        if (s->sampled[features[lane]] && is_categorical(s->problem, features[lane]))
            search_categories(s, features[lane], hist, best);
}
