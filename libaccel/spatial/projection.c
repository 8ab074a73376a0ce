#include "libaccel/spatial/projection.h"

#include <string.h>

enum {
    MIN_ROWS = 2048,
    MIN_COLUMNS = 48,
    MAX_DIRECTIONS = 96,
    DIRECTION_STEP = 8,
    SAMPLE_ROWS = 384,
    TRIAL_ROWS = 192,
    SUBSPACE_ROUNDS = 2,
    /* No loop that needs scratch has more tasks. */
    MAX_WORKERS = SAMPLE_ROWS / PANEL
};

int64_t projection_scratch(const metric *m)
{
    return PANEL * (2 * m->width + MAX_DIRECTIONS);
}

/* Multiplies PANEL rows by the directions, into out[direction][row]. */
static void project_panel(const job *j, const projection *p, int64_t width,
                          const float *const *rows, float *panel, float *out)
{
    j->kernels->layout->transpose(rows, width, panel);
    j->kernels->panels->multiply(panel, PANEL, width, p->directions, p->count, out);
}

void projection_apply(const projection *p, const job *j, const metric *m, const int32_t *rows,
                      int count, float *coords, float *norms, float *scratch)
{
    float *panel = scratch, *normalized = panel + PANEL * m->width,
          *out = normalized + PANEL * m->width;
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        if (lane < count)
            norms[lane] = metric_normalize(m, rows[lane], normalized + lane * m->width);
        lanes[lane] = normalized + min(lane, count - 1) * m->width;
    }
    project_panel(j, p, m->width, lanes, panel, out);
    for (int lane = 0; lane < count; lane++)
        for (int64_t d = 0; d < p->count; d++)
            coords[lane * p->count + d] = out[d * PANEL + lane];
}

float projection_limit(const projection *p, const metric *m, float norm, double radius)
{
    if (norm < 0)
        return -1;
    /* Each coordinate of a normalized row y is off by at most relative x |y|, and a neighbour's
     * norm is at most |y| + radius. */
    radius = (radius + filter_slack(norm)) * (1 + m->relative);
    const double error = sqrt((double)p->count) * m->relative * (2 * norm + radius);
    const double limit = (radius + error) * p->spectral_norm * (1 + m->relative);
    return (float)(limit * limit);
}

static double dot(const float *a, const float *b, int64_t count)
{
    double sums[8] = {0};
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int lane = 0; lane < 8; lane++)
            sums[lane] += (double)a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sums[0] += (double)a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static float rough_dot(const float *a, const float *b, int64_t count)
{
    float sums[16] = {0}, total = 0;
    int64_t i = 0;
    for (; i + 16 <= count; i += 16)
        for (int lane = 0; lane < 16; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        total += a[i] * b[i];
    for (int lane = 0; lane < 16; lane++)
        total += sums[lane];
    return total;
}

/* Gram-Schmidt. A direction that the earlier ones already span becomes zero. */
static void orthonormalise(const projection *p, int64_t width)
{
    for (int64_t d = 0; d < p->count; d++) {
        float *direction = p->directions + d * width;
        const double before = dot(direction, direction, width);
        for (int pass = 0; pass < 2; pass++)
            for (const float *other = p->directions; other < direction; other += width) {
                const float overlap = rough_dot(direction, other, width);
                for (int64_t c = 0; c < width; c++)
                    direction[c] -= overlap * other[c];
            }
        const double after = dot(direction, direction, width);
        const bool usable = isfinite(after) && after > 1e-12 * before && after > 1e-60;
        const float factor = usable ? (float)(1 / sqrt(after)) : 0;
        for (int64_t c = 0; c < width; c++)
            direction[c] = usable ? direction[c] * factor : 0;
    }
}

/* What the tasks that choose a projection share. */
typedef struct {
    projection *projection;
    job *job;
    const metric *metric;
    float *scratch; /* projection_scratch() for each worker */
    int64_t stride; /* between the sample's normalized rows */
    float *sample, *loadings;
    double overlaps[MAX_DIRECTIONS];

    bool fixed_radius;
    int32_t trial_rows[TRIAL_ROWS];
    float *coords, norms[TRIAL_ROWS];
    _Atomic int64_t survivors[MAX_DIRECTIONS / DIRECTION_STEP];
} choice;

static float *scratch_of(const choice *c, int worker)
{
    return c->scratch + worker * projection_scratch(c->metric);
}

static void normalize_sample(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const choice *c = work;
    for (int64_t s = begin; s < end; s++)
        (void)metric_normalize(c->metric, random_below(1, (uint64_t)s, c->metric->X->rows),
                               c->sample + s * c->stride);
}

static void find_loadings(void *work, int64_t first, int64_t end, int worker)
{
    (void)end;
    const choice *c = work;
    float *panel = scratch_of(c, worker), *out = panel + PANEL * c->metric->width;
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        lanes[lane] = c->sample + (first + lane) * c->stride;
    project_panel(c->job, c->projection, c->metric->width, lanes, panel, out);
    for (int64_t d = 0; d < c->projection->count; d++)
        memcpy(c->loadings + d * SAMPLE_ROWS + first, out + d * PANEL, PANEL * sizeof *out);
}

static void mix_sample(void *work, int64_t first, int64_t end, int worker)
{
    const choice *c = work;
    const projection *p = c->projection;
    const int64_t width = c->metric->width;
    float *out = scratch_of(c, worker);
    for (; first < end; first += PANEL) {
        c->job->kernels->panels->multiply(c->sample + first, c->stride, SAMPLE_ROWS, c->loadings,
                                          p->count, out);
        for (int64_t d = 0; d < p->count; d++)
            memcpy(p->directions + d * width + first, out + d * PANEL,
                   (size_t)min(PANEL, width - first) * sizeof *out);
    }
}

static void sum_overlaps(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    choice *c = work;
    const float *directions = c->projection->directions;
    const int64_t width = c->metric->width;
    for (int64_t a = begin; a < end; a++)
        for (int64_t b = 0; b < c->projection->count; b++)
            c->overlaps[a] += fabs(dot(directions + a * width, directions + b * width, width));
}

/* Gershgorin's bound on the largest singular value. Correctness rests on this alone. */
static accel_status bound_spectral_norm(choice *c)
{
    projection *p = c->projection;
    TRY(job_parallel(c->job, p->count, step_for_cost(p->count * c->metric->width), sum_overlaps,
                     c));
    double largest = 1;
    for (int64_t d = 0; d < p->count; d++)
        largest = fmax(largest, c->overlaps[d]);
    p->spectral_norm = sqrt(largest);
    return ACCEL_OK;
}

/* Subspace iteration on a sample: directions <- (directions x sample^T) x sample. */
static accel_status find_directions(choice *c)
{
    const projection *p = c->projection;
    const int64_t width = c->metric->width;
    TRY(job_parallel(c->job, SAMPLE_ROWS, step_for_cost(width), normalize_sample, c));
    for (int64_t d = 0; d < p->count; d++)
        memcpy(p->directions + d * width, c->sample + d * c->stride, (size_t)width * sizeof(float));
    for (int round = 0; round < SUBSPACE_ROUNDS; round++) {
        TRY(job_parallel(c->job, SAMPLE_ROWS, PANEL, find_loadings, c));
        TRY(job_parallel(c->job, width, round_up(divide_up(width, MAX_WORKERS), PANEL), mix_sample,
                         c));
        orthonormalise(p, width);
    }
    return bound_spectral_norm(c);
}

/* The trial rows test the directions. Their normalized values overwrite the sample. */
static void project_trial_rows(void *work, int64_t first, int64_t end, int worker)
{
    choice *c = work;
    for (int64_t a = first; a < end; a++) {
        c->trial_rows[a] = (int32_t)random_below(2, (uint64_t)a, c->metric->X->rows);
        if (!c->fixed_radius)
            (void)metric_normalize(c->metric, c->trial_rows[a], c->sample + a * c->stride);
    }
    projection_apply(c->projection, c->job, c->metric, c->trial_rows + first, PANEL,
                     c->coords + first * c->projection->count, c->norms + first,
                     scratch_of(c, worker));
}

/* The distance from a trial row to the nearest other that is not a copy, in normalized units. */
static double trial_radius(const choice *c, int64_t a)
{
    double nearest = INFINITY;
    for (int64_t b = 0; b < TRIAL_ROWS; b++) {
        const double squared = c->job->kernels->f32->rough_distance(
            c->sample + a * c->stride, 1, c->sample + b * c->stride, 1, c->metric->width, nearest);
        nearest = squared > 0 && squared < nearest ? squared : nearest;
    }
    return sqrt(nearest);
}

/* Counts the pairs of trial rows that each number of directions fails to rule out. */
static void count_survivors(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    choice *c = work;
    const projection *p = c->projection;
    int64_t survivors[MAX_DIRECTIONS / DIRECTION_STEP] = {0};
    for (int64_t a = begin; a < end; a++) {
        const float limit =
            projection_limit(p, c->metric, c->norms[a], c->fixed_radius ? 1 : trial_radius(c, a));
        for (int64_t b = 0; b < a; b++) {
            float sum = 0;
            for (int64_t step = 0; step < p->count / DIRECTION_STEP && sum <= limit; step++) {
                for (int64_t d = step * DIRECTION_STEP; d < (step + 1) * DIRECTION_STEP; d++) {
                    const float diff = c->coords[a * p->count + d] - c->coords[b * p->count + d];
                    sum += diff * diff;
                }
                survivors[step] += sum <= limit;
            }
        }
    }
    for (int64_t step = 0; step < p->count / DIRECTION_STEP; step++)
        c->survivors[step] += survivors[step];
}

/* Keeps as many directions as make a pair of fresh rows cheapest to decide: perhaps none. */
static accel_status trim_directions(choice *c)
{
    projection *p = c->projection;
    const metric *m = c->metric;
    TRY(job_parallel(c->job, TRIAL_ROWS, PANEL, project_trial_rows, c));
    TRY(job_parallel(c->job, TRIAL_ROWS, 8, count_survivors, c));
    /* Costs are in columns of a tile. A surviving pair is read from X on its own, several times
     * slower. */
    const double survivor_cost = 4 * (double)m->width + 1000;
    const double pairs = 0.5 * TRIAL_ROWS * (TRIAL_ROWS - 1);
    const int64_t available = p->count;
    double cheapest = 0.7 * (double)m->width;
    p->count = 0;
    for (int64_t count = DIRECTION_STEP; count <= available; count += DIRECTION_STEP) {
        const int64_t surviving = c->survivors[count / DIRECTION_STEP - 1];
        const double cost = (double)count + survivor_cost * (double)surviving / pairs;
        if (cost < cheapest) {
            cheapest = cost;
            p->count = count;
        }
    }
    return ACCEL_OK;
}

accel_status projection_choose(projection *p, job *j, arena *memory, const metric *m,
                               bool fixed_radius)
{
    *p = (projection){0};
    if (m->norm != NORM_L2 || m->width < MIN_COLUMNS || m->X->rows < MIN_ROWS)
        return ACCEL_OK;
    const int64_t affordable = min(m->width / 2, m->X->rows / 128);
    p->count = min(affordable, MAX_DIRECTIONS) / DIRECTION_STEP * DIRECTION_STEP;
    p->directions = arena_alloc(memory, p->count, (size_t)m->width * sizeof(float));
    TRY(job_check_memory(j, memory));

    arena temporary = {0};
    choice c = {p, j, m, .stride = round_up(m->width, PANEL), .fixed_radius = fixed_radius};
    c.scratch = arena_alloc(&temporary, min(j->threads, MAX_WORKERS),
                            (size_t)projection_scratch(m) * sizeof(float));
    c.sample = arena_alloc_zeroed(&temporary, SAMPLE_ROWS, (size_t)c.stride * sizeof(float));
    c.loadings = arena_alloc(&temporary, p->count, SAMPLE_ROWS * sizeof(float));
    c.coords = arena_alloc(&temporary, p->count, TRIAL_ROWS * sizeof(float));
    accel_status status = job_check_memory(j, &temporary);
    if (status == ACCEL_OK)
        status = find_directions(&c);
    if (status == ACCEL_OK)
        status = trim_directions(&c);
    arena_release(&temporary);
    return status;
}
