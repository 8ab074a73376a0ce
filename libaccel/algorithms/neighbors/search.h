/* The state of a running neighbour search, and the methods that it chooses among. */
#ifndef ACCEL_NEIGHBORS_SEARCH_H
#define ACCEL_NEIGHBORS_SEARCH_H

#include "libaccel/algorithms/neighbors/neighbors.h"

/* One worker's memory and counters. */
typedef struct workspace {
    _Alignas(64) arena memory;
    neighbour *scratch; /* for sorting */
    int64_t scratch_capacity;
    bool found_too_few;
    int64_t visited; /* rows and nodes, counted by search_binary_tree() */
    /* Offered rows whose exact distances will be computed together. */
    struct result_set *offered_to[PAIRS];
    int32_t offered_rows[PAIRS];
    int offer_count;
} workspace;

typedef struct query_list {
    int32_t *queries; /* null for queries 0 to count - 1 */
    _Atomic int64_t count;
} query_list;

static inline int32_t listed_query(const query_list *list, int64_t index)
{
    return list->queries ? list->queries[index] : (int32_t)index;
}

/* A request that is running, for one range of its queries. */
typedef struct search_state {
    job *job;
    const request *request;
    const kd_tree *tree;
    const metric *queries;
    int64_t first_query; /* the request's number for row 0 of `queries` */
    int64_t k;           /* 0 in a search by radius */
    bool scramble_ties;  /* for tie_rank() */
    /* The leaves that k neighbours fill. Of a subtree of identical rows only so many leaves matter,
     * since the rest lose the tie. */
    int32_t leaves_for_k;
    list_callback on_list;
    void *callback_state;
    workspace *workspaces;
    query_list *active; /* the queries to search for */
    /* Queries for which the filter passes too many rows are *postponed*: listed here, for another
     * method. That happens after `max_misses`, or after `min_far_misses` if the query is too far
     * away for float32. Null if no query may be postponed. */
    query_list *postponed;
    int64_t max_misses, min_far_misses;
} search_state;

static inline void prefetch_leaf_rows(const search_state *s, int64_t leaf, panel_mask lanes)
{
    for (lanes &= tree_lanes(s->tree, leaf); lanes;)
        table_prefetch(s->tree->metric->X, s->tree->order[leaf * PANEL + take_lane(&lanes)]);
}

typedef accel_status (*search_method)(search_state *s, arena *memory);

/* Runs a method that needs no tree, on all of the request's queries. */
accel_status search_run(search_state s, arena *memory, search_method method);
/* Two such methods. */
accel_status search_inverted_index(search_state *s, arena *memory);
accel_status search_precomputed(search_state *s, arena *memory);
/* Runs a request whose indexed rows or queries are sparse. */
accel_status search_sparse(search_state s, arena *memory);

/* Searches for the active queries, by whichever of the methods below suit them. */
accel_status search_by_best_method(search_state *s, arena *memory);
/* The sum of the workspaces' `visited`. */
int64_t search_visited(const search_state *s);

enum {
    /* A scan for no more queries than this computes every exact distance, which is quicker than
     * filtering. */
    UNFILTERED_QUERIES = 2
};

/* The first methods to try: on the host with no tree, on the host with the index's tree, and by a
 * backend's brute_force_ops. All queries must be active, except for packets and for an
 * unfiltered scan. */
accel_status search_by_scan(const search_state *s, arena *memory);
accel_status search_by_packets(const search_state *s, arena *memory);
accel_status search_on_device(const search_state *s, arena *memory);
/* Tries a few of the active queries in a packet, and sets `more` to whether each would take over
 * `cost` nanoseconds. It gives no results. */
accel_status packets_cost_more(const search_state *s, arena *memory, double cost, bool *more);

/* These search for the active queries, on the host. The first two are for Euclidean and cosine
 * distances, and filter by 8-bit codes and by float32 products. All but the first work at any
 * distance from the rows. The third computes every exact distance, and is also for Manhattan and
 * Chebyshev ones. The fourth suits any metric of its tree. */
accel_status search_by_codes(const search_state *s, arena *memory);
accel_status search_by_products(const search_state *s, arena *memory);
accel_status search_by_exact_distances(const search_state *s, arena *memory);
accel_status search_binary_tree(const search_state *s, arena *memory, const accel_binary_tree *b);

/* The queries that share one pass of brute force over the rows. A radius may reach every row. */
static inline int64_t brute_force_batch(int64_t rows, int64_t k)
{
    return max((1 << 20) / ((k ? k : rows / 16) + PANEL), 1);
}

/* Whether search_by_exact_distances() is quicker than search_by_products(). */
bool prefers_exact_distances(const metric *m, int64_t k);
/* About the nanoseconds that one pair's exact distance takes. */
double pair_cost(const metric *m);
/* About the nanoseconds that the quicker takes for each query; infinite if neither applies. */
double brute_force_cost(const metric *m, int64_t queries, int64_t k);
/* The same for search_by_codes(), and whether that is quicker still. */
double code_cost(const metric *m, int64_t queries, int64_t k);
bool prefers_codes(const metric *m, int64_t queries, int64_t k);

#endif
