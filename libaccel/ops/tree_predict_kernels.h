/* The vector routines for unrounded trees. */
#ifndef ACCEL_OPS_TREE_PREDICT_KERNELS_H
#define ACCEL_OPS_TREE_PREDICT_KERNELS_H

#include "libaccel/core/kernels.h"
#include "libaccel/model/ensemble.h"

/* Rows as unrounded trees see them. A value's *key* is its rank: how many of its feature's edges
 * lie below it. The edges are the thresholds in use, so small integers make float64's decisions.
 *
 * Column 0 is all zeros. A numeric feature has a column for each way in which its splits send NaN:
 * there NaN is the least key, or the greatest. Categorical features come last, with one column each
 * that holds the category's number, or NO_CATEGORY. */
typedef struct ranked_feature {
    int64_t feature;
    int64_t edge_count;
    const double *edges;    /* ascending: the categories, or the thresholds under infinity */
    const float *low_edges; /* each rounded down, so that a float32 compares alike with both */
    uint32_t columns[2];    /* for NaN going right and left; 0 if no split needs it */
    bool categorical;
} ranked_feature;

/* The distinct thresholds and their ranks, in an open hash table that is at most half full. */
typedef struct edge_set {
    struct edge *slots;
    int64_t capacity, count;
} edge_set;

typedef struct ranking {
    edge_set thresholds;
    ranked_feature *features; /* only those that some split reads, in order */
    int64_t feature_count;
    int32_t *places; /* of each of the ensemble's features among those, or -1 */
    int64_t columns, first_set_column;
    int64_t max_edges; /* of a numeric feature */
    /* The keys that go right: for each of the ensemble's sets, without NO_CATEGORY and with it. */
    accel_category_set *sets;
    int64_t set_count;
} ranking;

/* Small unrounded trees, for many rows. Every split is put to every row of a block, a vector of
 * bytes at a time, which costs less than the loads of a walk.
 *
 * All rows start with the label 0. Split i gives the label i + 1 to those rows of its own label
 * that go right; those that go left keep theirs. So a row ends with the label of its leaf. */
enum {
    SIEVE_ROWS = 256, /* in a block, which holds its keys as [column][SIEVE_ROWS] */
    MAX_SIEVE_LEAVES = 256,
    MAX_SIEVE_NODES = 2 * MAX_SIEVE_LEAVES - 1,
    /* A byte holds each rank, and NaN above them. */
    MAX_SIEVE_EDGES = 254,
    /* Ranks are stored less this, since most processors compare only signed bytes. */
    RANK_BIAS = 128
};

typedef struct sieve_split {
    const accel_category_set *set; /* null if it has a limit */
    uint32_t column;
    int8_t limit;
    uint8_t label;
} sieve_split;

typedef struct sieve_tree {
    sieve_split *splits;
    int64_t split_count;
    double *values; /* for each label, its leaf's times the rate */
    int32_t *nodes; /* and its leaf's number */
} sieve_tree;

typedef struct tree_predict_kernels {
    /* Writes the keys of rows [begin, end) as panels, as keys_write() does. */
    void (*rank_panels)(const ranking *r, const accel_matrix *X, int64_t begin, int64_t end,
                        uint32_t *panels);
    /* The same for a sieve's block. Past the last panel, it is left as it was. */
    void (*rank_block)(const ranking *r, const accel_matrix *X, int64_t begin, int64_t end,
                       int8_t *block);
    /* Writes SIEVE_ROWS labels. */
    void (*sift)(const sieve_tree *tree, const int8_t *block, uint8_t *labels);
    /* Adds each label's value to its row's sum, for `rows` rounded up to whole panels. */
    void (*add_values)(const sieve_tree *tree, const uint8_t *labels, int64_t rows, double *sums);
} tree_predict_kernels;

#endif
