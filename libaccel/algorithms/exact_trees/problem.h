/* What all the trees of one fit share. */
#ifndef ACCEL_EXACT_TREES_PROBLEM_H
#define ACCEL_EXACT_TREES_PROBLEM_H

#include "libaccel/algorithms/exact_trees/columns.h"
#include "libaccel/core/table.h"
#include "libaccel/model/node_layout.h"

enum {
    TABULATED_COUNTS = 2048
};

/* The caller's X, which is either `dense` or `sparse`, and any columns that it made from X. */
typedef struct training_rows {
    const accel_matrix *dense;
    const table *sparse; /* CSR or CSC */
    const ranked_columns *columns;
} training_rows;

typedef struct tree_problem {
    job *job;
    const exact_trees_kernels *kernels;
    accel_matrix view;                   /* of the caller's X; only its shape if that is sparse */
    const table *sparse;                 /* null for a dense X */
    const ranked_columns *X;             /* set in each builder's copy: the current node's ranks */
    const ranked_columns *given_columns; /* the caller's ranks for all of X, or null */
    accel_forest_options options;        /* with every default resolved */
    const accel_node_layout *layout;     /* of the nodes to write */
    int32_t outputs;
    int32_t classes;             /* 0 in regression */
    const int32_t *labels;       /* rows x outputs */
    const double *targets;       /* likewise */
    const int32_t *target_ranks; /* for absolute error: [output][row], all distinct */
    const double *y_log_y;       /* for Poisson: each row's sum over outputs */
    const double *n_log_n;       /* for entropy: of each integer under TABULATED_COUNTS */
    /* The rows that a bootstrap draws from; listed only if there are weights. */
    const int32_t *weighted_rows;
    int64_t weighted_count;
} tree_problem;

/* The number of values that a node has. */
static inline int64_t problem_width(const tree_problem *p)
{
    return p->outputs * max(p->classes, 1);
}

static inline bool has_one_label(const tree_problem *p)
{
    return p->classes && p->outputs == 1;
}

/* How many of a node's values are stored as it is grown, since they are not its leaves' sums: all
 * medians, or a first value that monotonic constraints may have clipped. */
static inline int64_t stored_values(const tree_problem *p)
{
    return p->options.criterion == ACCEL_ABSOLUTE_ERROR ? p->outputs : p->options.monotonic != NULL;
}

static inline bool is_categorical(const tree_problem *p, int64_t feature)
{
    return p->options.category_counts && p->options.category_counts[feature] >= 0;
}

/* Best splits on categories give sets of codes; random ones give the seeds of a hash. */
static inline bool has_category_sets(const tree_problem *p)
{
    return p->options.category_counts && p->options.splitter == ACCEL_BEST_SPLITS;
}

/* A best-first tree ends with leaves whose splits were found but not applied. In a caller's layout,
 * a classifier's leaves keep those splits' kinds, categories and missing sides, as scikit-learn's
 * do. */
static inline bool keeps_unapplied_splits(const tree_problem *p)
{
    return p->options.max_leaf_nodes && p->options.layout && p->classes;
}

static inline int64_t max_leaves(const accel_forest_options *o, int64_t rows)
{
    const int64_t leaves = min(rows / o->min_samples_leaf, (int64_t)1 << min(o->max_depth, 31));
    return o->max_leaf_nodes ? min(leaves, o->max_leaf_nodes) : leaves;
}

/* Checks y, the options and X's categories, and fills in all but the problem's X. */
accel_status problem_create(tree_problem *p, job *j, arena *memory, training_rows X,
                            const accel_matrix *y, const accel_forest_options *options);

/* Returns why a tree cannot have these weights, and sets `status`; or null if they are valid.
 * Thread-safe. */
const char *weights_error(const double *weights, int64_t rows, accel_status *status);

#endif
