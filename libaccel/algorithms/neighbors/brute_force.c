/* Brute-force search on the host, a block of rows at a time. Each pair gets a float32 *score*, and
 * a query is offered its best-scoring rows first. So it is offered few more than k, where a search
 * that takes rows as they come is offered several times that. */
#include "libaccel/algorithms/neighbors/result_set.h"

#include <string.h>

enum {
    BLOCK_BYTES = 16 << 20,
    MAX_BLOCK_PANELS = 256,
    /* Queries that share each panel while it is in the cache. */
    MAX_GROUP = 48,
    BATCH_NEIGHBOURS = 1 << 20,
    /* A row's norm and squared norm follow its normalized values. */
    NORM_COLUMNS = 2
};

typedef struct {
    _Alignas(64) void *points; /* the group's queries, in the block's type */
    double *squares;           /* for each of them: its squared norm, when normalized */
    float *scores;             /* [panel][query][lane] */
    double *sums;              /* likewise, if exact: the reduced distances */
    int32_t *positions;
    sort_item *items;
    float *scratch; /* for making a panel */
} brute_worker;

typedef struct {
    const search_state *search;
    const metric *rows;
    bool is_exact;   /* it computes every exact distance; else it filters by float32 products */
    int64_t columns; /* of a panel */
    size_t panel_bytes;
    char *panels;
    int64_t first_panel, panel_count; /* the block */
    int64_t first_query, group; /* the batch's start among the active queries; a task's size */
    int64_t stride;             /* from one panel's scores to the next */
    result_set *results;        /* for the batch */
    brute_worker *workers;
} brute_force;

/* ---- Choosing a method. Costs are in nanoseconds on one core with AVX2. ---- */

static double pair_cost(const metric *m)
{
    return 0.25 * (double)m->width + 20;
}

static double exact_cost(const metric *m)
{
    return (double)m->X->rows * ((m->kind == ACCEL_COSINE ? 0.055 : 0.09) * (double)m->width + 4);
}

static double products_cost(const metric *m, int64_t k)
{
    return (double)m->X->rows * (0.022 * (double)m->width + 0.5) + (double)k * pair_cost(m);
}

bool prefers_exact_distances(const metric *m, int64_t k)
{
    return m->norm != NORM_L2 || exact_cost(m) < products_cost(m, k);
}

double brute_force_cost(const metric *m, int64_t queries, int64_t k)
{
    if (m->kind == ACCEL_HAVERSINE || m->norm == NORM_LP)
        return INFINITY;
    const double panels = (double)m->X->rows * (double)m->width / (double)queries;
    return panels + (prefers_exact_distances(m, k) ? exact_cost(m) : products_cost(m, k));
}

/* A tree may skip nearly all rows, so this counts only those that it would be offered: about
 * k (1 + ln(rows / k)) if they are wide, each with a heap's work, and else about 2k. */
bool prefers_brute_force(const metric *m, int64_t queries, int64_t k)
{
    if (k < 1 || k > m->X->rows)
        return false;
    const double surplus = m->width > DIRECT_COLUMNS ? 2 * log((double)m->X->rows / (double)k) : 1;
    return brute_force_cost(m, queries, k) < (1 + surplus) * (double)k * pair_cost(m);
}

/* ---- Scores by products ----
 *
 * With y a normalized query and x a row, the squared distance is |y|^2 + |x|^2 - 2 y.x. The score
 * leaves out |y|^2, so its error grows only with |y| |x|, and a far query still tells rows apart.
 * That error is under `relative` x (|x|^2 + 2 |y| |x|), which the two norm columns subtract. So a
 * score is a lower bound. */

static float score_error(const metric *m)
{
    return m->relative * (1 + 4 * m->relative);
}

static void write_normalized_panel(const brute_force *b, const int32_t *rows, float *panel,
                                   float *scratch)
{
    float *norms = panel + b->rows->width * PANEL;
    metric_panel(b->rows, b->search->job, rows, panel, norms, scratch);
    for (int lane = 0; lane < PANEL; lane++)
        norms[PANEL + lane] = norms[lane] * norms[lane] * (1 - score_error(b->rows));
}

static void write_normalized_query(const brute_force *b, brute_worker *w, int64_t i, int32_t query)
{
    const metric *m = b->search->queries;
    float *point = (float *)w->points + i * b->columns;
    const float norm = metric_normalize(m, query, point);
    for (int64_t c = 0; c < m->width; c++)
        point[c] *= -2;
    point[m->width] = -2 * score_error(m) * norm;
    point[m->width + 1] = 1;
    const double squares =
        m->kernels->point_distance(table_row(m->X, query), metric_factor(m, query),
                                   m->transform.origin, m->width, INFINITY) *
        m->transform.scale * m->transform.scale;
    /* A query that was clamped has no limit. */
    w->squares[i] = norm < FILTER_CEILING && squares < INFINITY ? squares : -INFINITY;
}

/* No row within the bound scores more than this. The margins cover the float64 sums, and
 * underflow. */
static float product_limit(const brute_force *b, const result_set *rs, double squares)
{
    const metric *m = b->search->queries;
    const double radius = metric_normalized_radius(m, rs->bound.distance);
    const double margin = 0x1.1p-53 * (double)(m->width + 16);
    const double limit =
        radius * radius * (1 + margin) - squares * (1 - margin) + 0x1p-98 * (double)m->width;
    return limit < 0x1p126 ? nextafterf((float)limit, INFINITY) : INFINITY;
}

/* ---- Scores by exact distances ----
 *
 * A score is the reduced distance minus that of the block's first row, rounded to float32. That
 * keeps their order. */

static double unit_of(const metric *m, int64_t row)
{
    return m->kind == ACCEL_COSINE ? m->row_units[row] : 1;
}

static void write_float64_row(const metric *m, int64_t row, double *out, int64_t stride)
{
    const void *values = table_row(m->X, row);
    const accel_type type = m->X->type;
    const double unit = unit_of(m, row);
    for (int64_t c = 0; c < m->width; c++)
        out[c * stride] = load_value(values, type, c) * unit;
}

static double score_origin(const double *sums)
{
    return sums[0] < INFINITY ? sums[0] : 0;
}

static void measure_panel(const brute_force *b, brute_worker *w, const result_set *results,
                          int64_t count, int64_t panel)
{
    const metric *m = b->rows;
    const bool by_angle = m->kind == ACCEL_COSINE;
    double *sums = w->sums + panel * b->stride;
    float *scores = w->scores + panel * b->stride;
    b->search->job->kernels->panels->sum_panel(
        by_angle ? PAIR_PRODUCTS : (pair_term)m->norm,
        (const double *)(b->panels + (size_t)panel * b->panel_bytes), m->width, w->points, count,
        sums);
    const int64_t first = (b->first_panel + panel) * PANEL, lanes = min(PANEL, m->X->rows - first);
    for (int64_t i = 0; i < count; i++, sums += PANEL, scores += PANEL) {
        const double squares = by_angle ? b->search->queries->row_squares[results[i].query] : 0;
        for (int64_t lane = 0; by_angle && lane < lanes; lane++)
            sums[lane] = cosine_distance(sums[lane], squares * m->row_squares[first + lane]);
        const double origin = score_origin(w->sums + i * PANEL);
        for (int lane = 0; lane < PANEL; lane++)
            scores[lane] = (float)(sums[lane] - origin);
    }
}

/* ---- Selecting ---- */

/* One query's scores in a block. Those of unused lanes, and of rows already offered, are NaN. */
typedef struct {
    result_set *result;
    float *scores;
    const double *sums;
    int64_t stride; /* from one panel's to the next */
    double squares;
} query_scores;

static int64_t offset_of(const query_scores *q, int32_t position)
{
    return position / PANEL * q->stride + position % PANEL;
}

static float limit_of(const brute_force *b, const query_scores *q)
{
    return b->is_exact ? (float)(q->result->bound.distance - score_origin(q->sums))
                       : product_limit(b, q->result, q->squares);
}

/* Returns a score that at least k rows reach, and few more: the k-th of the minima of 2k or more
 * groups. */
static float kth_minimum(const brute_force *b, brute_worker *w, const query_scores *q, int64_t k)
{
    const int64_t period = divide_up(2 * k, PANEL);
    if (2 * period > b->panel_count)
        return INFINITY;
    for (int64_t first = 0; first < period; first++) {
        float minima[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            minima[lane] = INFINITY;
        for (int64_t panel = first; panel < b->panel_count; panel += period) {
            const float *scores = q->scores + panel * q->stride;
            for (int lane = 0; lane < PANEL; lane++)
                minima[lane] = scores[lane] < minima[lane] ? scores[lane] : minima[lane];
        }
        for (int lane = 0; lane < PANEL; lane++)
            w->items[first * PANEL + lane] =
                sort_item_from_float(minima[lane], (int32_t)(first * PANEL + lane));
    }
    select_rank(w->items, period * PANEL, k);
    sort_item largest = 0;
    for (int64_t i = 0; i < k; i++)
        largest = w->items[i] > largest ? w->items[i] : largest;
    return float_from_sortable(sort_item_key(largest));
}

/* Offers the rows that score at most `limit`, or the best `max_count` of them. Returns whether that
 * was all. */
static bool offer_rows(const brute_force *b, const query_scores *q, float limit, int64_t max_count,
                       int worker)
{
    const search_state *s = b->search;
    brute_worker *w = &b->workers[worker];
    const int64_t count = s->job->kernels->panels->list_at_most(
        q->scores, q->stride, b->panel_count, limit, w->positions);
    if (s->postponed && min(count, max_count) > s->max_misses) {
        q->result->postponed = true;
        return true;
    }
    if (count > max_count) {
        for (int64_t i = 0; i < count; i++)
            w->items[i] =
                sort_item_from_float(q->scores[offset_of(q, w->positions[i])], w->positions[i]);
        select_rank(w->items, count, max_count);
        for (int64_t i = 0; i < max_count; i++)
            w->positions[i] = sort_item_index(w->items[i]);
    }
    const int32_t first_row = (int32_t)(b->first_panel * PANEL);
    for (int64_t i = 0; i < min(count, max_count); i++) {
        const int32_t row = first_row + w->positions[i];
        const int64_t at = offset_of(q, w->positions[i]);
        q->scores[at] = NAN;
        if (b->is_exact) {
            result_set_offer_distance(q->result, s, row, q->sums[at], worker);
            continue;
        }
        table_prefetch(b->rows->X, first_row + w->positions[min(i + PAIRS, count - 1)]);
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
        q->scores[last * q->stride + lane] = NAN;
    if (s->k) {
        const int64_t k = s->k + s->request->self_query;
        const float limit = limit_of(b, q);
        const float first = limit < INFINITY ? limit : kth_minimum(b, &b->workers[worker], q, k);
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
        void *out = b->panels + (size_t)panel * b->panel_bytes;
        int32_t rows[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            rows[lane] =
                (int32_t)min((b->first_panel + panel) * PANEL + lane, b->rows->X->rows - 1);
        if (!b->is_exact)
            write_normalized_panel(b, rows, out, b->workers[worker].scratch);
        for (int lane = 0; b->is_exact && lane < PANEL; lane++)
            write_float64_row(b->rows, rows[lane],
                              (double *)out + lane / PAIRS * b->columns * PAIRS + lane % PAIRS,
                              PAIRS);
    }
}

static void search_group(void *work, int64_t begin, int64_t end, int worker)
{
    const brute_force *b = work;
    const search_state *s = b->search;
    brute_worker *w = &b->workers[worker];
    result_set *results = b->results + begin;
    const int64_t count = end - begin;
    bool all_postponed = true;
    for (int64_t i = 0; i < count; i++) {
        const int32_t query = listed_query(s->active, b->first_query + begin + i);
        if (b->first_panel == 0)
            result_set_start(&results[i], s, query, NULL);
        all_postponed &= results[i].postponed;
        if (b->is_exact)
            write_float64_row(s->queries, query, (double *)w->points + i * b->columns, 1);
        else
            write_normalized_query(b, w, i, query);
    }
    for (int64_t panel = 0; panel < b->panel_count && !all_postponed; panel++)
        if (b->is_exact)
            measure_panel(b, w, results, count, panel);
        else
            s->job->kernels->panels->multiply(
                (const float *)(b->panels + (size_t)panel * b->panel_bytes), PANEL, b->columns,
                w->points, count, w->scores + panel * b->stride);
    const bool is_last = b->first_panel + b->panel_count == s->tree->leaves;
    for (int64_t i = 0; i < count; i++) {
        const query_scores q = {&results[i], w->scores + i * PANEL,
                                b->is_exact ? w->sums + i * PANEL : NULL, b->stride,
                                b->is_exact ? 0 : w->squares[i]};
        for (int64_t panel = 0; i + 1 < count && panel < b->panel_count; panel++)
            prefetch_bytes(q.scores + panel * b->stride + PANEL, PANEL * sizeof(float));
        if (!results[i].postponed)
            search_block(b, &q, worker);
        if (is_last)
            result_set_finish(&results[i], s, worker);
    }
}

static accel_status create_workers(brute_force *b, arena *memory, int count, int64_t panels)
{
    b->workers = arena_alloc_zeroed(memory, count, sizeof *b->workers);
    TRY(job_check_memory(b->search->job, memory));
    for (brute_worker *w = b->workers; w < b->workers + count; w++) {
        w->points = arena_alloc(memory, b->group, b->panel_bytes / PANEL);
        w->squares = arena_alloc(memory, b->group, sizeof *w->squares);
        w->scores = arena_alloc(memory, panels * b->stride, sizeof *w->scores);
        w->sums = arena_alloc(memory, b->is_exact ? panels * b->stride : 0, sizeof *w->sums);
        w->positions = arena_alloc(memory, panels, PANEL * sizeof *w->positions);
        w->items = arena_alloc(memory, panels, PANEL * sizeof *w->items);
        w->scratch = arena_alloc(memory, b->is_exact ? 0 : b->rows->width, PANEL * sizeof(float));
    }
    return job_check_memory(b->search->job, memory);
}

static accel_status search_all_rows(const search_state *s, arena *memory, bool is_exact)
{
    job *j = s->job;
    brute_force b = {.search = s, .rows = s->tree->metric, .is_exact = is_exact};
    b.columns = b.rows->width + (is_exact ? 0 : NORM_COLUMNS);
    b.panel_bytes = (size_t)b.columns * PANEL * (is_exact ? sizeof(double) : sizeof(float));
    const int64_t queries = s->active->count, leaves = s->tree->leaves;
    /* A radius may reach every row. */
    const int64_t listed = s->k ? s->k : s->tree->rows / 16;
    const int64_t batch = min(max(BATCH_NEIGHBOURS / (listed + PANEL), j->threads), queries);
    const int64_t panels =
        clamp(BLOCK_BYTES / (int64_t)b.panel_bytes, 1, min(leaves, MAX_BLOCK_PANELS));
    const int64_t panel_step = step_for_cost(PANEL * b.columns);
    const int64_t small = divide_up(step_for_cost(panels * PANEL * (b.columns + 64) / 16), 6) * 6;
    b.group = min(clamp(round_up(divide_up(batch, j->threads), 6), small, batch), MAX_GROUP);
    b.stride = (b.group | 1) * PANEL; /* An odd multiple spreads a query over the cache's sets. */
    b.panels = arena_alloc(memory, panels, b.panel_bytes);
    b.results = arena_alloc_zeroed(memory, batch, sizeof *b.results);
    const int64_t workers = max(job_workers(j, batch, b.group), job_workers(j, panels, panel_step));
    TRY(create_workers(&b, memory, (int)workers, panels));

    for (; b.first_query < queries; b.first_query += batch)
        for (b.first_panel = 0; b.first_panel < leaves; b.first_panel += panels) {
            b.panel_count = min(panels, leaves - b.first_panel);
            if (b.first_query == 0 || panels < leaves)
                TRY(job_parallel(j, b.panel_count, panel_step, write_panels, &b));
            TRY(job_parallel(j, min(batch, queries - b.first_query), b.group, search_group, &b));
        }
    return ACCEL_OK;
}

accel_status search_by_products(const search_state *s, arena *memory)
{
    return search_all_rows(s, memory, false);
}

accel_status search_by_exact_distances(const search_state *s, arena *memory)
{
    return search_all_rows(s, memory, true);
}
