/* Runs one of DBSCAN's passes on a block. No bound on a search's length is useful, so a *round*
 * gives each search a budget, and the next round continues those that used it up. The host enqueues
 * a *batch* of rounds, and waits once to learn whether any search is left. */
#include "libaccel/opencl/ops/dbscan.h"

#include <stdatomic.h>

enum {
    FIRST_BATCH = 2,
    /* When linking, a search may take 1 step in the first round, and 4 times as many in each later
     * one. The roots are updated in between, so most sets are known before most pairs are met. */
    FIRST_LINK_BATCH = 6,
    /* A search repeats some tests of boxes when it continues, so it gets at least this many steps.
     * A round of very many searches then takes several launches. */
    MIN_STEPS = 16,
    /* A search cannot pause within a step. If all pairs need float64, a launch may cost this many
     * times its budget, which is still under a second. */
    MAX_OVERRUN = 8,
    MAX_EXTRA_ARGUMENTS = 4
};

/* Launches a kernel whose DBSCAN_PARAMETERS are followed by `count` integers. */
static accel_status launch(const dbscan_block *b, const char *kernel, int64_t groups, int64_t terms,
                           const int32_t *integers, int count)
{
    kernel_argument arguments[PASS_BUFFERS + MAX_EXTRA_ARGUMENTS];
    for (int i = 0; i < PASS_BUFFERS; i++)
        arguments[i] = (kernel_argument){.buffer = b->buffers[i]};
    for (int i = 0; i < count; i++)
        arguments[PASS_BUFFERS + i] = (kernel_argument){.integer = integers[i]};
    return device_launch(
        b->job, &(kernel_launch){kernel, groups, arguments, PASS_BUFFERS + count, .terms = terms});
}

accel_status dbscan_launch_on_rows(const dbscan_block *b, const char *kernel)
{
    return launch(b, kernel, divide_up(b->settings.rows, GROUP_SIZE), 0, NULL, 0);
}

static accel_status bound_roots(const dbscan_block *b)
{
    const int64_t leaves = b->settings.leaves;
    for (int32_t level = 0; level < level_count(leaves); level++)
        TRY(launch(b, "dbscan_bound_roots", divide_up(level_size(leaves, level), GROUP_SIZE), 0,
                   &level, 1));
    return ACCEL_OK;
}

static accel_status update_roots(const dbscan_block *b)
{
    TRY(dbscan_launch_on_rows(b, "dbscan_compress_paths"));
    TRY(dbscan_launch_on_rows(b, "dbscan_update_roots"));
    return bound_roots(b);
}

/* ---- Pairs that the host decides ---- */

typedef struct {
    const dbscan_block *block;
    _Atomic int64_t pairs;
} refinement;

static void refine_records(void *work, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    refinement *r = work;
    const dbscan_block *b = r->block;
    int64_t pairs = 0;
    for (dbscan_record *record = b->records + begin; record < b->records + end; record++) {
        const int32_t *queries = b->rows + (int64_t)record->queries * PANEL;
        const int32_t *targets = b->rows + (int64_t)record->targets * PANEL;
        for (int query = 0; query < PANEL; query++) {
            panel_mask rest = record->masks[query], found = 0;
            for (; rest && count_lanes(found) < record->enough; pairs++) {
                const int target = take_lane(&rest);
                if (radius_predicate_holds(b->problem->predicate, queries[query], targets[target]))
                    found |= lane_bit(target);
            }
            record->masks[query] = found;
        }
    }
    r->pairs += pairs;
}

static accel_status empty_records(const dbscan_block *b)
{
    return device_fill(b->job, b->buffers[DB_FIRST_RECORDS], 0, 4 * count_searches(&b->settings),
                       UINT32_MAX);
}

static accel_status refine_on_host(dbscan_block *b, dbscan_pass pass, int64_t records)
{
    job *j = b->job;
    const int64_t bytes = records * (int64_t)sizeof(dbscan_record);
    TRY(device_read(j, b->buffers[DB_RECORDS], b->records, bytes));
    refinement r = {.block = b};
    TRY(job_parallel(j, records, step_for_cost(PANEL * b->metric->width), refine_records, &r));
    b->refined_pairs += r.pairs;
    TRY(device_write(j, b->buffers[DB_RECORDS], 0, b->records, bytes));
    TRY(launch(b, "dbscan_add_refined", divide_up(count_searches(&b->settings) * PANEL, GROUP_SIZE),
               0, &(int32_t){(int32_t)pass}, 1));
    TRY(empty_records(b));
    return pass == PASS_LINK ? update_roots(b) : ACCEL_OK;
}

/* ---- Searching ---- */

static const char *search_kernel(const dbscan_block *b)
{
    return !b->job->session->is_gpu      ? "dbscan_search_cpu"
           : b->settings.norm == NORM_L2 ? "dbscan_search_l2"
                                         : "dbscan_search_any_norm";
}

typedef struct {
    dbscan_pass pass;
    int rounds;
    int32_t unfinished; /* searches */
    int32_t max_steps;  /* for each search in the next round */
} batch;

static int64_t searches_per_launch(const dbscan_settings *s, int32_t max_steps)
{
    const int64_t usual_cost = (int64_t)min(MIN_STEPS, max_steps) * s->tile_cost;
    const int64_t worst_step = PANEL * ((int64_t)s->refine_cost + s->exact_cost);
    return max(1, s->launch_cost / max(usual_cost, worst_step / MAX_OVERRUN));
}

static accel_status run_round(const dbscan_block *b, const batch *next, int round)
{
    const dbscan_settings *s = &b->settings;
    const int64_t searches = count_searches(s);
    const int64_t per_launch = searches_per_launch(s, next->max_steps);
    for (int64_t first = 0; first < searches; first += per_launch) {
        const int32_t integers[] = {(int32_t)next->pass, (int32_t)first, round, next->max_steps};
        TRY(launch(b, search_kernel(b), min(per_launch, searches - first),
                   b->job->session->launch_terms, integers, 4));
    }
    return next->pass == PASS_LINK ? update_roots(b) : ACCEL_OK;
}

static accel_status run_batch(dbscan_block *b, batch *next)
{
    job *j = b->job;
    int32_t progress[PROGRESS_WORDS] = {0, next->unfinished};
    TRY(device_write(j, b->buffers[DB_PROGRESS], 0, progress, sizeof progress));
    for (int round = 0; round < next->rounds; round++) {
        TRY(run_round(b, next, round));
        next->max_steps = (int32_t)min(4 * (int64_t)next->max_steps, INT32_MAX);
    }
    TRY(device_read(j, b->buffers[DB_PROGRESS], progress, sizeof progress));
    next->unfinished = progress[1 + next->rounds];
    /* Searches that stopped for the host would not move in more rounds. */
    if (progress[0] <= b->settings.max_records)
        next->rounds = (int)min(4 * next->rounds, MAX_BATCH);
    return progress[0] ? refine_on_host(b, next->pass, progress[0]) : ACCEL_OK;
}

/* Enough rounds for most searches, but no more than a small block can use. */
static int first_batch(const dbscan_block *b, dbscan_pass pass)
{
    const dbscan_settings *s = &b->settings;
    const double sharers = (double)max(count_searches(&b->settings), s->min_searches);
    int rounds = 1;
    if (pass != PASS_LINK)
        return sharers * s->nodes * s->tile_cost < s->launch_cost ? rounds : FIRST_BATCH;
    while (rounds < FIRST_LINK_BATCH && 1 << 2 * (rounds - 1) < s->nodes)
        rounds++;
    return rounds;
}

accel_status dbscan_run_pass(dbscan_block *b, dbscan_pass pass, int64_t first_cursor)
{
    const int64_t searches = count_searches(&b->settings);
    TRY(device_fill(b->job, b->buffers[DB_CURSORS], 0, 4 * searches, (uint32_t)first_cursor));
    if (b->settings.host_refines)
        TRY(empty_records(b));
    if (pass != PASS_COUNT)
        TRY(bound_roots(b));
    batch next = {pass, first_batch(b, pass), (int32_t)searches, pass == PASS_LINK ? 1 : INT32_MAX};
    while (next.unfinished > 0)
        TRY(run_batch(b, &next));
    return pass == PASS_COUNT ? dbscan_launch_on_rows(b, "dbscan_mark_cores") : ACCEL_OK;
}
