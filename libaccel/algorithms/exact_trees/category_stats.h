/* One categorical feature's sums in the node being split, for each category that the node has. */
#ifndef ACCEL_EXACT_TREES_CATEGORY_STATS_H
#define ACCEL_EXACT_TREES_CATEGORY_STATS_H

#include "libaccel/algorithms/exact_trees/category_order.h"
#include "libaccel/algorithms/exact_trees/node_stats.h"

enum {
    /* Every category, and missing values. */
    MAX_CATEGORY_RANKS = MAX_BITSET_CATEGORIES + 1
};

/* In the fixed-point units of node_stats. For classes, `sum` is the weight of class 1. */
typedef struct category_sums {
    int64_t weight, sum;
    int64_t rows; /* counted only if min_samples_leaf > 1 */
} category_sums;

typedef struct category_stats {
    int32_t feature, count;
    category_sums missing, total;
    int32_t ranks[MAX_CATEGORY_RANKS];
    category_sums sums[MAX_CATEGORY_RANKS];

    /* Set by category_stats_order(). A category's *position* is the number of categories with lower
     * means. Categories whose means are too close to tell apart are *tied*, and share a
     * position. */
    double means[MAX_CATEGORY_RANKS];
    int32_t positions[MAX_CATEGORY_RANKS + ROW_PADDING];
    double mean_range; /* from the lowest to the highest, that of missing values included */
    double tie_width;  /* tied categories' true means differ by no more than this */
} category_stats;

/* Scratch for sums by rank. It is all zeros between uses. */
typedef struct category_table {
    int64_t cells[MAX_CATEGORY_RANKS][2];
    int32_t rows[MAX_CATEGORY_RANKS];
} category_table;

/* Turns a category's sum over its weight into the mean that orders it. */
typedef struct mean_transform {
    double offset, rounder; /* added in turn */
    double absent;          /* the mean of a category that the node lacks: a target of 0 */
} mean_transform;

mean_transform mean_transform_of(const node_stats *node);

/* Computes exact sums from the quantized node's rows and their ranks. Rank 0 means missing. */
void category_stats_from_rows(category_stats *stats, const node_stats *node, int32_t feature,
                              const int32_t *ranks, category_table *by_rank);

/* The same for a small node in regression, as if each row were a category. */
void category_stats_of_each_row(category_stats *stats, const node_stats *node);

/* Reads the sums from a histogram that has a bucket for each rank in `range`. They are exact for
 * classes with integer weights. Otherwise they are rounded, and missing values are listed as a
 * category. */
void category_stats_from_histogram(category_stats *stats, const node_stats *node, int32_t feature,
                                   const int32_t *histogram, rank_range range);

static inline bool histogram_is_exact(const node_stats *node)
{
    return node->integer_weights && node->problem->classes;
}

void category_stats_order(category_stats *stats, const tree_problem *p, mean_transform transform);

/* Gives the tied categories at positions `first` to `last` the distinct positions that scikit-learn
 * would. */
void category_stats_break_ties(category_stats *stats, const tree_problem *p,
                               mean_transform transform, int32_t first, int32_t last);

/* The set that goes left: the categories at positions under `end`, and those absent from the node
 * that sort before the last of them. */
accel_category_set category_stats_set(const category_stats *stats, const tree_problem *p,
                                      mean_transform transform, int32_t end);

#endif
