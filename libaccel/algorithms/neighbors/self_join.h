/* Radius search of a tree's rows among themselves. Each leaf walks the tree as one packet of
 * queries, nearest leaves first, and a visitor sees its neighbours a leaf at a time, as bit masks.
 * No neighbour list is ever stored. */
#ifndef ACCEL_NEIGHBORS_SELF_JOIN_H
#define ACCEL_NEIGHBORS_SELF_JOIN_H

#include "libaccel/ops/radius.h"
#include "libaccel/spatial/tree.h"

typedef struct search {
    job *job;
    const tree *tree;
    void *backend_state;
    int64_t batch;
} search;

/* Several threads call a visitor at once, but never two for the same leaf of queries. */
typedef struct visitor {
    void *state;
    /* The lanes of `leaf` that search. */
    panel_mask (*start)(void *state, int32_t leaf);
    /* Those of `queries` that could still learn something from `n`. May be null. */
    panel_mask (*narrow)(void *state, int32_t leaf, node n, panel_mask queries);
    /* Takes a pair's answer, in which no row neighbours itself. Returns the queries now done. */
    panel_mask (*take)(void *state, const leaf_pair *pair, const radius_answer *answer);
} visitor;

/* Call search_close() even if this fails. */
accel_status search_open(search *s, job *j, arena *memory, const tree *t);
accel_status search_run(const search *s, const visitor *v);
void search_close(search *s);

/* Whether a possible neighbour is one. Visitors ask only where it matters to them. */
static inline bool search_confirm(const tree *t, const leaf_pair *pair, const radius_answer *answer,
                                  int query, int target)
{
    return (answer->near[query] & lane_bit(target)) ||
           ball_holds(t->ball, t->order[(int64_t)pair->queries * PANEL + query],
                      t->order[(int64_t)pair->targets * PANEL + target]);
}

#endif
