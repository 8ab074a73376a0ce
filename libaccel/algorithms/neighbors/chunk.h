/* Queries that are keyed together, and sorted by the part of the tree that they fall in. */
#ifndef ACCEL_NEIGHBORS_CHUNK_H
#define ACCEL_NEIGHBORS_CHUNK_H

#include "libaccel/algorithms/neighbors/collector.h"

/* One worker's view of the queries, in the frame of a zoom. */
typedef struct lens {
    _Alignas(64) metric queries;
    double *origin;
    float *image; /* scratch */
} lens;

typedef struct chunk {
    const hunt *hunt;
    int64_t room, first, count;
    float *keys, *norms; /* in the metric's own frame */
    node *homes;         /* the smallest node on each path that has enough rows to start from */
    int32_t *sorted, *bucket_starts;
    lens *lenses;   /* for each worker, if the tree zooms */
    float *scratch; /* likewise, if it projects */
} chunk;

accel_status chunk_create(chunk *c, const hunt *h, arena *memory);

/* Takes the queries from `first` on, as many as there is room for. */
accel_status chunk_load(chunk *c, int64_t first);

/* The row of the hunt's queries. */
static inline int32_t chunk_query(const chunk *c, int64_t index)
{
    const hunt *h = c->hunt;
    return h->request->among_themselves ? h->tree->order[c->first + index]
                                        : (int32_t)(c->first + index);
}

/* A null zoom is the metric's own frame. */
static inline void lens_focus(lens *l, const hunt *h, const zoom *z)
{
    l->queries = z ? zoom_metric(h->queries, h->tree->metric, *z, l->origin) : *h->queries;
}

#endif
