#include "libaccel/search/projection.h"

#include <string.h>

enum {
    FEWEST_ROWS = 2048,
    FEWEST_COLUMNS = 48,
    MOST_DIRECTIONS = 96,
    DIRECTION_STEP = 8,
    SAMPLE_ROWS = 384,
    TRIAL_ROWS = 192,
    SUBSPACE_ROUNDS = 2
};

int64_t projection_scratch(const metric *m)
{
    return PANEL * (2 * m->width + MOST_DIRECTIONS);
}

/* Multiplies PANEL rows by the directions, into out[direction][row]. */
static void project_panel(const job *j, const projection *p, int64_t width,
                          const float *const *rows, float *panel, float *out)
{
    j->kernels->transpose(rows, width, panel);
    j->kernels->multiply(panel, PANEL, width, p->directions, p->count, out);
}

void projection_apply(const projection *p, const job *j, const metric *m, const int32_t *rows,
                      int count, float *keys, float *norms, float *scratch)
{
    float *panel = scratch, *images = panel + PANEL * m->width, *out = images + PANEL * m->width;
    const float *lanes[PANEL];
    for (int lane = 0; lane < PANEL; lane++) {
        if (lane < count)
            norms[lane] = metric_embed(m, rows[lane], images + lane * m->width);
        lanes[lane] = images + least(lane, count - 1) * m->width;
    }
    project_panel(j, p, m->width, lanes, panel, out);
    for (int lane = 0; lane < count; lane++)
        for (int64_t d = 0; d < p->count; d++)
            keys[lane * p->count + d] = out[d * PANEL + lane];
}

float projection_limit(const projection *p, const metric *m, float norm, double reach)
{
    if (norm < 0)
        return -1;
    /* Each key of an image y is off by at most relative x |y|, and a neighbour's norm is at most
     * |y| + reach. */
    reach = (reach + filter_slack(norm)) * (1 + m->relative);
    const double error = sqrt((double)p->count) * m->relative * (2 * norm + reach);
    const double limit = (reach + error) * p->stretch * (1 + m->relative);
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

/* Gram-Schmidt. A direction that the earlier ones already span becomes zero. */
static void orthonormalise(const projection *p, int64_t width)
{
    for (int64_t d = 0; d < p->count; d++) {
        float *direction = p->directions + d * width;
        const double before = dot(direction, direction, width);
        for (int pass = 0; pass < 2; pass++)
            for (const float *other = p->directions; other < direction; other += width) {
                const float overlap = (float)dot(direction, other, width);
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

/* Gershgorin's bound on the largest singular value. Correctness rests on this alone. */
static double bound_stretch(const projection *p, int64_t width)
{
    double largest = 1;
    for (int64_t a = 0; a < p->count; a++) {
        double sum = 0;
        for (int64_t b = 0; b < p->count; b++)
            sum += fabs(dot(p->directions + a * width, p->directions + b * width, width));
        largest = fmax(largest, sum);
    }
    return sqrt(largest);
}

/* Subspace iteration on a sample: directions <- (directions x sample^T) x sample. */
static accel_status find_directions(projection *p, job *j, arena *memory, const metric *m,
                                    float *scratch)
{
    const int64_t width = m->width, stride = round_up(width, PANEL);
    float *sample = arena_take_zeroed(memory, SAMPLE_ROWS, (size_t)stride * sizeof(float));
    float *loadings = arena_take(memory, p->count, SAMPLE_ROWS * sizeof(float));
    TRY(job_check_memory(j, memory));
    for (int64_t s = 0; s < SAMPLE_ROWS; s++)
        (void)metric_embed(m, random_below(1, (uint64_t)s, m->X->rows), sample + s * stride);
    for (int64_t d = 0; d < p->count; d++)
        memcpy(p->directions + d * width, sample + d * stride, (size_t)width * sizeof(float));

    float *out = scratch + PANEL * width;
    for (int round = 0; round < SUBSPACE_ROUNDS; round++) {
        for (int64_t first = 0; first < SAMPLE_ROWS; first += PANEL) {
            const float *lanes[PANEL];
            for (int lane = 0; lane < PANEL; lane++)
                lanes[lane] = sample + (first + lane) * stride;
            project_panel(j, p, width, lanes, scratch, out);
            for (int64_t d = 0; d < p->count; d++)
                memcpy(loadings + d * SAMPLE_ROWS + first, out + d * PANEL, PANEL * sizeof *out);
        }
        for (int64_t first = 0; first < width; first += PANEL) {
            j->kernels->multiply(sample + first, stride, SAMPLE_ROWS, loadings, p->count, out);
            for (int64_t d = 0; d < p->count; d++)
                memcpy(p->directions + d * width + first, out + d * PANEL,
                       (size_t)least(PANEL, width - first) * sizeof *out);
        }
        orthonormalise(p, width);
    }
    p->stretch = bound_stretch(p, width);
    return ACCEL_OK;
}

/* The distance from each trial row to the nearest other that is not a copy, in image units. */
static accel_status find_trial_reaches(job *j, arena *memory, const metric *m, const int32_t *rows,
                                       double *reaches)
{
    float *images = arena_take(memory, TRIAL_ROWS, (size_t)m->width * sizeof(float));
    TRY(job_check_memory(j, memory));
    for (int a = 0; a < TRIAL_ROWS; a++) {
        (void)metric_embed(m, rows[a], images + a * m->width);
        reaches[a] = INFINITY;
        for (int b = 0; b < a; b++) {
            const double distance = sqrt(j->kernels->f32->rough_distance(
                images + a * m->width, 1, images + b * m->width, 1, m->width, INFINITY));
            if (distance > 0) {
                reaches[a] = fmin(reaches[a], distance);
                reaches[b] = fmin(reaches[b], distance);
            }
        }
    }
    return ACCEL_OK;
}

/* Keeps as many directions as make a pair of fresh rows cheapest to decide: perhaps none. */
static accel_status trim_directions(projection *p, job *j, arena *memory, const metric *m,
                                    bool fixed_radius, float *scratch)
{
    float *keys = arena_take(memory, TRIAL_ROWS, (size_t)p->count * sizeof(float));
    TRY(job_check_memory(j, memory));
    float norms[TRIAL_ROWS];
    int32_t rows[TRIAL_ROWS];
    for (int s = 0; s < TRIAL_ROWS; s++)
        rows[s] = (int32_t)random_below(2, (uint64_t)s, m->X->rows);
    for (int first = 0; first < TRIAL_ROWS; first += PANEL)
        projection_apply(p, j, m, rows + first, PANEL, keys + first * p->count, norms + first,
                         scratch);

    double reaches[TRIAL_ROWS];
    if (!fixed_radius)
        TRY(find_trial_reaches(j, memory, m, rows, reaches));

    int64_t survivors[MOST_DIRECTIONS / DIRECTION_STEP] = {0};
    for (int a = 0; a < TRIAL_ROWS; a++) {
        const float limit = projection_limit(p, m, norms[a], fixed_radius ? 1 : reaches[a]);
        for (int b = 0; b < a; b++) {
            float sum = 0;
            for (int64_t d = 0; d < p->count && sum <= limit; d++) {
                const float gap = keys[a * p->count + d] - keys[b * p->count + d];
                sum += gap * gap;
                survivors[d / DIRECTION_STEP] += (d + 1) % DIRECTION_STEP == 0 && sum <= limit;
            }
        }
    }
    /* In tile columns. A surviving pair is read from X on its own, several times slower. */
    const double survivor_cost = 4 * (double)m->width + 1000;
    const double pairs = 0.5 * TRIAL_ROWS * (TRIAL_ROWS - 1);
    const int64_t available = p->count;
    double cheapest = 0.7 * (double)m->width;
    p->count = 0;
    for (int64_t count = DIRECTION_STEP; count <= available; count += DIRECTION_STEP) {
        const int64_t surviving = survivors[count / DIRECTION_STEP - 1];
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
    if (m->norm != NORM_L2 || m->width < FEWEST_COLUMNS || m->X->rows < FEWEST_ROWS)
        return ACCEL_OK;
    const int64_t affordable = least(m->width / 2, m->X->rows / 128);
    p->count = least(affordable, MOST_DIRECTIONS) / DIRECTION_STEP * DIRECTION_STEP;
    p->directions = arena_take(memory, p->count, (size_t)m->width * sizeof(float));
    TRY(job_check_memory(j, memory));

    arena temporary = {0};
    float *scratch = arena_take(&temporary, projection_scratch(m), sizeof(float));
    accel_status status = job_check_memory(j, &temporary);
    if (status == ACCEL_OK)
        status = find_directions(p, j, &temporary, m, scratch);
    if (status == ACCEL_OK)
        status = trim_directions(p, j, &temporary, m, fixed_radius, scratch);
    arena_release(&temporary);
    return status;
}
