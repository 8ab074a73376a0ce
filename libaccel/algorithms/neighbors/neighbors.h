/* The neighbour index, and the searches and predictions that use it. Arguments are as in accel.h,
 * with the rows already checked. */
#ifndef ACCEL_NEIGHBORS_NEIGHBORS_H
#define ACCEL_NEIGHBORS_NEIGHBORS_H

#include "libaccel/algorithms/neighbors/inverted_index.h"
#include "libaccel/spatial/tree.h"

#include <sys/types.h>

/* A lazy index has only its rows and this. It builds a second, complete index once that pays. */
typedef struct lazy_state {
    accel_index_options options; /* for the index that is built, which borrows the rows */
    _Atomic(accel_index *) built;
    /* The process in which a thread is building, or 0. */
    _Atomic pid_t builder;
    uint64_t checksum; /* of the rows that it was built from */
    /* What searches have cost so far: scans, in queries (for sparse rows, in entries merged), and
     * searches of the caller's tree, in rows and nodes visited. */
    _Atomic int64_t scanned;
    _Atomic int64_t traversed;
} lazy_state;

/* A k-d tree with float64 boxes, in memory of its own. */
typedef struct owned_tree {
    arena memory; /* it holds this struct too */
    accel_binary_tree tree;
} owned_tree;

struct accel_index {
    arena memory; /* it holds this struct too */
    table X;
    bool scramble_ties;          /* ACCEL_TIES_SCRAMBLED */
    lazy_state *lazy_state;      /* null unless it is lazy */
    accel_binary_tree user_tree; /* the caller's tree; it has no nodes if there is none */
    metric metric;               /* as from metric_define(), unless there is a `tree` */
    inverted_index inverted;     /* for sparse rows; the rest is for dense ones */
    kd_tree tree;
    bool *identical; /* for each node: its rows are equal bit for bit, and in order of rank */
    uint32_t *lowest_ranks; /* for each node; null unless all reduced distances are integers */
    _Atomic(owned_tree *) *float64_tree; /* made when first needed, if none was given */
    const double *weights;               /* for densities; null if all are 1 */
    bool has_unusable_weights;
    _Atomic(struct weighted_tree *) *weighted_tree; /* made when first needed */
    _Atomic(struct shuffled_rows *) *shuffled_rows; /* made when a device first searches */
    /* Holds the rows on a device between searches. It is dispatch/'s to use and to clear. */
    _Atomic(struct device_session *) session;
    _Atomic int64_t *list_length; /* the last radius search's mean; null unless there is a `tree` */
};

static inline bool index_has_dense_rows(const accel_index *index)
{
    return !index->X.row_starts && index->metric.kind != ACCEL_PRECOMPUTED;
}

static inline bool searches_user_tree(const accel_index *index)
{
    return index->lazy_state && index->user_tree.node_count;
}

/* Returns a row's rank among rows that tie; the lowest wins. When scrambled, each step permutes the
 * numbers under 2^31, and the offset keeps the first six rows in order, since scikit-learn takes
 * the first of so few. */
static inline uint32_t tie_rank(bool scramble_ties, int32_t row)
{
    uint32_t rank = (uint32_t)row;
    if (!scramble_ties)
        return rank;
    rank = (rank + 125) * 0x1E3779B1U & INT32_MAX;
    rank = (rank ^ rank >> 15) * 0x05EBCA6BU & INT32_MAX;
    rank = (rank ^ rank >> 13) * 0x42B2AE35U & INT32_MAX;
    return rank ^ rank >> 16;
}

accel_status index_create(job *j, const table *X, const accel_index_options *options,
                          accel_index **out);
void index_destroy(accel_index *index);

/* Points `*index`, which is lazy, at its complete index, and builds that if need be. The lazy index
 * owns it. */
accel_status index_complete(job *j, const accel_index **index);
/* As index_complete(), unless this many queries are cheaper to answer without building. It takes
 * any index but one of sparse rows. */
enum {
    SELF_QUERY = -1
};
accel_status index_choose(job *j, const accel_index **index, int64_t queries, int64_t k);
/* Whether building would now cost less than searching the caller's tree for `remaining` more
 * queries, given that the last `count` visited `visited` rows and nodes. */
bool index_should_build(const accel_index *index, int64_t visited, int64_t count,
                        int64_t remaining);
accel_status index_is_current(job *j, const accel_index *index, bool *current);

/* Checks all of a caller's tree but the contents of its arrays. */
accel_status binary_tree_check(job *j, const accel_binary_tree *b, accel_metric kind);
/* A tree's bounds as a table with a row for each ball, or for each corner of a box. */
table binary_tree_bounds(const accel_binary_tree *b, int64_t columns);
/* These two take an index that is built. The first writes its tree into the arrays of `b`. The
 * second gives the caller's tree if there is one, and else makes one, which the index keeps. */
accel_status index_export_tree(job *j, const accel_index *index, const accel_binary_tree *b);
accel_status index_float64_tree(job *j, const accel_index *index, const accel_binary_tree **b);

/* Whether so many neighbours are wanted that comparing with all rows is quicker than a tree. */
bool prefers_brute_force(const metric *m, int64_t queries, int64_t k);

typedef struct neighbour {
    double distance;
    int32_t row;
    uint32_t rank; /* decides between equal distances */
} neighbour;

/* What a caller asks for: each query's k nearest rows, or all rows within its radius. */
typedef struct request {
    const accel_index *index;
    const table *queries;
    bool self_query; /* the queries are the index's rows, and skip themselves */
    int64_t k;       /* for a search that has no radii */
    const double *radii;
    int64_t radius_count;
    accel_order order;
    /* Only a radius search of sparse rows reads these. Its lists may then have any distances, or be
     * in any order; and if `subset` is set, only those queries are searched for. */
    bool omits_distances, is_unordered;
    struct query_list *subset;
} request;

/* Receives one query's finished list. Several workers call it at once. */
typedef void (*list_callback)(void *state, int64_t query, const neighbour *list, int64_t count,
                              int worker);

accel_status request_check(job *j, const request *r);
/* Runs a request that has passed request_check(). */
accel_status request_run(job *j, const request *r, list_callback on_list, void *callback_state);

accel_status find_nearest(job *j, const request *r, int64_t *indices, double *distances);
accel_status find_within(job *j, const request *r, accel_lists **lists);
accel_status classify(job *j, const request *r, accel_weighting weighting, const int64_t *labels,
                      int64_t classes, int64_t *predicted, double *probabilities);
accel_status regress(job *j, const request *r, accel_weighting weighting,
                     const accel_matrix *targets, double *predictions);
accel_status count_within(job *j, const request *r, int64_t *counts);
accel_status estimate_density(job *j, const accel_index *index, const table *queries,
                              const accel_density_options *options, double *log_densities);

int64_t lists_entries(const accel_lists *lists);
/* Returns false if it is asked for distances that the lists lack. */
bool lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices, double *distances);
void lists_destroy(accel_lists *lists);

#endif
