/* A tree of boxes over the rows' *keys*: their images, or projections of those. A row's *position*
 * is its place in the tree's order, leaf x PANEL + lane. */
#ifndef ACCEL_TREE_H
#define ACCEL_TREE_H

#include "libaccel/search/partition.h"
#include "libaccel/search/projection.h"

typedef struct tree {
    const metric *metric;
    projection projection;
    int64_t rows;
    int32_t leaves;
    int32_t *order;  /* the row at each position */
    int64_t columns; /* of a key */
    float *panels;   /* for each leaf: its keys, then the inner and the outer limits */
    float *boxes;    /* for each node: lows, then highs */
} tree;

/* A leaf's panel has these two columns of limits after its keys. */
enum {
    LIMIT_COLUMNS = 2
};

accel_status tree_build(tree *t, job *j, arena *memory, const metric *m);

/* Writes a leaf's whole images and their limits, as a panel. `scratch` holds PANEL images. */
void tree_image_panel(const tree *t, const job *j, int64_t leaf, float *panel, float *scratch);

static inline node tree_root(const tree *t)
{
    return (node){0, t->leaves};
}

/* The lanes that hold rows: all of them, except in the last leaf. */
static inline panel_mask tree_lanes(const tree *t, int64_t leaf)
{
    const int64_t count = t->rows - leaf * PANEL;
    return count >= PANEL ? ~(panel_mask)0 : lane_bit((int)count) - 1;
}

static inline float *tree_panel(const tree *t, int64_t leaf)
{
    return t->panels + leaf * (t->columns + LIMIT_COLUMNS) * PANEL;
}

static inline float *tree_box(const tree *t, node n)
{
    return t->boxes + node_index(n) * 2 * t->columns;
}

static inline radius_queries tree_queries(const tree *t, int64_t leaf)
{
    const float *panel = tree_panel(t, leaf), *limits = panel + t->columns * PANEL;
    return (radius_queries){panel,      limits,          limits + PANEL,
                            t->columns, t->metric->norm, (float)t->metric->power};
}

#endif
