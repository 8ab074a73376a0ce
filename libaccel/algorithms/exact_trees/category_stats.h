/* One categorical feature's sums in the node being split, for each category that the node has. */
#ifndef ACCEL_EXACT_TREES_CATEGORY_STATS_H
#define ACCEL_EXACT_TREES_CATEGORY_STATS_H

#include "libaccel/algorithms/exact_trees/category_order.h"
#include "libaccel/algorithms/exact_trees/node_stats.h"

enum {
    /* Every category, and missing values. */
    MAX_CATEGORY_KEYS = MAX_BITSET_CATEGORIES + 1
};

/* In the ledger's units. For classes, `sum` is the weight of class 1. */
typedef struct category_sums {
    int64_t weight, sum;
    int64_t rows; /* counted only where a leaf needs more than one */
} category_sums;

typedef struct category_stats {
    int32_t feature, count;
    category_sums missing, total;
    int32_t keys[MAX_CATEGORY_KEYS];
    category_sums sums[MAX_CATEGORY_KEYS];

    /* Set by category_stats_rank(). A *rank* is the number of categories that come earlier.
     * Categories whose means are too close to tell apart are *tied*, and have the same. */
    double means[MAX_CATEGORY_KEYS];
    int32_t ranks[MAX_CATEGORY_KEYS + ROW_PADDING];
    double mean_range; /* from the lowest to the highest, that of missing values included */
    double tie_width;  /* tied categories' true means differ by no more than this */
} category_stats;

/* Sums by key. It is all zeros between uses. */
typedef struct category_table {
    int64_t cells[MAX_CATEGORY_KEYS][2];
    int32_t rows[MAX_CATEGORY_KEYS];
} category_table;

/* Turns a category's sum over its weight into the mean that orders it. */
typedef struct mean_transform {
    double offset, rounder; /* added in turn */
    double absent;          /* the mean of a category that the node lacks: a target of 0 */
} mean_transform;

mean_transform mean_transform_of(const ledger *l);

/* Exact sums, from the quantised node's rows and their keys, of which 0 is missing. */
void category_stats_from_rows(category_stats *stats, const ledger *l, int32_t feature,
                              const int32_t *keys, category_table *by_key);

/* The same for a small node in regression, as if each row were a category. */
void category_stats_of_each_row(category_stats *stats, const ledger *l);

/* Sums of the image's amounts, from a histogram with a bucket for each key in `range`. They are
 * exact for classes with whole weights. Otherwise missing values are listed as a category. */
void category_stats_from_histogram(category_stats *stats, const ledger *l, int32_t feature,
                                   const int32_t *histogram, key_range range);

static inline bool histogram_is_exact(const ledger *l)
{
    return l->whole && l->problem->classes;
}

void category_stats_rank(category_stats *stats, const tree_problem *p, mean_transform transform);

/* Gives the categories ranked from `first` to `last` the distinct ranks that scikit-learn would. */
void category_stats_break_ties(category_stats *stats, const tree_problem *p,
                               mean_transform transform, int32_t first, int32_t last);

/* The codes of the categories ranked under `end`, and of the absent ones that come before the last
 * of those. */
accel_category_set category_stats_set(const category_stats *stats, const tree_problem *p,
                                      mean_transform transform, int32_t end);

#endif
