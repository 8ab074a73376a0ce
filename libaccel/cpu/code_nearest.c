#include "libaccel/cpu/code_nearest.h"

#include "libaccel/spatial/code_kernels.h"
#include "libaccel/spatial/panel_kernels.h"

enum {
    /* Encoding a row and listing its candidates must cost less than the products save. */
    MIN_COLUMNS = 64,
    MIN_CENTRES = 96,
    MIN_VALUES = 1 << 15,
    MIN_ROWS = 192,
    GROUP_ROWS = 24, /* they share each panel while it is in the cache */
    TRIAL_ROWS = 6,
    STRIDE = GROUP_ROWS * PANEL,
    /* A distance on its own costs as much as this many in a float32 tile. */
    DISTANCE_COST = 16
};

typedef struct {
    float *normalized, *codes;
    float *bounds; /* [panel][row][lane] */
    int32_t *listed;
} code_scratch;

typedef struct {
    const nearest_centres *centres;
    const row_transform *transform;
    int64_t panel_count, row_words, panel_words;
    float *centre_codes, *panels;
    code_scratch *scratch; /* for each worker */
    int32_t *labels;
} code_search;

static void encode_centres(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const code_search *s = work;
    const nearest_centres *c = s->centres;
    const code_kernels *kernels = c->job->kernels->codes;
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t first = panel * PANEL, count = min(PANEL, c->count - first);
        for (int64_t i = first; i < first + count; i++)
            kernels->encode(c->normalized + i * c->columns, c->columns,
                            s->centre_codes + i * s->row_words);
        kernels->make_panel(s->centre_codes + first * s->row_words, count, c->columns,
                            s->panels + panel * s->panel_words);
    }
}

/* Writes the bounds of `count` rows that are `step` apart. */
static void bound_rows(const code_search *s, const code_scratch *own, int64_t first, int64_t count,
                       int64_t step)
{
    const nearest_centres *c = s->centres;
    const code_kernels *kernels = c->job->kernels->codes;
    for (int64_t i = 0; i < count; i++) {
        (void)kernels_for(c->job, c->X->type)
            ->normalize(table_row(c->X, first + i * step), c->columns, 1, s->transform,
                        own->normalized);
        kernels->encode(own->normalized, c->columns, own->codes + i * s->row_words);
    }
    for (int64_t panel = 0; panel < s->panel_count; panel++)
        kernels->bound_distances(s->panels + panel * s->panel_words, c->columns, own->codes, count,
                                 own->bounds + panel * STRIDE);
}

static float lowest_bound(const code_search *s, const float *bounds)
{
    float lowest[PANEL];
    memcpy(lowest, bounds, sizeof lowest);
    for (int64_t panel = 1; panel < s->panel_count; panel++)
        for (int lane = 0; lane < PANEL; lane++)
            lowest[lane] = bounds[panel * STRIDE + lane] < lowest[lane]
                               ? bounds[panel * STRIDE + lane]
                               : lowest[lane];
    for (int half = PANEL / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lowest[lane] = lowest[lane + half] < lowest[lane] ? lowest[lane + half] : lowest[lane];
    return lowest[0];
}

/* Lists the centres that may be nearest to row `i` of a group, and returns how many there are.
 * `*likeliest` is the one with the lowest bound. */
static int64_t list_candidates(const code_search *s, const code_scratch *own, int64_t i,
                               int32_t *likeliest)
{
    const nearest_centres *c = s->centres;
    const panel_kernels *kernels = c->job->kernels->panels;
    const float *bounds = own->bounds + i * PANEL, lowest = lowest_bound(s, bounds);
    (void)kernels->list_at_most(bounds, STRIDE, s->panel_count, lowest, own->listed);
    *likeliest = (int32_t)min(own->listed[0], c->count - 1);
    const float upper = code_upper_bound(lowest, own->codes + i * s->row_words,
                                         s->centre_codes + *likeliest * s->row_words);
    int64_t count = kernels->list_at_most(bounds, STRIDE, s->panel_count, upper * (1 + c->relative),
                                          own->listed);
    while (own->listed[count - 1] >= c->count)
        count--;
    return count;
}

/* No centre within a squared distance has a bound over this. */
static double bound_limit(const nearest_centres *c, double squared)
{
    return sqrt(squared) * c->scale * (1 + (double)c->relative);
}

/* Returns the label of a row, which is row `i` of its group, and counts the distances computed. */
static int32_t nearest_candidate(const code_search *s, const code_scratch *own, int64_t i,
                                 int64_t row, int64_t *measured)
{
    const nearest_centres *c = s->centres;
    int32_t likeliest;
    const int64_t count = list_candidates(s, own, i, &likeliest);
    if (count == 1)
        return likeliest;
    int32_t label = likeliest;
    double best = centres_distance(c->job, c->X, row, c->exact, label),
           limit = bound_limit(c, best);
    for (const int32_t *centre = own->listed; centre < own->listed + count; centre++) {
        if (*centre == likeliest ||
            own->bounds[i * PANEL + *centre / PANEL * STRIDE + *centre % PANEL] > limit)
            continue;
        const double distance = centres_distance(c->job, c->X, row, c->exact, *centre);
        ++*measured;
        if (distance < best || (distance == best && *centre < label)) {
            best = distance;
            label = *centre;
            limit = bound_limit(c, best);
        }
    }
    return label;
}

static void label_group(void *work, int64_t begin, int64_t end, int worker)
{
    const code_search *s = work;
    bound_rows(s, &s->scratch[worker], begin, end - begin, 1);
    for (int64_t row = begin; row < end; row++)
        s->labels[row] = nearest_candidate(s, &s->scratch[worker], row - begin, row, &(int64_t){0});
}

static bool filters_enough(const code_search *s)
{
    const int64_t step = s->centres->X->rows / TRIAL_ROWS;
    int64_t measured = 0;
    bound_rows(s, s->scratch, 0, TRIAL_ROWS, step);
    for (int64_t i = 0; i < TRIAL_ROWS; i++) {
        (void)nearest_candidate(s, s->scratch, i, i * step, &measured);
        if (measured * DISTANCE_COST > TRIAL_ROWS * s->centres->count)
            return false;
    }
    return true;
}

static accel_status try_codes(code_search *s, job *j, arena *memory, bool *done)
{
    const nearest_centres *c = s->centres;
    const int workers = job_workers(j, c->X->rows, GROUP_ROWS);
    s->centre_codes = arena_alloc(memory, c->count * s->row_words, sizeof(float));
    s->panels = arena_alloc(memory, s->panel_count * s->panel_words, sizeof(float));
    s->scratch = arena_alloc(memory, workers, sizeof *s->scratch);
    TRY(job_check_memory(j, memory));
    for (code_scratch *own = s->scratch; own < s->scratch + workers; own++) {
        own->normalized = arena_alloc(memory, c->columns, sizeof(float));
        own->codes = arena_alloc(memory, GROUP_ROWS * s->row_words, sizeof(float));
        own->bounds = arena_alloc(memory, s->panel_count * STRIDE, sizeof(float));
        own->listed = arena_alloc(memory, s->panel_count * PANEL, sizeof *own->listed);
    }
    TRY(job_check_memory(j, memory));
    TRY(job_parallel(j, s->panel_count, step_for_cost(PANEL * c->columns), encode_centres, s));
    *done = filters_enough(s);
    return *done ? job_parallel(j, c->X->rows, GROUP_ROWS, label_group, s) : ACCEL_OK;
}

accel_status assign_by_codes(job *j, const nearest_centres *c, const row_transform *transform,
                             int32_t *labels, bool *done)
{
    *done = false;
    if (c->columns < MIN_COLUMNS || c->columns > MAX_CODE_COLUMNS || c->count < MIN_CENTRES ||
        c->count * c->columns < MIN_VALUES || c->X->rows < MIN_ROWS)
        return ACCEL_OK;
    code_search s = {c,
                     transform,
                     .panel_count = divide_up(c->count, PANEL),
                     .row_words = code_row_words(c->columns),
                     .panel_words = code_panel_words(c->columns),
                     .labels = labels};
    arena memory = {0};
    const accel_status status = try_codes(&s, j, &memory, done);
    arena_release(&memory);
    return status;
}
