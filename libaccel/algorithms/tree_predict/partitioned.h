/* For trees that are small, unrounded or behind a reader, where packing would not pay. The rows
 * that reach a node travel on as a party, so a node is read once for all of them, and never if none
 * comes. */
#ifndef ACCEL_TREE_PREDICT_PARTITIONED_H
#define ACCEL_TREE_PREDICT_PARTITIONED_H

#include "libaccel/model/ensemble.h"

enum {
    /* The most trees x rows in one call. */
    PARTY_WALKS = 1024
};

/* Writes leaves[tree][row] for rows [begin, end), and likewise the leaves' values if each has one.
 * False if a party met a malformed node. */
bool walk_in_parties(const accel_ensemble *e, int64_t first_tree, int64_t tree_count,
                     const accel_matrix *X, int64_t begin, int64_t end, int32_t *leaves,
                     double *values);

#endif
