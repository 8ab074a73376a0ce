/* Finds a node's best split from its histogram, one feature group at a time and in any order. */
#ifndef ACCEL_HIST_GBDT_SEARCH_H
#define ACCEL_HIST_GBDT_SEARCH_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <math.h>

/* Whether a split is better than `best`. Ties go to the lower feature. */
static inline bool split_beats(double gain, int64_t feature, const split_info *best)
{
    return gain > best->gain || (gain == best->gain && gain > 0 && feature < best->feature);
}

static inline void stats_add_bin(gradient_stats *sums, const histogram_bin *entry, int lane)
{
    sums->gradient += entry->gradients[lane];
    sums->hessian += entry->hessians[lane];
    sums->rows += entry->rows[lane];
}

static inline gradient_stats stats_subtract(gradient_stats whole, gradient_stats part)
{
    return (gradient_stats){whole.gradient - part.gradient, whole.hessian - part.hessian,
                            whole.rows - part.rows};
}

static inline double gradient_of(const gain_params *t, gradient_stats sums)
{
    return (double)sums.gradient * t->gradient_step;
}

static inline double hessian_of(const gain_params *t, gradient_stats sums)
{
    return (double)sums.hessian * t->hessian_step;
}

/* The value of a child with these sums, clipped to the monotonic bounds. */
static inline double child_value(const gain_params *t, gradient_stats sums)
{
    const double value = -gradient_of(t, sums) / (hessian_of(t, sums) + t->l2 + HESSIAN_GUARD);
    return value < t->lower_bound   ? t->lower_bound
           : value > t->upper_bound ? t->upper_bound
                                    : value;
}

typedef struct node_search {
    const hist_gbdt_kernels *kernels;
    const boost_problem *problem;
    const binned_rows *rows;
    gain_params params;
    const uint8_t *sampled; /* by feature: whether to search it */
} node_search;

/* Replaces `best` if the feature group has a better split. */
void search_group(const node_search *s, int64_t group, const histogram_bin *hist, split_info *best);

/* The same for one categorical feature. */
void search_categories(const node_search *s, int64_t feature, const histogram_bin *hist,
                       split_info *best);

#endif
