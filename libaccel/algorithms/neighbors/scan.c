/* Searches a lazy index, which has no tree. Each panel of rows is normalized once and tested
 * against all the queries. Threads divide the rows, so each keeps its own result sets, and those
 * are merged at the end. */
#include "libaccel/algorithms/neighbors/result_set.h"

enum {
    /* With no more queries than this, products are not worth the squares that they need. */
    FEW_QUERIES = 4,
    TASK_VALUES = 1 << 16
};

typedef struct {
    _Alignas(64) result_set *results;
    float *limits;
    panel_mask *by_products, *inactive; /* for each panel of queries */
    float *panel, *scratch;
    bool started;
    int64_t postponed; /* how many of the queries */
} scanner;

typedef struct {
    const search_state *search;
    int64_t count, panel_count;
    float *panels, *norms; /* of the queries */
    bool squares;
    int workers;
    scanner *scanners;
} scan;

static void normalize_panel(const scan *sc, const metric *m, int64_t first, int32_t *rows,
                            float *panel, float *norms, float *scratch)
{
    const job *j = sc->search->job;
    for (int lane = 0; lane < PANEL; lane++)
        rows[lane] = (int32_t)min(first + lane, m->X->rows - 1);
    metric_panel(m, j, rows, panel, norms, scratch);
    if (sc->squares)
        j->kernels->panels->square_panel(panel, m->width, m->relative);
}

static void update_limit(const scan *sc, scanner *own, int64_t query)
{
    const search_state *s = sc->search;
    const double radius = metric_normalized_radius(s->queries, own->results[query].bound.distance);
    const float norm = sc->norms[query];
    own->limits[query] = tree_outer_limit(s->tree, norm, radius);
    set_lane(&own->by_products[query / PANEL], (int)(query % PANEL),
             sc->squares && tree_can_use_products(s->tree, norm, own->limits[query]));
}

/* Until a query has a bound, every row would pass its filter. So this offers the panel's k nearest
 * rows first, and returns their lanes. */
static panel_mask offer_nearest(const scan *sc, const radius_queries *queries, int64_t query,
                                const int32_t *rows, panel_mask lanes, int worker)
{
    const search_state *s = sc->search;
    scanner *own = &sc->scanners[worker];
    ranked_lane ranked[PANEL];
    s->job->kernels->panels->rank_panel(queries, (int)(query % PANEL), own->panel, ranked);
    panel_mask offered = 0;
    for (int i = 0; i < min(PANEL, s->k + s->request->self_query); i++)
        offered |= lane_bit((int)(ranked[i] % PANEL)) & lanes;
    for (panel_mask rest = offered; rest;)
        result_set_offer_row(&own->results[query], s, rows[take_lane(&rest)], worker);
    return offered;
}

static void test_panel(const scan *sc, int64_t index, const int32_t *rows, panel_mask lanes,
                       int worker)
{
    const search_state *s = sc->search;
    scanner *own = &sc->scanners[worker];
    const int64_t first = index * PANEL;
    const radius_queries queries = tree_query_panel(
        s->tree, sc->panels + index * tree_panel_size(s->tree), own->limits + first);
    const int count = (int)clamp(sc->count - first, 0, PANEL);
    panel_mask offered[PANEL] = {0};
    if (!own->started && s->k && s->k < PANEL) {
        for (int query = 0; query < count; query++)
            offered[query] = offer_nearest(sc, &queries, first + query, rows, lanes, worker);
        flush_offers(s, worker);
        for (int query = 0; query < count; query++)
            update_limit(sc, own, first + query);
    }
    const panel_mask asked = first_lanes(count) & ~own->inactive[index];
    const panel_mask by_products = own->by_products[index] & asked;
    radius_answer answer;
    (void)s->job->kernels->panels->product_tile(&queries, by_products, own->panel, &answer);
    const panel_mask hit_by_products = answer.hit;
    s->job->kernels->panels->radius_tile(&queries, asked & ~by_products, own->panel, &answer);
    answer.hit |= hit_by_products;
    for (panel_mask rest = answer.hit; rest;) {
        const int query = take_lane(&rest);
        for (panel_mask found = answer.possible[query] & lanes & ~offered[query]; found;)
            result_set_offer_row(&own->results[first + query], s, rows[take_lane(&found)], worker);
    }
    flush_offers(s, worker);
    for (panel_mask rest = answer.hit; rest;) {
        const int query = take_lane(&rest);
        if (own->results[first + query].postponed) {
            own->inactive[index] |= lane_bit(query);
            own->postponed++;
        } else if (s->k) {
            update_limit(sc, own, first + query);
        }
    }
}

static void scan_leaves(void *work, int64_t begin, int64_t end, int worker)
{
    const scan *sc = work;
    const kd_tree *t = sc->search->tree;
    scanner *own = &sc->scanners[worker];
    for (int64_t leaf = begin; leaf < end && own->postponed < sc->count; leaf++) {
        int32_t rows[PANEL];
        normalize_panel(sc, t->metric, leaf * PANEL, rows, own->panel, NULL, own->scratch);
        for (int64_t i = 0;
             i < sc->panel_count && (i == 0 || !job_should_stop(sc->search->job, worker)); i++)
            test_panel(sc, i, rows, tree_lanes(t, leaf), worker);
        own->started = true;
    }
}

static void offer_all_rows(result_set *rs, const search_state *s, int64_t begin, int64_t end,
                           int worker)
{
    int64_t first = begin;
    for (; metric_prefers_pairs(s->queries) && first + PAIRS <= end; first += PAIRS) {
        int32_t queries[PAIRS], rows[PAIRS];
        double reduced[PAIRS];
        for (int i = 0; i < PAIRS; i++) {
            queries[i] = rs->query;
            rows[i] = (int32_t)(first + i);
            table_prefetch(s->tree->metric->X, min(first + PAIRS + i, end - 1));
        }
        metric_reduced_pairs(s->job, s->queries, queries, s->tree->metric, rows, reduced);
        for (int i = 0; i < PAIRS; i++)
            if (reduced[i] <= rs->bound.distance)
                result_set_offer_distance(rs, s, rows[i], reduced[i], worker);
    }
    for (; first < end; first++)
        result_set_offer_row(rs, s, (int32_t)first, worker);
    flush_offers(s, worker);
}

static void scan_unfiltered(void *work, int64_t begin, int64_t end, int worker)
{
    const scan *sc = work;
    for (int64_t query = 0; query < sc->count; query++)
        offer_all_rows(&sc->scanners[worker].results[query], sc->search, begin * PANEL,
                       min(end * PANEL, sc->search->tree->rows), worker);
}

static void finish_queries(void *work, int64_t begin, int64_t end, int worker)
{
    const scan *sc = work;
    for (int64_t query = begin; query < end; query++) {
        result_set *merged = &sc->scanners[0].results[query];
        for (int other = 1; other < sc->workers; other++)
            result_set_merge(merged, sc->search, &sc->scanners[other].results[query], worker);
        result_set_finish(merged, sc->search, worker);
    }
}

static accel_status create_scanners(scan *sc, arena *memory)
{
    const kd_tree *t = sc->search->tree;
    sc->scanners = arena_alloc_zeroed(memory, sc->workers, sizeof *sc->scanners);
    TRY(job_check_memory(sc->search->job, memory));
    for (scanner *own = sc->scanners; own < sc->scanners + sc->workers; own++) {
        own->results = arena_alloc_zeroed(memory, sc->count, sizeof *own->results);
        own->limits = arena_alloc(memory, sc->count, sizeof *own->limits);
        own->by_products = arena_alloc_zeroed(memory, sc->panel_count, sizeof *own->by_products);
        own->inactive = arena_alloc_zeroed(memory, sc->panel_count, sizeof *own->inactive);
        own->panel = arena_alloc(memory, tree_panel_size(t), sizeof(float));
        own->scratch = arena_alloc(memory, PANEL * t->columns, sizeof(float));
    }
    return job_check_memory(sc->search->job, memory);
}

accel_status search_by_scan(const search_state *s, arena *memory)
{
    job *j = s->job;
    const kd_tree *t = s->tree;
    scan sc = {.search = s, .count = s->active->count};
    const bool filters = sc.count > UNFILTERED_QUERIES || s->queries->norm == NORM_LP ||
                         s->queries->kind == ACCEL_HAVERSINE;
    sc.panel_count = divide_up(sc.count, PANEL);
    sc.squares = t->extra_columns && sc.count > FEW_QUERIES;
    const int64_t step = divide_up(TASK_VALUES, PANEL * (t->columns + 16) * sc.panel_count);
    sc.workers = job_workers(j, t->leaves, step);
    sc.panels = arena_alloc(memory, sc.panel_count, (size_t)tree_panel_size(t) * sizeof(float));
    sc.norms = arena_alloc(memory, sc.panel_count, PANEL * sizeof *sc.norms);
    TRY(create_scanners(&sc, memory));

    for (int64_t i = 0; filters && i < sc.panel_count; i++) {
        int32_t rows[PANEL];
        normalize_panel(&sc, s->queries, i * PANEL, rows, sc.panels + i * tree_panel_size(t),
                        sc.norms + i * PANEL, sc.scanners[0].scratch);
    }
    for (scanner *own = sc.scanners; own < sc.scanners + sc.workers; own++)
        for (int32_t query = 0; query < sc.count; query++) {
            result_set_start(&own->results[query], s, listed_query(s->active, query), NULL);
            if (filters)
                update_limit(&sc, own, query);
        }
    TRY(job_parallel(j, t->leaves, step, filters ? scan_leaves : scan_unfiltered, &sc));
    return job_parallel(j, sc.count, step_for_cost(64 * sc.workers * (s->k + 8)), finish_queries,
                        &sc);
}
