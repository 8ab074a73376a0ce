/* Which leaves to split ahead of their turn, so that one exchange between shards serves several.
 *
 * Best-first growth takes the splits whose *reach*, the least gain from the root down to them, is
 * over some bar, and a score's bar moves slowly from tree to tree. A wrong guess costs a pass over
 * the leaf's rows and changes no result. Guesses rest on sums, so all shards make the same. */
#ifndef ACCEL_HIST_GBDT_LOOKAHEAD_H
#define ACCEL_HIST_GBDT_LOOKAHEAD_H

#include "libaccel/core/frontier.h"
#include "libaccel/core/job.h"

typedef struct lookahead {
    double *bars; /* by score; null where nothing is split ahead */
    int64_t score;
    double min_reach; /* of the tree's splits so far */
    frontier waiting; /* by reach; some have been split since */
    int64_t capacity;
} lookahead;

void lookahead_start_tree(lookahead *l, int64_t score);
accel_status lookahead_offer(job *j, arena *memory, lookahead *l, int32_t node, double reach);

/* Removes and returns a node that is likely to be split, or -1. The tree may take `left` more
 * splits, and `ahead` are made already. */
int32_t lookahead_next(lookahead *l, int64_t left, int64_t ahead);

/* `is_full` if the limit on leaves ended its growth. */
void lookahead_end_tree(lookahead *l, bool is_full);

#endif
