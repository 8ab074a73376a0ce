/* Converts grown trees into the library's model format. */
#ifndef ACCEL_HIST_GBDT_EXPORT_H
#define ACCEL_HIST_GBDT_EXPORT_H

#include "libaccel/algorithms/hist_gbdt/grower.h"
#include "libaccel/model/forest.h"

/* In a categorical split, the threshold is an index into this tree's own `sets`. */
typedef struct exported_tree {
    accel_node *nodes;
    double *values;
    accel_category_set *sets;
    int64_t node_count, set_count;
} exported_tree;

typedef struct grown_tree {
    const boost_problem *problem;
    const binned_rows *rows;
    const grown_node *nodes; /* may include some that the root does not reach */
    int64_t node_count, leaves;
    double hessian_step;
} grown_tree;

/* Writes a tree in depth-first order, left before right. `leaf_values` is indexed by
 * grown_node.leaf. */
accel_status export_tree(job *j, arena *memory, const grown_tree *g, const double *leaf_values,
                         exported_tree *tree);

typedef struct boosted_model {
    accel_forest *forest;
    double *start;
    accel_tree *trees;
    accel_category_set *sets;
    int64_t tree_capacity, set_capacity;
} boosted_model;

/* Creates an empty model. If `m->forest` is set, the caller must destroy it, even after a
 * failure. */
accel_status boosted_model_open(job *j, const boost_problem *p, boosted_model *m);
/* Appends a tree without copying it. The caller must hand the tree's arena over to the forest. */
accel_status boosted_model_add(job *j, boosted_model *m, const exported_tree *tree);

#endif
