/* A chunk of queries: their tree coordinates, and their order by the part of the tree that they
 * fall in. */
#ifndef ACCEL_NEIGHBORS_CHUNK_H
#define ACCEL_NEIGHBORS_CHUNK_H

#include "libaccel/algorithms/neighbors/search.h"

/* One worker's view of the queries, under a local transform. */
typedef struct query_view {
    _Alignas(64) metric queries;
    double *origin;
    float *normalized; /* scratch for one row */
} query_view;

typedef struct chunk {
    const search_state *search;
    int64_t capacity, first, count;
    float *coords, *norms; /* under the metric's own transform */
    kd_node *start_nodes;  /* for each query: the smallest node on its path with room for k rows */
    int32_t *sorted, *bucket_starts;
    query_view *views; /* for each worker, if the tree has local transforms */
    float *scratch;    /* likewise, if it projects */
} chunk;

accel_status chunk_create(chunk *c, const search_state *s, arena *memory);

/* Loads the active queries from `first` on, up to the chunk's capacity. */
accel_status chunk_load(chunk *c, int64_t first);

/* Returns the row of the search's queries that has this index in the chunk. */
static inline int32_t chunk_query(const chunk *c, int64_t index)
{
    const search_state *s = c->search;
    if (s->active->queries)
        return s->active->queries[c->first + index];
    return s->request->self_query ? s->tree->order[c->first + index] : (int32_t)(c->first + index);
}

/* A null `local` selects the metric's own transform. */
static inline void query_view_set_transform(query_view *view, const search_state *s,
                                            const local_transform *local)
{
    view->queries = local
                        ? local_transform_metric(s->queries, s->tree->metric, *local, view->origin)
                        : *s->queries;
}

#endif
