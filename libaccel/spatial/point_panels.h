/* Rows as panels of float64 points (see metric_point()), for the algorithms that need distances
 * themselves, and not only which are under a limit. In a k-d tree's order, they can also have a
 * float64 box for each of its nodes.
 *
 * A *sum* between points is the exact reduced distance, if `has_exact_sums`. Otherwise it bounds
 * the distance: it is the squared chord for an angle, and the 1-norm or 2-norm for another power.
 */
#ifndef ACCEL_SPATIAL_POINT_PANELS_H
#define ACCEL_SPATIAL_POINT_PANELS_H

#include "libaccel/spatial/metric.h"
#include "libaccel/spatial/partition.h"
#include "libaccel/spatial/point_kernels.h"

typedef struct point_panels {
    const metric *metric;
    const int32_t *order; /* the row at each position */
    int64_t rows, columns;
    int32_t leaves;
    filter_norm norm;
    bool has_exact_sums;
    bool has_squares; /* each panel ends with the column that estimate_tile() reads */
    double stretch;   /* the most by which `norm` exceeds a Minkowski metric's own */
    double *values;   /* the last panel repeats its last row in the unused lanes */
    double *boxes;    /* for each node: lows, then highs */
} point_panels;

/* Lays out `rows` rows of `m`. The result refers to `m` and `order`. */
accel_status point_panels_create(point_panels *p, job *j, arena *memory, const metric *m,
                                 const int32_t *order, int64_t rows);
accel_status point_panels_add_boxes(point_panels *p, job *j, arena *memory);

static inline int64_t point_panel_size(const point_panels *p)
{
    return (p->columns + p->has_squares) * PANEL;
}

static inline double *point_panel(const point_panels *p, int64_t leaf)
{
    return p->values + leaf * point_panel_size(p);
}

/* A point's values are PANEL apart. */
static inline const double *point_at(const point_panels *p, int64_t position)
{
    return point_panel(p, position / PANEL) + position % PANEL;
}

static inline double *point_box(const point_panels *p, kd_node n)
{
    return p->boxes + node_index(n) * 2 * p->columns;
}

/* The lanes of a leaf that hold rows. */
static inline int point_lanes(const point_panels *p, int64_t leaf)
{
    return (int)min(PANEL, p->rows - leaf * PANEL);
}

/* The sum between a point and the nearest or the farthest place in a node's box. */
static inline double point_box_sum(const point_panels *p, kd_node n, const double *point,
                                   int64_t stride, bool farthest)
{
    const double *box = point_box(p, n);
    double sum = 0;
    for (int64_t c = 0; c < p->columns; c++) {
        const double value = point[c * stride], low = box[c], high = box[p->columns + c];
        const double gap = farthest ? greater_of(value - low, high - value)
                                    : fabs(value - lesser_of(greater_of(value, low), high));
        sum = p->norm == NORM_L2   ? sum + gap * gap
              : p->norm == NORM_L1 ? sum + gap
                                   : greater_of(sum, gap);
    }
    return sum;
}

/* No pair at or within a distance has a sum over this, unless the sum is an estimate. */
double point_limit(const point_panels *p, double distance);
/* Every pair with a sum under this is within the distance. Not for cosine. */
double point_inner_limit(const point_panels *p, double distance);
/* The least or the greatest distance of a pair with this sum. */
double point_distance_bound(const point_panels *p, double sum, bool greatest);

/* The exact reduced distance between a row of `queries` and the row at a position, given their sum
 * from sum_point(). */
static inline double point_reduced(const point_panels *p, const metric *queries, int64_t query,
                                   int64_t position, double sum)
{
    return p->has_exact_sums
               ? sum
               : metric_reduced(queries, query, p->metric, p->order[position], 1, INFINITY);
}

/* Writes the sums between the queries in `asked` and a leaf, each within ESTIMATE_ERROR. `queries`
 * is laid out like a panel of `p`. Returns the queries whose sums are estimates. */
panel_mask point_tile_sums(const point_panels *p, const job *j, const double *queries,
                           panel_mask asked, int64_t leaf, point_tile *tile);
/* Writes the distances between the rows of two leaves, each within ESTIMATE_ERROR. The totals are
 * valid only over a full leaf. */
void point_tile_distances(const point_panels *p, const job *j, int64_t row_leaf,
                          int64_t column_leaf, point_tile *tile);

#endif
