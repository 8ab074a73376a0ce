/* A node's best split, from its histogram, a band at a time and in any order. */
#ifndef ACCEL_HIST_GBDT_SEARCH_H
#define ACCEL_HIST_GBDT_SEARCH_H

#include "libaccel/algorithms/hist_gbdt/problem.h"
#include "libaccel/ops/hist_gbdt_kernels.h"

#include <math.h>

typedef struct bin_split {
    double gain; /* 0 if there is none */
    int64_t feature;
    int bin;                      /* for a number: the last that goes left */
    accel_category_set left_bins; /* with the one for missing values, if they go left */
    node_sums left;
} bin_split;

/* Of equal gains, the lower feature's wins. */
static inline bool split_beats(double gain, int64_t feature, const bin_split *best)
{
    return gain > best->gain || (gain == best->gain && gain > 0 && feature < best->feature);
}

static inline void sums_add(node_sums *sums, const histogram_line *line, int lane)
{
    sums->gradient += line->gradients[lane];
    sums->hessian += line->hessians[lane];
    sums->rows += line->rows[lane];
}

static inline node_sums sums_less(node_sums whole, node_sums part)
{
    return (node_sums){whole.gradient - part.gradient, whole.hessian - part.hessian,
                       whole.rows - part.rows};
}

static inline double gradient_of(const split_terms *t, node_sums sums)
{
    return (double)sums.gradient * t->gradient_unit;
}

static inline double hessian_of(const split_terms *t, node_sums sums)
{
    return (double)sums.hessian * t->hessian_unit;
}

/* Of a child of the node whose terms these are. */
static inline double child_value(const split_terms *t, node_sums sums)
{
    const double value = -gradient_of(t, sums) / (hessian_of(t, sums) + t->l2 + HESSIAN_GUARD);
    return value < t->low ? t->low : value > t->high ? t->high : value;
}

typedef struct node_search {
    const hist_gbdt_kernels *kernels;
    const boost_problem *problem;
    const binned_rows *rows;
    split_terms terms;
    const uint8_t *tried; /* by feature */
} node_search;

/* Replaces `best` if the band has a split that beats it. */
void search_band(const node_search *s, int64_t band, const histogram_line *lines, bin_split *best);

/* The same for one categorical feature. */
void search_categories(const node_search *s, int64_t feature, const histogram_line *lines,
                       bin_split *best);

#endif
