/* The ranks of one node's rows, for a fit that has not prepared all of X. A feature is ranked, or
 * converted to sortable bits, when the node draws it. A split depends only on the order of its
 * node's values, so the splitter finds the same one as with the ranks of all rows. */
#ifndef ACCEL_EXACT_TREES_NODE_COLUMNS_H
#define ACCEL_EXACT_TREES_NODE_COLUMNS_H

#include "libaccel/algorithms/exact_trees/draws.h"
#include "libaccel/algorithms/exact_trees/node_stats.h"

typedef struct node_columns {
    /* Its rows are the node's, in order. Only the columns of the features drawn are valid. */
    ranked_columns columns;
    const tree_problem *problem;
    const sample *samples;
    bool unranked;
    bool met_infinity; /* the column is then treated as constant, and the fit must fail */
    int64_t row_capacity;
    ranker ranker;
    float *feature_values; /* of the current feature */
    int32_t *bits;         /* their sortable bits */
    float *values;         /* by stored column: its distinct values */
} node_columns;

/* Allocates nothing. */
void node_columns_init(node_columns *n, const tree_problem *p, bool unranked);
void node_columns_release(node_columns *n);

/* Forgets the last node's columns. False if there is no memory for this one's. */
bool node_columns_start(node_columns *n, const sample *samples, int32_t count, int worker);

/* Fills in a feature's column and stores its ranks. At most `max_features` of a node's features may
 * be non-constant. Prefetches the values of `likely_next`, unless that is -1. */
void node_columns_prepare(node_columns *n, int32_t feature, int32_t likely_next);

/* The splitter calls this once for each feature that it draws, before it uses the column. */
static inline const column *columns_draw(const ranked_columns *X, const feature_draws *draws,
                                         int32_t feature)
{
    if (X->of_node)
        node_columns_prepare(X->of_node, feature, draws_guess_next(*draws));
    return &X->columns[feature];
}

#endif
