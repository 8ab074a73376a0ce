/* Chooses leaves to split ahead of their turn, so that one allreduce or one parallel loop serves
 * several splits.
 *
 * A node's *path gain* is the lowest gain among its own split and its ancestors'. Best-first growth
 * takes exactly the splits whose path gain reaches some cutoff, and for a given score that cutoff
 * changes slowly from tree to tree. A wrong guess costs a pass over the leaf's rows and changes no
 * result. Guesses depend only on sums over all shards, so every shard makes the same ones. */
#ifndef ACCEL_HIST_GBDT_LOOKAHEAD_H
#define ACCEL_HIST_GBDT_LOOKAHEAD_H

#include "libaccel/core/frontier.h"
#include "libaccel/core/job.h"

typedef struct lookahead {
    double *cutoffs; /* estimates, by score, or 0; null if look-ahead is off */
    int64_t score;
    double min_path_gain; /* of the tree's splits so far */
    frontier waiting;     /* by path gain; some have since been split */
    int64_t capacity;
} lookahead;

void lookahead_start_tree(lookahead *l, int64_t score);
accel_status lookahead_push(job *j, arena *memory, lookahead *l, int32_t node, double path_gain);

/* Whether to split the first waiting node now. The tree may take `remaining` more splits, and
 * `ahead` look-ahead splits are waiting to be taken. If a wrong guess `is_cheap`, it guesses more
 * boldly. */
bool lookahead_is_likely(const lookahead *l, int64_t remaining, int64_t ahead, bool is_cheap);

/* Updates the cutoff. `is_full` says that max_leaf_nodes ended the tree's growth. */
void lookahead_end_tree(lookahead *l, bool is_full);

#endif
