/* Reading the trees of scikit-learn's histogram boosting in place, through an accel_node_reader. */
#ifndef SKLEARNPATCH_RECORDS_H
#define SKLEARNPATCH_RECORDS_H

#include "buffers.h"

/* One element of PREDICTOR_RECORD_DTYPE. _sklearn/hist_model.py checks that they still match. */
typedef struct __attribute__((packed)) node_record {
    double value;
    uint32_t rows;
    int64_t feature;
    double threshold;
    uint8_t missing_left;
    uint32_t left, right;
    double gain;
    uint32_t depth;
    uint8_t is_leaf, bin, is_categorical;
    uint32_t set;
} node_record;

typedef struct record_tree {
    const node_record *nodes;
    int64_t first_set, set_count;
} record_tree;

typedef struct record_trees {
    record_tree *trees;
    int64_t features;
    const int64_t *columns; /* X's column for each feature; null if the order is the same */
    const accel_bins **categories;
    accel_bins *lists;
    accel_category_set *sets;
} record_trees;

/* Gives `e` a reader over `r->trees`, and its categories. The caller has set the counts of `e` and
 * the nodes of `r->trees`, and releases `r` even after a failure. `encoding` is None, or the
 * _Encoding of _native.pyi. */
bool view_records(buffers *owner, PyObject *encoding, record_trees *r, accel_ensemble *e);
void release_records(record_trees *r);

#endif
