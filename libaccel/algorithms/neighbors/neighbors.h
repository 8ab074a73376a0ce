/* The neighbour drivers. Arguments are as in the public header, with the rows already checked. */
#ifndef ACCEL_NEIGHBORS_NEIGHBORS_H
#define ACCEL_NEIGHBORS_NEIGHBORS_H

#include "libaccel/spatial/tree.h"

#include <sys/types.h>

/* What a lazy index has in place of all but its rows. */
typedef struct deferral {
    accel_index_options options; /* for the index that is built, which borrows the rows */
    _Atomic(accel_index *) built;
    _Atomic pid_t builder;
    uint64_t checksum; /* of the rows that it was built from */
    _Atomic int64_t scanned;
    _Atomic int64_t
        traversed; /* the rows and nodes that searches of the caller's tree have measured */
} deferral;

/* A k-d tree with float64 boxes, in memory of its own. */
typedef struct owned_tree {
    arena memory; /* it holds this struct too */
    accel_binary_tree tree;
} owned_tree;

struct accel_index {
    arena memory; /* it holds this struct too */
    table X;
    bool scrambles;          /* ACCEL_TIES_SCRAMBLED */
    deferral *deferral;      /* null unless it is lazy */
    accel_binary_tree given; /* the caller's tree; it has no nodes if there is none */
    metric metric;
    tree tree;
    bool *repeats; /* for each node: all its rows are one, bit for bit, in order of their ranks */
    uint32_t *lowest_ranks; /* for each node; null unless distances among the rows are whole */
    _Atomic(owned_tree *) *float64_tree; /* made when first needed, if none was given */
};

static inline bool searches_given_tree(const accel_index *index)
{
    return index->deferral && index->given.node_count;
}

/* A row's rank among rows that tie. Each step permutes the numbers under 2^31. The offset keeps
 * the first six rows in order, since scikit-learn takes the first of so few. */
static inline uint32_t tie_rank(bool scrambles, int32_t row)
{
    uint32_t rank = (uint32_t)row;
    if (!scrambles)
        return rank;
    rank = (rank + 125) * 0x1E3779B1U & INT32_MAX;
    rank = (rank ^ rank >> 15) * 0x05EBCA6BU & INT32_MAX;
    rank = (rank ^ rank >> 13) * 0x42B2AE35U & INT32_MAX;
    return rank ^ rank >> 16;
}

accel_status index_create(job *j, const table *X, const accel_index_options *options,
                          accel_index **out);
void index_destroy(accel_index *index);

/* Replaces a lazy index with the built one, which it owns. */
accel_status index_complete(job *j, const accel_index **index);
/* Does so unless these queries, still unchecked, are better served by a scan. Takes any index. */
accel_status index_choose(job *j, const accel_index **index, const accel_matrix *queries,
                          int64_t k);
/* Whether building would now cost less than searching the caller's tree for `remaining` more
 * queries, given what that took for the last `count`. */
bool index_repays_building(const accel_index *index, int64_t measured, int64_t count,
                           int64_t remaining);
accel_status index_is_current(job *j, const accel_index *index, bool *current);

/* Checks all of a caller's tree but the contents of its arrays. */
accel_status binary_tree_check(job *j, const accel_binary_tree *b, accel_metric kind);
/* A tree's bounds as a table with a row for each ball, or for each corner of a box. */
table binary_tree_bounds(const accel_binary_tree *b, int64_t columns);
/* These two take an index that is built. */
accel_status index_export_tree(job *j, const accel_index *index, const accel_binary_tree *b);
accel_status index_float64_tree(job *j, const accel_index *index, const accel_binary_tree **b);

/* Whether so many neighbours are wanted that comparing with all rows is quicker than a tree. */
bool prefers_brute_force(const metric *m, int64_t queries, int64_t k);

typedef struct neighbour {
    double distance;
    int32_t row;
    uint32_t rank; /* decides between equal distances */
} neighbour;

typedef struct request {
    const accel_index *index;
    const table *queries;
    bool among_themselves; /* the queries are the index's rows, and skip themselves */
    int64_t k;             /* for a search that has no radii */
    const double *radii;
    int64_t radius_count;
    accel_order order;
} request;

/* Takes one query's finished list. Several workers call it at once. */
typedef void (*list_taker)(void *state, int64_t query, const neighbour *list, int64_t count,
                           int worker);

accel_status request_check(job *j, const request *r);
/* For a request that has passed its check. */
accel_status request_run(job *j, const request *r, list_taker take, void *taker);

accel_status find_nearest(job *j, const request *r, int64_t *indices, double *distances);
accel_status find_within(job *j, const request *r, accel_lists **lists);
accel_status classify(job *j, const request *r, accel_weighting weighting, const int64_t *labels,
                      int64_t classes, int64_t *predicted, double *probabilities);
accel_status regress(job *j, const request *r, accel_weighting weighting,
                     const accel_matrix *targets, double *predictions);

int64_t lists_entries(const accel_lists *lists);
void lists_copy(const accel_lists *lists, int64_t *starts, int64_t *indices, double *distances);
void lists_destroy(accel_lists *lists);

#endif
