#include "libaccel/algorithms/neighbors/brute_force.h"

enum {
    BLOCK_BYTES = 16 << 20,
    /* Queries that share each panel while it is in the cache. */
    MAX_GROUP = 48,
    TIGHT_ROWS_PER_NEIGHBOUR = 800,
    MASKED_ROWS_PER_PASSED = 64
};

typedef struct {
    const search_state *search;
    const metric *rows;
    const scorer *scorer;
    size_t panel_bytes;
    char *panels;
    int64_t first_panel, panel_count; /* the block */
    int64_t first_query, group; /* the batch's start among the active queries; a task's size */
    int64_t stride;             /* from one panel's scores to the next */
    int64_t max_misses;         /* by the block's end, for a query that is not postponed */
    result_set *results;        /* for the batch */
    query_group *groups;        /* for each worker */
} brute_force;

/* ---- Selecting ---- */

/* One query's scores in a block. Those of unused lanes, and of rows already offered, are NaN. */
typedef struct {
    query_group *group;
    int64_t index; /* in the group */
    result_set *result;
    float *scores;
} query_scores;

static int64_t offset_of(const brute_force *b, int32_t position)
{
    return position / PANEL * b->stride + position % PANEL;
}

static float limit_of(const brute_force *b, const query_scores *q)
{
    return b->scorer->limit(b->search, q->group, q->index);
}

/* Returns a score that at least k rows reach, and few more: the k-th of the minima of 2k or more
 * groups. */
static float kth_minimum(const brute_force *b, const query_scores *q, int64_t k)
{
    query_group *g = q->group;
    const int64_t period = divide_up(2 * k, PANEL);
    if (2 * period > b->panel_count)
        return INFINITY;
    for (int64_t first = 0; first < period; first++) {
        float minima[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            minima[lane] = INFINITY;
        for (int64_t panel = first; panel < b->panel_count; panel += period) {
            const float *scores = q->scores + panel * b->stride;
            for (int lane = 0; lane < PANEL; lane++)
                minima[lane] = scores[lane] < minima[lane] ? scores[lane] : minima[lane];
        }
        for (int lane = 0; lane < PANEL; lane++)
            g->items[first * PANEL + lane] =
                sort_item_from_float(minima[lane], (int32_t)(first * PANEL + lane));
    }
    select_rank(g->items, period * PANEL, k);
    sort_item largest = 0;
    for (int64_t i = 0; i < k; i++)
        largest = g->items[i] > largest ? g->items[i] : largest;
    return float_from_sortable(sort_item_key(largest));
}

/* Offers the rows that score at most `limit`, or the best `max_count` of them. Returns whether that
 * was all. */
static bool offer_rows(const brute_force *b, const query_scores *q, float limit, int64_t max_count,
                       int worker)
{
    const search_state *s = b->search;
    query_group *g = q->group;
    const int64_t count = s->job->kernels->panels->list_at_most(
        q->scores, b->stride, b->panel_count, limit, g->positions);
    if (s->postponed && q->result->misses + min(count, max_count) > b->max_misses) {
        q->result->postponed = true;
        return true;
    }
    if (count > max_count) {
        for (int64_t i = 0; i < count; i++)
            g->items[i] =
                sort_item_from_float(q->scores[offset_of(b, g->positions[i])], g->positions[i]);
        select_rank(g->items, count, max_count);
        for (int64_t i = 0; i < max_count; i++)
            g->positions[i] = sort_item_index(g->items[i]);
    }
    const int32_t first_row = (int32_t)(b->first_panel * PANEL);
    for (int64_t i = 0; i < min(count, max_count); i++) {
        const int32_t row = first_row + g->positions[i];
        const int64_t at = offset_of(b, g->positions[i]);
        q->scores[at] = NAN;
        if (b->scorer->is_exact) {
            result_set_offer_distance(q->result, s, row, g->sums[q->index * PANEL + at], worker);
            continue;
        }
        table_prefetch(b->rows->X, first_row + g->positions[min(i + PAIRS, count - 1)]);
        result_set_offer_row(q->result, s, row, worker);
    }
    flush_offers(s, worker);
    return count <= max_count;
}

static void search_block(const brute_force *b, const query_scores *q, int worker)
{
    const search_state *s = b->search;
    const int64_t last = b->panel_count - 1;
    for (int64_t lane = b->rows->X->rows - (b->first_panel + last) * PANEL; lane < PANEL; lane++)
        q->scores[last * b->stride + lane] = NAN;
    if (s->k) {
        const int64_t k = s->k + s->request->self_query;
        const float limit = limit_of(b, q);
        const float first = limit < INFINITY ? limit : kth_minimum(b, q, k);
        if (offer_rows(b, q, first, k, worker) && first == limit)
            return;
    }
    (void)offer_rows(b, q, limit_of(b, q), INT64_MAX, worker);
}

/* ---- The passes ---- */

static void write_panels(void *work, int64_t begin, int64_t end, int worker)
{
    const brute_force *b = work;
    for (int64_t panel = begin; panel < end; panel++) {
        int32_t rows[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            rows[lane] =
                (int32_t)min((b->first_panel + panel) * PANEL + lane, b->rows->X->rows - 1);
        b->scorer->write_panel(b->search, rows, b->panels + (size_t)panel * b->panel_bytes,
                               b->groups[worker].scratch);
    }
}

static void search_by_scores(const brute_force *b, query_group *g, int worker)
{
    for (int64_t panel = 0; panel < b->panel_count; panel++)
        b->scorer->score_panel(b->search, g, b->panels + (size_t)panel * b->panel_bytes,
                               (b->first_panel + panel) * PANEL, panel * b->stride);
    for (int64_t i = 0; i < g->count; i++) {
        const query_scores q = {g, i, &g->results[i], g->scores + i * PANEL};
        for (int64_t panel = 0; i + 1 < g->count && panel < b->panel_count; panel++)
            prefetch_bytes(q.scores + panel * b->stride + PANEL, PANEL * sizeof(float));
        if (!q.result->postponed)
            search_block(b, &q, worker);
    }
}

/* Once the bounds are tight, few rows pass them, and storing every score would cost more than
 * ranking saves. Returns false, and offers nothing, if too many rows pass after all. */
static bool search_by_masks(const brute_force *b, query_group *g, int worker)
{
    const search_state *s = b->search;
    float limits[MAX_GROUP];
    for (int64_t i = 0; i < g->count; i++)
        limits[i] = g->results[i].postponed ? 0 : b->scorer->limit(s, g, i);
    /* The scores are not in use, and have room for these. */
    sort_item *passed = (sort_item *)g->scores;
    const int64_t capacity = g->count * b->panel_count * PANEL / MASKED_ROWS_PER_PASSED;
    int64_t count = 0;
    for (int64_t panel = 0; panel < b->panel_count; panel++) {
        panel_mask masks[MAX_GROUP], any = 0;
        b->scorer->mask_panel(s, g, b->panels + (size_t)panel * b->panel_bytes, limits, masks);
        const panel_mask lanes = tree_lanes(s->tree, b->first_panel + panel);
        for (int64_t i = 0; i < g->count; i++)
            any |= masks[i];
        for (int64_t i = 0; any && i < g->count; i++)
            for (panel_mask rest = masks[i] & lanes; rest && !g->results[i].postponed;) {
                if (count == capacity)
                    return false;
                passed[count++] = sort_item_make((uint32_t)i, (b->first_panel + panel) * PANEL +
                                                                  take_lane(&rest));
            }
    }
    for (int64_t i = 0; i < count; i++) {
        table_prefetch(b->rows->X, sort_item_index(passed[min(i + PAIRS, count - 1)]));
        result_set_offer_row(&g->results[sort_item_key(passed[i])], s, sort_item_index(passed[i]),
                             worker);
    }
    flush_offers(s, worker);
    return true;
}

static void search_group(void *work, int64_t begin, int64_t end, int worker)
{
    const brute_force *b = work;
    const search_state *s = b->search;
    query_group *g = &b->groups[worker];
    g->results = b->results + begin;
    g->count = end - begin;
    bool all_postponed = true;
    for (int64_t i = 0; i < g->count; i++) {
        if (b->first_panel == 0)
            result_set_start(&g->results[i], s, listed_query(s->active, b->first_query + begin + i),
                             NULL);
        all_postponed &= g->results[i].postponed;
    }
    for (int64_t i = 0; i < g->count && !all_postponed; i++)
        b->scorer->write_query(s, g, i);
    /* After n rows, about k in n of the next ones are nearer than the bound. */
    const bool is_tight = b->first_panel * PANEL >= s->k * TIGHT_ROWS_PER_NEIGHBOUR;
    if (!all_postponed && !(b->scorer->mask_panel && is_tight && search_by_masks(b, g, worker)))
        search_by_scores(b, g, worker);
    for (int64_t i = 0; i < g->count && b->first_panel + b->panel_count == s->tree->leaves; i++)
        result_set_finish(&g->results[i], s, worker);
}

static accel_status create_groups(brute_force *b, arena *memory, int count, int64_t panels)
{
    const bool is_exact = b->scorer->is_exact;
    b->groups = arena_alloc_zeroed(memory, count, sizeof *b->groups);
    TRY(job_check_memory(b->search->job, memory));
    for (query_group *g = b->groups; g < b->groups + count; g++) {
        g->points = arena_alloc(memory, b->group, b->scorer->query_bytes(b->rows->width));
        g->squares = arena_alloc(memory, b->group, sizeof *g->squares);
        g->scores = arena_alloc(memory, panels * b->stride, sizeof *g->scores);
        g->sums = arena_alloc(memory, is_exact ? panels * b->stride : 0, sizeof *g->sums);
        g->positions = arena_alloc(memory, panels, PANEL * sizeof *g->positions);
        g->items = arena_alloc(memory, panels, PANEL * sizeof *g->items);
        g->scratch = arena_alloc(memory, is_exact ? 0 : b->rows->width, PANEL * sizeof(float));
    }
    return job_check_memory(b->search->job, memory);
}

static accel_status search_all_rows(const search_state *s, arena *memory, const scorer *by)
{
    job *j = s->job;
    brute_force b = {.search = s, .rows = s->tree->metric, .scorer = by};
    const int64_t width = b.rows->width, queries = s->active->count, leaves = s->tree->leaves;
    b.panel_bytes = by->panel_bytes(width);
    const int64_t batch = min(max(brute_force_batch(s->tree->rows, s->k), j->threads), queries);
    const int64_t panels =
        clamp(BLOCK_BYTES / (int64_t)b.panel_bytes, 1, min(leaves, by->max_block_panels));
    const int64_t panel_step = step_for_cost(PANEL * width);
    const int64_t small = divide_up(step_for_cost(panels * PANEL * (width + 64) / 16), 6) * 6;
    b.group = min(clamp(round_up(divide_up(batch, j->threads), 6), small, batch), MAX_GROUP);
    b.stride = (b.group | 1) * PANEL; /* An odd multiple spreads a query over the cache's sets. */
    b.panels = arena_alloc(memory, panels, b.panel_bytes);
    b.results = arena_alloc_zeroed(memory, batch, sizeof *b.results);
    const int64_t workers = max(job_workers(j, batch, b.group), job_workers(j, panels, panel_step));
    TRY(create_groups(&b, memory, (int)workers, panels));

    for (; b.first_query < queries; b.first_query += batch)
        for (b.first_panel = 0; b.first_panel < leaves; b.first_panel += panels) {
            b.panel_count = min(panels, leaves - b.first_panel);
            /* A query may have its share of the misses so far, and an eighth of them all more. */
            b.max_misses = s->max_misses / 8 + 4 * s->k +
                           s->max_misses * (b.first_panel + b.panel_count) / leaves;
            if (b.first_query == 0 || panels < leaves)
                TRY(job_parallel(j, b.panel_count, panel_step, write_panels, &b));
            TRY(job_parallel(j, min(batch, queries - b.first_query), b.group, search_group, &b));
        }
    return ACCEL_OK;
}

accel_status search_by_codes(const search_state *s, arena *memory)
{
    return search_all_rows(s, memory, &code_scorer);
}

accel_status search_by_products(const search_state *s, arena *memory)
{
    return search_all_rows(s, memory, &product_scorer);
}

accel_status search_by_exact_distances(const search_state *s, arena *memory)
{
    return search_all_rows(s, memory, &exact_scorer);
}
