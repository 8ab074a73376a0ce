/* Searching rows that have no tree. Each PANEL of them is imaged once and put to all the queries.
 * Threads share the rows, so each keeps its own lists, and those are merged at the end. */
#include "libaccel/algorithms/neighbors/collector.h"

enum {
    /* With no more queries than this, products do not repay the squares that they need. */
    FEW_QUERIES = 4,
    TASK_VALUES = 1 << 16
};

typedef struct {
    _Alignas(64) collector *collectors;
    float *limits;
    panel_mask *by_products, *retired; /* for each panel of queries; the latter are postponed */
    float *panel, *scratch;
    bool started;
    int64_t postponed; /* how many of the queries */
} scanner;

typedef struct {
    const hunt *hunt;
    int64_t count, panel_count;
    float *panels, *norms; /* of the queries */
    bool squares;
    int workers;
    scanner *scanners;
} scan;

static void image_rows(const scan *s, const metric *m, int64_t first, int32_t *rows, float *panel,
                       float *norms, float *scratch)
{
    const job *j = s->hunt->job;
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = (int32_t)min(first + lane, m->X->rows - 1);
    metric_panel(m, j, rows, panel, norms, scratch);
    if (s->squares)
        j->kernels->panels->square_panel(panel, m->width, m->relative);
}

static void update_limit(const scan *s, scanner *own, int64_t query)
{
    const hunt *h = s->hunt;
    const double reach = metric_image_reach(h->queries, own->collectors[query].bar.distance);
    const float norm = s->norms[query];
    own->limits[query] = tree_outer_limit(h->tree, norm, reach);
    set_lane(&own->by_products[query / PANEL], (int)(query % PANEL),
             s->squares && tree_trusts_products(h->tree, norm, own->limits[query]));
}

/* While a query has no bar, every row would pass its filter. So the likeliest few go first. Returns
 * their lanes. */
static panel_mask offer_likeliest(const scan *s, const radius_queries *queries, int64_t query,
                                  const int32_t *rows, panel_mask lanes, int worker)
{
    const hunt *h = s->hunt;
    scanner *own = &s->scanners[worker];
    ranked_lane ranked[PANEL];
    h->job->kernels->panels->rank_panel(queries, (int)(query % PANEL), own->panel, ranked);
    panel_mask offered = 0;
    for (int i = 0; i < min(PANEL, h->k + h->request->among_themselves); i++)
        offered |= lane_bit((int)(ranked[i] % PANEL)) & lanes;
    for (panel_mask rest = offered; rest;)
        collector_offer_row(&own->collectors[query], h, rows[take_lane(&rest)], worker);
    return offered;
}

static void test_panel(const scan *s, int64_t index, const int32_t *rows, panel_mask lanes,
                       int worker)
{
    const hunt *h = s->hunt;
    scanner *own = &s->scanners[worker];
    const int64_t first = index * PANEL;
    const radius_queries queries =
        tree_packet(h->tree, s->panels + index * tree_panel_size(h->tree), own->limits + first);
    const int count = (int)clamp(s->count - first, 0, PANEL);
    panel_mask offered[PANEL] = {0};
    if (!own->started && h->k && h->k < PANEL) {
        for (int query = 0; query < count; query++)
            offered[query] = offer_likeliest(s, &queries, first + query, rows, lanes, worker);
        collectors_settle(h, worker);
        for (int query = 0; query < count; query++)
            update_limit(s, own, first + query);
    }
    const panel_mask asked = first_lanes(count) & ~own->retired[index];
    const panel_mask by_products = own->by_products[index] & asked;
    radius_answer answer;
    h->job->kernels->panels->product_tile(&queries, by_products, own->panel, &answer);
    const panel_mask hit_by_products = answer.hit;
    h->job->kernels->panels->radius_tile(&queries, asked & ~by_products, own->panel, &answer);
    answer.hit |= hit_by_products;
    for (panel_mask rest = answer.hit; rest;) {
        const int query = take_lane(&rest);
        for (panel_mask found = answer.possible[query] & lanes & ~offered[query]; found;)
            collector_offer_row(&own->collectors[first + query], h, rows[take_lane(&found)],
                                worker);
    }
    collectors_settle(h, worker);
    for (panel_mask rest = answer.hit; rest;) {
        const int query = take_lane(&rest);
        if (own->collectors[first + query].postponed) {
            own->retired[index] |= lane_bit(query);
            own->postponed++;
        } else if (h->k) {
            update_limit(s, own, first + query);
        }
    }
}

static void scan_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    const scan *s = work;
    const tree *t = s->hunt->tree;
    scanner *own = &s->scanners[worker];
    for (int64_t leaf = begin; leaf < end && own->postponed < s->count; leaf++) {
        int32_t rows[PANEL];
        image_rows(s, t->metric, leaf * PANEL, rows, own->panel, NULL, own->scratch);
        for (int64_t i = 0;
             i < s->panel_count && (i == 0 || !job_should_stop(s->hunt->job, worker)); i++)
            test_panel(s, i, rows, tree_lanes(t, leaf), worker);
        own->started = true;
    }
}

static void measure_rows(collector *c, const hunt *h, int64_t begin, int64_t end, int worker)
{
    int64_t first = begin;
    for (; metric_prefers_pairs(h->queries) && first + PAIRS <= end; first += PAIRS) {
        int32_t queries[PAIRS], rows[PAIRS];
        double reduced[PAIRS];
        for (int i = 0; i < PAIRS; i++) {
            queries[i] = c->query;
            rows[i] = (int32_t)(first + i);
            table_prefetch(h->tree->metric->X, min(first + PAIRS + i, end - 1));
        }
        metric_reduced_pairs(h->job, h->queries, queries, h->tree->metric, rows, reduced);
        for (int i = 0; i < PAIRS; i++)
            if (reduced[i] <= c->bar.distance)
                collector_offer_measured(c, h, rows[i], reduced[i], worker);
    }
    for (; first < end; first++)
        collector_offer_row(c, h, (int32_t)first, worker);
    collectors_settle(h, worker);
}

static void measure_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    const scan *s = work;
    for (int64_t query = 0; query < s->count; query++)
        measure_rows(&s->scanners[worker].collectors[query], s->hunt, begin * PANEL,
                     min(end * PANEL, s->hunt->tree->rows), worker);
}

static void finish_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const scan *s = work;
    for (int64_t query = begin; query < end; query++) {
        collector *merged = &s->scanners[0].collectors[query];
        for (int other = 1; other < s->workers; other++)
            collector_absorb(merged, s->hunt, &s->scanners[other].collectors[query], worker);
        collector_finish(merged, s->hunt, worker);
    }
}

static accel_status create_scanners(scan *s, arena *memory)
{
    const tree *t = s->hunt->tree;
    s->scanners = arena_alloc_zeroed(memory, s->workers, sizeof *s->scanners);
    TRY(job_check_memory(s->hunt->job, memory));
    for (scanner *own = s->scanners; own < s->scanners + s->workers; own++) {
        own->collectors = arena_alloc_zeroed(memory, s->count, sizeof *own->collectors);
        own->limits = arena_alloc(memory, s->count, sizeof *own->limits);
        own->by_products = arena_alloc_zeroed(memory, s->panel_count, sizeof *own->by_products);
        own->retired = arena_alloc_zeroed(memory, s->panel_count, sizeof *own->retired);
        own->panel = arena_alloc(memory, tree_panel_size(t), sizeof(float));
        own->scratch = arena_alloc(memory, PANEL * t->columns, sizeof(float));
    }
    return job_check_memory(s->hunt->job, memory);
}

accel_status hunt_by_scanning(const hunt *h, arena *memory)
{
    job *j = h->job;
    const tree *t = h->tree;
    scan s = {.hunt = h, .count = h->wanted->count};
    const bool filters = s.count > UNFILTERED_QUERIES || h->queries->norm == NORM_LP ||
                         h->queries->kind == ACCEL_HAVERSINE;
    s.panel_count = divide_up(s.count, PANEL);
    s.squares = t->extra && s.count > FEW_QUERIES;
    const int64_t step = divide_up(TASK_VALUES, PANEL * (t->columns + 16) * s.panel_count);
    s.workers = job_workers(j, t->leaves, step);
    s.panels = arena_alloc(memory, s.panel_count, (size_t)tree_panel_size(t) * sizeof(float));
    s.norms = arena_alloc(memory, s.panel_count, PANEL * sizeof *s.norms);
    TRY(create_scanners(&s, memory));

    for (int64_t i = 0; filters && i < s.panel_count; i++) {
        int32_t rows[PANEL];
        image_rows(&s, h->queries, i * PANEL, rows, s.panels + i * tree_panel_size(t),
                   s.norms + i * PANEL, s.scanners[0].scratch);
    }
    for (scanner *own = s.scanners; own < s.scanners + s.workers; own++)
        for (int32_t query = 0; query < s.count; query++) {
            collector_start(&own->collectors[query], h, listed_query(h->wanted, query), NULL);
            if (filters)
                update_limit(&s, own, query);
        }
    TRY(job_parallel(j, t->leaves, step, filters ? scan_leaves : measure_leaves, &s));
    return job_parallel(j, s.count, step_for_cost(64 * s.workers * (h->k + 8)), finish_queries, &s);
}
