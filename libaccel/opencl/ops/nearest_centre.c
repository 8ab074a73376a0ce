/* Nearest centres and Lloyd's iterations on a device. The host enqueues several iterations at a
 * time, and then reads the status to learn whether the loop has stopped. */
#include "libaccel/opencl/ops/backend.h"
#include "libaccel/opencl/ops/kmeans_rows.h"
#include "libaccel/opencl/ops/launch_ranges.h"

#include <inttypes.h>

enum {
    /* A launch that labels rows takes few enough centres to be short with this many rows, which
     * fill a GPU. With fewer rows it takes as long, on fewer compute units. */
    FULL_LAUNCH_ROWS = 65536,
    /* Until a pass has more, refinement is enqueued for one row in this many. */
    ROWS_PER_REFINED = 64,
    MAX_ITERATIONS_PER_WAIT = 16,
    /* These kernels' lists are usually short, so they get only enough work-groups to fill a GPU. */
    MAX_REFINING_GROUPS = 4096,
    MAX_MOVING_GROUPS = 1024,
    /* The terms that the atomic additions to one bin count as. */
    BIN_TERMS = 64,
    /* The divisions that find a mean cost about as much as this many float64 distances. */
    QUOTIENT_DISTANCES = 10
};

typedef struct device_cluster_sums {
    const sum_bins *values, *weights;
    device_buffer *records, *shifts;
    int64_t *fetched;
} device_cluster_sums;

/* The arguments for KMEANS_BIN_PARAMETERS. */
#define BIN_ARGUMENTS(s)                                                   \
    {.integer = (s)->values->count}, {.integer = (s)->values->bottom},     \
        {.integer = (s)->values->width}, {.integer = (s)->weights->count}, \
        {.integer = (s)->weights->bottom},                                 \
    {                                                                      \
        .integer = (s)->weights->width                                     \
    }

/* What a pass does besides labelling the rows. */
typedef struct {
    bool is_fresh; /* it ignores the labels and bounds so far */
    bool updates_sums, fetches_sums;
    double *inertia; /* these two may be null */
    int32_t *labels;
} pass;

static accel_status test_bounds(job *j, const device_kmeans *d, const pass *p,
                                const kmeans_page *page)
{
    const kernel_argument arguments[] = {
        {.buffer = d->status},    {.buffer = d->drifts},    {.integer = p->is_fresh},
        {.buffer = page->labels}, {.buffer = page->bounds}, {.buffer = d->active},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_test_bounds", page->rows, LARGE_GROUP_SIZE,
                         .terms_each = 64, .group_size = LARGE_GROUP_SIZE);
}

static accel_status label_rows(job *j, const device_kmeans *d, const pass *p,
                               const kmeans_page *page)
{
    const int64_t count = d->problem.centres, columns = d->problem.X->columns;
    const int64_t tiles = j->session->launch_terms / FULL_LAUNCH_ROWS / columns / CENTRE_TILE_LANES;
    for (int64_t first = 0, end; first < count; first = end) {
        end = min(first + max(tiles, 1) * CENTRE_TILE_LANES, count);
        const kernel_argument arguments[] = {
            {.buffer = d->status},        {.buffer = page->normalized},
            {.buffer = page->slacks},     {.integer = (int32_t)columns},
            {.buffer = d->panels},        {.integer = (int32_t)first},
            {.integer = (int32_t)end},    {.integer = (int32_t)count},
            {.real = d->relative},        {.buffer = d->active},
            {.buffer = d->nearest},       {.buffer = d->undecided},
            {.buffer = page->labels},     {.buffer = page->bounds},
            {.integer = p->updates_sums}, {.buffer = d->moved},
        };
        TRY(LAUNCH_RANGES(j, arguments, "kmeans_label_rows", page->rows, CENTRE_TILE_ROWS,
                          round_up(end - first, CENTRE_LANES) * round_up(columns, 4),
                          .group_size = LARGE_GROUP_SIZE));
    }
    return ACCEL_OK;
}

/* At worst, refining a row takes a float64 distance to every centre. */
static int64_t refinement_terms(const job *j, const device_kmeans *d)
{
    return max(d->problem.centres, GROUP_SIZE) * kmeans_distance_terms(j, d);
}

/* How many of a page's undecided rows are refined. The host does not know how many there are, and
 * launches for every row would nearly all be empty. */
static int64_t max_refined(const job *j, const device_kmeans *d, const kmeans_page *page)
{
    if (d->only_filters)
        return 0;
    const int64_t usual = max(divide_up(page->rows, ROWS_PER_REFINED),
                              j->session->launch_terms / 64 / refinement_terms(j, d));
    return d->refines_all ? page->rows : min(usual, page->rows);
}

static accel_status refine_rows(job *j, const device_kmeans *d, const pass *p,
                                const kmeans_page *page)
{
    const kernel_argument arguments[] = {
        {.buffer = d->status},
        ROW_ARGUMENTS(d, page),
        {.buffer = page->normalized},
        {.buffer = page->slacks},
        {.buffer = d->centres},
        {.buffer = d->panels},
        {.integer = (int32_t)d->problem.centres},
        f64_argument(d->transform.scale),
        {.real = d->relative},
        {.buffer = d->undecided},
        {.buffer = page->labels},
        {.buffer = page->bounds},
        {.integer = p->updates_sums},
        {.buffer = d->moved},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_refine_rows", max_refined(j, d, page), 1,
                         .terms_each = refinement_terms(j, d), .max_groups = MAX_REFINING_GROUPS);
}

static accel_status move_rows(job *j, const device_kmeans *d, const kmeans_page *page)
{
    const int64_t width = d->problem.X->columns + 1;
    const kernel_argument arguments[] = {
        {.buffer = d->status},        ROW_ARGUMENTS(d, page),
        BIN_ARGUMENTS(d->sums),       {.integer = (int32_t)d->problem.centres},
        {.buffer = page->labels},     {.buffer = d->moved},
        {.buffer = d->sums->records},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_move_rows", page->rows,
                         max(LARGE_GROUP_SIZE / width, 1),
                         width * (BIN_TERMS * (int64_t)d->sums->values->count + f64_cost(j)),
                         LARGE_GROUP_SIZE, MAX_MOVING_GROUPS);
}

static accel_status add_inertia(job *j, const device_kmeans *d, const kmeans_page *page)
{
    const kernel_argument arguments[] = {
        {.buffer = d->status},
        ROW_ARGUMENTS(d, page),
        {.buffer = d->centres},
        {.buffer = page->labels},
    };
    return LAUNCH_RANGES(j, arguments, "kmeans_add_inertia", page->rows, LARGE_GROUP_SIZE,
                         kmeans_distance_terms(j, d) + BIN_TERMS, .group_size = LARGE_GROUP_SIZE);
}

static accel_status enqueue_page(job *j, const device_kmeans *d, const pass *p,
                                 const kmeans_page *page)
{
    if (!p->is_fresh)
        TRY(kmeans_page_restore(j, d, page));
    TRY(test_bounds(j, d, p, page));
    TRY(label_rows(j, d, p, page));
    TRY(refine_rows(j, d, p, page));
    if (p->updates_sums)
        TRY(move_rows(j, d, page));
    if (p->inertia)
        TRY(add_inertia(j, d, page));
    const kernel_argument arguments[] = {{.buffer = d->status},
                                         {.integer = (int32_t)max_refined(j, d, page)}};
    TRY(LAUNCH(j, "kmeans_end_page", 1, arguments));
    if (p->labels)
        TRY(device_fetch(j, page->labels, 0, p->labels + page->first_row,
                         page->rows * (int64_t)sizeof *p->labels));
    return kmeans_page_save(j, d, page);
}

/* Enqueues a pass for the incoming centres, and sets `p` up for the next pass. */
static accel_status enqueue_pass(job *j, device_kmeans *d, pass *p)
{
    TRY(kmeans_load_centres(j, d, d->problem.centres));
    for (int64_t index = 0; index < d->values.count; index++) {
        const kmeans_page *page;
        TRY(kmeans_page_fetch(j, d, index, &page));
        TRY(enqueue_page(j, d, p, page));
    }
    p->is_fresh = d->problem.once;
    return ACCEL_OK;
}

/* Waits for the status. If the last pass is unfinished, arranges for the next one to complete it:
 * that has the same centres, and measures again the rows that were left. */
static accel_status read_status(job *j, device_kmeans *d)
{
    TRY(device_read(j, d->status, &d->last_status, sizeof d->last_status));
    if (!d->last_status.is_unfinished)
        return ACCEL_OK;
    job_log(j, ACCEL_LOG_DEBUG, "a second pass refines the rest of many near ties");
    d->refines_all = true;
    d->last_status.stop = 0;
    kmeans_status next = d->last_status;
    next.is_unfinished = next.largest_drift = 0;
    next.inertia = (exact_sum){0};
    return device_write(j, d->status, 0, &next, sizeof next);
}

static void count_passes(device_kmeans *d, int64_t passes)
{
    d->passes += passes;
    d->measured += d->last_status.measured;
    d->refined += d->last_status.refined;
}

static accel_status fetch_sums(job *j, const device_kmeans *d)
{
    return device_fetch(j, d->sums->records, 0, d->sums->fetched, d->sums->records->bytes);
}

static accel_status run_pass(job *j, device_kmeans *d, pass p)
{
    do {
        TRY(enqueue_pass(j, d, &p));
        if (p.fetches_sums)
            TRY(fetch_sums(j, d));
        TRY(read_status(j, d));
    } while (d->last_status.is_unfinished);
    count_passes(d, 1);
    if (!p.inertia)
        return ACCEL_OK;
    TRY(exact_total(j, &d->last_status.inertia, 1));
    *p.inertia = exact_value(&d->last_status.inertia);
    return ACCEL_OK;
}

typedef struct {
    job *job;
    const table *X;
    const centres *centres;
    int32_t *labels;
} host_refinement;

static void refine_on_host(void *work, int64_t begin, int64_t end, int worker)
{
    const host_refinement *r = work;
    for (int64_t row = begin, refined = 0; row < end; row++)
        if (r->labels[row] < 0) {
            r->labels[row] = centres_nearest(r->job, r->X, row, r->centres).index;
            if (++refined % 256 == 0 && job_should_stop(r->job, worker))
                return;
        }
}

/* A fresh pass leaves the undecided rows without labels, and the host does the float64 work. */
static accel_status filter_and_refine(job *j, device_kmeans *d, const centres *c, int32_t *labels,
                                      double *inertia)
{
    const table *X = d->problem.X;
    TRY(enqueue_pass(j, d, &(pass){.is_fresh = true, .labels = labels}));
    TRY(device_finish(j));
    host_refinement r = {j, X, c, labels};
    TRY(job_parallel(j, X->rows, step_for_cost(0), refine_on_host, &r));
    const row_weights weights = {.values = d->problem.weights};
    return inertia ? centres_inertia(j, X, &weights, c, labels, inertia) : ACCEL_OK;
}

static accel_status assign_and_score(job *j, void *state, const centres *c, bool resume,
                                     int32_t *labels, double *inertia)
{
    device_kmeans *d = state;
    TRY(kmeans_begin(j, d, c));
    if (d->only_filters)
        return filter_and_refine(j, d, c, labels, inertia);
    TRY(run_pass(j, d, (pass){.is_fresh = !resume, .inertia = inertia, .labels = labels}));
    if (!d->problem.once)
        job_log(j, ACCEL_LOG_DEBUG,
                "in %" PRId64 " passes over %" PRId64 " rows, the device measured %" PRId64
                " and refined %" PRId64,
                d->passes, d->problem.X->rows, d->measured, d->refined);
    return ACCEL_OK;
}

static accel_status assign(job *j, void *state, const centres *c, bool resume, int32_t *labels)
{
    return assign_and_score(j, state, c, resume, labels, NULL);
}

static accel_status reserve_sums(job *j, void *state, const sum_bins *values,
                                 const sum_bins *weights, bool *reserved)
{
    device_kmeans *d = state;
    const int64_t clusters = d->problem.centres, word = sizeof(int64_t);
    const int64_t bytes =
        clusters * (values->count * d->problem.X->columns + weights->count) * word;
    *reserved = !d->only_filters && bytes <= j->session->largest_buffer &&
                bytes + clusters * word <= j->session->free_bytes;
    if (!*reserved)
        return ACCEL_OK;
    d->sums = arena_alloc(d->memory, 1, sizeof *d->sums);
    int64_t *fetched = arena_alloc(d->memory, 1, (size_t)bytes);
    TRY(job_check_memory(j, d->memory));
    *d->sums = (device_cluster_sums){values, weights, .fetched = fetched};
    TRY(device_allocate(j, "the clusters' sums", bytes, &d->sums->records));
    return device_allocate(j, "the clusters' sums", clusters * word, &d->sums->shifts);
}

/* Makes the clusters' means the incoming centres, and tests for convergence. */
static accel_status enqueue_update(job *j, const device_kmeans *d, double tolerance)
{
    const device_cluster_sums *s = d->sums;
    const kernel_argument means[] = {
        {.buffer = d->status},  {.integer = (int32_t)d->problem.X->columns},
        BIN_ARGUMENTS(s),       {.buffer = s->records},
        {.buffer = d->centres}, {.buffer = d->incoming},
        {.buffer = s->shifts},
    };
    TRY(LAUNCH_RANGES(j, means, "kmeans_find_means", d->problem.centres, 1,
                      .terms_each = (QUOTIENT_DISTANCES + 3 * s->values->count) *
                                    kmeans_distance_terms(j, d)));
    const kernel_argument test[] = {{.buffer = d->status},
                                    {.buffer = s->shifts},
                                    {.integer = (int32_t)d->problem.centres},
                                    f64_argument(tolerance)};
    return LAUNCH(j, "kmeans_end_iteration", 1, test);
}

/* The batches grow with the iterations so far, so that few are enqueued in vain. Streamed pages
 * need a wait after every pass. */
static accel_status run_loop(job *j, device_kmeans *d, pass p, const lloyd_request *r)
{
    const kmeans_status *status = &d->last_status;
    while (!status->stop && status->iterations < r->max_iterations) {
        const int64_t batch =
            kmeans_is_streamed(d) ? 1 : clamp(status->iterations / 2, 2, MAX_ITERATIONS_PER_WAIT);
        for (int64_t i = min(batch, r->max_iterations - status->iterations); i > 0; i--) {
            TRY(enqueue_pass(j, d, &p));
            TRY(enqueue_update(j, d, r->tolerance));
        }
        TRY(read_status(j, d));
    }
    count_passes(d, status->iterations + status->has_empty_cluster);
    return ACCEL_OK;
}

static accel_status iterate(job *j, void *state, const centres *c, const lloyd_request *r,
                            lloyd_outcome *outcome)
{
    device_kmeans *d = state;
    const kmeans_status *status = &d->last_status;
    const bool loops = r->max_iterations > 0;
    const pass p = {!r->resume, true, .fetches_sums = !loops, .inertia = r->inertia};
    if (!r->resume)
        TRY(device_fill(j, d->sums->records, 0, d->sums->records->bytes, 0));
    TRY(kmeans_begin(j, d, c));
    TRY(loops ? run_loop(j, d, p, r) : run_pass(j, d, p));
    const bool needs_update = !loops || status->has_empty_cluster;
    *outcome = (lloyd_outcome){status->iterations, needs_update ? d->sums->fetched : NULL,
                               status->moved_in_pass};
    if (!loops)
        return ACCEL_OK;
    if (needs_update)
        TRY(fetch_sums(j, d));
    return device_read(j, needs_update ? d->centres : d->incoming, c->values,
                       c->count * c->columns * (int64_t)sizeof *c->values);
}

static const lloyd_ops loops = {assign_and_score, reserve_sums, iterate, kmeans_read_labels,
                                kmeans_device_seed};

const nearest_centre_ops device_nearest = {kmeans_rows_open, assign, kmeans_device_prefilter,
                                           &loops};
