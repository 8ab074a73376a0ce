#include "libaccel/cpu/projected_nearest.h"

#include "libaccel/spatial/panel_kernels.h"
#include "libaccel/spatial/projection.h"

enum {
    DIRECTIONS = 24,
    /* A row has one more coordinate, of 1, which multiplies a centre's squared norm. */
    COORDINATES = DIRECTIONS + 1,
    MIN_COLUMNS = 256,
    MIN_CENTRES = 128,
    MIN_PAIRS = 1 << 19,
    /* A distance on its own costs as much as this many in a tile. */
    DISTANCE_COST = 6
};

typedef struct {
    const nearest_centres *centres;
    const row_transform *transform;
    projection projection;
    float deflation;
    int64_t panels;
    float *by_panel; /* [panel][coordinate][lane]: -2 x the coordinates, then the deflated square */
    float *scratch;  /* `scratch_size` for each worker */
    int32_t *listed; /* a panel more than the centres, for each worker */
    int64_t scratch_size;
    int32_t *labels;
} projected;

static void project_centres(void *work, int64_t begin, int64_t end, int worker)
{
    const projected *p = work;
    const nearest_centres *c = p->centres;
    for (int64_t panel = begin; panel < end; panel++) {
        float *out = p->by_panel + panel * COORDINATES * PANEL;
        const float *rows[PANEL];
        for (int lane = 0; lane < PANEL; lane++)
            rows[lane] = c->normalized + min(panel * PANEL + lane, c->count - 1) * c->columns;
        project_panel(c->job, &p->projection, c->columns, rows,
                      p->scratch + worker * p->scratch_size, out);
        for (int lane = 0; lane < PANEL; lane++) {
            double square = 0;
            for (int at = lane; at < DIRECTIONS * PANEL; at += PANEL) {
                square += (double)out[at] * out[at];
                out[at] *= -2;
            }
            out[DIRECTIONS * PANEL + lane] = (float)(square * p->deflation);
        }
    }
}

/* One row. Its score for a centre, plus its own `square`, is a lower bound on the squared distance
 * between their projections. */
typedef struct {
    int64_t row;
    float norm;
    double square;
    const float *normalized;
    const float *scores; /* each panel's are PANEL x PANEL after the last one's */
} scored_row;

static float lowest_score(const projected *p, const scored_row *r)
{
    float lowest[PANEL];
    memcpy(lowest, r->scores, sizeof lowest);
    for (int64_t panel = 1; panel < p->panels; panel++)
        for (int lane = 0; lane < PANEL; lane++) {
            const float score = r->scores[panel * PANEL * PANEL + lane];
            lowest[lane] = score < lowest[lane] ? score : lowest[lane];
        }
    for (int half = PANEL / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lowest[lane] = lowest[lane + half] < lowest[lane] ? lowest[lane + half] : lowest[lane];
    return lowest[0];
}

/* No centre within some distance has a higher score, or a higher squared distance in float32. */
typedef struct {
    float score, square;
} limits;

static limits limits_for(const projected *p, const scored_row *r, double squared)
{
    const nearest_centres *c = p->centres;
    /* The constant covers underflow. */
    const double radius = sqrt(squared + 0x1p-1000) * c->scale;
    return (limits){
        (float)(projection_limit(&p->projection, c->relative, r->norm, radius) - r->square),
        filter_max_square((float)radius, c->relative, filter_slack(r->norm))};
}

/* Measures the centre of lowest score, and then those that may be nearer. Returns how many that
 * listed; with more than `most`, it leaves the row unlabelled. */
static int64_t label_row(const projected *p, const scored_row *r, int32_t *listed, int64_t most)
{
    const nearest_centres *c = p->centres;
    const panel_kernels *kernels = c->job->kernels->panels;
    const int64_t stride = (int64_t)PANEL * PANEL;
    (void)kernels->list_at_most(r->scores, stride, p->panels, lowest_score(p, r), listed);
    const int32_t first = (int32_t)min(listed[0], c->count - 1);
    int32_t label = first;
    double best = centres_distance(c->job, c->X, r->row, c->exact, first);
    limits limit = limits_for(p, r, best);
    const int64_t count = kernels->list_at_most(r->scores, stride, p->panels, limit.score, listed);
    for (int64_t i = 0; count <= most && i < count && listed[i] < c->count; i++) {
        const int32_t centre = listed[i];
        if (centre == first || r->scores[centre / PANEL * stride + centre % PANEL] > limit.score ||
            c->job->kernels->f32->rough_distance(r->normalized, 1,
                                                 c->normalized + centre * c->columns, 1, c->columns,
                                                 limit.square) > limit.square)
            continue;
        const double distance = centres_distance(c->job, c->X, r->row, c->exact, centre);
        if (distance < best || (distance == best && centre < label)) {
            best = distance;
            label = centre;
            limit = limits_for(p, r, best);
        }
    }
    p->labels[r->row] = label;
    return count;
}

/* Labels up to PANEL rows that are `step` apart. Returns the centres that they listed, in all. */
static int64_t label_rows(const projected *p, int64_t begin, int count, int64_t step, int64_t most,
                          int worker)
{
    const nearest_centres *c = p->centres;
    const job *j = c->job;
    float *panel = p->scratch + worker * p->scratch_size, *normalized = panel + PANEL * c->columns;
    float *scores = normalized + PANEL * c->columns + PANEL;
    float by_direction[DIRECTIONS][PANEL], coordinates[PANEL][COORDINATES];
    const float *lanes[PANEL];
    scored_row rows[PANEL];
    for (int lane = 0; lane < count; lane++) {
        rows[lane] = (scored_row){begin + lane * step, .normalized = normalized + lane * c->columns,
                                  .scores = scores + (ptrdiff_t)lane * PANEL};
        rows[lane].norm = kernels_for(j, c->X->type)
                              ->normalize(table_row(c->X, rows[lane].row), c->columns, 1,
                                          p->transform, normalized + lane * c->columns);
    }
    for (int lane = 0; lane < PANEL; lane++)
        lanes[lane] = normalized + min(lane, count - 1) * c->columns;
    project_panel(j, &p->projection, c->columns, lanes, panel, *by_direction);
    for (int lane = 0; lane < count; lane++) {
        for (int d = 0; d < DIRECTIONS; d++) {
            coordinates[lane][d] = by_direction[d][lane];
            rows[lane].square += (double)by_direction[d][lane] * by_direction[d][lane];
        }
        coordinates[lane][DIRECTIONS] = 1;
        rows[lane].square *= p->deflation;
    }
    for (int64_t i = 0; i < p->panels; i++)
        j->kernels->panels->multiply(p->by_panel + i * COORDINATES * PANEL, PANEL, COORDINATES,
                                     *coordinates, count, scores + i * PANEL * PANEL);
    int64_t listed = 0;
    for (int lane = 0; lane < count; lane++)
        listed += label_row(p, &rows[lane], p->listed + worker * (p->panels + 1) * PANEL, most);
    return listed;
}

static void label_panel(void *work, int64_t begin, int64_t end, int worker)
{
    (void)label_rows(work, begin, (int)(end - begin), 1, INT64_MAX, worker);
}

static accel_status try_projection(projected *p, job *j, arena *memory, bool *done)
{
    const nearest_centres *c = p->centres;
    p->scratch_size = PANEL * (2 * c->columns + 1 + p->panels * PANEL);
    p->scratch = arena_alloc(memory, j->threads * p->scratch_size, sizeof(float));
    p->listed = arena_alloc(memory, j->threads * (p->panels + 1), PANEL * sizeof *p->listed);
    p->by_panel = arena_alloc(memory, p->panels * COORDINATES, PANEL * sizeof(float));
    TRY(projection_of_rows(&p->projection, j, memory, c->normalized, c->count, c->columns));
    TRY(job_parallel(j, p->panels, 1, project_centres, p));
    const int64_t affordable = (c->count - 2 * (int64_t)DIRECTIONS) / DISTANCE_COST;
    *done = label_rows(p, 0, PANEL, c->X->rows / PANEL, 0, 0) < PANEL * affordable;
    return *done ? job_parallel(j, c->X->rows, PANEL, label_panel, p) : ACCEL_OK;
}

accel_status projected_assign(job *j, const nearest_centres *c, const row_transform *transform,
                              int32_t *labels, bool *done)
{
    *done = false;
    if (c->columns < MIN_COLUMNS || c->count < MIN_CENTRES || c->X->rows * c->count < MIN_PAIRS ||
        c->X->rows < 16 * (int64_t)DIRECTIONS)
        return ACCEL_OK;
    projected p = {c,
                   transform,
                   .projection.count = DIRECTIONS,
                   .deflation = deflation(filter_relative_error(COORDINATES)),
                   .panels = divide_up(c->count, PANEL),
                   .labels = labels};
    arena memory = {0};
    const accel_status status = try_projection(&p, j, &memory, done);
    arena_release(&memory);
    return status;
}
