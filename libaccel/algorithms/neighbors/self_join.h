/* Radius search of a tree's rows among themselves. Each leaf's rows walk the tree together, nearest
 * leaves first, and a visitor receives their neighbours a leaf at a time, as bit masks.
 * Memory is linear in the rows. */
#ifndef ACCEL_NEIGHBORS_SELF_JOIN_H
#define ACCEL_NEIGHBORS_SELF_JOIN_H

#include "libaccel/algorithms/neighbors/candidate_pairs.h"

typedef struct leaf_pair {
    int32_t queries, targets; /* leaves of the tree */
    panel_mask asked;         /* the queries that need an answer */
} leaf_pair;

typedef struct self_join {
    job *job;
    const kd_tree *tree;
    candidate_pairs candidates; /* if it has any heads, these are visited instead of the tree */
} self_join;

/* Several threads call a visitor at once, but never two for the same leaf of queries. */
typedef struct join_visitor {
    void *state;
    /* Returns the lanes of `leaf` to search for. */
    panel_mask (*start)(void *state, int32_t leaf);
    /* Returns those of `queries` that still need the rows of node `n`. May be null. */
    panel_mask (*prune)(void *state, int32_t leaf, kd_node n, panel_mask queries);
    /* Receives a pair's answer, in which no row neighbours itself. Returns the queries that are now
     * done. */
    panel_mask (*on_answer)(void *state, const leaf_pair *pair, const radius_answer *answer);
} join_visitor;

/* Chooses a method, for visitors that are mostly done with a row once it has `enough` neighbours.
 * The search then owns the tree's panels, and may overwrite them. */
accel_status self_join_open(self_join *s, job *j, arena *memory, kd_tree *t, int64_t enough);
accel_status self_join_run(const self_join *s, const join_visitor *v);

/* Whether a possible neighbour really is one. It may compute an exact distance, so visitors ask
 * only where it matters to them. */
static inline bool self_join_confirm(const kd_tree *t, const leaf_pair *pair,
                                     const radius_answer *answer, int query, int target)
{
    return (answer->near[query] & lane_bit(target)) ||
           radius_predicate_holds(t->predicate, t->order[(int64_t)pair->queries * PANEL + query],
                                  t->order[(int64_t)pair->targets * PANEL + target]);
}

#endif
