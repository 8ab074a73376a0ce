/* HDBSCAN's steps: the minimum spanning tree of the mutual reachability distances, its
 * single-linkage tree, and the clusters that are selected from that. */
#ifndef ACCEL_HDBSCAN_STEPS_H
#define ACCEL_HDBSCAN_STEPS_H

#include "libaccel/algorithms/neighbors/neighbors.h"

typedef struct edge {
    double weight;   /* the mutual reachability distance */
    double distance; /* it orders equal weights; Prim's algorithm gives its step instead */
    int32_t from, to;
} edge;

typedef struct spanning_tree {
    double *core_distances;
    int32_t *originals; /* see find_core_distances() */
    edge *edges;
    bool is_by_prim;
} spanning_tree;

/* Finds the core distances and the originals, and then the edges, unless it sets `is_by_prim`. It
 * does so where many distances tie. Which of the equal edges are taken then shapes the clusters,
 * and only Prim's algorithm takes those that scikit-learn does. */
accel_status span_by_boruvka(job *j, arena *memory, const accel_index *index, int64_t min_samples,
                             double alpha, spanning_tree *tree);

/* Writes the single-linkage tree of a spanning tree. */
accel_status link_edges(job *j, arena *memory, const edge *edges, int64_t rows,
                        accel_merge *linkage);

/* Rejects merges that do not form one tree with these sizes. */
accel_status linkage_check(job *j, arena *memory, const accel_merge *linkage, int64_t rows);

static inline int64_t linkage_node_size(const accel_merge *linkage, int64_t rows, int64_t node)
{
    return node < rows ? 1 : linkage[node - rows].size;
}

/* Condenses a valid single-linkage tree, selects its clusters and labels the rows.
 * `probabilities` may be null. */
accel_status select_clusters(job *j, arena *memory, const accel_merge *linkage, int64_t rows,
                             const accel_hdbscan_options *options, int64_t *labels,
                             double *probabilities);

#endif
