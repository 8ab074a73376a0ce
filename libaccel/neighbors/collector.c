#include "libaccel/neighbors/collector.h"

#include <string.h>

enum {
    /* Up to this k a list stays sorted. A longer one grows to twice k, and is then cut back. */
    SORTED_K = 48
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

void sort_neighbours(neighbour *list, int64_t count, accel_order order, workspace *w)
{
    if (count > w->spare_room) {
        w->spare = arena_take(&w->memory, 2 * count, sizeof *w->spare);
        w->spare_room = w->spare ? 2 * count : 0;
        if (!w->spare)
            return;
    }
    neighbour *from = list, *to = w->spare;
    for (int64_t run = 1; run < count; run *= 2) {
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

void collector_tighten(collector *c, const hunt *h, int worker)
{
    if (h->k == 0 || stays_sorted(h) || c->count < h->k)
        return;
    sort_neighbours(c->list, c->count, ACCEL_BY_DISTANCE, &h->workspaces[worker]);
    c->count = h->k;
    c->bar = c->list[h->k - 1];
}

void collector_forget(collector *c)
{
    c->count = 0;
    c->bar.row += c->bar.row < INT32_MAX;
}

/* Makes room for a leaf's rows. */
static bool make_room(collector *c, const hunt *h, int worker)
{
    if (c->count + PANEL <= c->room)
        return true;
    const int64_t room = h->k ? (stays_sorted(h) ? 1 : 2) * h->k + PANEL : 2 * c->room + PANEL;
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

static inline void offer_row(collector *c, const hunt *h, int32_t row)
{
    if (h->request->among_themselves && row == c->query)
        return;
    const neighbour found = {
        metric_reduced(h->queries, c->query, h->tree->metric, row, 1, c->bar.distance), row};
    if (!precedes(found, c->bar)) {
        c->lost_ties += found.distance == c->bar.distance;
        return;
    }
    if (stays_sorted(h))
        insert(c, h->k, found);
    else
        c->list[c->count++] = found;
}

/* On point_distance(). The margin is far wider than the rounding of float64 sums in any order. */
static double quick_limit(const collector *c, const hunt *h)
{
    const double reach = metric_reach(h->queries, c->bar.distance) * (1 + 0x1p-16);
    return reach < 0x1p500 ? reach * reach : INFINITY;
}

/* The definition's sum cannot use vectors, so wide rows are first ranked by one that does. */
static void offer_nearest_first(collector *c, const hunt *h, const int32_t *rows, panel_mask lanes)
{
    const metric *m = h->tree->metric;
    const typed_kernels *kernels = kernels_for(h->job, m->X->type);
    double limit = quick_limit(c, h);
    neighbour ranked[PANEL];
    int count = 0;
    while (lanes) {
        const int32_t row = rows[take_lane(&lanes)];
        const double quick = kernels->point_distance(table_row(m->X, row), metric_factor(m, row),
                                                     c->point, m->width, limit);
        if (quick > limit)
            continue;
        int at = count++;
        for (; at > 0 && quick < ranked[at - 1].distance; at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = (neighbour){quick, row};
    }
    for (int i = 0; i < count && !(ranked[i].distance > limit); i++) {
        offer_row(c, h, ranked[i].row);
        limit = quick_limit(c, h);
    }
}

bool collector_offer(collector *c, const hunt *h, int64_t leaf, panel_mask lanes, int worker)
{
    const int32_t *rows = h->tree->order + leaf * PANEL;
    const double before = c->bar.distance;
    if (!make_room(c, h, worker))
        return false;
    lanes &= tree_lanes(h->tree, leaf);
    /* A lone row that passed a tile of whole images is almost sure to get in. */
    if (c->point && (h->tree->projection.count || (h->k && lanes & (lanes - 1))))
        offer_nearest_first(c, h, rows, lanes);
    else
        while (lanes)
            offer_row(c, h, rows[take_lane(&lanes)]);
    if (c->count >= 2 * h->k || c->bar.row == INT32_MAX)
        collector_tighten(c, h, worker);
    return c->bar.distance < before;
}

void collector_offer_rows(collector *c, const hunt *h, const int32_t *rows, int count, int worker)
{
    if (make_room(c, h, worker))
        for (int i = 0; i < count; i++)
            offer_row(c, h, rows[i]);
}

void collector_finish(collector *c, const hunt *h, int worker)
{
    workspace *w = &h->workspaces[worker];
    if (!c->twin) {
        if (h->k == 0)
            sort_neighbours(c->list, c->count, h->request->order, w);
        collector_tighten(c, h, worker);
        for (int64_t i = 0; i < c->count; i++)
            c->list[i].distance = metric_distance(h->queries, c->list[i].distance);
    }
    const collector *found = c->twin ? c->twin : c;
    w->came_short |= found->count < h->k;
    if (!w->came_short && !w->memory.failed)
        h->take(h->taker, h->first_query + c->query, found->list, found->count, worker);
}
