#include "libaccel/algorithms/exact_trees/category_stats.h"

#include <float.h>

/* Means are compared as integers up to this. */
#define MEAN_STEPS 0x1p30

/* Centred sums carry rounding that would order equal means at random. Adding `rounder` drops the
 * bits under about 2^-38 of the node's mean deviation, so they tie as they do in scikit-learn. */
mean_transform mean_transform_of(const node_stats *node)
{
    if (node->problem->options.criterion != ACCEL_SQUARED_ERROR)
        return (mean_transform){0};
    const double scale = node->sum_scale * node->weight_unit;
    const double rounder = 0x3p74 / (double)(1ULL << (63 - __builtin_clzll(node->total.weight)));
    return (mean_transform){node->summaries->offset * scale, rounder,
                            rounder - node->summaries->origin * scale};
}

static category_sums exact_total(const node_stats *node)
{
    return (category_sums){node->total.weight, node->total.sums[node->problem->classes > 0],
                           node->count};
}

/* Adds the node's rows to the table. A cell holds each class's weight, or else the weight and the
 * sum. If `present` is not null, each rank is listed there when first met, and their number is
 * returned. `classes` is a compile-time constant. */
static inline __attribute__((always_inline)) int32_t add_rows(category_table *restrict by_rank,
                                                              const node_stats *node,
                                                              const int32_t *ranks,
                                                              int32_t *restrict present,
                                                              bool classes)
{
    const int32_t *labels = node->quantized.counters, count = node->count;
    const int64_t *weights = node->row_weights, *sums = node->row_sums;
    int32_t listed = 0;
#pragma GCC unroll 2
    for (int32_t i = 0; i < count; i++) {
        int64_t *cell = by_rank->cells[ranks[i]];
        if (present) {
            present[listed] = ranks[i];
            listed += !(cell[0] | (classes ? cell[1] : 0));
        }
        cell[classes ? labels[i] : 0] += weights[i];
        if (!classes)
            cell[1] += sums[i];
    }
    return listed;
}

/* Fills the table, lists the ranks that the node has in `present`, and returns their number.
 * `classes` is a compile-time constant. */
static inline __attribute__((always_inline)) int32_t fill_table(category_table *by_rank,
                                                                const node_stats *node,
                                                                const int32_t *ranks,
                                                                int32_t distinct, int32_t *present,
                                                                bool classes)
{
    if (node->count < distinct)
        return add_rows(by_rank, node, ranks, present, classes);
    (void)add_rows(by_rank, node, ranks, NULL, classes);
    int32_t listed = 0;
    for (int32_t rank = 0; rank <= distinct; rank++) {
        present[listed] = rank;
        listed += (by_rank->cells[rank][0] | by_rank->cells[rank][1]) != 0;
    }
    return listed;
}

/* Moves the entry for rank 0, if there is one, to `missing`. */
static void separate_missing(category_stats *stats)
{
    for (int32_t i = 0; i < stats->count; i++)
        if (stats->ranks[i] == 0) {
            stats->missing = stats->sums[i];
            stats->count--;
            stats->ranks[i] = stats->ranks[stats->count];
            stats->sums[i] = stats->sums[stats->count];
            return;
        }
}

static void start_stats(category_stats *stats, int32_t feature, category_sums total)
{
    stats->feature = feature;
    stats->missing = (category_sums){0};
    stats->total = total;
}

void category_stats_from_rows(category_stats *stats, const node_stats *node, int32_t feature,
                              const int32_t *ranks, category_table *by_rank)
{
    const tree_problem *p = node->problem;
    const column *c = &p->X->columns[feature];
    const bool classes = p->classes > 0;
    const int32_t count = classes
                              ? fill_table(by_rank, node, ranks, c->distinct, stats->ranks, true)
                              : fill_table(by_rank, node, ranks, c->distinct, stats->ranks, false);
    for (int32_t i = 0; p->options.min_samples_leaf > 1 && i < node->count; i++)
        by_rank->rows[ranks[i]]++;
    for (int32_t i = 0; i < count; i++) {
        const int32_t rank = stats->ranks[i];
        int64_t *cell = by_rank->cells[rank];
        stats->sums[i] =
            (category_sums){cell[0] + (classes ? cell[1] : 0), cell[1], by_rank->rows[rank]};
        cell[0] = cell[1] = by_rank->rows[rank] = 0;
    }
    start_stats(stats, feature, exact_total(node));
    stats->count = count;
    if (c->has_missing)
        separate_missing(stats);
}

void category_stats_of_each_row(category_stats *stats, const node_stats *node)
{
    start_stats(stats, -1, exact_total(node));
    stats->count = node->count;
    for (int32_t i = 0; i < node->count; i++)
        stats->sums[i] = (category_sums){node->row_weights[i], node->row_sums[i], 1};
}

void category_stats_from_histogram(category_stats *stats, const node_stats *node, int32_t feature,
                                   const int32_t *histogram, rank_range range)
{
    const quantized_node *q = &node->quantized;
    const int bits = q->bucket_bits;
    category_sums total = {0};
    stats->count = 0;
    for (int32_t rank = range.lowest; rank <= range.highest; rank++) {
        const int32_t *cell = histogram + (rank - range.lowest);
        category_sums own = {cell[0], cell[1 << bits], 0};
        if (node->problem->classes)
            own.weight += own.sum;
        else
            own.sum += cell[2 << bits];
        if (q->row_counter != NO_COUNTER)
            own.rows = cell[q->row_counter << bits];
        total = (category_sums){total.weight + own.weight, total.sum + own.sum, node->count};
        stats->ranks[stats->count] = rank;
        stats->sums[stats->count] = own;
        stats->count += own.weight > 0;
    }
    start_stats(stats, feature, total);
    if (histogram_is_exact(node))
        separate_missing(stats);
}

static double mean_of(category_sums sums, mean_transform transform)
{
    return ((double)sums.sum / (double)sums.weight + transform.offset) + transform.rounder;
}

void category_stats_order(category_stats *stats, const tree_problem *p, mean_transform transform)
{
    const int32_t count = stats->count;
    double lowest = INFINITY, highest = -INFINITY;
    if (stats->missing.weight)
        lowest = highest = mean_of(stats->missing, transform);
    for (int32_t i = 0; i < count; i++) {
        const double mean = stats->means[i] = mean_of(stats->sums[i], transform);
        lowest = mean < lowest ? mean : lowest;
        highest = mean > highest ? mean : highest;
    }
    stats->mean_range = highest - lowest;
    stats->tie_width = 2 / MEAN_STEPS * stats->mean_range + 4 * DBL_EPSILON * fabs(highest);
    const double scale = highest > lowest ? MEAN_STEPS / stats->mean_range : 0;
    int32_t steps[MAX_CATEGORY_RANKS + ROW_PADDING];
    for (int32_t i = 0; i < count; i++)
        steps[i] = (int32_t)((stats->means[i] - lowest) * scale);
    p->kernels->count_smaller(steps, count, stats->positions);
}

static int32_t code_at(const category_stats *stats, const tree_problem *p, int32_t index)
{
    return (int32_t)p->X->columns[stats->feature].values[stats->ranks[index]];
}

/* Sorts the feature's categories, absent ones included, whose means lie in [low, high]. Returns
 * their number. */
static int32_t order_all(const category_stats *stats, const tree_problem *p,
                         mean_transform transform, double low, double high, category_mean *order)
{
    const int32_t codes = (int32_t)p->options.category_counts[stats->feature];
    for (int32_t code = 0; code < codes; code++)
        order[code] = (category_mean){transform.absent, code};
    for (int32_t i = 0; i < stats->count; i++)
        order[code_at(stats, p, i)].mean = stats->means[i];
    return order_categories(order, codes, low, high);
}

void category_stats_break_ties(category_stats *stats, const tree_problem *p,
                               mean_transform transform, int32_t first, int32_t last)
{
    int16_t indexes[MAX_BITSET_CATEGORIES]; /* by code */
    memset(indexes, -1, sizeof indexes);
    double low = INFINITY, high = -INFINITY;
    for (int32_t i = 0; i < stats->count; i++)
        if (stats->positions[i] >= first && stats->positions[i] <= last) {
            indexes[code_at(stats, p, i)] = (int16_t)i;
            low = stats->means[i] < low ? stats->means[i] : low;
            high = stats->means[i] > high ? stats->means[i] : high;
        }
    category_mean order[MAX_BITSET_CATEGORIES];
    const int32_t count = order_all(stats, p, transform, low, high, order);
    for (int32_t i = 0, position = first; i < count; i++)
        if (indexes[order[i].code] >= 0)
            stats->positions[indexes[order[i].code]] = position++;
}

static void set_add(accel_category_set *set, int32_t code, bool wanted)
{
    set->words[code / 32] |= (uint32_t)wanted << code % 32;
}

accel_category_set category_stats_set(const category_stats *stats, const tree_problem *p,
                                      mean_transform transform, int32_t end)
{
    accel_category_set left = {0}, present = {0};
    double last_mean = -INFINITY;
    for (int32_t i = 0; i < stats->count; i++) {
        const int32_t code = code_at(stats, p, i);
        const bool goes_left = stats->positions[i] < end;
        const double mean = (const double[]){-INFINITY, stats->means[i]}[goes_left];
        set_add(&present, code, true);
        set_add(&left, code, goes_left);
        last_mean = mean > last_mean ? mean : last_mean;
    }
    const int32_t codes = (int32_t)p->options.category_counts[stats->feature];
    if (last_mean > transform.absent) {
        for (int32_t word = 0; 32 * word < codes; word++)
            left.words[word] |= ~present.words[word] & first_lanes(codes - 32 * word);
    } else if (last_mean == transform.absent && stats->count < codes) {
        category_mean order[MAX_BITSET_CATEGORIES];
        int32_t count = order_all(stats, p, transform, last_mean, last_mean, order);
        while (!set_has(&left, (uint32_t)order[count - 1].code))
            count--;
        for (int32_t i = 0; i < count; i++)
            set_add(&left, order[i].code, true);
    }
    return left;
}
