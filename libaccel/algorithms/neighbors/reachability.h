/* Prim's algorithm on reachability distances. It gives OPTICS's cluster ordering, and HDBSCAN's
 * spanning tree where distances tie. The next row is the one whose reachability is least, and of
 * those the lowest. Its predecessor is the first visited row that gave it that reachability. */
#ifndef ACCEL_NEIGHBORS_REACHABILITY_H
#define ACCEL_NEIGHBORS_REACHABILITY_H

#include "libaccel/algorithms/neighbors/core_distances.h"
#include "libaccel/spatial/point_kernels.h"

typedef struct reachability_rules {
    /* If set, a reachability is at least both rows' core distances. Otherwise it is at least the
     * visited row's, and is rounded. */
    bool is_mutual;
    double alpha;   /* it divides the distances */
    double max_eps; /* rows that are farther apart do not reach each other */
} reachability_rules;

/* scikit-learn's OPTICS rounds to 15 decimal places, so that more distances that should tie do. */
static inline double rounded_reachability(double distance)
{
    return rint(distance * REACHABILITY_SCALE) / REACHABILITY_SCALE;
}

/* Reads the graph's core distances, and writes the rest of it. `originals` is as from
 * find_core_distances(). */
accel_status order_by_reachability(job *j, const accel_index *index, reachability_rules rules,
                                   const int32_t *originals, const accel_optics_graph *graph);

#endif
