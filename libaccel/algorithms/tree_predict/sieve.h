/* Small unrounded trees, for many rows. Every split is put to every row of a block, a vector of
 * bytes at a time, which costs less than the loads of a walk.
 *
 * All rows start with the label 0. Split i gives the label i + 1 to those rows of its own label
 * that go right; those that go left keep theirs. So a row ends with the label of its leaf. */
#ifndef ACCEL_TREE_PREDICT_SIEVE_H
#define ACCEL_TREE_PREDICT_SIEVE_H

#include "libaccel/algorithms/tree_predict/ranking.h"

enum {
    SIEVE_ROWS = 256, /* in a block, which holds its keys as [column][SIEVE_ROWS] */
    MOST_SIEVE_LEAVES = 256,
    MOST_SIEVE_NODES = 2 * MOST_SIEVE_LEAVES - 1,
    /* A byte holds each rank, and NaN above them. */
    MOST_SIEVE_EDGES = 254,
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

/* Sets `*trees` to null if the ensemble is not one for the sieve. */
accel_status sieve_create(job *j, arena *memory, const accel_ensemble *e, const ranking *r,
                          const sieve_tree **trees);

#endif
