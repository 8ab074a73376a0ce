/* Searching the features of a sparse X that have no ranks, each as it is drawn. Only the entries
 * are summed: the side that has the zeros is the rest of the node. */
#include "libaccel/algorithms/exact_trees/splitter.h"

enum {
    POLL_ENTRIES = 1 << 16
};

static float value_of(sort_item entry)
{
    return float_from_sortable(sort_item_key(entry));
}

bool splitter_start_sparse(splitter *s)
{
    node_stats *node = &s->node;
    if (has_one_label(s->problem))
        node_stats_quantize_totals(node);
    else if (!node_stats_quantize(node, s->worker))
        return false;
    node_entries_start_node(&s->sparse->entries, node);
    split_stats_clear(&s->left, node);
    if (s->problem->classes)
        s->sparse->empty_score = running_score_start(node, &s->left, node->count);
    return true;
}

/* Tries the split that has `s->left` on one side: the right if `is_right`. */
static void try_split(splitter *s, int32_t feature, bool is_right, int32_t rank, double threshold)
{
    /* Two orders serve all the features, since only the best split's must last. */
    const int32_t first = sparse_orders_start(s->problem);
    const bool is_second = s->best.order == first && s->orders[first].feature != feature;
    const bool is_best = s->best.order == first + 1 && s->orders[first + 1].feature == feature;
    const int32_t index = first + (is_second || is_best);
    s->orders[index].feature = feature;
    s->draw_positions[feature] = s->draws.drawn;
    if (is_right)
        split_stats_complement(&s->left, &s->node);
    if (splitter_try(s, index, NULL, rank, UNKNOWN_RANK))
        s->best.threshold = threshold;
    if (is_right)
        split_stats_complement(&s->left, &s->node);
}

/* Moves `count` sorted entries to one side, from `entry` on in steps of 1 or -1, and tries the
 * split after each. The zeros come next, if the node `has_zeros`. */
static inline void scan_entries(splitter *s, int32_t feature, const sort_item *entry, int32_t count,
                                int step, bool has_zeros)
{
    const node_stats *node = &s->node;
    const bool classes = s->problem->classes > 0;
    running_score running = s->sparse->empty_score;
    split_stats_clear(&s->left, node);
    for (int32_t rest = count; rest > !has_zeros; rest--, entry += step) {
        if (classes)
            running_score_add(&running, node, &s->left, sort_item_index(*entry));
        else
            split_stats_add(&s->left, node, sort_item_index(*entry));
        const float value = value_of(*entry), next = rest > 1 ? value_of(entry[step]) : 0;
        const float low = step > 0 ? value : next, high = step > 0 ? next : value;
        if (high > low + FEATURE_THRESHOLD &&
            !(classes && running_score_is_below(&running, node, &s->left, s->best.score.value)))
            try_split(s, feature, step < 0, value_to_bits(low), low / 2.0 + high / 2.0);
    }
}

static void search_best(splitter *s, int32_t feature, int32_t count)
{
    sort_in_place(s->items, s->scratch_items, count);
    const bool has_zeros = count < s->node.count;
    int32_t before_zeros = has_zeros ? 0 : count;
    while (before_zeros < count && sort_item_key(s->items[before_zeros]) < SORTABLE_ZERO)
        before_zeros++;
    if (before_zeros > 0)
        scan_entries(s, feature, s->items, before_zeros, 1, has_zeros);
    if (before_zeros < count)
        scan_entries(s, feature, s->items + count - 1, count - before_zeros, -1, true);
}

static void search_random(splitter *s, int32_t feature, int32_t count, float low, float high)
{
    const double threshold = threshold_from_draw(draws_number(&s->draws), low, high);
    split_stats_clear(&s->left, &s->node);
    for (int32_t i = 0; i < count; i++)
        if (is_apart_from_zero(s->items[i], threshold))
            split_stats_add(&s->left, &s->node, sort_item_index(s->items[i]));
    try_split(s, feature, 0 <= threshold, 0, threshold);
}

/* Returns whether the feature varies in the node. Its `count` entries are in `s->items`. */
static bool search_feature(splitter *s, int32_t feature, int32_t count)
{
    node_stats *node = &s->node;
    sort_item lowest = count < node->count ? sort_item_make(SORTABLE_ZERO, 0) : s->items[0];
    sort_item highest = lowest;
    for (int32_t i = 0; i < count; i++) {
        lowest = s->items[i] < lowest ? s->items[i] : lowest;
        highest = s->items[i] > highest ? s->items[i] : highest;
    }
    if (!(value_of(highest) > value_of(lowest) + FEATURE_THRESHOLD))
        return false;
    for (int32_t i = 0; !node->rows_are_quantized && i < count; i++)
        node_stats_quantize_row(node, sort_item_index(s->items[i]));
    if (node->absolute)
        absolute_errors_by_entries(node, s->items, count);
    if (s->problem->options.splitter == ACCEL_BEST_SPLITS)
        search_best(s, feature, count);
    else
        search_random(s, feature, count, value_of(lowest), value_of(highest));
    return true;
}

int32_t splitter_draw_dense_feature(splitter *s)
{
    node_entries *entries = &s->sparse->entries;
    for (int32_t feature;
         (feature = draws_next_marked(&s->draws, entries->marks, entries->min_mark)) >= 0;) {
        if (entries->marks[feature] == DENSE_COLUMN) {
            s->draw_positions[feature] = s->draws.drawn;
            return s->node.rows_are_quantized || node_stats_quantize(&s->node, s->worker) ? feature
                                                                                          : -1;
        }
        const int32_t count = node_entries_list(entries, feature, s->items);
        draws_report(&s->draws, count == 0 || !search_feature(s, feature, count));
        s->sparse->unpolled += 1 + (s->node.absolute ? s->node.count : count);
        if (s->sparse->unpolled > POLL_ENTRIES) {
            s->sparse->unpolled = 0;
            if (job_should_stop(s->problem->job, s->worker))
                break;
        }
    }
    return -1;
}
