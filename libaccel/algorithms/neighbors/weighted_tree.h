/* An index's k-d tree with float64 points, boxes and weights. Densities, counts and long lists
 * take whole nodes of it at once, which the float32 tree cannot do. */
#ifndef ACCEL_NEIGHBORS_WEIGHTED_TREE_H
#define ACCEL_NEIGHBORS_WEIGHTED_TREE_H

#include "libaccel/algorithms/neighbors/neighbors.h"
#include "libaccel/spatial/point_panels.h"

enum {
    BALL_LEAVES = 4 /* the fewest in a node that has a ball */
};

typedef struct weighted_tree {
    arena memory; /* it holds this struct too */
    point_panels points;
    double *weights, *log_weights; /* by position; unused lanes weigh nothing */
    double *node_weights;
    /* A ball around each large node, by split_index(). In many columns it is far tighter than the
     * box. Null if there are few. */
    double *centres, *radii;
} weighted_tree;

/* One query's walk of the tree. */
typedef struct tree_walk {
    const job *job;
    const weighted_tree *tree;
    const metric *queries;
    int64_t query;
    const double *point; /* the query's, contiguous */
    int worker;
} tree_walk;

/* Calls `walk` for each query, in parallel. The index keeps the tree that this makes. */
accel_status walk_for_each_query(job *j, const accel_index *index, const table *queries,
                                 void (*walk)(const tree_walk *, const void *), const void *state);

/* Gives room for a query's list. Either pointer may be null, and is then not written. */
typedef struct list_space {
    int32_t *rows;
    double *distances;
} list_space;
typedef list_space (*list_allocator)(void *state, int64_t query, int64_t count, int worker);

/* Runs a checked radius request whose lists are in order of row. It is quicker than request_run()
 * if they are long. */
accel_status list_by_walking(job *j, const request *r, list_allocator allocate,
                             void *allocator_state);

static inline kd_node walk_root(const tree_walk *w)
{
    return (kd_node){0, w->tree->points.leaves};
}

/* The same bound as walk_node_sum(), from the node's ball. */
double walk_ball_sum(const tree_walk *w, kd_node n, bool farthest);

/* A bound on the least or the greatest sum between the query and a node's rows. */
static inline double walk_node_sum(const tree_walk *w, kd_node n, bool farthest)
{
    const double by_box = point_box_sum(&w->tree->points, n, w->point, 1, farthest);
    if (!w->tree->radii || n.end - n.first < BALL_LEAVES)
        return by_box;
    const double by_ball = walk_ball_sum(w, n, farthest);
    return farthest ? lesser_of(by_box, by_ball) : greater_of(by_box, by_ball);
}

static inline void walk_leaf_sums(const tree_walk *w, int64_t leaf, double *sums)
{
    const point_panels *p = &w->tree->points;
    (void)w->job->kernels->points->sum_point(p->norm, point_panel(p, leaf), p->columns, w->point, 1,
                                             NULL, sums);
}

#endif
