/* DBSCAN's three searches. Each skips what cannot change its outcome, and that outcome does not
 * depend on the order in which pairs arrive. */
#ifndef ACCEL_DBSCAN_PASSES_H
#define ACCEL_DBSCAN_PASSES_H

#include "libaccel/algorithms/dbscan/union_find.h"
#include "libaccel/algorithms/neighbors/self_join.h"

#define NO_CLUSTER INT32_MAX

enum {
    /* To a task, in a plain pass over the rows. */
    PASS_ROWS = 16384
};

typedef struct clustering {
    const search *search;
    const tree *tree;
    panel_mask *cores;    /* for each leaf */
    panel_mask *sociable; /* for each leaf: the rows found to have a neighbour */
    int32_t *clusters;    /* for each position, or NO_CLUSTER */
} clustering;

static inline bool is_core_at(const clustering *c, int64_t position)
{
    return c->cores[position / PANEL] & lane_bit((int)(position % PANEL));
}

/* Sets `cores` and `sociable`. */
accel_status find_cores(const clustering *c, arena *scratch, const row_weights *weights,
                        int64_t min_samples);
/* Sets the cores' clusters, numbered in order of their lowest rows, and NO_CLUSTER elsewhere. */
accel_status link_cores(const clustering *c, arena *scratch);
/* Its last step, given the sets of positions. */
accel_status number_clusters(const clustering *c, arena *scratch, set_parent *parents);
/* Gives each other row the lowest cluster among its core neighbours. */
accel_status attach_borders(const clustering *c, arena *scratch);

#endif
