/* The state of Boruvka's algorithm, which in each round joins every component to another by its
 * lightest edge. Rows are named by their positions in the k-d tree, if there is one.
 *
 * Equal weights are common, since many are one row's core distance. Edges are therefore ordered by
 * weight, then by distance, and then by their rows. In a graph only weights and rows count, as in
 * Kruskal's algorithm in SciPy. The spanning tree is unique in that order, so
 * it does not depend on what is searched or skipped. */
#ifndef ACCEL_HDBSCAN_BORUVKA_H
#define ACCEL_HDBSCAN_BORUVKA_H

#include "libaccel/algorithms/hdbscan/steps.h"
#include "libaccel/spatial/distance_rows.h"
#include "libaccel/spatial/point_panels.h"

#include <stdatomic.h>

/* It comes after every real edge. */
#define NO_EDGE ((edge){INFINITY, INFINITY, -1, -1})

typedef struct boruvka {
    job *job;
    int64_t rows;
    double alpha;
    bool is_graph;
    const int32_t *order; /* the row at each position */

    /* By position. */
    double *cores;
    int32_t *components;
    bool *is_duplicate; /* a lower row has the same distances, and stands for this one */
    double *unlisted;   /* the least distance to a row that is not among its listed neighbours */
    edge *choices;      /* the lightest edge that it is known to have to another component */
    /* A lower bound on all such edges, from the last search, in that search's own units. */
    double *lower_bounds;

    /* By component. */
    int32_t component_count;
    int32_t largest;              /* it does not search: the others' edges reach it */
    edge *lightest;               /* the lightest of the choices when the search began */
    _Atomic double *upper_bounds; /* the least weight that any thread has found since */
} boruvka;

static inline edge edge_between(const boruvka *b, int32_t from, int32_t to, double distance)
{
    const double core = greater_of(b->cores[from], b->cores[to]);
    return (edge){greater_of(core, distance / b->alpha), b->is_graph ? 0 : distance, from, to};
}

static inline bool edge_is_lighter(const boruvka *b, edge e, edge other)
{
    if (e.weight != other.weight)
        return e.weight < other.weight;
    if (e.distance != other.distance)
        return e.distance < other.distance;
    if (e.to < 0 || other.to < 0)
        return other.to < 0;
    const int64_t rows[] = {b->order[e.from], b->order[e.to], b->order[other.from],
                            b->order[other.to]};
    const int64_t low = min(rows[0], rows[1]), other_low = min(rows[2], rows[3]);
    return low != other_low ? low < other_low : max(rows[0], rows[1]) < max(rows[2], rows[3]);
}

static inline double upper_bound_of(const boruvka *b, int32_t position)
{
    return atomic_load_explicit(&b->upper_bounds[b->components[position]], memory_order_relaxed);
}

/* Whether a row's edges to rows beyond its listed neighbours may include its component's lightest.
 */
static inline bool may_have_lightest_edge(const boruvka *b, int32_t position)
{
    const int32_t component = b->components[position];
    if (component == b->largest || b->is_duplicate[position])
        return false;
    const double distance = b->unlisted[position];
    const double weight = greater_of(b->cores[position], distance / b->alpha);
    const edge *lightest = &b->lightest[component];
    return weight <= upper_bound_of(b, position) &&
           (weight < lightest->weight || b->is_graph || distance <= lightest->distance);
}

/* Takes an edge that a search has found. Two threads may store their bounds in either order, and
 * both are valid. */
static inline void offer_edge(const boruvka *b, edge e)
{
    if (edge_is_lighter(b, e, b->choices[e.from]))
        b->choices[e.from] = e;
    if (e.weight < upper_bound_of(b, e.from))
        atomic_store_explicit(&b->upper_bounds[b->components[e.from]], e.weight,
                              memory_order_relaxed);
}

/* There are three ways to leave the lightest edge of every component but the largest among the
 * choices. The first walks the k-d tree. */
typedef struct edge_search edge_search;
accel_status edge_search_create(const boruvka *b, arena *memory, const metric *m,
                                edge_search **search);
/* Searches for the rows of one leaf in every `stride`, and gives the number of pairs measured. */
accel_status edge_search_run(edge_search *s, int64_t stride, int64_t *pairs);

/* The second reads whole rows of the distance matrix. */
accel_status edge_scan_run(const boruvka *b, const distance_rows *distances);

/* The third keeps an edge for each two of the components that there are when it is made. It takes
 * only wide rows under NORM_L2. */
typedef struct edge_table {
    edge *edges;
    int64_t count;
} edge_table;
accel_status edge_table_create(const boruvka *b, arena *memory, const metric *m, edge_table *edges);
void edge_table_offer(const boruvka *b, const edge_table *edges);

#endif
