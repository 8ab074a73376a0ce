/* Searches an index's tree on the host. Queries are sorted by the part of the tree that they fall
 * in, start with the rows there, and then walk the tree in packets. */
#include "libaccel/algorithms/neighbors/packet.h"

#include <string.h>

enum {
    /* The most neighbours that a packet's result sets hold, so a large k means fewer lanes. */
    PACKET_NEIGHBOURS = 1 << 18,
    /* Testing a box costs about as much as testing this many queries against a leaf. */
    BOX_COST = 4,
    /* A node of this many leaves is always worth a box test. */
    LARGE_NODE = 16,
    /* A query that has lost this many ties looks for a way to skip such rows. */
    MANY_TIES = 64,
    SAMPLED_LEAVES = 32,
    TRIAL_QUERIES = 12,
    PREFETCHED_FLOATS = (STAGE_COLUMNS + 1) * PANEL
};

static int first_duplicate(const packet *p, int lane)
{
    const table *queries = p->search->queries->X;
    int original = 0;
    while (!table_rows_equal(queries, p->results[original].query, p->results[lane].query))
        original++;
    return original;
}

/* Saves a query from computing more distances that only tie. A copy of an earlier query leaves the
 * walk, and takes that one's answer. Otherwise, between rows of integers reduced distances are
 * integers, so a row that would lose a tie must be nearer than the bound by 1, which the filter can
 * tell. */
static void avoid_ties(packet *p, int lane)
{
    const search_state *s = p->search;
    result_set *rs = &p->results[lane];
    const int original = s->request->self_query ? lane : first_duplicate(p, lane);
    rs->lost_ties = INT32_MIN;
    if (original < lane) {
        rs->duplicate_of = &p->results[original];
        deactivate(p, lane);
    } else if (s->request->index->lowest_ranks && table_row_is_whole(s->queries->X, rs->query)) {
        p->tied[lane / PANEL] |= lane_bit(lane % PANEL);
        update_limit(p, lane);
    }
    p->has_special_lanes = true;
}

/* Drops a visit's inactive lanes, and gives each tied lane the limit that suits the node's ranks.
 * Returns whether any query remains. */
static bool update_special_lanes(packet *p, visit *v)
{
    panel_mask remaining = 0;
    const uint32_t *lowest_ranks = p->search->request->index->lowest_ranks;
    for (int i = 0; i < p->panel_count; i++) {
        remaining |= v->asked[i] &= ~p->inactive[i];
        for (panel_mask rest = p->tied[i] & v->asked[i]; rest;) {
            const int lane = i * PANEL + take_lane(&rest);
            const bool loses = lowest_ranks[node_index(v->node)] >= p->results[lane].bound.rank;
            p->limits[lane] = loses ? p->winning_limits[lane] : p->tying_limits[lane];
        }
    }
    return remaining != 0;
}

/* Normalizes the representative and a visit's queries under the visit's transform, unless they
 * already are. */
static void enter_transform(packet *p, const visit *v)
{
    const kd_tree *t = p->search->tree;
    query_view *view = p->view;
    if (p->local != v->local) {
        p->local = v->local;
        query_view_set_transform(view, p->search, v->local);
        (void)metric_normalize(&view->queries, p->results[p->representative_lane].query,
                               p->representative);
        memset(p->up_to_date, 0, sizeof p->up_to_date);
    }
    for (int i = 0; i < p->panel_count; i++) {
        float *panel = p->coords + i * tree_panel_size(t);
        const panel_mask stale = v->asked[i] & ~p->up_to_date[i];
        for (panel_mask rest = stale; rest;) {
            const int query = take_lane(&rest), lane = i * PANEL + query;
            p->norms[lane] =
                metric_normalize(&view->queries, p->results[lane].query, view->normalized);
            for (int64_t c = 0; c < t->columns; c++)
                panel[c * PANEL + query] = view->normalized[c];
            update_limit(p, lane);
        }
        if (stale && t->extra_columns)
            p->search->job->kernels->panels->square_panel(panel, t->columns, t->metric->relative);
        p->up_to_date[i] |= stale;
    }
}

/* Postpones a query for which the projection rules out few rows, as it does if the query is unlike
 * them. A sample of the leaves shows that long before the query reaches `max_misses`. */
static void check_projection(packet *p, int lane)
{
    const search_state *s = p->search;
    const kd_tree *t = s->tree;
    result_set *rs = &p->results[lane];
    const panel_mask asked = lane_bit(lane % PANEL);
    if (rs->misses <= s->max_misses / 32 || p->sampled[lane / PANEL] & asked)
        return;
    p->sampled[lane / PANEL] |= asked;
    int64_t passed = 0;
    for (int64_t i = 0; i < SAMPLED_LEAVES; i++) {
        radius_answer answer;
        const int64_t leaf = (2 * i + 1) * t->leaves / (2 * SAMPLED_LEAVES);
        s->job->kernels->panels->radius_tile(&p->panels[lane / PANEL], asked, tree_panel(t, leaf),
                                             &answer);
        passed += answer.hit ? count_lanes(answer.possible[lane % PANEL]) : 0;
    }
    rs->postponed |= passed * t->leaves > SAMPLED_LEAVES * s->max_misses;
}

static void offer_waiting(packet *p)
{
    if (!p->waiting_count)
        return;
    for (const hit *w = p->waiting; w < p->waiting + p->waiting_count && add_work(p, exact_cost(p));
         w++)
        result_set_offer_lanes(&p->results[w->lane], p->search, w->leaf, w->rows, p->worker);
    flush_offers(p->search, p->worker);
    for (const hit *w = p->waiting; w < p->waiting + p->waiting_count; w++) {
        const result_set *rs = &p->results[w->lane];
        if (rs->bound.distance < w->bound)
            update_limit(p, w->lane);
        if (rs->point && p->search->postponed)
            check_projection(p, w->lane);
        if (rs->postponed)
            deactivate(p, w->lane);
        else if (rs->lost_ties >= MANY_TIES)
            avoid_ties(p, w->lane);
    }
    p->waiting_count = 0;
}

/* Queues a tile's hits and prefetches their rows. They are offered after the next tile, by when the
 * rows are in the cache. */
static void queue_hits(packet *p, int panel, int32_t leaf, const radius_answer *answer)
{
    offer_waiting(p);
    for (panel_mask rest = answer->hit; rest;) {
        const int query = take_lane(&rest), lane = panel * PANEL + query;
        if (leaf >= p->start_nodes[lane].first && leaf < p->start_nodes[lane].end)
            continue;
        p->waiting[p->waiting_count++] =
            (hit){lane, leaf, answer->possible[query], p->results[lane].bound.distance};
        prefetch_leaf_rows(p->search, leaf, answer->possible[query]);
        p->columns_read +=
            count_lanes(answer->possible[query]) * (p->search->queries->width / 8 + 30);
    }
}

/* Tests a leaf against each panel of queries, and meanwhile prefetches leaf `next`. */
static void test_leaf(packet *p, int32_t leaf, int32_t next, const panel_mask *asked)
{
    const kd_tree *t = p->search->tree;
    const panel_kernels *kernels = p->search->job->kernels->panels;
    const int64_t share = min(tree_panel_size(t), PREFETCHED_FLOATS) / p->panel_count;
    for (int i = 0; i < p->panel_count; i++) {
        for (int64_t at = i * share; t->extra_columns && at < (i + 1) * share; at += 16)
            __builtin_prefetch(tree_panel(t, next) + at, 0, 2);
        const panel_mask by_products = asked[i] & p->by_products[i];
        radius_answer answer;
        if (by_products) {
            p->columns_read +=
                kernels->product_tile(&p->panels[i], by_products, tree_panel(t, leaf), &answer);
            queue_hits(p, i, leaf, &answer);
        }
        if (asked[i] != by_products) {
            p->columns_read += 2 * t->columns * count_lanes(asked[i] ^ by_products);
            kernels->radius_tile(&p->panels[i], asked[i] ^ by_products, tree_panel(t, leaf),
                                 &answer);
            queue_hits(p, i, leaf, &answer);
        }
    }
}

/* Drops the queries that cannot reach a node's box, and returns whether any remain. Where boxes
 * rule little out, as in wide noise, small nodes are tested only now and then. */
static bool prune(packet *p, visit *v)
{
    const kd_tree *t = p->search->tree;
    const int64_t leaves = v->node.end - v->node.first;
    const bool optional = t->columns > DIRECT_COLUMNS && leaves < LARGE_NODE;
    if (optional && p->credit <= 0) {
        p->credit += p->panel_count;
        return true;
    }
    panel_mask remaining = 0;
    int64_t saved = 0;
    for (int i = 0; i < p->panel_count; i++) {
        if (!v->asked[i])
            continue;
        const panel_mask reached =
            p->search->job->kernels->panels->reach_box(&p->panels[i], tree_box(t, v->node));
        saved += count_lanes(v->asked[i] & ~reached) - BOX_COST;
        remaining |= v->asked[i] &= reached;
    }
    if (optional)
        p->credit = min(p->credit + 8 * saved, 4096);
    return remaining != 0;
}

/* The leaf that the walk will reach first under `n`, for prefetching. Only trees with extra columns
 * prefetch, so the others skip the descent. */
static int32_t first_leaf(const kd_tree *t, kd_node n, const float *representative)
{
    while (t->extra_columns && !node_is_leaf(n))
        n = tree_sends_right(t, n, representative) ? node_right(n) : node_left(n);
    return n.first;
}

/* Searches the tree depth-first for all of a packet's queries. False if the job was cancelled, or
 * the packet has read all that it may. */
static bool walk(packet *p, visit root)
{
    const search_state *s = p->search;
    const float *representative = p->representative;
    visit pending[TREE_DEPTH];
    int depth = 0;
    for (pending[depth++] = root; depth > 0;) {
        visit v = pending[--depth];
        if (p->view)
            enter_transform(p, &v);
        if ((p->has_special_lanes && !update_special_lanes(p, &v)) || !prune(p, &v))
            continue;
        const kd_node n = v.node;
        if (tree_local_transform(s->tree, n)) {
            v.local = tree_local_transform(s->tree, n);
            enter_transform(p, &v);
        }
        if (!node_is_leaf(n) && !s->request->index->identical[node_index(n)]) {
            const bool right_first = tree_sends_right(s->tree, n, representative);
            v.node = right_first ? node_left(n) : node_right(n);
            pending[depth++] = v;
            v.node = right_first ? node_right(n) : node_left(n);
            pending[depth++] = v;
            continue;
        }
        for (int32_t leaf = n.first; leaf < min(n.end, n.first + s->leaves_for_k); leaf++) {
            test_leaf(p, leaf,
                      depth ? first_leaf(s->tree, pending[depth - 1].node, representative) : leaf,
                      v.asked);
            if (!add_work(p, p->panel_count * (s->tree->metric->width + 16)) ||
                p->columns_read > p->max_columns_read)
                return false;
        }
    }
    offer_waiting(p);
    return true;
}

typedef struct {
    chunk chunk;
    int64_t lanes;   /* in each packet */
    packet *packets; /* for each worker */
} packet_search;

static void search_packets(void *work, int64_t begin, int64_t end, int worker)
{
    const packet_search *w = work;
    packet *p = &w->packets[worker];
    for (int64_t first = begin; first < end; first += w->lanes) {
        const int count = (int)min(w->lanes, end - first);
        if (!walk(p, packet_start(p, &w->chunk, w->chunk.sorted + first, count)))
            return;
        for (int lane = 0; lane < count && add_work(p, p->results[lane].count); lane++)
            result_set_finish(&p->results[lane], p->search, worker);
    }
}

static accel_status create_packets(packet_search *w, arena *memory)
{
    const search_state *s = w->chunk.search;
    const kd_tree *t = s->tree;
    const int workers = job_workers(s->job, w->chunk.capacity, w->lanes);
    w->packets = arena_alloc_zeroed(memory, workers, sizeof *w->packets);
    TRY(job_check_memory(s->job, memory));
    for (int worker = 0; worker < workers; worker++) {
        packet *p = &w->packets[worker];
        p->search = s;
        p->worker = worker;
        p->max_columns_read = INT64_MAX;
        p->view = t->local_transforms ? &w->chunk.views[worker] : NULL;
        p->representative = arena_alloc(memory, t->columns, sizeof(float));
        p->coords = arena_alloc(memory, divide_up(w->lanes, PANEL),
                                (size_t)tree_panel_size(t) * sizeof(float));
        if (ranks_start_leaves(s))
            p->ranked = arena_alloc(memory, w->lanes, PANEL * sizeof *p->ranked);
        if (t->projection.count)
            p->points = arena_alloc(memory, w->lanes, (size_t)t->metric->width * sizeof(double));
    }
    return job_check_memory(s->job, memory);
}

accel_status search_by_packets(const search_state *s, arena *memory)
{
    job *j = s->job;
    const kd_tree *t = s->tree;
    packet_search w;
    TRY(chunk_create(&w.chunk, s, memory));
    const int64_t capacity = w.chunk.capacity,
                  widest = t->columns > DIRECT_COLUMNS ? MAX_LANES : PANEL;
    /* Few queries are split among the threads, unless the index is small too. */
    const int64_t share =
        max(divide_up(capacity, j->threads), step_for_cost(t->leaves * t->columns));
    w.lanes = clamp(PACKET_NEIGHBOURS / max(s->k, 1), 1, min(min(widest, share), capacity));
    TRY(create_packets(&w, memory));

    for (int64_t first = 0; first < s->active->count; first += capacity) {
        TRY(chunk_load(&w.chunk, first));
        TRY(job_parallel(j, w.chunk.count, w.lanes, search_packets, &w));
    }
    return ACCEL_OK;
}

/* A walk takes about this many nanoseconds for each column that a tile reads for one query. */
#define COLUMN_COST (0.036 * PANEL)

accel_status packets_cost_more(const search_state *s, arena *memory, double cost, bool *more)
{
    int32_t queries[TRIAL_QUERIES];
    for (int64_t i = 0; i < TRIAL_QUERIES; i++)
        queries[i] =
            listed_query(s->active, (2 * i + 1) * s->active->count / (2 * (int64_t)TRIAL_QUERIES));
    search_state trial = *s;
    trial.active = &(query_list){queries, TRIAL_QUERIES};
    packet_search w = {.lanes = TRIAL_QUERIES};
    TRY(chunk_create(&w.chunk, &trial, memory));
    TRY(create_packets(&w, memory));
    TRY(chunk_load(&w.chunk, 0));
    w.packets->max_columns_read = (int64_t)(TRIAL_QUERIES * cost / COLUMN_COST);
    *more = !walk(w.packets, packet_start(w.packets, &w.chunk, w.chunk.sorted, TRIAL_QUERIES));
    return job_check_cancel(s->job);
}
