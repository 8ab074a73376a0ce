/* k-means++ on a device. If all rows stay there, so does every step, and the host only reads the
 * seeds' rows at the end. Otherwise the driver takes the steps, and the device prefilters. */
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/kmeans_rows.h"
#include "libaccel/opencl/ops/launch_ranges.h"

enum {
    WORD = sizeof(int32_t),
    MAX_BLOCK_ROWS = 2048, /* as in kernels/kmeans_seeding.cl */
    /* Enough blocks to fill a GPU, and few enough for one work-group to search their sums. */
    USUAL_BLOCKS = 512,
    /* Limits the commands that the host holds. */
    STEPS_PER_WAIT = 256,
    /* The terms that adding to a superaccumulator counts as. */
    EXACT_ADD_TERMS = 128
};

typedef struct device_seeding {
    int64_t block_rows, blocks_per_page;
    device_buffer *draws, *page_sums, *block_sums, *gains, *candidate_rows, *winner, *seed_rows;
} device_seeding;

static accel_status prefilter_page(job *j, const device_kmeans *d, const kmeans_page *page,
                                   int64_t candidates)
{
    const int64_t columns = d->problem.X->columns;
    const kernel_argument arguments[] = {
        {.buffer = page->normalized},
        {.buffer = page->slacks},
        {.integer = (int32_t)columns},
        {.buffer = d->panels},
        {.integer = (int32_t)candidates},
        f64_argument(d->transform.scale),
        {.real = d->relative},
        {.buffer = page->bounds},
        {.buffer = page->labels},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_prefilter_rows", page->rows, CENTRE_TILE_ROWS,
                         MAX_CANDIDATES * round_up(columns, 4), .group_size = LARGE_GROUP_SIZE);
}

accel_status kmeans_device_prefilter(job *j, void *state, const seeding_step *step, uint32_t *masks)
{
    device_kmeans *d = state;
    TRY(kmeans_begin(j, d, step->candidates));
    TRY(kmeans_load_centres(j, d, step->candidates->count));
    for (int64_t index = 0; index < d->values.count; index++) {
        const kmeans_page *page;
        TRY(kmeans_page_fetch(j, d, index, &page));
        TRY(device_write(j, page->bounds, 0, step->closest + page->first_row,
                         page->rows * (int64_t)sizeof *step->closest));
        TRY(prefilter_page(j, d, page, step->candidates->count));
        TRY(device_fetch(j, page->labels, 0, masks + page->first_row, page->rows * WORD));
    }
    return device_finish(j);
}

/* Sets `d->seeding`, unless its buffers do not fit. */
static accel_status create_seeding(job *j, device_kmeans *d)
{
    device_seeding *s = arena_alloc(d->memory, 1, sizeof *s);
    TRY(job_check_memory(j, d->memory));
    const int64_t trials = d->problem.candidates, seeds = d->problem.centres;
    const int64_t pages = d->values.count, sum_bytes = sizeof(exact_sum);
    s->block_rows = min(round_up(divide_up(d->values.per_page, USUAL_BLOCKS), LARGE_GROUP_SIZE),
                        MAX_BLOCK_ROWS);
    s->blocks_per_page = divide_up(d->values.per_page, s->block_rows);
    const struct {
        device_buffer **buffer;
        int64_t bytes;
    } needed[] = {
        {&s->draws, (1 + (seeds - 1) * trials) * (int64_t)sizeof(double)},
        {&s->page_sums, pages * sum_bytes},
        {&s->block_sums, pages * s->blocks_per_page * sum_bytes},
        {&s->gains, trials * sum_bytes},
        {&s->candidate_rows, trials * WORD},
        {&s->winner, WORD},
        {&s->seed_rows, seeds * WORD},
    };
    const int count = sizeof needed / sizeof *needed;
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        total += needed[i].bytes;
        if (needed[i].bytes > j->session->largest_buffer || total > j->session->free_bytes)
            return ACCEL_OK;
    }
    for (int i = 0; i < count; i++)
        TRY(device_allocate(j, "the sums of k-means++", needed[i].bytes, needed[i].buffer));
    d->seeding = s;
    return ACCEL_OK;
}

static accel_status draw_candidates(job *j, const device_kmeans *d, const kmeans_page *page,
                                    int64_t first_draw, int64_t candidates)
{
    const device_seeding *s = d->seeding;
    const kernel_argument arguments[] = {
        ROW_ARGUMENTS(d, page),
        {.buffer = page->bounds},
        {.integer = (int32_t)page->index},
        {.integer = (int32_t)d->values.count},
        {.integer = (int32_t)page->first_row},
        {.integer = (int32_t)page->rows},
        {.buffer = s->page_sums},
        {.buffer = s->block_sums},
        {.integer = (int32_t)(page->index * s->blocks_per_page)},
        {.integer = (int32_t)s->block_rows},
        {.buffer = s->draws},
        long_argument(first_draw),
        {.buffer = d->incoming},
        {.buffer = s->candidate_rows},
    };
    return LAUNCH(j, "kmeans_draw_candidates", candidates, arguments,
                  .group_size = LARGE_GROUP_SIZE);
}

static int64_t pair_terms(const job *j, const device_kmeans *d)
{
    return kmeans_distance_terms(j, d) + 2 * (int64_t)EXACT_ADD_TERMS;
}

static accel_status score_candidates(job *j, const device_kmeans *d, const kmeans_page *page)
{
    const device_seeding *s = d->seeding;
    const int64_t count = d->problem.candidates;
    const kernel_argument arguments[] = {
        ROW_ARGUMENTS(d, page),
        {.buffer = d->centres},
        {.integer = (int32_t)count},
        {.buffer = page->bounds},
        {.buffer = page->labels},
        {.buffer = s->gains},
        {.integer = (int32_t)s->block_rows},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_score_candidates", page->rows, s->block_rows,
                         count * pair_terms(j, d), .group_size = LARGE_GROUP_SIZE);
}

static accel_status apply_winner(job *j, const device_kmeans *d, const kmeans_page *page,
                                 bool has_seed)
{
    const device_seeding *s = d->seeding;
    const kernel_argument arguments[] = {
        ROW_ARGUMENTS(d, page),
        {.buffer = d->centres},
        {.buffer = s->winner},
        {.integer = has_seed},
        {.buffer = page->bounds},
        {.buffer = page->labels},
        {.integer = (int32_t)page->index},
        {.buffer = s->page_sums},
        {.buffer = s->block_sums},
        {.integer = (int32_t)(page->index * s->blocks_per_page)},
        {.integer = (int32_t)s->block_rows},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_apply_winner", page->rows, s->block_rows,
                         pair_terms(j, d), .group_size = LARGE_GROUP_SIZE);
}

/* The first seed has one candidate, which wins every row. So each mask starts with its bit. */
static accel_status start_seeding(job *j, device_kmeans *d, const double *draws)
{
    const device_seeding *s = d->seeding;
    TRY(kmeans_begin(j, d, NULL));
    TRY(device_write(j, s->draws, 0, draws, s->draws->bytes));
    device_buffer *const cleared[] = {s->page_sums, s->block_sums, s->gains, s->winner};
    for (size_t i = 0; i < sizeof cleared / sizeof cleared[0]; i++)
        TRY(device_fill(j, cleared[i], 0, cleared[i]->bytes, 0));
    for (int64_t index = 0; index < d->values.count; index++) {
        const kmeans_page *page;
        TRY(kmeans_page_fetch(j, d, index, &page));
        TRY(device_fill(j, page->labels, 0, page->rows * WORD, 1));
        TRY(apply_winner(j, d, page, false));
    }
    return ACCEL_OK;
}

/* Every page is resident, so page i is in slot i. */
static accel_status choose_seed(job *j, device_kmeans *d, int64_t chosen)
{
    const device_seeding *s = d->seeding;
    const int64_t pages = d->values.count, trials = chosen ? d->problem.candidates : 1;
    for (int64_t index = 0; index < pages; index++)
        TRY(draw_candidates(j, d, &d->slots[index], chosen ? 1 + (chosen - 1) * trials : 0,
                            trials));
    TRY(kmeans_load_centres(j, d, trials));
    for (int64_t index = 0; chosen && index < pages; index++) {
        const kmeans_page *page;
        TRY(kmeans_page_fetch(j, d, index, &page));
        TRY(prefilter_page(j, d, page, trials));
        TRY(score_candidates(j, d, page));
    }
    const kernel_argument arguments[] = {
        {.buffer = s->gains},  {.integer = (int32_t)trials}, {.buffer = s->candidate_rows},
        {.buffer = s->winner}, {.buffer = s->seed_rows},     {.integer = (int32_t)chosen},
    };
    TRY(LAUNCH(j, "kmeans_pick_winner", 1, arguments));
    for (int64_t index = 0; chosen + 1 < d->problem.centres && index < pages; index++)
        TRY(apply_winner(j, d, &d->slots[index], true));
    return ACCEL_OK;
}

accel_status kmeans_device_seed(job *j, void *state, const double *draws, int32_t *rows, bool *done)
{
    device_kmeans *d = state;
    if (!d->seeding && !kmeans_is_streamed(d) && !d->only_filters)
        TRY(create_seeding(j, d));
    *done = d->seeding != NULL;
    if (!*done)
        return ACCEL_OK;
    TRY(start_seeding(j, d, draws));
    for (int64_t chosen = 0; chosen < d->problem.centres; chosen++) {
        TRY(choose_seed(j, d, chosen));
        if ((chosen + 1) % STEPS_PER_WAIT == 0)
            TRY(device_finish(j));
    }
    return device_read(j, d->seeding->seed_rows, rows, d->problem.centres * WORD);
}
