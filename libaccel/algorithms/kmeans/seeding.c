#include "libaccel/algorithms/kmeans/seeding.h"

#include "libaccel/algorithms/kmeans/kmeans.h"
#include "libaccel/algorithms/kmeans/top_rows.h"
#include "libaccel/core/shards.h"

/* Greedy k-means++ (Arthur and Vassilvitskii). A row's *potential* is its weight x its squared
 * distance to the nearest seed. Each step draws a few candidate rows, with probability in
 * proportion to potential, and keeps the one that lowers the total most. All sums are exact, so no
 * split of the rows among threads or shards changes a draw. */
typedef struct {
    const kmeans_problem *problem;
    const centres *seeds;
    int64_t chosen;
    int64_t *seed_rows; /* null, or receives each seed's global row */
    centres candidates;
    int64_t candidate_rows[MAX_CANDIDATES];
    int winner;
    double *closest; /* for each row: the squared distance to its nearest seed */
    int32_t *nearest_seeds;
    uint32_t *masks;       /* for each row: the candidates that may be nearer than that seed */
    int64_t block, blocks; /* rows per block, and the number of blocks */
    exact_sum *block_potential;
    exact_sum *shard_cumulative; /* this shard's sum before each block, and then its total */
    exact_sum *range_cumulative; /* all shards' sum up to the end of each row range */
    int64_t range_count;
    exact_sum *gains; /* [worker][candidate]: the potential that it would remove */
} seeding;

static double potential(const seeding *s, int64_t row)
{
    return weight_of(&s->problem->weights, row) * s->closest[row];
}

/* Sets a block's potentials, just before or just after the first seed is chosen. */
static void init_block(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const seeding *s = work;
    const kmeans_problem *p = s->problem;
    exact_sum sum = {0};
    for (int64_t row = begin; row < end; row++) {
        /* The first seed is drawn by weight alone. */
        s->closest[row] = s->chosen ? centres_distance(p->job, p->X, row, &s->candidates, 0) : 1;
        s->nearest_seeds[row] = 0;
        exact_add(&sum, potential(s, row));
    }
    s->block_potential[begin / s->block] = sum;
}

/* The total potential of this shard's rows [0, end). */
static exact_sum potential_before(const seeding *s, int64_t end)
{
    if (end == s->problem->X->rows)
        return s->shard_cumulative[s->blocks];
    exact_sum sum = s->shard_cumulative[end / s->block];
    for (int64_t row = end - end % s->block; row < end; row++)
        exact_add(&sum, potential(s, row));
    return sum;
}

/* Recomputes the cumulative sums, and sets `*total` to the potential of all shards' rows. */
static accel_status total_potential(const seeding *s, double *total)
{
    const kmeans_problem *p = s->problem;
    s->shard_cumulative[0] = (exact_sum){0};
    for (int64_t b = 0; b < s->blocks; b++) {
        s->shard_cumulative[b + 1] = s->shard_cumulative[b];
        exact_merge(&s->shard_cumulative[b + 1], &s->block_potential[b]);
    }
    memset(s->range_cumulative, 0, (size_t)s->range_count * sizeof *s->range_cumulative);
    exact_sum before = {0};
    for (int64_t i = 0; i < problem_range_count(p); i++) {
        const accel_row_range range = problem_row_range(p, i);
        const exact_sum through = potential_before(s, range.end);
        s->range_cumulative[range.number] = exact_difference(&through, &before);
        before = through;
    }
    TRY(exact_total(p->job, s->range_cumulative, s->range_count));
    for (int64_t i = 1; i < s->range_count; i++)
        exact_merge(&s->range_cumulative[i], &s->range_cumulative[i - 1]);
    *total = exact_value(&s->range_cumulative[s->range_count - 1]);
    return ACCEL_OK;
}

/* The first local row at which this shard's cumulative potential reaches `goal`. One must exist. */
static int64_t find_local_row(const seeding *s, exact_sum goal)
{
    int64_t low = 0, high = s->blocks;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        if (exact_compare(&s->shard_cumulative[middle], &goal) >= 0)
            high = middle;
        else
            low = middle;
    }
    exact_sum before = s->shard_cumulative[low];
    low *= s->block;
    high = min(low + s->block, s->problem->X->rows);
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        exact_sum through = before;
        for (int64_t row = low; row < middle; row++)
            exact_add(&through, potential(s, row));
        if (exact_compare(&through, &goal) >= 0) {
            high = middle;
        } else {
            low = middle;
            before = through;
        }
    }
    return low;
}

/* The global index of this shard's first row at which the cumulative potential of all shards
 * reaches `target`, or of the very last row if there is none. The minimum over all shards is the
 * row drawn. */
static int64_t find_row(const seeding *s, double target)
{
    const kmeans_problem *p = s->problem;
    exact_sum goal = {0};
    exact_add(&goal, target);
    for (int64_t i = 0; i < problem_range_count(p); i++) {
        const accel_row_range range = problem_row_range(p, i);
        const exact_sum surplus = exact_difference(&s->range_cumulative[range.number], &goal);
        if (exact_sign(&surplus) < 0)
            continue;
        const exact_sum through = potential_before(s, range.end);
        const int64_t row = find_local_row(s, exact_difference(&through, &surplus));
        return range.first_row + max(row - range.begin, 0);
    }
    return p->total_rows - 1;
}

typedef struct {
    const seeding *seeding;
    const double *draws;
    double total;
    double *negated_rows; /* so that shards_max() finds the lowest row */
} draw_pass;

static void find_rows(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const draw_pass *d = work;
    for (int64_t i = begin; i < end; i++) {
        /* The first draw must exceed its target, so that it never takes a row of zero weight. */
        const double target = d->draws[i] * d->total;
        d->negated_rows[i] = -(double)find_row(
            d->seeding, d->seeding->chosen ? target : nextafter(target, INFINITY));
    }
}

static accel_status draw_candidates(seeding *s, const double *draws, int64_t count)
{
    const kmeans_problem *p = s->problem;
    double negated_rows[MAX_CANDIDATES];
    draw_pass d = {s, draws, .negated_rows = negated_rows};
    TRY(total_potential(s, &d.total));
    TRY(job_parallel(p->job, count, s->blocks > 1 ? 1 : count, find_rows, &d));
    TRY(shards_max(p->job, negated_rows, count));
    const bool by_entries = p->X->row_starts && !p->job->shards;
    for (int64_t i = 0; i < count; i++) {
        const int64_t row = (int64_t)-negated_rows[i];
        if (by_entries)
            centres_replace_row(&s->candidates, i, p->X, s->candidate_rows[i], row);
        s->candidate_rows[i] = row;
    }
    return by_entries ? ACCEL_OK : problem_fetch_rows(p, s->candidate_rows, count, &s->candidates);
}

/* Lists the rows in [begin, end) whose masks share a bit with `wanted`. */
static int list_rows(const seeding *s, int64_t begin, int64_t end, uint32_t wanted, int32_t *rows)
{
    /* A table, since the baseline instruction set cannot shift each lane by its own amount. */
    panel_mask lane_bits[PANEL];
    for (int lane = 0; lane < PANEL; lane++)
        lane_bits[lane] = lane_bit(lane);
    int count = 0;
    for (int64_t first = begin; first < end; first += PANEL) {
        const uint32_t *masks = s->masks + first;
        panel_mask listed = 0;
        for (int lane = 0, lanes = (int)min(PANEL, end - first); lane < lanes; lane++)
            listed |= lane_bits[lane] & -(panel_mask)((masks[lane] & wanted) != 0);
        while (listed)
            rows[count++] = (int32_t)first + take_lane(&listed);
    }
    return count;
}

enum {
    MAX_SEEDING_BLOCK = 4096
};

/* Adds up each candidate's gain in float64, and clears the prefilter's false positives. */
static void score_block(void *work, int64_t begin, int64_t end, int worker)
{
    const seeding *s = work;
    const kmeans_problem *p = s->problem;
    exact_sum *gains = s->gains + worker * s->candidates.count;
    int32_t rows[MAX_SEEDING_BLOCK];
    const int count = list_rows(s, begin, end, UINT32_MAX, rows);
    for (int i = 0; i < count; i++) {
        const int64_t row = rows[i];
        table_prefetch(p->X, rows[min(i + 4, count - 1)]);
        for (uint32_t mask = s->masks[row]; mask;) {
            const int candidate = take_lane(&mask);
            const double distance = centres_distance(p->job, p->X, row, &s->candidates, candidate);
            if (distance < s->closest[row]) {
                exact_add(&gains[candidate], potential(s, row));
                exact_add(&gains[candidate], -weight_of(&p->weights, row) * distance);
            } else {
                s->masks[row] &= ~lane_bit(candidate);
            }
        }
    }
    for (int64_t candidate = 0; candidate < s->candidates.count; candidate++)
        exact_carry(&gains[candidate]);
}

/* Moves to the new seed those rows of a block that are nearer to it. */
static void apply_winner(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const seeding *s = work;
    const kmeans_problem *p = s->problem;
    int32_t rows[MAX_SEEDING_BLOCK];
    const int count = list_rows(s, begin, end, lane_bit(s->winner), rows);
    exact_sum change = {0};
    for (int i = 0; i < count; i++) {
        const int64_t row = rows[i];
        table_prefetch(p->X, rows[min(i + 4, count - 1)]);
        exact_add(&change, -potential(s, row));
        s->closest[row] = centres_distance(p->job, p->X, row, &s->candidates, s->winner);
        s->nearest_seeds[row] = (int32_t)s->chosen;
        exact_add(&change, potential(s, row));
    }
    exact_merge(&s->block_potential[begin / s->block], &change);
}

static accel_status pick_winner(seeding *s)
{
    const kmeans_problem *p = s->problem;
    const int64_t trials = s->candidates.count;
    const int workers = job_workers(p->job, p->X->rows, s->block);
    const seeding_step step = {s->seeds, s->chosen, &s->candidates, s->nearest_seeds, s->closest};
    TRY(p->ops->prefilter(p->job, p->backend_state, &step, s->masks));
    memset(s->gains, 0, (size_t)(workers * trials) * sizeof *s->gains);
    TRY(job_parallel(p->job, p->X->rows, s->block, score_block, s));
    for (int64_t i = trials; i < workers * trials; i++)
        exact_merge(&s->gains[i % trials], &s->gains[i]);
    TRY(exact_total(p->job, s->gains, trials));
    s->winner = 0;
    for (int candidate = 1; candidate < trials; candidate++)
        if (exact_compare(&s->gains[candidate], &s->gains[s->winner]) > 0)
            s->winner = candidate;
    return ACCEL_OK;
}

static void copy_winner(const seeding *s)
{
    if (s->seed_rows)
        s->seed_rows[s->chosen] = s->candidate_rows[s->winner];
    if (!s->seeds->values)
        return;
    memcpy(centre_at(s->seeds, s->chosen), centre_at(&s->candidates, s->winner),
           (size_t)s->seeds->columns * sizeof(double));
    centres_refresh(s->seeds, s->chosen);
}

/* Returns one run's draws: the caller's, or else new ones. Null if the arena fails. */
static const double *draws_of_run(arena *memory, const accel_kmeans_options *o, int64_t run)
{
    const int64_t count = seeding_draws(o);
    if (o->draws)
        return o->draws + run * count;
    double *draws = arena_alloc(memory, count, sizeof *draws);
    for (int64_t i = 0; draws && i < count; i++)
        draws[i] = random_unit(random_bits(o->seed, (uint64_t)run), (uint64_t)i);
    return draws;
}

/* Lets the backend take every step, if it can. */
static accel_status seed_in_backend(const kmeans_problem *p, arena *memory, const double *draws,
                                    const centres *c, int64_t *seed_rows, bool *done)
{
    int32_t *chosen = arena_alloc(memory, c->count, sizeof *chosen);
    int64_t *rows = seed_rows ? seed_rows : arena_alloc(memory, c->count, sizeof *rows);
    TRY(job_check_memory(p->job, memory));
    if (!p->job->shards)
        TRY(p->ops->loops->seed(p->job, p->backend_state, draws, chosen, done));
    if (!*done) {
        job_log(p->job, ACCEL_LOG_DEBUG,
                "the host takes the steps of k-means++, after a prefilter");
        return ACCEL_OK;
    }
    for (int64_t i = 0; i < c->count; i++)
        rows[i] = chosen[i];
    return problem_fetch_rows(p, rows, c->count, c);
}

static accel_status seed_plus_plus(const kmeans_problem *p, arena *memory,
                                   const accel_kmeans_options *o, int64_t run, const centres *c,
                                   int32_t *nearest_seeds, int64_t *seed_rows)
{
    job *j = p->job;
    const int64_t rows = p->X->rows, trials = seeding_trials(o);
    const double *draws = draws_of_run(memory, o, run);
    bool done = false;
    if (p->ops->loops)
        TRY(seed_in_backend(p, memory, draws, c, seed_rows, &done));
    if (done)
        return ACCEL_OK;
    seeding s = {.problem = p, .seeds = c, .seed_rows = seed_rows, .nearest_seeds = nearest_seeds};
    memset(s.candidate_rows, -1, sizeof s.candidate_rows);
    s.block = clamp(8 * step_for_cost(table_row_cost(p->X)), 256, MAX_SEEDING_BLOCK);
    s.blocks = divide_up(rows, s.block);
    s.candidates = centres_create(memory, p->X, trials);
    s.closest = arena_alloc(memory, rows, sizeof *s.closest);
    s.masks = arena_alloc(memory, rows, sizeof *s.masks);
    s.block_potential = arena_alloc(memory, s.blocks, sizeof(exact_sum));
    s.shard_cumulative = arena_alloc(memory, s.blocks + 1, sizeof(exact_sum));
    s.range_count = j->shards ? j->shards->all_ranges : 1;
    s.range_cumulative = arena_alloc(memory, s.range_count, sizeof(exact_sum));
    s.gains = arena_alloc(memory, job_workers(j, rows, s.block) * trials, sizeof(exact_sum));
    TRY(job_check_memory(j, memory));

    TRY(job_parallel(j, rows, s.block, init_block, &s));
    TRY(draw_candidates(&s, draws++, 1));
    copy_winner(&s);
    s.chosen = 1;
    TRY(job_parallel(j, rows, s.block, init_block, &s));
    for (; s.chosen < c->count; s.chosen++, draws += trials) {
        TRY(draw_candidates(&s, draws, trials));
        TRY(pick_winner(&s));
        copy_winner(&s);
        TRY(job_parallel(j, rows, s.block, apply_winner, &s));
    }
    return ACCEL_OK;
}

typedef struct {
    const kmeans_problem *problem;
    uint64_t stream;
} weighted_sampler;

/* The rows of highest log(u) / weight are a weighted sample without replacement (Efraimidis and
 * Spirakis). */
static double sampling_key(const void *context, int64_t row)
{
    const weighted_sampler *sampler = context;
    const double weight = weight_of(&sampler->problem->weights, row);
    const double unit =
        1 - random_unit(sampler->stream, (uint64_t)problem_global_row(sampler->problem, row));
    return weight > 0 ? log(unit) / (weight / sampler->problem->weight_range.largest) : -INFINITY;
}

static accel_status seed_randomly(const kmeans_problem *p, arena *memory, uint64_t stream,
                                  const centres *c)
{
    scored_row *top = arena_alloc(memory, c->count, sizeof *top);
    int64_t *rows = arena_alloc(memory, c->count, sizeof *rows);
    TRY(job_check_memory(p->job, memory));
    const weighted_sampler sampler = {p, stream};
    TRY(top_rows(p, sampling_key, &sampler, c->count, top));
    if (isinf(top[c->count - 1].score))
        return job_reject(p->job, "fewer rows than clusters have positive weights");
    for (int64_t i = 0; i < c->count; i++)
        rows[i] = top[i].row;
    return problem_fetch_rows(p, rows, c->count, c);
}

static accel_status seed(const kmeans_problem *p, arena *memory, const accel_kmeans_options *o,
                         int64_t run, const centres *c, int32_t *scratch)
{
    if (o->init == ACCEL_KMEANS_CENTERS) {
        const int64_t size = c->count * c->columns;
        memcpy(c->values, o->initial_centers + run * size, (size_t)size * sizeof(double));
        for (int64_t i = 0; i < c->count; i++)
            centres_refresh(c, i);
        return ACCEL_OK;
    }
    if (o->init == ACCEL_KMEANS_ROWS)
        return problem_fetch_rows(p, o->initial_rows + run * c->count, c->count, c);
    if (o->init == ACCEL_KMEANS_RANDOM)
        return seed_randomly(p, memory, random_bits(o->seed, (uint64_t)run), c);
    return seed_plus_plus(p, memory, o, run, c, scratch, NULL);
}

accel_status seed_centres(const kmeans_problem *p, const accel_kmeans_options *options, int64_t run,
                          const centres *c, int32_t *scratch)
{
    arena memory = {0};
    const accel_status status = seed(p, &memory, options, run, c, scratch);
    arena_release(&memory);
    return status;
}

static accel_status choose_rows(kmeans_problem *p, arena *memory, const accel_kmeans_options *o,
                                int64_t *rows)
{
    TRY(problem_open_backend(p, memory, false));
    /* The prefilter of sparse rows does not read the seeds. */
    const centres seeds = p->X->row_starts ? (centres){.count = o->clusters}
                                           : centres_create(memory, p->X, o->clusters);
    int32_t *nearest_seeds = arena_alloc(memory, p->X->rows, sizeof *nearest_seeds);
    int64_t *chosen = arena_alloc(memory, o->clusters, sizeof *chosen);
    TRY(seed_plus_plus(p, memory, o, 0, &seeds, nearest_seeds, chosen));
    memcpy(rows, chosen, (size_t)o->clusters * sizeof *rows);
    return ACCEL_OK;
}

accel_status kmeans_plusplus(job *j, const table *X, const accel_kmeans_options *options,
                             int64_t *rows)
{
    if (!rows)
        return job_reject(j, "rows is null");
    accel_kmeans_options one_run = *options;
    one_run.init = ACCEL_KMEANS_PLUS_PLUS;
    one_run.n_init = 1;
    kmeans_problem p;
    TRY(problem_init_for_fit(&p, j, X, &one_run));
    arena memory = {0};
    const accel_status status = choose_rows(&p, &memory, &one_run, rows);
    arena_release(&memory);
    return status;
}
