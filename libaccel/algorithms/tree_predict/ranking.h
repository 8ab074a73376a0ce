/* Rows as unrounded trees see them. A value's *key* is its rank: how many of its feature's edges
 * lie below it. The edges are the thresholds in use, so small integers make float64's decisions.
 *
 * Column 0 is all zeros. A numeric feature has a column for each way in which its splits send NaN:
 * there NaN is the least key, or the greatest. Categorical features come last, with one column each
 * that holds the category's number, or NO_CATEGORY. */
#ifndef ACCEL_TREE_PREDICT_RANKING_H
#define ACCEL_TREE_PREDICT_RANKING_H

#include "libaccel/model/ensemble.h"

typedef struct ranked_feature {
    int64_t feature;
    int64_t edge_count;
    const double *edges;    /* ascending: the categories, or the thresholds under infinity */
    const float *low_edges; /* each rounded down, so that a float32 compares alike with both */
    uint32_t columns[2];    /* for NaN going right and left; 0 if no split needs it */
    bool categorical;
} ranked_feature;

/* The distinct thresholds and their ranks, in an open hash table that is at most half full. */
typedef struct edge_set {
    struct edge *slots;
    int64_t capacity, count;
} edge_set;

typedef struct ranking {
    edge_set thresholds;
    ranked_feature *features; /* only those that some split reads, in order */
    int64_t feature_count;
    int32_t *places; /* of each of the ensemble's features among those, or -1 */
    int64_t columns, first_set_column;
    int64_t most_edges; /* of a numeric feature */
    /* The keys that go right: for each of the ensemble's sets, without NO_CATEGORY and with it. */
    accel_category_set *sets;
    int64_t set_count;
} ranking;

/* A row goes right if its key is over `limit`; or, from first_set_column on, is in that set. */
typedef struct ranked_split {
    int64_t left, right;
    uint32_t column, limit;
} ranked_split;

/* Reads every node, and rejects a malformed one. */
accel_status ranking_create(job *j, arena *memory, const accel_ensemble *e, ranking *r);

/* False if the split is malformed, or needs a column that the ranking lacks. */
bool ranking_translate(const ranking *r, const accel_ensemble *e, int64_t tree, int64_t index,
                       const accel_node *n, ranked_split *split);

#endif
