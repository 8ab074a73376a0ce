/* Decides when a fit prepares (ranks or converts) all of X. That saves every later node from
 * ranking its own rows, but costs more than a whole fit that draws few features, samples few rows
 * or ends early. So nodes rank their own rows until the work so far predicts that preparing X is
 * cheaper. The trees are the same whenever that happens.
 *
 * Until a sparse X is prepared, nodes scan and sort the entries of each column that they draw. */
#ifndef ACCEL_EXACT_TREES_COLUMN_PLAN_H
#define ACCEL_EXACT_TREES_COLUMN_PLAN_H

#include "libaccel/algorithms/exact_trees/problem.h"

typedef struct column_plan {
    const tree_problem *problem;
    const ranked_columns *all; /* null until X is prepared; it changes only between rounds */
    ranked_columns *owned; /* the same, unless it is the caller's; a sparse X's from the start */
    bool unranked, is_deep;
    double cost_of_all; /* in values that a node could prepare in the same time */
    _Atomic int64_t trees_started, values_prepared;
    _Atomic bool wants_all;
} column_plan;

/* `builders` trees grow at a time. */
accel_status column_plan_init(column_plan *plan, const tree_problem *p, int64_t builders);
void column_plan_release(column_plan *plan);

/* Whether a node should prepare its own rows. If not, it must wait for column_plan_prepare_all().
 * Thread-safe. */
bool column_plan_allows_node(column_plan *plan, int32_t rows, int32_t depth);

/* Sets `all`. Rejects an infinity. */
accel_status column_plan_prepare_all(column_plan *plan);

#endif
