/* Searching an index on the host. Queries are sorted by the part of the tree that they fall in,
 * start with the rows there, and then walk the tree in packets that share each box and leaf. */
#include "libaccel/algorithms/neighbors/chunk.h"

#include <string.h>

enum {
    /* Wide leaves come from far in the cache, so several panels of queries share each. */
    MAX_PANELS = 4,
    MAX_LANES = MAX_PANELS * PANEL,
    PACKET_NEIGHBOURS = 1 << 18,
    /* Testing a box costs about as much as testing this many queries against a leaf. */
    BOX_COST = 4,
    /* A node of this many leaves is always worth that. */
    LARGE_NODE = 16,
    /* A query that has measured this many rows only to lose a tie looks for a way to skip them. */
    MANY_TIES = 64,
    SAMPLED_LEAVES = 32,
    PREFETCHED_FLOATS = (STAGE_COLUMNS + 1) * PANEL,
    POLL_COLUMNS = 1 << 17
};

typedef struct {
    int32_t lane, leaf;
    panel_mask rows;
    double bar; /* before they were offered */
} hit;

typedef struct packet {
    _Alignas(64) float limits[MAX_LANES];
    float norms[MAX_LANES];
    node homes[MAX_LANES];
    collector collectors[MAX_LANES];
    radius_queries panels[MAX_PANELS];
    panel_mask by_products[MAX_PANELS]; /* the lanes whose limits dwarf product_tile()'s error */
    int panel_count;
    hit waiting[PANEL];
    int waiting_count;
    float *keys;
    float *guide; /* the key of the query whose side of each split is taken first */
    int guide_lane;

    lens *lens;
    const zoom *zoom;                 /* the frame of the guide, and of... */
    panel_mask sort_item[MAX_PANELS]; /* ...these lanes' keys, norms and limits */

    bool met_ties;
    panel_mask retired[MAX_PANELS]; /* the lanes that have twins, or are postponed */
    /* These lanes switch between two limits: one lets rows at the bar through, one does not. */
    panel_mask tied[MAX_PANELS];
    float tying_limits[MAX_LANES], winning_limits[MAX_LANES];

    panel_mask sampled[MAX_PANELS]; /* the lanes that check_projection() has seen */
    ranked_lane *ranked;            /* each lane's home; null unless ranks_homes() */
    double *points;
    const hunt *hunt;
    int worker;
    int64_t credit;   /* the work that testing small nodes has lately saved */
    int64_t unpolled; /* columns tested since the job was last asked */
} packet;

typedef struct {
    node node;
    panel_mask asked[MAX_PANELS];
    const zoom *zoom; /* the frame of the node's box */
} visit;

/* Counts work, in columns of a tile, and says whether the job goes on. */
static bool spend(packet *p, int64_t columns)
{
    p->unpolled += columns;
    if (p->unpolled < POLL_COLUMNS)
        return true;
    if (job_should_stop(p->hunt->job, p->worker))
        return false;
    p->unpolled = 0;
    return true;
}

/* At most what measuring a leaf's rows by the definition costs, in those columns. */
static int64_t measuring_cost(const packet *p)
{
    return 4 * p->hunt->queries->width;
}

static void update_limit(packet *p, int lane)
{
    const tree *t = p->hunt->tree;
    const float norm = p->norms[lane];
    const metric *queries = p->zoom ? &p->lens->queries : p->hunt->queries;
    const double bar = p->collectors[lane].bar.distance;
    p->limits[lane] = tree_outer_limit(t, norm, metric_image_reach(queries, bar));
    if (p->tied[lane / PANEL] & lane_bit(lane % PANEL)) {
        p->tying_limits[lane] = p->limits[lane];
        p->winning_limits[lane] =
            bar < 1 ? -1 : tree_outer_limit(t, norm, metric_image_reach(queries, bar - 1));
    }
    set_lane(&p->by_products[lane / PANEL], lane % PANEL,
             tree_trusts_products(t, norm, p->limits[lane]));
}

static int first_twin(const packet *p, int lane)
{
    const table *queries = p->hunt->queries->X;
    int twin = 0;
    while (!table_rows_equal(queries, p->collectors[twin].query, p->collectors[lane].query))
        twin++;
    return twin;
}

static void retire(packet *p, int lane)
{
    p->retired[lane / PANEL] |= lane_bit(lane % PANEL);
    p->met_ties = true;
}

/* A copy of an earlier query leaves the walk, and takes that one's answer. And between rows of
 * whole numbers reduced distances are whole, so a row that would lose a tie must be nearer than
 * the bar by 1, which a filter can tell. */
static void avoid_ties(packet *p, int lane)
{
    const hunt *h = p->hunt;
    collector *c = &p->collectors[lane];
    const int twin = h->request->among_themselves ? lane : first_twin(p, lane);
    c->lost_ties = INT32_MIN;
    if (twin < lane) {
        c->twin = &p->collectors[twin];
        retire(p, lane);
    } else if (h->request->index->lowest_ranks && table_row_is_whole(h->queries->X, c->query)) {
        p->tied[lane / PANEL] |= lane_bit(lane % PANEL);
        update_limit(p, lane);
    }
    p->met_ties = true;
}

/* Says whether any query remains. */
static bool skip_ties(packet *p, visit *v)
{
    panel_mask remaining = 0;
    const uint32_t *lowest_ranks = p->hunt->request->index->lowest_ranks;
    for (int i = 0; i < p->panel_count; i++) {
        remaining |= v->asked[i] &= ~p->retired[i];
        for (panel_mask rest = p->tied[i] & v->asked[i]; rest;) {
            const int lane = i * PANEL + take_lane(&rest);
            const bool loses = lowest_ranks[node_index(v->node)] >= p->collectors[lane].bar.rank;
            p->limits[lane] = loses ? p->winning_limits[lane] : p->tying_limits[lane];
        }
    }
    return remaining != 0;
}

/* Brings the guide and a visit's queries into its frame. */
static void enter_frame(packet *p, const visit *v)
{
    const tree *t = p->hunt->tree;
    lens *l = p->lens;
    if (p->zoom != v->zoom) {
        p->zoom = v->zoom;
        lens_focus(l, p->hunt, v->zoom);
        (void)metric_normalize(&l->queries, p->collectors[p->guide_lane].query, p->guide);
        memset(p->sort_item, 0, sizeof p->sort_item);
    }
    for (int i = 0; i < p->panel_count; i++) {
        float *panel = p->keys + i * tree_panel_size(t);
        const panel_mask stale = v->asked[i] & ~p->sort_item[i];
        for (panel_mask rest = stale; rest;) {
            const int query = take_lane(&rest), lane = i * PANEL + query;
            p->norms[lane] = metric_normalize(&l->queries, p->collectors[lane].query, l->image);
            for (int64_t c = 0; c < t->columns; c++)
                panel[c * PANEL + query] = l->image[c];
            update_limit(p, lane);
        }
        if (stale && t->extra)
            p->hunt->job->kernels->panels->square_panel(panel, t->columns, t->metric->relative);
        p->sort_item[i] |= stale;
    }
}

/* Whether each home is one leaf, whose keys rank its rows well. */
static bool ranks_homes(const hunt *h)
{
    return h->k && h->telling_leaves == 1 && !h->tree->projection.count && !h->tree->zooms;
}

/* Notes the order of the rows in a lane's home, and fetches those that should get in. */
static void rank_home(packet *p, int lane)
{
    const hunt *h = p->hunt;
    const int32_t leaf = p->homes[lane].first;
    ranked_lane *ranked = p->ranked + lane * PANEL;
    h->job->kernels->panels->rank_panel(&p->panels[lane / PANEL], lane % PANEL,
                                        tree_panel(h->tree, leaf), ranked);
    panel_mask nearest = 0;
    for (int i = 0; i < h->k + h->request->among_themselves; i++)
        nearest |= lane_bit((int)(ranked[i] % PANEL));
    hunt_prefetch(h, leaf, nearest);
}

/* Offers the rows that should get in, and returns the place of the next. */
static int offer_likeliest(packet *p, int lane)
{
    const hunt *h = p->hunt;
    const int64_t first = (int64_t)p->homes[lane].first * PANEL;
    int place = 0;
    for (int64_t wanted = h->k + h->request->among_themselves; place < PANEL && wanted; place++) {
        const int64_t position = first + p->ranked[lane * PANEL + place] % PANEL;
        if (position >= h->tree->rows)
            continue;
        collector_offer_row(&p->collectors[lane], h, h->tree->order[position], p->worker);
        wanted--;
    }
    return place;
}

static void offer_ranked_homes(packet *p, int count)
{
    const hunt *h = p->hunt;
    int places[MAX_LANES];
    for (int lane = 0; lane < count; lane++)
        rank_home(p, lane);
    for (int lane = 0; lane < count; lane++)
        places[lane] = offer_likeliest(p, lane);
    collectors_settle(h, p->worker);
    for (int lane = 0; lane < count; lane++) {
        update_limit(p, lane);
        const ranked_lane *ranked = p->ranked + lane * PANEL;
        panel_mask rivals = 0;
        for (int i = places[lane]; i < PANEL && ranked_sum(ranked[i]) <= p->limits[lane]; i++)
            rivals |= lane_bit((int)(ranked[i] % PANEL));
        if (!rivals)
            continue;
        collector_offer(&p->collectors[lane], h, p->homes[lane].first, rivals, p->worker);
        collectors_settle(h, p->worker);
        update_limit(p, lane);
    }
}

static void offer_whole_homes(packet *p, int count)
{
    const hunt *h = p->hunt;
    for (int lane = 0; lane < count; lane++)
        for (int32_t leaf = p->homes[lane].first;
             leaf < p->homes[lane].end && spend(p, measuring_cost(p)); leaf++) {
            if (lane == 0 || p->homes[lane].first != p->homes[lane - 1].first)
                hunt_prefetch(h, leaf, ~(panel_mask)0);
            collector_offer(&p->collectors[lane], h, leaf, ~(panel_mask)0, p->worker);
        }
    collectors_settle(h, p->worker);
    for (int lane = 0; lane < count; lane++)
        update_limit(p, lane);
}

static void start_query(packet *p, const chunk *c, int lane, int32_t index)
{
    const hunt *h = p->hunt;
    const int32_t query = chunk_query(c, index);
    double *point = p->points ? p->points + lane * h->queries->width : NULL;
    if (point)
        metric_point(h->queries, query, point);
    else
        table_prefetch(h->queries->X, query);
    collector_start(&p->collectors[lane], h, query, point);
    p->norms[lane] = c->norms[index];
    p->homes[lane] = h->k ? c->homes[index] : (node){0, 0};
}

static visit start_packet(packet *p, const chunk *c, const int32_t *members, int count)
{
    const tree *t = p->hunt->tree;
    const panel_kernels *kernels = p->hunt->job->kernels->panels;
    visit root = {.node = tree_root(t)};
    p->panel_count = (int)divide_up(count, PANEL);
    p->guide_lane = count / 2;
    memcpy(p->guide, c->keys + members[p->guide_lane] * t->columns,
           (size_t)t->columns * sizeof *p->guide);
    p->zoom = NULL;
    p->met_ties = false;
    for (int i = 0; i < p->panel_count; i++) {
        float *panel = p->keys + i * tree_panel_size(t), *limits = p->limits + i * PANEL;
        const float *keys[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            keys[lane] = c->keys + members[min(i * PANEL + lane, count - 1)] * t->columns;
        p->hunt->job->kernels->layout->transpose(keys, t->columns, panel);
        if (t->extra)
            kernels->square_panel(panel, t->columns, t->metric->relative);
        p->panels[i] = tree_packet(t, panel, limits);
        root.asked[i] = p->sort_item[i] = first_lanes(count - i * PANEL);
        p->tied[i] = p->retired[i] = p->sampled[i] = 0;
    }
    for (int lane = 0; lane < count; lane++)
        start_query(p, c, lane, members[lane]);
    (p->ranked ? offer_ranked_homes : offer_whole_homes)(p, count);
    for (int lane = 0; lane < count; lane++)
        if (p->collectors[lane].postponed)
            retire(p, lane);
    return root;
}

/* A query that is unlike the rows passes most of their projections. A sample of the leaves shows
 * that long before the query's misses do. */
static void check_projection(packet *p, int lane)
{
    const hunt *h = p->hunt;
    const tree *t = h->tree;
    collector *c = &p->collectors[lane];
    const panel_mask asked = lane_bit(lane % PANEL);
    if (c->misses <= h->max_misses / 32 || p->sampled[lane / PANEL] & asked)
        return;
    p->sampled[lane / PANEL] |= asked;
    int64_t passed = 0;
    for (int64_t i = 0; i < SAMPLED_LEAVES; i++) {
        radius_answer answer;
        const int64_t leaf = (2 * i + 1) * t->leaves / (2 * SAMPLED_LEAVES);
        h->job->kernels->panels->radius_tile(&p->panels[lane / PANEL], asked, tree_panel(t, leaf),
                                             &answer);
        passed += answer.hit ? count_lanes(answer.possible[lane % PANEL]) : 0;
    }
    c->postponed |= passed * t->leaves > SAMPLED_LEAVES * h->max_misses;
}

static void take_waiting(packet *p)
{
    if (!p->waiting_count)
        return;
    for (const hit *w = p->waiting;
         w < p->waiting + p->waiting_count && spend(p, measuring_cost(p)); w++)
        collector_offer(&p->collectors[w->lane], p->hunt, w->leaf, w->rows, p->worker);
    collectors_settle(p->hunt, p->worker);
    for (const hit *w = p->waiting; w < p->waiting + p->waiting_count; w++) {
        const collector *c = &p->collectors[w->lane];
        if (c->bar.distance < w->bar)
            update_limit(p, w->lane);
        if (c->point && p->hunt->postponed)
            check_projection(p, w->lane);
        if (c->postponed)
            retire(p, w->lane);
        else if (c->lost_ties >= MANY_TIES)
            avoid_ties(p, w->lane);
    }
    p->waiting_count = 0;
}

/* A tile's hits wait until the next tile is done, by when their rows are in the cache. */
static void take_answer(packet *p, int panel, int32_t leaf, const radius_answer *answer)
{
    take_waiting(p);
    for (panel_mask rest = answer->hit; rest;) {
        const int query = take_lane(&rest), lane = panel * PANEL + query;
        if (leaf >= p->homes[lane].first && leaf < p->homes[lane].end)
            continue;
        p->waiting[p->waiting_count++] =
            (hit){lane, leaf, answer->possible[query], p->collectors[lane].bar.distance};
        hunt_prefetch(p->hunt, leaf, answer->possible[query]);
    }
}

/* Fetches a share of leaf `next` while each panel is tested. */
static void test_leaf(packet *p, int32_t leaf, int32_t next, const panel_mask *asked)
{
    const tree *t = p->hunt->tree;
    const panel_kernels *kernels = p->hunt->job->kernels->panels;
    const int64_t share = min(tree_panel_size(t), PREFETCHED_FLOATS) / p->panel_count;
    for (int i = 0; i < p->panel_count; i++) {
        for (int64_t at = i * share; t->extra && at < (i + 1) * share; at += 16)
            __builtin_prefetch(tree_panel(t, next) + at, 0, 2);
        const panel_mask by_products = asked[i] & p->by_products[i];
        radius_answer answer;
        if (by_products) {
            kernels->product_tile(&p->panels[i], by_products, tree_panel(t, leaf), &answer);
            take_answer(p, i, leaf, &answer);
        }
        if (asked[i] != by_products) {
            kernels->radius_tile(&p->panels[i], asked[i] ^ by_products, tree_panel(t, leaf),
                                 &answer);
            take_answer(p, i, leaf, &answer);
        }
    }
}

/* Drops the queries that cannot reach a node's box, and says whether any remain. Where boxes rule
 * little out, as in wide noise, only the odd small one is tried. */
static bool narrow(packet *p, visit *v)
{
    const tree *t = p->hunt->tree;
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
            p->hunt->job->kernels->panels->reach_box(&p->panels[i], tree_box(t, v->node));
        saved += count_lanes(v->asked[i] & ~reached) - BOX_COST;
        remaining |= v->asked[i] &= reached;
    }
    if (optional)
        p->credit = min(p->credit + 8 * saved, 4096);
    return remaining != 0;
}

static int32_t first_leaf(const tree *t, node n, const float *guide)
{
    while (t->extra && !node_is_leaf(n))
        n = tree_sends_right(t, n, guide) ? node_right(n) : node_left(n);
    return n.first;
}

/* False if the job was cancelled. */
static bool walk(packet *p, visit root)
{
    const hunt *h = p->hunt;
    const float *guide = p->guide;
    visit pending[TREE_DEPTH];
    int depth = 0;
    for (pending[depth++] = root; depth > 0;) {
        visit v = pending[--depth];
        if (p->lens)
            enter_frame(p, &v);
        if ((p->met_ties && !skip_ties(p, &v)) || !narrow(p, &v))
            continue;
        const node n = v.node;
        if (tree_zoom(h->tree, n)) {
            v.zoom = tree_zoom(h->tree, n);
            enter_frame(p, &v);
        }
        if (!node_is_leaf(n) && !h->request->index->repeats[node_index(n)]) {
            const bool right_first = tree_sends_right(h->tree, n, guide);
            v.node = right_first ? node_left(n) : node_right(n);
            pending[depth++] = v;
            v.node = right_first ? node_right(n) : node_left(n);
            pending[depth++] = v;
            continue;
        }
        for (int32_t leaf = n.first; leaf < min(n.end, n.first + h->telling_leaves); leaf++) {
            test_leaf(p, leaf, depth ? first_leaf(h->tree, pending[depth - 1].node, guide) : leaf,
                      v.asked);
            if (!spend(p, p->panel_count * (h->tree->metric->width + 16)))
                return false;
        }
    }
    take_waiting(p);
    return true;
}

typedef struct {
    chunk chunk;
    int64_t lanes;   /* to a packet */
    packet *packets; /* for each worker */
} walkers;

static void search_packets(void *work, int64_t begin, int64_t end, int worker)
{
    const walkers *w = work;
    packet *p = &w->packets[worker];
    for (int64_t first = begin; first < end; first += w->lanes) {
        const int count = (int)min(w->lanes, end - first);
        if (!walk(p, start_packet(p, &w->chunk, w->chunk.sorted + first, count)))
            return;
        for (int lane = 0; lane < count && spend(p, p->collectors[lane].count); lane++)
            collector_finish(&p->collectors[lane], p->hunt, worker);
    }
}

static accel_status create_packets(walkers *w, arena *memory)
{
    const hunt *h = w->chunk.hunt;
    const tree *t = h->tree;
    const int workers = job_workers(h->job, w->chunk.room, w->lanes);
    w->packets = arena_alloc_zeroed(memory, workers, sizeof *w->packets);
    TRY(job_check_memory(h->job, memory));
    for (int worker = 0; worker < workers; worker++) {
        packet *p = &w->packets[worker];
        p->hunt = h;
        p->worker = worker;
        p->lens = t->zooms ? &w->chunk.lenses[worker] : NULL;
        p->guide = arena_alloc(memory, t->columns, sizeof(float));
        p->keys = arena_alloc(memory, divide_up(w->lanes, PANEL),
                              (size_t)tree_panel_size(t) * sizeof(float));
        if (ranks_homes(h))
            p->ranked = arena_alloc(memory, w->lanes, PANEL * sizeof *p->ranked);
        if (t->projection.count)
            p->points = arena_alloc(memory, w->lanes, (size_t)t->metric->width * sizeof(double));
    }
    return job_check_memory(h->job, memory);
}

accel_status hunt_by_walking(const hunt *h, arena *memory)
{
    job *j = h->job;
    const tree *t = h->tree;
    walkers w;
    TRY(chunk_create(&w.chunk, h, memory));
    const int64_t room = w.chunk.room, widest = t->columns > DIRECT_COLUMNS ? MAX_LANES : PANEL;
    /* Few queries are split among the threads, unless the index is small too. */
    const int64_t share = max(divide_up(room, j->threads), step_for_cost(t->leaves * t->columns));
    w.lanes = clamp(PACKET_NEIGHBOURS / max(h->k, 1), 1, min(min(widest, share), room));
    TRY(create_packets(&w, memory));

    for (int64_t first = 0; first < h->queries->X->rows; first += room) {
        TRY(chunk_load(&w.chunk, first));
        TRY(job_parallel(j, w.chunk.count, w.lanes, search_packets, &w));
    }
    return ACCEL_OK;
}
