/* The trees of scikit-learn's histogram boosting, which libaccel reads where they lie. */
#ifndef SKLEARNPATCH_RECORDS_H
#define SKLEARNPATCH_RECORDS_H

#include "buffers.h"

/* _sklearn/hist_model.py checks that scikit-learn still lays a node out like this. */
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
    const int64_t *columns; /* of X, for each of the records' features; null if they are the same */
    const accel_bins **categories;
    accel_bins *lists;
    accel_category_set *sets;
} record_trees;

/* Makes `e`, which has its counts, read `r->trees`, which have their nodes. `encoding` is the
 * _Encoding of _native.pyi. The caller releases `r`, even after a failure. */
bool view_records(buffers *owner, PyObject *encoding, record_trees *r, accel_ensemble *e);
void release_records(record_trees *r);

#endif
