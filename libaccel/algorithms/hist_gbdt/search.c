#include "libaccel/algorithms/hist_gbdt/search.h"

static bin_split describe_threshold(const band_scan *scan, const band_splits *found, int lane,
                                    int64_t feature)
{
    bin_split split = {found->gain[lane], feature, .bin = (int)found->bin[lane]};
    for (int bin = 0; bin <= split.bin; bin++)
        sums_add(&split.left, &scan->lines[bin], lane);
    for (int word = 0; word <= split.bin / 32; word++)
        split.left_bins.words[word] = UINT32_MAX >> max(0, 32 * word + 31 - split.bin);
    if (found->missing_left[lane]) {
        sums_add(&split.left, &scan->lines[scan->bins], lane);
        set_add(&split.left_bins, (int)scan->bins);
    }
    return split;
}

void search_band(const node_search *s, int64_t band, const histogram_line *lines, bin_split *best)
{
    const int64_t first = band * BAND_FEATURES;
    band_scan scan = {&s->terms, lines, .bins = band_lines(s->rows, band) - 1};
    for (int lane = 0; lane < min(BAND_FEATURES, s->rows->features - first); lane++) {
        const int64_t feature = first + lane;
        if (s->tried[feature] && is_categorical(s->problem, feature))
            search_categories(s, feature, lines, best);
        else
            scan.tried[lane] = s->tried[feature];
        scan.monotonic[lane] = direction_of(s->problem, feature);
    }
    scan.bar = best->gain;
    band_splits found;
    s->kernels->scan(&scan, &found);
    int winner = 0;
    for (int lane = 1; lane < BAND_FEATURES; lane++)
        winner = found.gain[lane] > found.gain[winner] ? lane : winner;
    if (split_beats(found.gain[winner], first + winner, best))
        *best = describe_threshold(&scan, &found, winner, first + winner);
}
