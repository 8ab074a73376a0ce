#include "libaccel/algorithms/neighbors/collector.h"

#include <string.h>

enum {
    /* Up to this k a list stays sorted. A longer one is a heap once it has overflowed. */
    SORTED_K = 48,
    /* A query is checked for being far away after each run of this many near misses. */
    NEAR_MISSES = 24,
    /* It is far if those rows lie this many times as far from it as from each other. */
    FAR_RATIO = 16
};

static double radius_of(const hunt *h, int32_t query)
{
    const request *r = h->request;
    return r->radii ? r->radii[r->radius_count > 1 ? h->first_query + query : 0] : INFINITY;
}

void collector_start(collector *c, const hunt *h, int32_t query, const double *point)
{
    c->query = query;
    c->point = point;
    c->count = 0;
    c->lost_ties = c->misses = c->near_misses = 0;
    c->postponed = c->is_heap = false;
    c->twin = NULL;
    c->bar = (neighbour){INFINITY, -1, UINT32_MAX};
    if (!h->k)
        c->bar.distance = metric_reduce(h->queries, radius_of(h, query));
}

static bool stays_sorted(const hunt *h)
{
    return h->k > 0 && h->k <= SORTED_K;
}

/* Puts a neighbour at or below a place of a heap, whose farthest is on top. */
static void sink(neighbour *heap, int64_t count, int64_t at, neighbour sinking)
{
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += precedes(heap[child], heap[min(child + 1, count - 1)]);
        if (precedes(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static void add_to_heap(collector *c, int64_t k, neighbour found)
{
    if (c->count == k) {
        for (int64_t at = c->is_heap ? 0 : k / 2; at-- > 0;)
            sink(c->list, k, at, c->list[at]);
        c->is_heap = true;
        sink(c->list, k, 0, found);
        c->bar = c->list[0];
        return;
    }
    c->list[c->count++] = found;
    if (c->count < k)
        return;
    neighbour farthest = found;
    for (int64_t i = 0; i < k; i++)
        if (precedes(farthest, c->list[i]))
            farthest = c->list[i];
    c->bar = farthest;
}

void collector_forget(collector *c)
{
    c->count = 0;
    c->is_heap = false;
    c->bar.rank += c->bar.rank < UINT32_MAX;
}

static bool grow(collector *c, const hunt *h, int worker)
{
    const int64_t room = h->k ? h->k + 1 : 2 * c->room + PANEL;
    neighbour *list = arena_alloc(&h->workspaces[worker].memory, room, sizeof *list);
    if (!list)
        return false;
    if (c->count)
        memcpy(list, c->list, (size_t)c->count * sizeof *list);
    c->list = list;
    c->room = room;
    return true;
}

static void insert(collector *c, int64_t k, neighbour found)
{
    int64_t at = c->count < k ? c->count++ : k - 1;
    for (; at > 0 && precedes(found, c->list[at - 1]); at--)
        c->list[at] = c->list[at - 1];
    c->list[at] = found;
    if (c->count == k)
        c->bar = c->list[k - 1];
}

static inline void count_miss(collector *c, const hunt *h)
{
    c->postponed |= h->postponed && ++c->misses > h->max_misses;
}

static void count_near_miss(collector *c, const hunt *h, int32_t row)
{
    const metric *m = h->tree->metric;
    if (++c->near_misses % NEAR_MISSES == 0) {
        const double apart = metric_reduced(m, row, m, c->last_near_row, 1, INFINITY);
        c->postponed |= FAR_RATIO * metric_reach(m, apart) < metric_reach(m, c->bar.distance);
    }
    c->last_near_row = row;
}

static inline void consider(collector *c, const hunt *h, int32_t row, double reduced, int worker)
{
    if (reduced > c->bar.distance) {
        count_miss(c, h);
        if (h->postponed && reduced < c->bar.distance * (1 + 16 * (double)h->queries->relative))
            count_near_miss(c, h, row);
        return;
    }
    const neighbour found = {reduced, row, tie_rank(h->scrambles, row)};
    if (!precedes(found, c->bar)) {
        c->lost_ties++;
        return;
    }
    if (c->count == c->room && !grow(c, h, worker))
        return;
    if (stays_sorted(h))
        insert(c, h->k, found);
    else if (h->k)
        add_to_heap(c, h->k, found);
    else
        c->list[c->count++] = found;
}

void collector_offer_measured(collector *c, const hunt *h, int32_t row, double reduced, int worker)
{
    if (!h->request->among_themselves || row != c->query)
        consider(c, h, row, reduced, worker);
}

static inline void measure_alone(collector *c, const hunt *h, int32_t row, int worker)
{
    const double reduced =
        metric_reduced(h->queries, c->query, h->tree->metric, row, 1, c->bar.distance);
    consider(c, h, row, reduced, worker);
}

void collectors_settle(const hunt *h, int worker)
{
    workspace *w = &h->workspaces[worker];
    const int count = w->offer_count;
    w->offer_count = 0;
    if (count == 1)
        measure_alone(w->offered_to[0], h, w->offered_rows[0], worker);
    if (count <= 1)
        return;
    int32_t queries[PAIRS], rows[PAIRS];
    double reduced[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        queries[i] = w->offered_to[i < count ? i : 0]->query;
        rows[i] = w->offered_rows[i < count ? i : 0];
    }
    metric_reduced_pairs(h->job, h->queries, queries, h->tree->metric, rows, reduced);
    for (int i = 0; i < count; i++)
        consider(w->offered_to[i], h, rows[i], reduced[i], worker);
}

void collector_offer_row(collector *c, const hunt *h, int32_t row, int worker)
{
    if (c->postponed || (h->request->among_themselves && row == c->query))
        return;
    if (!metric_prefers_pairs(h->queries)) {
        measure_alone(c, h, row, worker);
        return;
    }
    workspace *w = &h->workspaces[worker];
    w->offered_to[w->offer_count] = c;
    w->offered_rows[w->offer_count++] = row;
    if (w->offer_count == PAIRS)
        collectors_settle(h, worker);
}

/* On point_distance(). The margin is far wider than the rounding of float64 sums in any order. */
static double quick_limit(const collector *c, const hunt *h)
{
    const double reach = metric_reach(h->queries, c->bar.distance) * (1 + 0x1p-16);
    return reach < 0x1p500 ? reach * reach : INFINITY;
}

/* Most rows that a projection lets through are far, which a part of a plain vector sum shows. */
static bool is_surely_beyond(const collector *c, const hunt *h, int32_t row)
{
    const metric *m = h->tree->metric;
    const double limit = quick_limit(c, h);
    return limit < INFINITY &&
           m->kernels->point_distance(table_row(m->X, row), metric_factor(m, row), c->point,
                                      m->width, limit) > limit;
}

void collector_offer(collector *c, const hunt *h, int64_t leaf, panel_mask lanes, int worker)
{
    for (lanes &= tree_lanes(h->tree, leaf); lanes && !c->postponed;) {
        const int32_t row = h->tree->order[leaf * PANEL + take_lane(&lanes)];
        if (c->point && is_surely_beyond(c, h, row))
            count_miss(c, h);
        else
            collector_offer_row(c, h, row, worker);
    }
}

void collector_absorb(collector *c, const hunt *h, const collector *other, int worker)
{
    c->postponed |= other->postponed;
    for (int64_t i = 0; i < other->count && !c->postponed; i++)
        if (precedes(other->list[i], c->bar))
            consider(c, h, other->list[i].row, other->list[i].distance, worker);
}

void collector_finish(collector *c, const hunt *h, int worker)
{
    workspace *w = &h->workspaces[worker];
    const collector *found = c->twin ? c->twin : c;
    if (found->postponed) {
        h->postponed->queries[h->postponed->count++] = c->query;
        return;
    }
    if (!c->twin) {
        if (!stays_sorted(h))
            sort_neighbours(c->list, c->count, h->k ? ACCEL_BY_DISTANCE : h->request->order, h,
                            worker);
        /* A row at exactly the radius can round to just beyond it. */
        const double radius = radius_of(h, c->query);
        for (int64_t i = 0; i < c->count; i++) {
            const double distance = metric_distance(h->queries, c->list[i].distance);
            c->list[i].distance = distance < radius ? distance : radius;
        }
    }
    w->came_short |= found->count < h->k;
    if (!w->came_short && !w->memory.failed)
        h->take(h->taker, h->first_query + c->query, found->list, found->count, worker);
}
