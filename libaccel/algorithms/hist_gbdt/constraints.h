/* Interaction constraints and feature subsampling: the features that a node may split on. */
#ifndef ACCEL_HIST_GBDT_CONSTRAINTS_H
#define ACCEL_HIST_GBDT_CONSTRAINTS_H

#include "libaccel/algorithms/hist_gbdt/problem.h"

/* The features split on above a node, from the root down. */
typedef struct split_path {
    const int64_t *features;
    int64_t depth;
} split_path;

/* Writes, for each feature, whether the interaction constraints allow it below `path`. `marks` is
 * scratch with a byte per feature, zero before and after. */
void constraints_allow(const boost_problem *p, split_path path, uint8_t *marks, uint8_t *allowed);

/* Returns the seed of a node's draws. Trees are numbered through the whole fit. */
static inline uint64_t constraints_stream(const boost_problem *p, int64_t tree, int64_t node)
{
    return random_bits(random_bits(~p->options.seed, tree), node);
}

/* Applies max_features or the sampler: writes the flags of the allowed features that are drawn. */
accel_status constraints_draw(job *j, const boost_problem *p, split_path path, uint64_t stream,
                              const uint8_t *allowed, uint8_t *flags);

#endif
