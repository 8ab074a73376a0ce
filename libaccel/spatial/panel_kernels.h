/* The CPU's distance kernels on panels and on pairs of rows; one of the function tables in
 * core/kernels.h. A *sum* is a distance before its root is taken. */
#ifndef ACCEL_SPATIAL_PANEL_KERNELS_H
#define ACCEL_SPATIAL_PANEL_KERNELS_H

#include "libaccel/spatial/filter.h"

enum {
    /* Sums only grow, so a tile ends once all are past their limits. It checks after each *stage*
     * of this many columns. */
    STAGE_COLUMNS = 32
};

/* A panel of queries for a radius test. Each has its own two limits, in the units of the norm's
 * sums. A pair at or under `inner` is within the radius; one over `outer` is not. */
typedef struct radius_queries {
    const float *panel, *inner, *outer;
    int64_t columns;
    filter_norm norm;
    float power;
} radius_queries;

typedef struct radius_answer {
    panel_mask near[PANEL];     /* for each query, the targets that surely are neighbours */
    panel_mask possible[PANEL]; /* and those that may be, the former included */
    panel_mask hit;             /* the queries that have any */
} radius_answer;

enum {
    PAIRS = 8
};

/* What each column adds to a float64 sum. */
typedef enum pair_term {
    PAIR_SQUARES = NORM_L2,
    PAIR_ABSOLUTES = NORM_L1,
    PAIR_MAX = NORM_MAX,
    PAIR_PRODUCTS /* of the values times their rows' units (metric.h), powers of two */
} pair_term;

/* PAIRS pairs of rows, of at least PAIRS columns. If their types differ, the `a` rows are the
 * float32 ones. */
typedef struct row_pairs {
    const void *a[PAIRS], *b[PAIRS];
    double a_units[PAIRS], b_units[PAIRS];
    accel_type a_type, b_type;
    int64_t columns;
} row_pairs;

/* A sum's float32 bits, with the lowest ones replaced by its lane's number. */
typedef uint32_t ranked_lane;

static inline float ranked_sum(ranked_lane ranked)
{
    const union {
        uint32_t bits;
        float sum;
    } value = {ranked - ranked % PANEL};
    return value.sum;
}

/* A sparse query against some panels of an inverted index; see sparse_metric.h. */
typedef struct overlap_scan {
    filter_norm norm;
    /* The query's entries in the index's dense columns, which are numbered from 0. */
    int32_t count;
    const int32_t *columns;
    const double *values;
    const double *panels; /* [panel][column][lane] */
    int64_t panel_size, panel_count;
    const double *sizes; /* for each row */
    /* Each row's overlap in the other columns. The kernel resets them to NO_OVERLAP. */
    double *overlaps;
    double limit;
} overlap_scan;

/* No sum that has had a term added is a negative zero, as long as no term is. */
#define NO_OVERLAP (-0.0)

typedef struct panel_kernels {
    /* out[v][lane] = the sum over c of panel[c x stride + lane] x vectors[v x columns + c]. */
    void (*multiply)(const float *panel, int64_t stride, int64_t columns, const float *vectors,
                     int64_t count, float *out);
    /* Writes the box around a panel: `columns` lows, then as many highs. */
    void (*bound_panel)(const float *panel, int64_t columns, float *box);
    /* Returns the queries whose outer limit reaches a box. */
    panel_mask (*reach_box)(const radius_queries *queries, const float *box);
    /* Tests the queries in `asked` against a panel of targets. Sets `hit`, and the masks of the
     * queries in it. The masks of queries outside `asked` are left alone. */
    void (*radius_tile)(const radius_queries *queries, panel_mask asked, const float *targets,
                        radius_answer *answer);
    /* Lists all lanes of `targets`, the nearest to one of the queries first. */
    void (*rank_panel)(const radius_queries *queries, int query, const float *targets,
                       ranked_lane *ranked);
    /* Appends a column for each stage: half of each lane's deflated squared norm, over the columns
     * up to the stage's end. */
    void (*square_panel)(float *panel, int64_t columns, float relative);
    /* As radius_tile() for NORM_L2, at half the cost, by dot products. Both panels must have been
     * through square_panel(). It leaves `near` unset, and its error grows with the norms.
     * Returns about how many columns it read, summed over the queries. */
    int64_t (*product_tile)(const radius_queries *queries, panel_mask asked, const float *targets,
                            radius_answer *answer);
    /* Writes each pair's float64 sum, adding the columns in order. */
    void (*sum_pairs)(pair_term term, const row_pairs *pairs, double *sums);
    /* The same sums, without units, between `count` contiguous points and PANEL rows, which are
     * laid out as [row group][column][PAIRS]. Writes sums[point][lane], for at least the first
     * `rows` lanes. */
    void (*sum_panel)(pair_term term, const double *row_groups, int64_t rows, int64_t columns,
                      const double *points, int64_t count, double *sums);
    /* Lists the positions, panel x PANEL + lane, of the values at or under `limit`, and returns how
     * many there are. Each panel's values start `stride` after the last one's. */
    int64_t (*list_at_most)(const float *values, int64_t stride, int64_t panels, float limit,
                            int32_t *positions);
    /* Lists the rows whose size - 2 x overlap is at most the limit, with those values. Returns how
     * many there are. */
    int32_t (*scan_overlaps)(const overlap_scan *scan, int32_t *positions, double *estimates);
} panel_kernels;

#endif
