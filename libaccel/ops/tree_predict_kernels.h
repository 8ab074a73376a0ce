/* The CPU's vector kernels for trees with float64 splits, and the data that they read. */
#ifndef ACCEL_OPS_TREE_PREDICT_KERNELS_H
#define ACCEL_OPS_TREE_PREDICT_KERNELS_H

#include "libaccel/core/kernels.h"
#include "libaccel/model/ensemble.h"

/* For trees with float64 splits, a value is encoded as its *bin index*: how many of its feature's
 * thresholds lie below it. The thresholds are those that the ensemble uses, so comparing bin
 * indices gives exactly the result of comparing in float64.
 *
 * Column 0 is all zeros. A numeric feature has one column for its splits that send NaN left, where
 * NaN is the smallest index, and one for those that send it right, where it is the largest.
 * Categorical features come last, with one column each that holds the code, or NO_CATEGORY. */
typedef struct binned_feature {
    int64_t feature;
    int64_t threshold_count;
    const double *thresholds;    /* ascending, without +infinity; or the categories */
    const float *thresholds_f32; /* rounded down, so a float32 compares the same with both */
    uint32_t columns[2];         /* for NaN going right and left; 0 if no split needs it */
    bool categorical;
} binned_feature;

/* The distinct thresholds and their bin indices, in an open-addressed hash table that is at most
 * half full. */
typedef struct threshold_set {
    struct threshold_entry *slots;
    int64_t capacity, count;
} threshold_set;

typedef struct threshold_bins {
    threshold_set distinct;
    binned_feature *features; /* only those that some split reads, in order */
    int64_t feature_count;
    int32_t *feature_index; /* maps an ensemble's feature to `features`, or to -1 */
    int64_t columns, first_set_column;
    int64_t max_thresholds; /* of a numeric feature */
    /* The codes that go right: each of the ensemble's sets, without and then with NO_CATEGORY. */
    accel_category_set *sets;
    int64_t set_count;
} threshold_bins;

/* Predicated traversal, for small trees and many rows. Every split is evaluated for every row of a
 * block, on vectors of bytes, which is faster than following each row's path through memory.
 *
 * All rows start with the label 0. Split i applies to the rows that have its `label`: those that go
 * right get the label i + 1, and those that go left keep theirs. So a row's final label identifies
 * its leaf. */
enum {
    PREDICATED_ROWS = 256, /* in a block, laid out as [column][row] */
    MAX_PREDICATED_LEAVES = 256,
    MAX_PREDICATED_NODES = 2 * MAX_PREDICATED_LEAVES - 1,
    /* One byte must hold every bin index, and NaN above them. */
    MAX_PREDICATED_THRESHOLDS = 254,
    /* Subtracted from numeric bin indices, since most processors compare only signed bytes. */
    BIN_BIAS = 128
};

typedef struct predicated_split {
    const accel_category_set *set; /* the codes that go right; null for a numeric split */
    uint32_t column;
    int8_t threshold;
    uint8_t label;
} predicated_split;

typedef struct predicated_tree {
    predicated_split *splits;
    int64_t split_count;
    double *values; /* by label: the leaf's value times the learning rate */
    int32_t *nodes; /* by label: the leaf's node index */
} predicated_tree;

typedef struct tree_predict_kernels {
    /* Writes the bin indices of rows [begin, end) as panels. Unused lanes repeat the last row. */
    void (*bin_panels)(const threshold_bins *bins, const accel_matrix *X, int64_t begin,
                       int64_t end, uint32_t *panels);
    /* Writes them as the bytes of one block. Rows past the last panel are left unchanged. */
    void (*bin_block)(const threshold_bins *bins, const accel_matrix *X, int64_t begin, int64_t end,
                      int8_t *block);
    /* Writes the leaf label of each of the block's PREDICATED_ROWS rows. */
    void (*traverse_predicated)(const predicated_tree *tree, const int8_t *block, uint8_t *labels);
    /* Adds each label's value to its row's sum, for `rows` rounded up to whole panels. */
    void (*add_values)(const predicated_tree *tree, const uint8_t *labels, int64_t rows,
                       double *sums);
} tree_predict_kernels;

#endif
