/* Which features a node may split on, and which of those it tries. */
#ifndef ACCEL_HIST_GBDT_CONSTRAINTS_H
#define ACCEL_HIST_GBDT_CONSTRAINTS_H

#include "libaccel/algorithms/hist_gbdt/problem.h"

/* The features split on above a node, from the root down. */
typedef struct split_path {
    const int64_t *features;
    int64_t depth;
} split_path;

/* Writes a flag for each feature. `marks` is as long, and is zero before and after. */
void constraints_allow(const boost_problem *p, split_path path, uint8_t *marks, uint8_t *allowed);

/* Clears the flags of the features that the node does not try. `stream` is the node's own. */
accel_status constraints_draw(job *j, const boost_problem *p, split_path path, uint64_t stream,
                              uint8_t *flags);

#endif
