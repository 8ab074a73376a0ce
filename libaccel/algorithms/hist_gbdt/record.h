/* Grown trees, written down as a model. */
#ifndef ACCEL_HIST_GBDT_RECORD_H
#define ACCEL_HIST_GBDT_RECORD_H

#include "libaccel/algorithms/hist_gbdt/grower.h"
#include "libaccel/model/forest.h"

/* Its splits on categories number its own sets, from 0. */
typedef struct recorded_tree {
    accel_node *nodes;
    double *values;
    accel_category_set *sets;
    int64_t node_count, set_count;
} recorded_tree;

/* Lists the nodes depth first, left before right. `leaf_values` is by the backend's numbers. */
accel_status record_tree(job *j, arena *memory, const boost_grower *g, const double *leaf_values,
                         recorded_tree *tree);

typedef struct boosted_model {
    accel_forest *forest;
    double *start;
    accel_tree *trees;
    accel_category_set *sets;
    int64_t tree_capacity, set_capacity;
} boosted_model;

/* The caller destroys the forest if it is set, even after a failure. */
accel_status boosted_model_open(job *j, const boost_problem *p, boosted_model *m);
/* The tree's memory must come to belong to the forest. */
accel_status boosted_model_add(job *j, boosted_model *m, const recorded_tree *tree);

#endif
