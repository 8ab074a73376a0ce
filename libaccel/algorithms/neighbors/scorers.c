/* The three ways in which brute force scores a pair, from the quickest to the most precise. */
#include "libaccel/algorithms/neighbors/brute_force.h"
#include "libaccel/spatial/code_kernels.h"

static float round_limit_up(double limit)
{
    return limit < 0x1p126 ? nextafterf((float)limit, INFINITY) : INFINITY;
}

/* ---- By 8-bit codes. A score is a lower bound on the normalized distance. ---- */

static size_t code_panel_bytes(int64_t width)
{
    return (size_t)code_panel_words(width) * sizeof(float);
}

static size_t code_query_bytes(int64_t width)
{
    return (size_t)code_row_words(width) * sizeof(float);
}

static void write_code_panel(const search_state *s, const int32_t *rows, void *panel,
                             float *scratch)
{
    const metric *m = s->tree->metric;
    const code_kernels *kernels = s->job->kernels->codes;
    float *codes = scratch + m->width;
    for (int lane = 0; lane < PANEL; lane++) {
        (void)metric_normalize(m, rows[lane], scratch);
        kernels->encode(scratch, m->width, codes + lane * code_row_words(m->width));
    }
    kernels->make_panel(codes, PANEL, m->width, panel);
}

static void write_code_query(const search_state *s, query_group *g, int64_t i)
{
    const int64_t width = s->queries->width;
    (void)metric_normalize(s->queries, g->results[i].query, g->scratch);
    s->job->kernels->codes->encode(g->scratch, width,
                                   (float *)g->points + i * code_row_words(width));
}

static void bound_panel(const search_state *s, query_group *g, const void *panel, int64_t first_row,
                        int64_t offset)
{
    (void)first_row;
    s->job->kernels->codes->bound_distances(panel, s->queries->width, (const float *)g->points,
                                            g->count, g->scores + offset);
}

static void mask_code_panel(const search_state *s, const query_group *g, const void *panel,
                            const float *limits, panel_mask *masks)
{
    s->job->kernels->codes->find_candidates(panel, s->queries->width, (const float *)g->points,
                                            g->count, limits, masks);
}

static float code_limit(const search_state *s, const query_group *g, int64_t i)
{
    const metric *m = s->queries;
    return round_limit_up(metric_normalized_radius(m, g->results[i].bound.distance) *
                          (1 + (double)m->relative));
}

const scorer code_scorer = {.max_block_panels = 128,
                            .panel_bytes = code_panel_bytes,
                            .query_bytes = code_query_bytes,
                            .write_panel = write_code_panel,
                            .write_query = write_code_query,
                            .score_panel = bound_panel,
                            .mask_panel = mask_code_panel,
                            .limit = code_limit};

/* ---- By float32 products ----
 *
 * With y a normalized query and x a row, the squared distance is |y|^2 + |x|^2 - 2 y.x. The score
 * leaves out |y|^2, so its error grows only with |y| |x|, and a far query still tells rows apart.
 * That error is under `relative` x (|x|^2 + 2 |y| |x|), which the two norm columns subtract. So a
 * score is a lower bound. */

enum {
    /* A row's norm and squared norm follow its normalized values. */
    NORM_COLUMNS = 2
};

static float score_error(const metric *m)
{
    return m->relative * (1 + 4 * m->relative);
}

static size_t normalized_query_bytes(int64_t width)
{
    return (size_t)(width + NORM_COLUMNS) * sizeof(float);
}

static size_t normalized_panel_bytes(int64_t width)
{
    return PANEL * normalized_query_bytes(width);
}

static void write_normalized_panel(const search_state *s, const int32_t *rows, void *panel,
                                   float *scratch)
{
    const metric *m = s->tree->metric;
    float *norms = (float *)panel + m->width * PANEL;
    metric_panel(m, s->job, rows, panel, norms, scratch);
    for (int lane = 0; lane < PANEL; lane++)
        norms[PANEL + lane] = norms[lane] * norms[lane] * (1 - score_error(m));
}

static void write_normalized_query(const search_state *s, query_group *g, int64_t i)
{
    const metric *m = s->queries;
    const int32_t query = g->results[i].query;
    float *point = (float *)g->points + i * (m->width + NORM_COLUMNS);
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
    g->squares[i] = norm < FILTER_CEILING && squares < INFINITY ? squares : -INFINITY;
}

static void multiply_panel(const search_state *s, query_group *g, const void *panel,
                           int64_t first_row, int64_t offset)
{
    (void)first_row;
    s->job->kernels->panels->multiply(panel, PANEL, s->queries->width + NORM_COLUMNS,
                                      (const float *)g->points, g->count, g->scores + offset);
}

/* The margins cover the float64 sums, and underflow. */
static float product_limit(const search_state *s, const query_group *g, int64_t i)
{
    const metric *m = s->queries;
    const double radius = metric_normalized_radius(m, g->results[i].bound.distance);
    const double margin = 0x1.1p-53 * (double)(m->width + 16);
    return round_limit_up(radius * radius * (1 + margin) - g->squares[i] * (1 - margin) +
                          0x1p-98 * (double)m->width);
}

const scorer product_scorer = {.max_block_panels = 256,
                               .panel_bytes = normalized_panel_bytes,
                               .query_bytes = normalized_query_bytes,
                               .write_panel = write_normalized_panel,
                               .write_query = write_normalized_query,
                               .score_panel = multiply_panel,
                               .limit = product_limit};

/* ---- By exact distances ----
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

static size_t float64_query_bytes(int64_t width)
{
    return (size_t)width * sizeof(double);
}

static size_t float64_panel_bytes(int64_t width)
{
    return PANEL * float64_query_bytes(width);
}

static void write_float64_panel(const search_state *s, const int32_t *rows, void *panel,
                                float *scratch) // NOLINT(readability-non-const-parameter)
{
    (void)scratch;
    const metric *m = s->tree->metric;
    for (int lane = 0; lane < PANEL; lane++)
        write_float64_row(m, rows[lane],
                          (double *)panel + lane / PAIRS * m->width * PAIRS + lane % PAIRS, PAIRS);
}

static void write_float64_query(const search_state *s, query_group *g, int64_t i)
{
    write_float64_row(s->queries, g->results[i].query, (double *)g->points + i * s->queries->width,
                      1);
}

static double score_origin(const query_group *g, int64_t i)
{
    return g->sums[i * PANEL] < INFINITY ? g->sums[i * PANEL] : 0;
}

static void measure_panel(const search_state *s, query_group *g, const void *panel,
                          int64_t first_row, int64_t offset)
{
    const metric *m = s->tree->metric;
    const bool by_angle = m->kind == ACCEL_COSINE;
    double *sums = g->sums + offset;
    float *scores = g->scores + offset;
    const int64_t lanes = min(PANEL, m->X->rows - first_row);
    s->job->kernels->panels->sum_panel(by_angle ? PAIR_PRODUCTS : (pair_term)m->norm, panel, lanes,
                                       m->width, (const double *)g->points, g->count, sums);
    for (int64_t i = 0; i < g->count; i++, sums += PANEL, scores += PANEL) {
        const double squares = by_angle ? s->queries->row_squares[g->results[i].query] : 0;
        for (int64_t lane = 0; by_angle && lane < lanes; lane++)
            sums[lane] = cosine_distance(sums[lane], squares * m->row_squares[first_row + lane]);
        const double origin = score_origin(g, i);
        for (int64_t lane = 0; lane < lanes; lane++)
            scores[lane] = (float)(sums[lane] - origin);
    }
}

static float exact_limit(const search_state *s, const query_group *g, int64_t i)
{
    (void)s;
    return (float)(g->results[i].bound.distance - score_origin(g, i));
}

const scorer exact_scorer = {.is_exact = true,
                             .max_block_panels = 256,
                             .panel_bytes = float64_panel_bytes,
                             .query_bytes = float64_query_bytes,
                             .write_panel = write_float64_panel,
                             .write_query = write_float64_query,
                             .score_panel = measure_panel,
                             .limit = exact_limit};
