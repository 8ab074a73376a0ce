#include "libaccel/algorithms/exact_trees/column_plan.h"

#include "libaccel/algorithms/exact_trees/sparse_columns.h"
#include "libaccel/core/sparse.h"
#include "libaccel/ops/backend.h"

enum {
    /* Random splits need no ranks. But X is still ranked if it has over WIDE columns and the fit
     * makes over MANY_PASSES passes over it, because ranks may take only one byte. */
    WIDE = 64,
    MANY_PASSES = 64,
    DEEP = 8,
    /* A feature costs a node as much as this many more rows. */
    FEATURE_OVERHEAD_ROWS = 8,
    /* Memory limits how much sooner threads prepare X. */
    MAX_SPEEDUP = 4,
    /* For a sparse X, the times to prepare an entry and to sort it in a node, over that to scan it.
     */
    PREPARE_ENTRY = 20,
    SORT_ENTRY = 10
};

/* The time to prepare a value along with all of X, over the time to do so for a node. */
#define RANK_ALL_OVER_RANK 1.0
#define BITS_ALL_OVER_BITS 0.5
#define RANK_ALL_OVER_BITS 3.0

/* The levels in a balanced subtree of this many rows, whose root is at this depth. */
static double levels_below(const accel_forest_options *o, int64_t rows, int64_t depth)
{
    return fmin((double)(o->max_depth - depth), log2((double)max(max_leaves(o, rows), 1)));
}

accel_status column_plan_init(column_plan *plan, const tree_problem *p, int64_t builders)
{
    const accel_forest_options *o = &p->options;
    const double columns = (double)p->view.columns, levels = levels_below(o, p->view.rows, 0);
    const double passes = (double)o->trees * levels * (double)o->max_features / columns;
    const bool random = o->splitter == ACCEL_RANDOM_SPLITS;
    const bool on_host = p->job->backend->on_host;
    const bool unranked = random && on_host && (columns <= WIDE || passes <= MANY_PASSES);
    const double ratio = unranked ? BITS_ALL_OVER_BITS
                         : random ? RANK_ALL_OVER_BITS
                                  : RANK_ALL_OVER_RANK;
    const double speedup = fmin((double)p->job->threads / (double)builders, MAX_SPEEDUP);
    *plan = (column_plan){.problem = p,
                          .all = p->given_columns,
                          .unranked = unranked,
                          .is_deep = levels > DEEP,
                          .cost_of_all = ratio * (double)p->view.rows * columns / speedup,
                          /* A device is sent every column. */
                          .wants_all = !on_host};
    if (!p->sparse || plan->all)
        return ACCEL_OK;
    plan->cost_of_all =
        PREPARE_ENTRY * (double)table_entries(p->sparse) + FEATURE_OVERHEAD_ROWS * columns;
    return sparse_columns_create(p->job, p->sparse, &plan->owned);
}

void column_plan_release(column_plan *plan)
{
    if (plan->owned)
        arena_release(&plan->owned->memory);
    plan->all = plan->owned = NULL;
}

/* What one feature costs a node that prepares its own rows. */
static int64_t feature_cost(const tree_problem *p, int32_t rows)
{
    if (!p->sparse)
        return rows + FEATURE_OVERHEAD_ROWS;
    const int64_t length = table_entries(p->sparse) / p->view.columns;
    return length + SORT_ENTRY * (length * rows / p->view.rows) + FEATURE_OVERHEAD_ROWS;
}

bool column_plan_allows_node(column_plan *plan, int32_t rows, int32_t depth)
{
    const accel_forest_options *o = &plan->problem->options;
    const int64_t values = feature_cost(plan->problem, rows) * o->max_features;
    /* The root may be the tree's only split. Below the root, assume half of a full subtree. */
    const double levels = depth ? fmax(levels_below(o, rows, depth) / 2, 1) : 1;
    const int64_t started = plan->trees_started;
    const double per_tree =
        ((double)plan->values_prepared + levels * (double)values) / (double)started;
    if (per_tree * (double)(o->trees - started + 1) >= plan->cost_of_all)
        plan->wants_all = true;
    if (plan->wants_all)
        return false;
    plan->values_prepared += values;
    return true;
}

accel_status column_plan_prepare_all(column_plan *plan)
{
    const tree_problem *p = plan->problem;
    job_log(p->job, ACCEL_LOG_DEBUG, "preparing all columns, after %lld values for single nodes",
            (long long)plan->values_prepared);
    TRY(p->sparse        ? sparse_columns_prepare(p->job, plan->owned)
        : plan->unranked ? columns_create_unranked(p->job, &p->view, plan->is_deep, &plan->owned)
                         : columns_create(p->job, &p->view, &plan->owned));
    plan->all = plan->owned;
    return ACCEL_OK;
}
