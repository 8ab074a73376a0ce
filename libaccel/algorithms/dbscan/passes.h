/* DBSCAN's three passes: find the core rows, link them into clusters, and attach the border rows.
 * Each is a radius self-join that skips the pairs that cannot change its result, and that result
 * does not depend on the order in which pairs arrive.
 *
 * A row's *position* is its index in the tree's order: leaf x PANEL + lane. */
#ifndef ACCEL_DBSCAN_PASSES_H
#define ACCEL_DBSCAN_PASSES_H

#include "libaccel/algorithms/dbscan/core_rule.h"
#include "libaccel/algorithms/neighbors/self_join.h"
#include "libaccel/core/union_find.h"
#include "libaccel/ops/dbscan.h"

enum {
    /* Rows per task, in loops that do little for each row. */
    PASS_ROWS = 16384
};

typedef struct clustering {
    const self_join *search;
    const kd_tree *tree;
    panel_mask *cores;         /* for each leaf: its core rows */
    panel_mask *has_neighbour; /* for each leaf: the rows found to have a neighbour */
    int32_t *clusters;         /* for each position, or NO_CLUSTER */
} clustering;

static inline bool is_core_at(const clustering *c, int64_t position)
{
    return c->cores[position / PANEL] & lane_bit((int)(position % PANEL));
}

/* Sets `cores` and `has_neighbour`. */
accel_status find_cores(const clustering *c, arena *scratch, const core_rule *rule);
/* Sets `clusters` for core rows, numbered in order of each cluster's lowest core row, and
 * NO_CLUSTER for the others. */
accel_status link_cores(const clustering *c, arena *scratch);
/* The last step of link_cores(): turns the disjoint sets of positions into cluster numbers. */
accel_status number_clusters(const clustering *c, arena *scratch, set_parent *parents);
/* Gives each row that is not core the lowest cluster among its core neighbours. */
accel_status attach_borders(const clustering *c, arena *scratch);

#endif
