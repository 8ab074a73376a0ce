#include "libaccel/neighbors/collector.h"

#include <string.h>

enum {
    /* Up to this k a list stays sorted. A longer one is a heap once it is full. */
    SORTED_K = 48,
    POLL_NEIGHBOURS = 1 << 16
};

static inline bool precedes(neighbour a, neighbour b)
{
    return (a.distance < b.distance) | ((a.distance == b.distance) & (a.row < b.row));
}

static inline __attribute__((always_inline)) void
merge_runs(accel_order order, const neighbour *from, int64_t count, int64_t run, neighbour *to)
{
    for (int64_t begin = 0; begin < count; begin += 2 * run) {
        const neighbour *left = from + begin, *middle = from + least(begin + run, count);
        const neighbour *right = middle, *end = from + least(begin + 2 * run, count);
        while (left < middle && right < end) {
            const bool swap =
                order == ACCEL_BY_ROW ? right->row < left->row : precedes(*right, *left);
            *to++ = left[(right - left) * swap];
            right += swap;
            left += !swap;
        }
        while (left < middle)
            *to++ = *left++;
        while (right < end)
            *to++ = *right++;
    }
}

void sort_neighbours(neighbour *list, int64_t count, accel_order order, const hunt *h, int worker)
{
    workspace *w = &h->workspaces[worker];
    if (count > w->spare_room) {
        w->spare = arena_take(&w->memory, 2 * count, sizeof *w->spare);
        w->spare_room = w->spare ? 2 * count : 0;
        if (!w->spare)
            return;
    }
    neighbour *from = list, *to = w->spare;
    for (int64_t run = 1; run < count; run *= 2) {
        if (count > POLL_NEIGHBOURS && job_should_stop(h->job, worker))
            break;
        if (order == ACCEL_BY_ROW)
            merge_runs(ACCEL_BY_ROW, from, count, run, to);
        else
            merge_runs(ACCEL_BY_DISTANCE, from, count, run, to);
        neighbour *merged = to;
        to = from;
        from = merged;
    }
    if (from != list)
        memcpy(list, from, (size_t)count * sizeof *list);
}

void collector_start(collector *c, const hunt *h, int32_t query, const double *point)
{
    const request *r = h->request;
    c->query = query;
    c->point = point;
    c->count = 0;
    c->lost_ties = 0;
    c->twin = NULL;
    c->bar = (neighbour){INFINITY, INT32_MAX};
    if (r->radii)
        c->bar.distance =
            metric_reduce(h->queries, r->radii[r->radius_count > 1 ? h->first_query + query : 0]);
}

static bool stays_sorted(const hunt *h)
{
    return h->k > 0 && h->k <= SORTED_K;
}

/* Puts a neighbour at or below a place of a heap, whose farthest is on top. */
static void sink(neighbour *heap, int64_t count, int64_t at, neighbour sinking)
{
    for (int64_t child; (child = 2 * at + 1) < count; at = child) {
        child += precedes(heap[child], heap[least(child + 1, count - 1)]);
        if (precedes(heap[child], sinking))
            break;
        heap[at] = heap[child];
    }
    heap[at] = sinking;
}

static void add_to_heap(collector *c, int64_t k, neighbour found)
{
    if (c->count == k) {
        sink(c->list, k, 0, found);
    } else {
        c->list[c->count++] = found;
        if (c->count < k)
            return;
        for (int64_t at = k / 2; at-- > 0;)
            sink(c->list, k, at, c->list[at]);
    }
    c->bar = c->list[0];
}

void collector_forget(collector *c)
{
    c->count = 0;
    c->bar.row += c->bar.row < INT32_MAX;
}

static bool grow(collector *c, const hunt *h, int worker)
{
    const int64_t room = h->k ? h->k + 1 : 2 * c->room + PANEL;
    neighbour *list = arena_take(&h->workspaces[worker].memory, room, sizeof *list);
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

static inline void consider(collector *c, const hunt *h, neighbour found, int worker)
{
    if (!precedes(found, c->bar)) {
        c->lost_ties += found.distance == c->bar.distance;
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

static inline void measure_alone(collector *c, const hunt *h, int32_t row, int worker)
{
    const double reduced =
        metric_reduced(h->queries, c->query, h->tree->metric, row, 1, c->bar.distance);
    consider(c, h, (neighbour){reduced, row}, worker);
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
        consider(w->offered_to[i], h, (neighbour){reduced[i], rows[i]}, worker);
}

void collector_offer_row(collector *c, const hunt *h, int32_t row, int worker)
{
    if (h->request->among_themselves && row == c->query)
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
    for (lanes &= tree_lanes(h->tree, leaf); lanes;) {
        const int32_t row = h->tree->order[leaf * PANEL + take_lane(&lanes)];
        if (!c->point || !is_surely_beyond(c, h, row))
            collector_offer_row(c, h, row, worker);
    }
}

void collector_absorb(collector *c, const hunt *h, const collector *other, int worker)
{
    for (int64_t i = 0; i < other->count; i++)
        consider(c, h, other->list[i], worker);
}

void collector_finish(collector *c, const hunt *h, int worker)
{
    workspace *w = &h->workspaces[worker];
    if (!c->twin) {
        if (!stays_sorted(h))
            sort_neighbours(c->list, c->count, h->k ? ACCEL_BY_DISTANCE : h->request->order, h,
                            worker);
        for (int64_t i = 0; i < c->count; i++)
            c->list[i].distance = metric_distance(h->queries, c->list[i].distance);
    }
    const collector *found = c->twin ? c->twin : c;
    w->came_short |= found->count < h->k;
    if (!w->came_short && !w->memory.failed)
        h->take(h->taker, h->first_query + c->query, found->list, found->count, worker);
}
