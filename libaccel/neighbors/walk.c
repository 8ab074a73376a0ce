/* Searching an index on the host. Queries are sorted by the part of the tree that they fall in,
 * start with the rows there, and then walk the tree in packets that share each box and leaf. */
#include "libaccel/neighbors/collector.h"

#include <string.h>

enum {
    /* Wide leaves come from far in the cache, so several panels of queries share each. */
    MOST_PANELS = 4,
    MOST_LANES = MOST_PANELS * PANEL,
    CHUNK_BYTES = 8 << 20,
    PACKET_NEIGHBOURS = 1 << 18,
    /* Testing a box costs about as much as testing this many queries against a leaf. */
    BOX_COST = 4,
    /* A node of this many leaves is always worth that. */
    LARGE_NODE = 16,
    /* From this width, ranking rows by a vector sum saves more than it costs. */
    QUICK_COLUMNS = 48,
    PREFETCHED_FLOATS = (STAGE_COLUMNS + 1) * PANEL,
    POLL_COLUMNS = 1 << 17
};

/* The queries that are sorted together. */
typedef struct {
    const hunt *hunt;
    int64_t first, count;
    float *keys, *norms;
    node *homes;
    int32_t *sorted, *bucket_starts;
    int64_t lanes;          /* to a packet */
    struct packet *packets; /* for each worker */
    float *scratch;         /* likewise */
} chunk;

typedef struct {
    int32_t lane, leaf;
    panel_mask rows;
} hit;

typedef struct packet {
    _Alignas(64) float limits[MOST_LANES];
    float norms[MOST_LANES];
    node homes[MOST_LANES];
    collector collectors[MOST_LANES];
    radius_queries panels[MOST_PANELS];
    panel_mask by_products[MOST_PANELS]; /* the lanes whose limits dwarf product_tile()'s error */
    int panel_count;
    hit waiting[PANEL];
    int waiting_count;
    float *keys;
    double *points;
    const hunt *hunt;
    int worker;
    int64_t credit;   /* the work that testing small nodes has lately saved */
    int64_t unpolled; /* columns tested since the job was last asked */
} packet;

typedef struct {
    node node;
    panel_mask asked[MOST_PANELS];
} visit;

static int32_t query_at(const chunk *c, int64_t index)
{
    const hunt *h = c->hunt;
    return h->request->among_themselves ? h->tree->order[c->first + index]
                                        : (int32_t)(c->first + index);
}

/* The smallest node on a key's path that has enough rows to start from. */
static node find_home(const hunt *h, const float *key)
{
    const int32_t enough = h->k ? h->telling_leaves : 1;
    node n = tree_root(h->tree);
    while (n.end - n.first >= 2 * enough)
        n = tree_sends_right(h->tree, n, key) ? node_right(n) : node_left(n);
    return n;
}

static void locate(void *work, int64_t begin, int64_t end, int worker)
{
    const chunk *c = work;
    const hunt *h = c->hunt;
    for (int64_t first = begin; first < end; first += PANEL) {
        const int count = (int)least(PANEL, end - first);
        int32_t rows[PANEL];
        for (int lane = 0; lane < count; lane++)
            rows[lane] = query_at(c, first + lane);
        tree_keys(h->tree, h->job, h->queries, rows, count, c->keys + first * h->tree->columns,
                  c->norms + first, c->scratch + worker * projection_scratch(h->queries));
        for (int64_t i = first; i < first + count; i++)
            c->homes[i] = find_home(h, c->keys + i * h->tree->columns);
    }
}

static void sort_by_home(const chunk *c)
{
    int shift = 0;
    while (c->hunt->tree->leaves >> shift > 2 * c->count)
        shift++;
    const int32_t buckets = (c->hunt->tree->leaves >> shift) + 1;
    memset(c->bucket_starts, 0, (size_t)(buckets + 1) * sizeof *c->bucket_starts);
    for (int64_t i = 0; i < c->count; i++)
        c->bucket_starts[(c->homes[i].first >> shift) + 1]++;
    for (int32_t b = 0; b < buckets; b++)
        c->bucket_starts[b + 1] += c->bucket_starts[b];
    for (int64_t i = 0; i < c->count; i++)
        c->sorted[c->bucket_starts[c->homes[i].first >> shift]++] = (int32_t)i;
}

static void update_limit(packet *p, int lane)
{
    const tree *t = p->hunt->tree;
    const float norm = p->norms[lane];
    p->limits[lane] = tree_outer_limit(t, norm, collector_reach(&p->collectors[lane], p->hunt));
    const bool precise = t->extra && 128 * t->metric->relative * norm * norm < p->limits[lane];
    panel_mask *mask = &p->by_products[lane / PANEL];
    *mask = (*mask & ~lane_bit(lane % PANEL)) | (precise ? lane_bit(lane % PANEL) : 0);
}

static void start_query(packet *p, const chunk *c, int lane, int32_t index)
{
    const hunt *h = p->hunt;
    collector *found = &p->collectors[lane];
    double *point = p->points ? p->points + lane * h->queries->width : NULL;
    if (point)
        metric_point(h->queries, query_at(c, index), point);
    collector_start(found, h, query_at(c, index), point);
    p->norms[lane] = c->norms[index];
    p->homes[lane] = h->k ? c->homes[index] : (node){0, 0};
    for (int32_t leaf = p->homes[lane].first; leaf < p->homes[lane].end; leaf++) {
        if (lane == 0 || p->homes[lane].first != p->homes[lane - 1].first)
            hunt_prefetch(h, leaf, ~(panel_mask)0);
        (void)collector_offer(found, h, leaf, ~(panel_mask)0, p->worker);
    }
    collector_tighten(found, h, p->worker);
    update_limit(p, lane);
}

static visit start_packet(packet *p, const chunk *c, const int32_t *members, int count)
{
    const tree *t = p->hunt->tree;
    const host_kernels *kernels = p->hunt->job->kernels;
    visit root = {.node = tree_root(t)};
    p->panel_count = (int)divide_up(count, PANEL);
    for (int i = 0; i < p->panel_count; i++) {
        float *panel = p->keys + i * tree_panel_size(t), *limits = p->limits + i * PANEL;
        const float *keys[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            keys[lane] = c->keys + members[least(i * PANEL + lane, count - 1)] * t->columns;
        kernels->transpose(keys, t->columns, panel);
        if (t->extra)
            kernels->square_panel(panel, t->columns, t->metric->relative);
        p->panels[i] = (radius_queries){panel,      limits,          limits,
                                        t->columns, t->metric->norm, (float)t->metric->power};
        root.asked[i] = first_lanes(count - i * PANEL);
    }
    for (int lane = 0; lane < count; lane++)
        start_query(p, c, lane, members[lane]);
    return root;
}

static void take_waiting(packet *p)
{
    for (const hit *w = p->waiting; w < p->waiting + p->waiting_count; w++)
        if (collector_offer(&p->collectors[w->lane], p->hunt, w->leaf, w->rows, p->worker))
            update_limit(p, w->lane);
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
        p->waiting[p->waiting_count++] = (hit){lane, leaf, answer->possible[query]};
        hunt_prefetch(p->hunt, leaf, answer->possible[query]);
    }
}

/* Fetches a share of leaf `next` while each panel is tested. */
static void test_leaf(packet *p, int32_t leaf, int32_t next, const panel_mask *asked)
{
    const tree *t = p->hunt->tree;
    const host_kernels *kernels = p->hunt->job->kernels;
    const int64_t share = least(tree_panel_size(t), PREFETCHED_FLOATS) / p->panel_count;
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
    p->unpolled += p->panel_count * (t->metric->width + 16);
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
            p->hunt->job->kernels->reach_box(&p->panels[i], tree_box(t, v->node));
        saved += count_lanes(v->asked[i] & ~reached) - BOX_COST;
        remaining |= v->asked[i] &= reached;
    }
    if (optional)
        p->credit = least(p->credit + 8 * saved, 4096);
    return remaining != 0;
}

static int32_t first_leaf(const tree *t, node n, const float *guide)
{
    while (t->extra && !node_is_leaf(n))
        n = tree_sends_right(t, n, guide) ? node_right(n) : node_left(n);
    return n.first;
}

/* Takes the side of each split that `guide` lies on first. False if the job was cancelled. */
static bool walk(packet *p, visit root, const float *guide)
{
    const hunt *h = p->hunt;
    visit pending[TREE_DEPTH];
    int depth = 0;
    for (pending[depth++] = root; depth > 0;) {
        visit v = pending[--depth];
        if (!narrow(p, &v))
            continue;
        const node n = v.node;
        if (!node_is_leaf(n) && !h->request->index->repeats[node_index(n)]) {
            const bool right_first = tree_sends_right(h->tree, n, guide);
            v.node = right_first ? node_left(n) : node_right(n);
            pending[depth++] = v;
            v.node = right_first ? node_right(n) : node_left(n);
            pending[depth++] = v;
            continue;
        }
        for (int32_t leaf = n.first; leaf < least(n.end, n.first + h->telling_leaves); leaf++) {
            test_leaf(p, leaf, depth ? first_leaf(h->tree, pending[depth - 1].node, guide) : leaf,
                      v.asked);
            if (p->unpolled < POLL_COLUMNS)
                continue;
            p->unpolled = 0;
            if (job_should_stop(h->job, p->worker))
                return false;
        }
    }
    take_waiting(p);
    return true;
}

static void search_packets(void *work, int64_t begin, int64_t end, int worker)
{
    const chunk *c = work;
    packet *p = &c->packets[worker];
    for (int64_t first = begin; first < end; first += c->lanes) {
        const int count = (int)least(c->lanes, end - first);
        const visit root = start_packet(p, c, c->sorted + first, count);
        if (!walk(p, root, c->keys + c->sorted[first + count / 2] * p->hunt->tree->columns))
            return;
        for (int lane = 0; lane < count; lane++)
            collector_finish(&p->collectors[lane], p->hunt, worker);
    }
}

static accel_status create_packets(chunk *c, arena *memory, int workers)
{
    const hunt *h = c->hunt;
    const tree *t = h->tree;
    c->packets = arena_take_zeroed(memory, workers, sizeof *c->packets);
    TRY(job_check_memory(h->job, memory));
    for (int w = 0; w < workers; w++) {
        packet *p = &c->packets[w];
        p->hunt = h;
        p->worker = w;
        p->keys = arena_take(memory, divide_up(c->lanes, PANEL),
                             (size_t)tree_panel_size(t) * sizeof(float));
        if (t->metric->norm == NORM_L2 && t->metric->width >= QUICK_COLUMNS)
            p->points = arena_take(memory, c->lanes, (size_t)t->metric->width * sizeof(double));
    }
    return job_check_memory(h->job, memory);
}

accel_status hunt_by_walking(const hunt *h, arena *memory)
{
    job *j = h->job;
    const tree *t = h->tree;
    const int64_t queries = h->queries->X->rows, key_bytes = t->columns * (int64_t)sizeof(float);
    const int64_t room = least(queries, greatest(CHUNK_BYTES / (key_bytes + 24), 1024));
    const int64_t widest = t->columns > DIRECT_COLUMNS ? MOST_LANES : PANEL;
    /* Few queries are split among the threads, unless the index is small too. */
    const int64_t share =
        greatest(divide_up(room, j->threads), step_for_cost(t->leaves * t->columns));
    chunk c = {.hunt = h};
    c.lanes = clamp(PACKET_NEIGHBOURS / greatest(h->k, 1), 1, least(least(widest, share), room));
    const int64_t locate_step = round_up(step_for_cost(4 * t->metric->width + 64), PANEL);
    c.keys = arena_take(memory, room, (size_t)key_bytes);
    c.norms = arena_take(memory, room, sizeof *c.norms);
    c.homes = arena_take(memory, room, sizeof *c.homes);
    c.sorted = arena_take(memory, room, sizeof *c.sorted);
    c.bucket_starts = arena_take(memory, least(2 * room, t->leaves) + 2, sizeof *c.bucket_starts);
    c.scratch = arena_take(memory, t->projection.count ? job_workers(j, room, locate_step) : 0,
                           (size_t)projection_scratch(t->metric) * sizeof(float));
    TRY(create_packets(&c, memory, job_workers(j, room, c.lanes)));

    for (; c.first < queries; c.first += room) {
        c.count = least(room, queries - c.first);
        TRY(job_parallel(j, c.count, locate_step, locate, &c));
        sort_by_home(&c);
        TRY(job_parallel(j, c.count, c.lanes, search_packets, &c));
    }
    return ACCEL_OK;
}
