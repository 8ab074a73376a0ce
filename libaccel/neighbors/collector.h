/* One query's neighbours so far. Whatever a filter lets through is measured by the definition, so
 * the limit that the filters work to is always exact, and needs no upper bounds. */
#ifndef ACCEL_COLLECTOR_H
#define ACCEL_COLLECTOR_H

#include "libaccel/neighbors/neighbors.h"

/* What one worker allocates as it goes. */
typedef struct workspace {
    _Alignas(64) arena memory;
    neighbour *spare; /* for sorting */
    int64_t spare_room;
    bool came_short;
    /* Offers that wait to be measured together. */
    struct collector *offered_to[PAIRS];
    int32_t offered_rows[PAIRS];
    int offer_count;
} workspace;

/* A request under way, for one span of its queries. */
typedef struct hunt {
    job *job;
    const request *request;
    const tree *tree;
    const metric *queries;
    int64_t first_query; /* the request's number for row 0 of `queries` */
    int64_t k;           /* 0 in a search by radius */
    /* Only this many leaves of repeated rows can matter: the rest lose the tie. */
    int32_t telling_leaves;
    list_taker take;
    void *taker;
    workspace *workspaces;
} hunt;

typedef struct collector {
    int32_t query;       /* a row of the hunt's queries */
    int32_t lost_ties;   /* rows that were measured, and lay at the bar but after it */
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
void collectors_settle(const hunt *h, int worker);

/* Takes what another collector has found for the same query, among other rows. */
void collector_absorb(collector *c, const hunt *h, const collector *other, int worker);

/* Empties the list, so that its rows can be offered again, but keeps what the bar has learnt. */
void collector_forget(collector *c);

void collector_finish(collector *c, const hunt *h, int worker);

/* By distance and then row, or by row alone. Gives up if the job is cancelled, or if memory fails,
 * which the worker's workspace records. */
void sort_neighbours(neighbour *list, int64_t count, accel_order order, const hunt *h, int worker);

/* The ways of finding a hunt's candidates: on the host, with no tree or with one, and by a
 * backend's sweep_ops. */
accel_status hunt_by_scanning(const hunt *h, arena *memory);
accel_status hunt_by_walking(const hunt *h, arena *memory);
accel_status hunt_by_sweeping(const hunt *h, arena *memory);

#endif
