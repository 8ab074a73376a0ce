/* The keys of one node's rows, for a fit that has not prepared all of X. A feature is ranked or
 * coded when the node draws it. A split depends only on the order of its node's values, so the
 * search finds the same one as with the keys of all rows. */
#ifndef ACCEL_EXACT_TREES_NODE_COLUMNS_H
#define ACCEL_EXACT_TREES_NODE_COLUMNS_H

#include "libaccel/algorithms/exact_trees/draws.h"
#include "libaccel/algorithms/exact_trees/node_stats.h"

typedef struct node_columns {
    /* Its rows are the node's, in their order, and only the features drawn are described. */
    ranked_columns columns;
    const tree_problem *problem;
    const sample *samples;
    bool coded;
    bool met_infinity; /* such a column is described as constant, and the fit must fail */
    int64_t row_capacity;
    ranker ranker;
    float *read;    /* the values of the feature in hand */
    int32_t *codes; /* and their codes */
    float *values;  /* by stored column: its distinct values */
} node_columns;

/* Allocates nothing. */
void node_columns_init(node_columns *n, const tree_problem *p, bool coded);
void node_columns_release(node_columns *n);

/* Forgets the last node's columns. False if there is no memory for this one's. */
bool node_columns_start(node_columns *n, const sample *samples, int32_t count, int worker);

/* Describes a feature and stores its keys. At most `max_features` of a node's may vary.
 * Starts to load the values of `likely_next`, unless that is -1. */
void node_columns_prepare(node_columns *n, int32_t feature, int32_t likely_next);

/* A search calls this once for each feature that it draws, before it uses the column. */
static inline const column *columns_draw(const ranked_columns *X, const feature_draws *draws,
                                         int32_t feature)
{
    if (X->of_node)
        node_columns_prepare(X->of_node, feature, draws_guess_next(*draws));
    return &X->columns[feature];
}

#endif
