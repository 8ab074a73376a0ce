/* One query's neighbours so far. Every row that passes the filter gets its exact distance, so the
 * *bound* that a row must beat is always exact, and the filter needs to give only lower bounds. */
#ifndef ACCEL_NEIGHBORS_RESULT_SET_H
#define ACCEL_NEIGHBORS_RESULT_SET_H

#include "libaccel/algorithms/neighbors/search.h"

typedef struct result_set {
    int32_t query;                      /* a row of the search's queries */
    int32_t lost_ties;                  /* rows at the bound's distance, but of a higher rank */
    int32_t misses;                     /* rows that passed the filter, and lay beyond the bound */
    int32_t near_misses, last_near_row; /* those that lay within float32's error of it */
    bool postponed;                     /* it takes no more offers */
    bool is_heap;
    neighbour bound;     /* a row must precede this to get in; distances are reduced */
    const double *point; /* the query, for a quick test before the exact one; may be null */
    neighbour *list;     /* zeroed memory at first, and kept from one query to the next */
    int64_t count, capacity;
    const struct result_set *duplicate_of; /* if not null, an equal query's set, finished first */
} result_set;

void result_set_start(result_set *rs, const search_state *s, int32_t query, const double *point);

/* These compute the exact distances of a row, or of some lanes of a leaf, and keep the rows that
 * precede the bound. The work may be queued until the worker's next flush_offers(), which must
 * come before a list is read. */
void result_set_offer_row(result_set *rs, const search_state *s, int32_t row, int worker);
void result_set_offer_lanes(result_set *rs, const search_state *s, int64_t leaf, panel_mask lanes,
                            int worker);
/* For a row whose reduced distance is known. */
void result_set_offer_distance(result_set *rs, const search_state *s, int32_t row, double reduced,
                               int worker);
/* For a neighbour with a rank of the caller's choosing, which may be the query itself. */
void result_set_offer(result_set *rs, const search_state *s, neighbour found, int worker);
void flush_offers(const search_state *s, int worker);

/* Adds what another result set has found for the same query, among other rows. */
void result_set_merge(result_set *rs, const search_state *s, const result_set *other, int worker);

/* Sorts the list and passes it to the callback, or lists the query as postponed. */
void result_set_finish(result_set *rs, const search_state *s, int worker);

static inline bool precedes(neighbour a, neighbour b)
{
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.rank < b.rank));
}

/* Sorts by distance and then rank, or by row alone. Gives up if the job is cancelled, or if memory
 * fails, which the worker's workspace records. */
void sort_neighbours(neighbour *list, int64_t count, accel_order order, const search_state *s,
                     int worker);

#endif
