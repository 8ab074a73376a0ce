#include "libaccel/algorithms/exact_trees/category_stats.h"

#include <float.h>

/* Means are compared as integers up to this. */
#define MEAN_STEPS 0x1p30

/* Centred sums carry rounding that would order equal means at random. Adding `rounder` drops the
 * bits under about 2^-38 of the node's mean deviation, so they tie as they do in scikit-learn. */
mean_transform mean_transform_of(const ledger *l)
{
    if (l->problem->options.criterion != ACCEL_SQUARED_ERROR)
        return (mean_transform){0};
    const double scale = l->sum_scale * l->weight_unit;
    const double rounder = 0x3p74 / (double)(1ULL << (63 - __builtin_clzll(l->total.weight)));
    return (mean_transform){l->summaries->offset * scale, rounder,
                            rounder - l->summaries->origin * scale};
}

static category_sums exact_total(const ledger *l)
{
    return (category_sums){l->total.weight, l->total.sums[l->problem->classes > 0], l->count};
}

/* A cell holds each class's weight, or else the weight and the sum. If `present` is not null, each
 * key is written there when first met, and their number is returned. `classes` is a constant. */
static inline __attribute__((always_inline)) int32_t add_rows(category_table *restrict by_key,
                                                              const ledger *l, const int32_t *keys,
                                                              int32_t *restrict present,
                                                              bool classes)
{
    const int32_t *labels = l->image.planes, count = l->count;
    const int64_t *weights = l->row_weights, *sums = l->row_sums;
    int32_t listed = 0;
#pragma GCC unroll 2
    for (int32_t i = 0; i < count; i++) {
        int64_t *cell = by_key->cells[keys[i]];
        if (present) {
            present[listed] = keys[i];
            listed += !(cell[0] | (classes ? cell[1] : 0));
        }
        cell[classes ? labels[i] : 0] += weights[i];
        if (!classes)
            cell[1] += sums[i];
    }
    return listed;
}

/* Also lists the keys that the node has, and returns their number. `classes` is a constant. */
static inline __attribute__((always_inline)) int32_t fill_table(category_table *by_key,
                                                                const ledger *l,
                                                                const int32_t *keys,
                                                                int32_t distinct, int32_t *present,
                                                                bool classes)
{
    if (l->count < distinct)
        return add_rows(by_key, l, keys, present, classes);
    (void)add_rows(by_key, l, keys, NULL, classes);
    int32_t listed = 0;
    for (int32_t key = 0; key <= distinct; key++) {
        present[listed] = key;
        listed += (by_key->cells[key][0] | by_key->cells[key][1]) != 0;
    }
    return listed;
}

/* Moves the entry for key 0, if there is one, to `missing`. */
static void separate_missing(category_stats *stats)
{
    for (int32_t i = 0; i < stats->count; i++)
        if (stats->keys[i] == 0) {
            stats->missing = stats->sums[i];
            stats->count--;
            stats->keys[i] = stats->keys[stats->count];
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

void category_stats_from_rows(category_stats *stats, const ledger *l, int32_t feature,
                              const int32_t *keys, category_table *by_key)
{
    const tree_problem *p = l->problem;
    const column *c = &p->X->columns[feature];
    const bool classes = p->classes > 0;
    const int32_t count = classes ? fill_table(by_key, l, keys, c->distinct, stats->keys, true)
                                  : fill_table(by_key, l, keys, c->distinct, stats->keys, false);
    for (int32_t i = 0; p->options.min_samples_leaf > 1 && i < l->count; i++)
        by_key->rows[keys[i]]++;
    for (int32_t i = 0; i < count; i++) {
        const int32_t key = stats->keys[i];
        int64_t *cell = by_key->cells[key];
        stats->sums[i] =
            (category_sums){cell[0] + (classes ? cell[1] : 0), cell[1], by_key->rows[key]};
        cell[0] = cell[1] = by_key->rows[key] = 0;
    }
    start_stats(stats, feature, exact_total(l));
    stats->count = count;
    if (c->has_missing)
        separate_missing(stats);
}

void category_stats_of_each_row(category_stats *stats, const ledger *l)
{
    start_stats(stats, -1, exact_total(l));
    stats->count = l->count;
    for (int32_t i = 0; i < l->count; i++)
        stats->sums[i] = (category_sums){l->row_weights[i], l->row_sums[i], 1};
}

void category_stats_from_histogram(category_stats *stats, const ledger *l, int32_t feature,
                                   const int32_t *histogram, key_range range)
{
    const node_image *image = &l->image;
    const int bits = image->bucket_bits;
    category_sums total = {0};
    stats->count = 0;
    for (int32_t key = range.lowest; key <= range.highest; key++) {
        const int32_t *cell = histogram + (key - range.lowest);
        category_sums own = {cell[0], cell[1 << bits], 0};
        if (l->problem->classes)
            own.weight += own.sum;
        else
            own.sum += cell[2 << bits];
        if (image->count_plane != NO_PLANE)
            own.rows = cell[image->count_plane << bits];
        total = (category_sums){total.weight + own.weight, total.sum + own.sum, l->count};
        stats->keys[stats->count] = key;
        stats->sums[stats->count] = own;
        stats->count += own.weight > 0;
    }
    start_stats(stats, feature, total);
    if (histogram_is_exact(l))
        separate_missing(stats);
}

static double mean_of(category_sums sums, mean_transform transform)
{
    return ((double)sums.sum / (double)sums.weight + transform.offset) + transform.rounder;
}

void category_stats_rank(category_stats *stats, const tree_problem *p, mean_transform transform)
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
    int32_t steps[MAX_CATEGORY_KEYS + ROW_PADDING];
    for (int32_t i = 0; i < count; i++)
        steps[i] = (int32_t)((stats->means[i] - lowest) * scale);
    p->kernels->rank_keys(steps, count, stats->ranks);
}

static int32_t code_at(const category_stats *stats, const tree_problem *p, int32_t index)
{
    return (int32_t)p->X->columns[stats->feature].values[stats->keys[index]];
}

/* Orders those of all the feature's categories whose means lie in a range; returns their number. */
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
        if (stats->ranks[i] >= first && stats->ranks[i] <= last) {
            indexes[code_at(stats, p, i)] = (int16_t)i;
            low = stats->means[i] < low ? stats->means[i] : low;
            high = stats->means[i] > high ? stats->means[i] : high;
        }
    category_mean order[MAX_BITSET_CATEGORIES];
    const int32_t count = order_all(stats, p, transform, low, high, order);
    for (int32_t i = 0, rank = first; i < count; i++)
        if (indexes[order[i].code] >= 0)
            stats->ranks[indexes[order[i].code]] = rank++;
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
        const bool goes_left = stats->ranks[i] < end;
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
