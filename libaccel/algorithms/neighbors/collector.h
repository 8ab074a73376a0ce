/* One query's neighbours so far. Whatever a filter lets through is measured by the definition, so
 * the limit that the filters work to is always exact, and needs no upper bounds. */
#ifndef ACCEL_NEIGHBORS_COLLECTOR_H
#define ACCEL_NEIGHBORS_COLLECTOR_H

#include "libaccel/algorithms/neighbors/neighbors.h"

/* What one worker allocates as it goes. */
typedef struct workspace {
    _Alignas(64) arena memory;
    neighbour *spare; /* for sorting */
    int64_t spare_room;
    bool came_short;
    int64_t measured; /* rows and nodes, by hunt_by_traversal() */
    /* Offers that wait to be measured together. */
    struct collector *offered_to[PAIRS];
    int32_t offered_rows[PAIRS];
    int offer_count;
} workspace;

typedef struct query_list {
    int32_t *queries; /* null for the first `count` */
    _Atomic int64_t count;
} query_list;

static inline int32_t listed_query(const query_list *list, int64_t index)
{
    return list->queries ? list->queries[index] : (int32_t)index;
}

/* A request under way, for one span of its queries. */
typedef struct hunt {
    job *job;
    const request *request;
    const tree *tree;
    const metric *queries;
    int64_t first_query; /* the request's number for row 0 of `queries` */
    int64_t k;           /* 0 in a search by radius */
    bool scrambles;      /* for tie_rank() */
    /* Only this many leaves of repeated rows can matter: the rest lose the tie. */
    int32_t telling_leaves;
    list_taker take;
    void *taker;
    workspace *workspaces;
    query_list *wanted; /* the queries to search for */
    /* A query that the filter serves badly is postponed to another method, and goes here. That
     * happens after `max_misses`, or sooner if it is too far away for float32. Null for never. */
    query_list *postponed;
    int64_t max_misses;
} hunt;

typedef struct collector {
    int32_t query;     /* a row of the hunt's queries */
    int32_t lost_ties; /* rows that were measured, and lay at the bar but after it */
    int32_t misses;    /* rows that passed the filter, and lay beyond the bar */
    int32_t near_misses, last_near_row; /* those that lay within float32's error of it */
    bool postponed;                     /* it takes no more offers */
    bool is_heap;
    neighbour bar;       /* a row must come before this to get in; distances are reduced */
    const double *point; /* the query's, for a quick test before the definition; may be null */
    neighbour *list;     /* zeroed memory at first, and kept from one query to the next */
    int64_t count, room;
    const struct collector *twin; /* if not null, an equal query's, which is finished first */
} collector;

static inline void hunt_prefetch(const hunt *h, int64_t leaf, panel_mask lanes)
{
    for (lanes &= tree_lanes(h->tree, leaf); lanes;)
        table_prefetch(h->tree->metric->X, h->tree->order[leaf * PANEL + take_lane(&lanes)]);
}

void collector_start(collector *c, const hunt *h, int32_t query, const double *point);

/* An offer may wait until its worker's next collectors_settle(), which must come before a list is
 * read. */
void collector_offer_row(collector *c, const hunt *h, int32_t row, int worker);
void collector_offer(collector *c, const hunt *h, int64_t leaf, panel_mask lanes, int worker);
/* For a row whose reduced distance is known. */
void collector_offer_measured(collector *c, const hunt *h, int32_t row, double reduced, int worker);
void collectors_settle(const hunt *h, int worker);

/* Takes what another collector has found for the same query, among other rows. */
void collector_absorb(collector *c, const hunt *h, const collector *other, int worker);

/* Empties the list, so that its rows can be offered again, but keeps what the bar has learnt. */
void collector_forget(collector *c);

/* Hands on the list, or notes the query as postponed. */
void collector_finish(collector *c, const hunt *h, int worker);

static inline bool precedes(neighbour a, neighbour b)
{
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.rank < b.rank));
}

/* By distance and then rank, or by row alone. Gives up if the job is cancelled, or if memory fails,
 * which the worker's workspace records. */
void sort_neighbours(neighbour *list, int64_t count, accel_order order, const hunt *h, int worker);

/* Searches for the wanted queries, by whichever of the methods below suit them. */
accel_status hunt_run(hunt *h, arena *memory);
/* The sum of the workspaces' `measured`. */
int64_t hunt_measured(const hunt *h);

enum {
    /* A scan for no more queries than this measures every row, which is quicker than filtering. */
    UNFILTERED_QUERIES = 2
};

/* The ways of finding a hunt's candidates: on the host, with no tree or with one, and by a
 * backend's brute_force_ops. Only an unfiltered scan can search for just some of the queries. */
accel_status hunt_by_scanning(const hunt *h, arena *memory);
accel_status hunt_by_walking(const hunt *h, arena *memory);
accel_status hunt_by_sweeping(const hunt *h, arena *memory);

/* These search for the wanted queries, on the host, and work at any distance from the rows. The
 * first filters by float32 products, and is for Euclidean and cosine distances. The second measures
 * all pairs, and is also for Manhattan and Chebyshev ones. The third suits any metric of its tree.
 */
accel_status hunt_by_products(const hunt *h, arena *memory);
accel_status hunt_by_measuring(const hunt *h, arena *memory);
accel_status hunt_by_traversal(const hunt *h, arena *memory, const accel_binary_tree *b);

/* Whether hunt_by_measuring() is the quicker of the first two. */
bool prefers_measuring(const metric *m, int64_t k);
/* About the nanoseconds that the quicker takes for each query; infinite if neither applies. */
double brute_force_cost(const metric *m, int64_t queries, int64_t k);

#endif
