/* DBSCAN's three searches. Each skips what cannot change its outcome, and that outcome does not
 * depend on the order in which pairs arrive. */
#ifndef ACCEL_DBSCAN_PASSES_H
#define ACCEL_DBSCAN_PASSES_H

#include "libaccel/search/search.h"

#define NO_CLUSTER INT32_MAX

typedef struct clustering {
    const search *search;
    const tree *tree;
    panel_mask *cores;    /* for each leaf */
    panel_mask *sociable; /* for each leaf: the rows found to have a neighbour */
    int32_t *clusters;    /* for each position, or NO_CLUSTER */
} clustering;

/* Sets `cores` and `sociable`. */
accel_status find_cores(const clustering *c, arena *scratch, const row_weights *weights,
                        int64_t min_samples);
/* Sets the cores' clusters, numbered in order of their lowest rows, and NO_CLUSTER elsewhere. */
accel_status link_cores(const clustering *c, arena *scratch);
/* Gives each other row the lowest cluster among its core neighbours. */
accel_status attach_borders(const clustering *c, arena *scratch);

#endif
