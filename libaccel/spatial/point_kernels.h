/* The CPU's kernels on panels of float64 points, laid out as [column][lane]; one of the function
 * tables in core/kernels.h. `norm` is never NORM_LP. */
#ifndef ACCEL_SPATIAL_POINT_KERNELS_H
#define ACCEL_SPATIAL_POINT_KERNELS_H

#include "libaccel/spatial/filter.h"

/* The relative error of a sum that comes from dot products, and so of any estimated distance. */
#define ESTIMATE_ERROR 0x1p-30

/* A value for each pair of lanes of two panels. */
typedef struct point_tile {
    _Alignas(64) double values[PANEL][PANEL];
    double row_totals[PANEL], column_totals[PANEL];
} point_tile;

/* A panel of queries, each of which looks for the nearest row that has another label. */
typedef struct labelled_queries {
    const double *panel;
    int64_t columns;
    filter_norm norm;
    double labels[PANEL];
    double limits[PANEL]; /* on the sums that are of interest */
    double lowest[PANEL]; /* a lower bound on the sums of the rows that have been dealt with */
} labelled_queries;

/* OPTICS rounds its distances to multiples of 1 / this, as scikit-learn does. */
#define REACHABILITY_SCALE 1e15

/* It covers the roundings between a sum and the reachability that it gives. */
#define REACHABILITY_MARGIN (1 + 0x1p-49)

/* What a visit to a row offers to the others; see algorithms/neighbors/reachability.h. */
typedef struct reachability_offer {
    double step; /* of the ordering, at which it was visited */
    double core; /* its core distance */
    double alpha;
    double rounding;  /* 1 / REACHABILITY_SCALE, or 0 if reachabilities are not rounded */
    bool takes_roots; /* a sum is the square of a distance, and not the distance itself */
} reachability_offer;

typedef struct point_panel_kernels {
    /* Writes the sums between a point, whose values are `stride` apart, and each lane. It adds the
     * columns in order, as the exact distance does. Returns the lanes whose sums are at or under
     * their limits, or none if `limits` is null. */
    panel_mask (*sum_point)(filter_norm norm, const double *panel, int64_t columns,
                            const double *point, int64_t stride, const double *limits,
                            double *sums);
    /* Writes the mean squared difference between a point and each lane, over the columns in which
     * the lane is not NaN, or NaN if there are none. The point is `count` values and their columns.
     * Returns the lanes whose means are at or under the limit. */
    panel_mask (*mean_shared_squares)(const double *panel, const double *values,
                                      const int32_t *columns, int64_t count, double limit,
                                      double *means);
    /* Estimates the sums of squares for the queries in `asked`, by dot products. Each panel has one
     * more column, of squared norms. Returns the queries for which an estimate may be out by more
     * than ESTIMATE_ERROR. It fuses its multiply-adds, so the last bits depend on the
     * instruction set. */
    panel_mask (*estimate_tile)(const double *queries, panel_mask asked, const double *targets,
                                int64_t columns, point_tile *tile);
    /* Sets the totals, after replacing each value by its square root if `takes_roots`. */
    void (*total_tile)(point_tile *tile, bool takes_roots);
    /* Returns the queries that have another label than `label`, and whose limit reaches both a box
     * and `floor`. It lowers `lowest` for those with another label that it leaves out. */
    panel_mask (*reach_labelled_box)(labelled_queries *queries, const double *box, double floor,
                                     double label);
    /* The same for one query and its sums with a panel, which are first multiplied by `factor`. It
     * returns the panel's lanes, and lowers `lowest` for all that have another label. */
    panel_mask (*reach_labelled_lanes)(labelled_queries *queries, int query, const double *sums,
                                       double factor, const double *floors, const double *labels);
    /* Offers each lane whose exact sum is at or under its limit the greatest of distance / alpha,
     * the core distance and its floor. A lane takes a lower reachability, or an equal one from an
     * earlier step. Its limit then excludes sums that give more. Returns whether any lane did. */
    bool (*lower_reachabilities)(const reachability_offer *offer, const double *sums,
                                 const double *floors, double *reachabilities, double *predecessors,
                                 double *limits);
    /* Writes the least reachability that is not negative, the greatest one that is over its floor,
     * and the greatest limit. Returns the lanes that have the first. */
    panel_mask (*find_extremes)(const double *reachabilities, const double *floors,
                                const double *limits, double extremes[3]);
    /* Returns the sum of exp(log_weights - factor x values - *shift) over the lanes, after raising
     * `*shift` to the largest such exponent. */
    double (*sum_exponentials)(const double *values, const double *log_weights, double factor,
                               double *shift);
} point_panel_kernels;

#endif
