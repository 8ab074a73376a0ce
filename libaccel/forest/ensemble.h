/* What makes an ensemble well formed, and the sizes that follow from its fields. */
#ifndef ACCEL_ENSEMBLE_H
#define ACCEL_ENSEMBLE_H

#include "libaccel/forest/node_layout.h"

#include <math.h>

enum {
    MOST_CATEGORIES = 255,
    NO_CATEGORY = MOST_CATEGORIES, /* the number of a missing or unknown one */
    SET_WORDS = 8
};

/* Checks the counts and the combination, on which the sizes below rely. */
accel_status ensemble_check_shape(job *j, const accel_ensemble *e);
/* Checks all but the nodes. */
accel_status ensemble_check(job *j, const accel_ensemble *e);
/* Rejects the first malformed node, if there is one. */
accel_status ensemble_check_nodes(job *j, const accel_ensemble *e);
/* The same, for a caller that has met one. */
accel_status ensemble_blame_nodes(job *j, const accel_ensemble *e);

/* For a node that is not a leaf. Children come later, so every walk ends. */
static inline bool split_is_sound(int64_t index, int64_t left, int64_t right, int64_t feature,
                                  int64_t node_count, int64_t features)
{
    const uint64_t first = (uint64_t)index + 1, later = (uint64_t)node_count - first;
    return ((uint64_t)left - first < later) & ((uint64_t)right - first < later) &
           ((uint64_t)feature < (uint64_t)features);
}

static inline int64_t values_per_node(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED ? 1 : e->outputs * greatest(1, e->classes);
}

static inline int64_t values_per_row(const accel_ensemble *e)
{
    return e->combination == ACCEL_BOOSTED && e->classes > 2 ? e->classes : values_per_node(e);
}

int64_t ensemble_nodes(const accel_ensemble *e);

/* Returns the node's first value. */
static inline double ensemble_read(const accel_ensemble *e, int64_t tree, int64_t index,
                                   accel_node *node)
{
    if (e->reader)
        return e->reader(e->user, tree, index, node);
    *node = e->trees[tree].nodes[index];
    return e->trees[tree].values[index * values_per_node(e)];
}

/* Null for a numeric feature. */
static inline const accel_bins *categories_of(const accel_ensemble *e, int64_t feature)
{
    return e->categories ? e->categories[feature] : NULL;
}

static inline bool numbers_a_set(const accel_ensemble *e, double threshold)
{
    return threshold >= 0 && threshold < (double)e->set_count &&
           threshold == (double)(int64_t)threshold;
}

static inline bool ensemble_split_is_sound(const accel_ensemble *e, int64_t tree, int64_t index,
                                           const accel_node *n)
{
    return split_is_sound(index, n->left, n->right, n->feature, e->trees[tree].node_count,
                          e->features) &&
           (!categories_of(e, n->feature) || numbers_a_set(e, n->threshold));
}

/* How many of some ascending edges are less than a value. */
static inline int64_t count_below(const double *edges, int64_t count, double value)
{
    if (count == 0)
        return 0;
    const double *at = edges;
    for (; count > 1; count -= count / 2)
        at += count / 2 & -(int64_t)(at[count / 2 - 1] < value);
    return at - edges + (*at < value);
}

/* The number of a value's category, given how many categories are less than it. */
static inline int64_t category_at(const double *categories, int64_t count, int64_t rank,
                                  double value)
{
    /* An accel_bins always has a first value to read. */
    const bool within = rank < count;
    return (within & (categories[within ? rank : 0] == value)) ? rank : NO_CATEGORY;
}

#endif
