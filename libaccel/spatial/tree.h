/* The k-d tree that DBSCAN and the neighbour index search. Each leaf is one panel, and each node
 * has a bounding box.
 *
 * The tree is built on the rows' *coordinates*: the normalized rows, or their projections. A row's
 * *position* is its index in the tree's order, leaf x PANEL + lane. */
#ifndef ACCEL_SPATIAL_TREE_H
#define ACCEL_SPATIAL_TREE_H

#include "libaccel/spatial/local_transform.h"
#include "libaccel/spatial/partition.h"
#include "libaccel/spatial/projection.h"
#include "libaccel/spatial/radius_predicate.h"

typedef struct kd_tree {
    const metric *metric;
    const radius_predicate *predicate; /* for a self-join; null in an index */
    projection projection;
    int64_t rows;
    int32_t leaves;
    int32_t *order;  /* the row at each position */
    int64_t columns; /* of coordinates */
    /* Each leaf's coordinates, then `extra_columns`. With a predicate, those are the inner and the
     * outer limits; in an index, the squares that product_tile() reads, if it applies. */
    float *panels;
    int64_t extra_columns;
    float *boxes;     /* for each node: lows, then highs */
    kd_split *splits; /* for each inner node */
    /* For each inner node, or null if none has one. Such a node's box is under the transform above
     * it; its split, and the coordinates and boxes below it, are under its own. */
    local_transform *local_transforms;
} kd_tree;

enum {
    LIMIT_COLUMNS = 2,
    /* A tree of 2^31 rows is 26 levels deep, and a walk holds at most a node for each. */
    TREE_DEPTH = 30
};

/* Builds a tree over the rows of `m`: for a self-join within the radius of `predicate`, or for an
 * index if `predicate` is null. The tree refers to both. */
accel_status tree_build(kd_tree *t, job *j, arena *memory, const metric *m,
                        const radius_predicate *predicate);

/* Returns the sizes of an index's tree over `m`, with no projection and no contents. */
kd_tree tree_sizes_only(const metric *m);

/* Writes coords[row][column] and the normalized rows' norms, for up to PANEL rows of `m`, which is
 * the tree's metric or an extension of it. `scratch` holds projection_scratch() floats. */
void tree_coordinates(const kd_tree *t, const job *j, const metric *m, const int32_t *rows,
                      int count, float *coords, float *norms, float *scratch);

/* As metric_outer_limit(), for sums over the tree's coordinates. */
static inline float tree_outer_limit(const kd_tree *t, float norm, double radius)
{
    return t->projection.count ? projection_limit(&t->projection, t->metric, norm, radius)
                               : metric_outer_limit(t->metric, norm, radius);
}

/* Whether a query's limit is far larger than product_tile()'s error. */
static inline bool tree_can_use_products(const kd_tree *t, float norm, float limit)
{
    return t->extra_columns && 128 * t->metric->relative * norm * norm < limit;
}

/* Describes a panel of queries against an index, each with one limit. */
static inline radius_queries tree_query_panel(const kd_tree *t, const float *panel,
                                              const float *limits)
{
    return (radius_queries){panel,      limits,          limits,
                            t->columns, t->metric->norm, (float)t->metric->power};
}

static inline kd_node tree_root(const kd_tree *t)
{
    return (kd_node){0, t->leaves};
}

/* The lanes that hold rows: all of them, except in the last leaf. */
static inline panel_mask tree_lanes(const kd_tree *t, int64_t leaf)
{
    return first_lanes(t->rows - leaf * PANEL);
}

static inline int64_t tree_panel_size(const kd_tree *t)
{
    return (t->columns + t->extra_columns) * PANEL;
}

static inline float *tree_panel(const kd_tree *t, int64_t leaf)
{
    return t->panels + leaf * tree_panel_size(t);
}

static inline float *tree_box(const kd_tree *t, kd_node n)
{
    return t->boxes + node_index(n) * 2 * t->columns;
}

/* Null unless the node has a local transform. */
static inline const local_transform *tree_local_transform(const kd_tree *t, kd_node n)
{
    const bool has_one =
        t->local_transforms && !node_is_leaf(n) && t->local_transforms[split_index(n)].scale > 0;
    return has_one ? &t->local_transforms[split_index(n)] : NULL;
}

/* Whether a point belongs with an inner node's right child. */
static inline bool tree_sends_right(const kd_tree *t, kd_node n, const float *point)
{
    const kd_split s = t->splits[split_index(n)];
    return point[s.column] > s.value;
}

/* Describes a leaf's own rows as queries. The tree must have a predicate. */
static inline radius_queries tree_leaf_queries(const kd_tree *t, int64_t leaf)
{
    const float *panel = tree_panel(t, leaf), *limits = panel + t->columns * PANEL;
    return (radius_queries){panel,      limits,          limits + PANEL,
                            t->columns, t->metric->norm, (float)t->metric->power};
}

#endif
