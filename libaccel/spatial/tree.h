/* A tree of boxes over the rows' *keys*: their images, or projections of those. A row's *position*
 * is its place in the tree's order, leaf x PANEL + lane. */
#ifndef ACCEL_SPATIAL_TREE_H
#define ACCEL_SPATIAL_TREE_H

#include "libaccel/spatial/local_transform.h"
#include "libaccel/spatial/partition.h"
#include "libaccel/spatial/projection.h"
#include "libaccel/spatial/radius_predicate.h"

typedef struct tree {
    const metric *metric;
    const ball *ball; /* the radius of a search among its own rows; null in an index */
    projection projection;
    int64_t rows;
    int32_t leaves;
    int32_t *order;  /* the row at each position */
    int64_t columns; /* of a key */
    /* Each leaf's keys, then `extra` columns. With a ball, those are the inner and the outer
     * limits; in an index, the squares that product_tile() reads, if it applies. */
    float *panels;
    int64_t extra;
    float *boxes;  /* for each node: lows, then highs */
    split *splits; /* for each inner node */
    /* Likewise, or null if no node zooms. A zooming node's box is in the frame outside it; its
     * split, and the keys and boxes below it, are in its own. */
    zoom *zooms;
} tree;

enum {
    LIMIT_COLUMNS = 2,
    /* A tree of 2^31 rows is 26 levels deep, and a walk holds at most a node for each. */
    TREE_DEPTH = 30
};

accel_status tree_build(tree *t, job *j, arena *memory, const metric *m, const ball *b);

/* The shape of an index's tree over `m`, with no projection and no contents. */
tree tree_outline(const metric *m);

/* Writes keys[row][column] and the images' norms for up to PANEL rows of `m`, which is the tree's
 * metric or an extension of it. `scratch` holds projection_scratch() floats. */
void tree_keys(const tree *t, const job *j, const metric *m, const int32_t *rows, int count,
               float *keys, float *norms, float *scratch);

/* Writes a leaf's whole images, in the metric's own frame, as a panel, and after them its limits
 * if the tree has a ball. `scratch` holds PANEL images. */
void tree_image_panel(const tree *t, const job *j, int64_t leaf, float *panel, float *scratch);

/* The outer limit among keys, from an image of this norm to rows within `reach`, in image units. */
static inline float tree_outer_limit(const tree *t, float norm, double reach)
{
    return t->projection.count ? projection_limit(&t->projection, t->metric, norm, reach)
                               : metric_outer_limit(t->metric, norm, reach);
}

/* Whether a query's limit dwarfs product_tile()'s error. */
static inline bool tree_trusts_products(const tree *t, float norm, float limit)
{
    return t->extra && 128 * t->metric->relative * norm * norm < limit;
}

/* A panel of an index's queries, each with one limit. */
static inline radius_queries tree_packet(const tree *t, const float *panel, const float *limits)
{
    return (radius_queries){panel,      limits,          limits,
                            t->columns, t->metric->norm, (float)t->metric->power};
}

static inline node tree_root(const tree *t)
{
    return (node){0, t->leaves};
}

/* The lanes that hold rows: all of them, except in the last leaf. */
static inline panel_mask tree_lanes(const tree *t, int64_t leaf)
{
    return first_lanes(t->rows - leaf * PANEL);
}

static inline int64_t tree_panel_size(const tree *t)
{
    return (t->columns + t->extra) * PANEL;
}

static inline float *tree_panel(const tree *t, int64_t leaf)
{
    return t->panels + leaf * tree_panel_size(t);
}

static inline float *tree_box(const tree *t, node n)
{
    return t->boxes + node_index(n) * 2 * t->columns;
}

/* Null unless the node zooms. */
static inline const zoom *tree_zoom(const tree *t, node n)
{
    const bool zooms = t->zooms && !node_is_leaf(n) && t->zooms[split_index(n)].scale > 0;
    return zooms ? &t->zooms[split_index(n)] : NULL;
}

/* Whether a key belongs with an inner node's right child. */
static inline bool tree_sends_right(const tree *t, node n, const float *key)
{
    const split s = t->splits[split_index(n)];
    return key[s.column] > s.value;
}

static inline radius_queries tree_queries(const tree *t, int64_t leaf)
{
    const float *panel = tree_panel(t, leaf), *limits = panel + t->columns * PANEL;
    return (radius_queries){panel,      limits,          limits + PANEL,
                            t->columns, t->metric->norm, (float)t->metric->power};
}

#endif
