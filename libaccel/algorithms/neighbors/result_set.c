#include "libaccel/algorithms/neighbors/result_set.h"

#include <string.h>

enum {
    /* Up to this k a list stays sorted. A longer one is a heap once it has overflowed. */
    SORTED_K = 48,
    /* A query is checked for being far away after each run of this many near misses. */
    NEAR_MISSES = 24,
    /* It is far if those rows lie this many times as far from it as from each other. */
    FAR_RATIO = 16
};

static double radius_of(const search_state *s, int32_t query)
{
    const request *r = s->request;
    return r->radii ? r->radii[r->radius_count > 1 ? s->first_query + query : 0] : INFINITY;
}

void result_set_start(result_set *rs, const search_state *s, int32_t query, const double *point)
{
    rs->query = query;
    rs->point = point;
    rs->count = 0;
    rs->lost_ties = rs->misses = rs->near_misses = 0;
    rs->postponed = rs->is_heap = false;
    rs->duplicate_of = NULL;
    rs->bound = (neighbour){INFINITY, -1, UINT32_MAX};
    if (!s->k)
        rs->bound.distance = metric_reduce(s->queries, radius_of(s, query));
}

static bool stays_sorted(const search_state *s)
{
    return s->k > 0 && s->k <= SORTED_K;
}

/* Puts a neighbour at or below index `at` of a heap, whose farthest is on top. */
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

static void add_to_heap(result_set *rs, int64_t k, neighbour found)
{
    if (rs->count == k) {
        for (int64_t at = rs->is_heap ? 0 : k / 2; at-- > 0;)
            sink(rs->list, k, at, rs->list[at]);
        rs->is_heap = true;
        sink(rs->list, k, 0, found);
        rs->bound = rs->list[0];
        return;
    }
    rs->list[rs->count++] = found;
    if (rs->count < k)
        return;
    neighbour farthest = found;
    for (int64_t i = 0; i < k; i++)
        if (precedes(farthest, rs->list[i]))
            farthest = rs->list[i];
    rs->bound = farthest;
}

static bool grow(result_set *rs, const search_state *s, int worker)
{
    const int64_t capacity = s->k ? s->k + 1 : 2 * rs->capacity + PANEL;
    neighbour *list = arena_alloc(&s->workspaces[worker].memory, capacity, sizeof *list);
    if (!list)
        return false;
    if (rs->count)
        memcpy(list, rs->list, (size_t)rs->count * sizeof *list);
    rs->list = list;
    rs->capacity = capacity;
    return true;
}

static void insert(result_set *rs, int64_t k, neighbour found)
{
    int64_t at = rs->count < k ? rs->count++ : k - 1;
    for (; at > 0 && precedes(found, rs->list[at - 1]); at--)
        rs->list[at] = rs->list[at - 1];
    rs->list[at] = found;
    if (rs->count == k)
        rs->bound = rs->list[k - 1];
}

static inline void count_miss(result_set *rs, const search_state *s)
{
    rs->postponed |= s->postponed && ++rs->misses > s->max_misses;
}

/* Seen from far away, all rows are equally distant in float32. This postpones such a query. */
static void count_near_miss(result_set *rs, const search_state *s, int32_t row)
{
    const metric *m = s->tree->metric;
    rs->near_misses++;
    if (rs->near_misses % NEAR_MISSES == 0 && rs->near_misses >= s->min_far_misses) {
        const double apart = metric_reduced(m, row, m, rs->last_near_row, 1, INFINITY);
        rs->postponed |=
            FAR_RATIO * metric_norm_radius(m, apart) < metric_norm_radius(m, rs->bound.distance);
    }
    rs->last_near_row = row;
}

static inline void keep_if_nearer(result_set *rs, const search_state *s, neighbour found,
                                  int worker)
{
    if (!precedes(found, rs->bound)) {
        rs->lost_ties++;
        return;
    }
    if (rs->count == rs->capacity && !grow(rs, s, worker))
        return;
    if (stays_sorted(s))
        insert(rs, s->k, found);
    else if (s->k)
        add_to_heap(rs, s->k, found);
    else
        rs->list[rs->count++] = found;
}

void result_set_offer(result_set *rs, const search_state *s, neighbour found, int worker)
{
    keep_if_nearer(rs, s, found, worker);
}

static inline void consider(result_set *rs, const search_state *s, int32_t row, double reduced,
                            int worker)
{
    if (reduced > rs->bound.distance) {
        count_miss(rs, s);
        if (s->postponed && reduced < rs->bound.distance * (1 + 16 * (double)s->queries->relative))
            count_near_miss(rs, s, row);
        return;
    }
    const neighbour found = {reduced, row, tie_rank(s->scramble_ties, row)};
    keep_if_nearer(rs, s, found, worker);
}

void result_set_offer_distance(result_set *rs, const search_state *s, int32_t row, double reduced,
                               int worker)
{
    if (!s->request->self_query || row != rs->query)
        consider(rs, s, row, reduced, worker);
}

static inline void measure_alone(result_set *rs, const search_state *s, int32_t row, int worker)
{
    const double reduced =
        metric_reduced(s->queries, rs->query, s->tree->metric, row, 1, rs->bound.distance);
    consider(rs, s, row, reduced, worker);
}

void flush_offers(const search_state *s, int worker)
{
    workspace *w = &s->workspaces[worker];
    const int count = w->offer_count;
    w->offer_count = 0;
    if (count == 1)
        measure_alone(w->offered_to[0], s, w->offered_rows[0], worker);
    if (count <= 1)
        return;
    int32_t queries[PAIRS], rows[PAIRS];
    double reduced[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        queries[i] = w->offered_to[i < count ? i : 0]->query;
        rows[i] = w->offered_rows[i < count ? i : 0];
    }
    metric_reduced_pairs(s->job, s->queries, queries, s->tree->metric, rows, reduced);
    for (int i = 0; i < count; i++)
        consider(w->offered_to[i], s, rows[i], reduced[i], worker);
}

void result_set_offer_row(result_set *rs, const search_state *s, int32_t row, int worker)
{
    if (rs->postponed || (s->request->self_query && row == rs->query))
        return;
    if (!metric_prefers_pairs(s->queries)) {
        measure_alone(rs, s, row, worker);
        return;
    }
    workspace *w = &s->workspaces[worker];
    w->offered_to[w->offer_count] = rs;
    w->offered_rows[w->offer_count++] = row;
    if (w->offer_count == PAIRS)
        flush_offers(s, worker);
}

/* The bound, as a limit on point_distance(). The margin is far wider than the rounding of float64
 * sums in any order. */
static double quick_limit(const result_set *rs, const search_state *s)
{
    const double radius = metric_norm_radius(s->queries, rs->bound.distance) * (1 + 0x1p-16);
    return radius < 0x1p500 ? radius * radius : INFINITY;
}

/* Most rows that pass a projection's filter are far away, which a partial sum in any order shows
 * quickly. */
static bool is_surely_beyond(const result_set *rs, const search_state *s, int32_t row)
{
    const metric *m = s->tree->metric;
    const double limit = quick_limit(rs, s);
    return limit < INFINITY &&
           m->kernels->point_distance(table_row(m->X, row), metric_factor(m, row), rs->point,
                                      m->width, limit) > limit;
}

void result_set_offer_lanes(result_set *rs, const search_state *s, int64_t leaf, panel_mask lanes,
                            int worker)
{
    for (lanes &= tree_lanes(s->tree, leaf); lanes && !rs->postponed;) {
        const int32_t row = s->tree->order[leaf * PANEL + take_lane(&lanes)];
        if (rs->point && is_surely_beyond(rs, s, row))
            count_miss(rs, s);
        else
            result_set_offer_row(rs, s, row, worker);
    }
}

void result_set_merge(result_set *rs, const search_state *s, const result_set *other, int worker)
{
    rs->postponed |= other->postponed;
    for (int64_t i = 0; i < other->count && !rs->postponed; i++)
        if (precedes(other->list[i], rs->bound))
            consider(rs, s, other->list[i].row, other->list[i].distance, worker);
}

void result_set_finish(result_set *rs, const search_state *s, int worker)
{
    workspace *w = &s->workspaces[worker];
    const result_set *found = rs->duplicate_of ? rs->duplicate_of : rs;
    if (found->postponed) {
        s->postponed->queries[s->postponed->count++] = rs->query;
        return;
    }
    if (!rs->duplicate_of) {
        if (!stays_sorted(s) && !s->request->is_unordered)
            sort_neighbours(rs->list, rs->count, s->k ? ACCEL_BY_DISTANCE : s->request->order, s,
                            worker);
        /* A row at exactly the radius can round to just beyond it. */
        const double radius = radius_of(s, rs->query);
        for (int64_t i = 0; i < rs->count; i++) {
            const double distance = metric_distance(s->queries, rs->list[i].distance);
            rs->list[i].distance = distance < radius ? distance : radius;
        }
    }
    w->found_too_few |= found->count < s->k;
    if (!w->found_too_few && !w->memory.failed)
        s->on_list(s->callback_state, s->first_query + rs->query, found->list, found->count,
                   worker);
}
