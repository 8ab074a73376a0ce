/* The driver of a fit. Each *seat* grows one tree after another. All seats advance in rounds, and
 * between rounds the backend fills the histograms that they wait for. */
#include "libaccel/algorithms/exact_trees/fit.h"

#include "libaccel/algorithms/exact_trees/builder.h"
#include "libaccel/algorithms/exact_trees/export.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

/* Small nodes do not ask about cancelling, so no round is much longer than this. */
#define ROUND_SECONDS 0.2
/* A device takes this share of a tree however small, so that a named device always has work. */
#define DEVICE_SHARE 0.5

enum {
    NO_TREE = -1
};

typedef struct {
    _Alignas(64) grower grower;
    arena memory;
    int64_t tree;
    growth last;
    accel_status status;
    const char *fault;
} seat;

typedef struct {
    tree_problem problem;
    column_plan plan;
    void *backend_state;
    seat *seats;
    int64_t seat_count;
    tree_record *records;
    _Atomic int64_t next_tree;
    int64_t large_rows;
    double large_share, deadline;
} fit;

static void draw_bootstrap(const tree_problem *p, uint64_t seed, double *weights)
{
    const accel_forest_options *o = &p->options;
    memset(weights, 0, (size_t)p->view.rows * sizeof *weights);
    for (int64_t draw = 0; draw < o->bootstrap_rows; draw++) {
        const int64_t choice = random_below(seed, (uint64_t)draw, p->weighted_count);
        const int64_t row = o->weights ? p->weighted_rows[choice] : choice;
        weights[row] += o->weights ? o->weights[row] : 1;
    }
}

static bool start_tree(fit *f, seat *s, int worker)
{
    const accel_forest_options *o = &f->problem.options;
    const int64_t rows = f->problem.view.rows;
    double *own = grower_weights(&s->grower);
    const double *weights = o->sampler || o->bootstrap_rows ? own : o->weights;
    uint32_t seed = (uint32_t)random_bits(o->seed, 2 * (uint64_t)s->tree);
    if (o->sampler) {
        s->status = ACCEL_CANCELLED;
        s->fault = o->sampler(o->user, s->tree, own, &seed) ? weights_fault(own, rows, &s->status)
                                                            : "cancelled by the sampler";
    } else if (o->bootstrap_rows) {
        draw_bootstrap(&f->problem, random_bits(o->seed, 2 * (uint64_t)s->tree + 1), own);
    }
    if (s->fault || job_should_stop(f->problem.job, worker))
        return false;
    grower_start(&s->grower, weights, seed, f->large_rows, f->large_share);
    return !job_should_stop(f->problem.job, worker);
}

static void advance_seat(void *work, int64_t index, int64_t end, int worker)
{
    (void)end;
    fit *f = work;
    seat *s = &f->seats[index];
    const int64_t trees = f->problem.options.trees;
    do {
        if (s->tree == NO_TREE) {
            const int64_t tree = atomic_fetch_add(&f->next_tree, 1);
            s->tree = tree < trees ? tree : NO_TREE;
            if (s->tree == NO_TREE || !start_tree(f, s, worker))
                return;
        }
        s->last = grower_advance(&s->grower, worker, f->deadline);
        if (s->last == GROWTH_DONE &&
            !record_keep(&f->records[s->tree], &s->grower.record, trees > 1))
            s->last = GROWTH_OUT_OF_MEMORY;
        if (s->last == GROWTH_OUT_OF_MEMORY) {
            s->status = ACCEL_OUT_OF_MEMORY;
            s->fault = "out of host memory";
        }
        if (s->last != GROWTH_DONE)
            return;
        s->tree = NO_TREE;
    } while (seconds_now() < f->deadline);
}

static accel_status create_seats(fit *f, arena *memory)
{
    const tree_problem *p = &f->problem;
    job *j = p->job;
    const int64_t trees = p->options.trees, features = p->options.max_features;
    f->large_rows = INT64_MAX;
    f->large_share = 2;
    const split_histogram_ops *ops = j->backend->split_histogram;
    if (!j->backend->on_host) {
        f->large_rows = max(ops->min_rows, ops->min_keys / features);
        f->large_share = DEVICE_SHARE;
    } else if (2 * trees <= j->threads) {
        f->large_rows = max(ops->min_rows, ops->min_keys / min(features, GROUP_ORDERINGS));
    }
    const int64_t count = min(trees, max(j->threads, ops->min_batch));
    column_plan_init(&f->plan, p, count);
    f->seats = arena_alloc_zeroed(memory, count, sizeof *f->seats);
    TRY(job_check_memory(j, memory));
    for (seat *s = f->seats; s < f->seats + count; s++) {
        f->seat_count++;
        s->tree = NO_TREE;
        s->memory.returns_pages = trees > 1;
        grower_create(&s->grower, &f->plan, &s->memory);
        s->grower.search.ledger.has_threads = count == 1 && j->threads > 1;
        TRY(job_check_memory(j, &s->memory));
    }
    return ACCEL_OK;
}

/* Prepares all of X if the plan now wants that, and then gives it to the backend. */
static accel_status supply_columns(fit *f, arena *memory)
{
    const tree_problem *p = &f->problem;
    if (f->plan.wants_all && !f->plan.all)
        TRY(column_plan_prepare_all(&f->plan));
    if (!f->plan.all || f->backend_state || f->large_rows == INT64_MAX)
        return ACCEL_OK;
    const histogram_problem problem = {f->plan.all, max_layers(p), f->seat_count,
                                       group_cell_room(p)};
    return p->job->backend->split_histogram->open(p->job, memory, &problem, &f->backend_state);
}

static accel_status grow(fit *f, arena *memory)
{
    const tree_problem *p = &f->problem;
    job *j = p->job;
    TRY(create_seats(f, memory));
    const histogram_request **requests = arena_alloc(memory, f->seat_count, sizeof *requests);
    TRY(job_check_memory(j, memory));

    for (bool growing = true; growing;) {
        TRY(supply_columns(f, memory));
        f->deadline = seconds_now() + ROUND_SECONDS;
        TRY(job_parallel(j, f->seat_count, 1, advance_seat, f));
        growing = f->next_tree < p->options.trees;
        int64_t count = 0;
        for (const seat *s = f->seats; s < f->seats + f->seat_count; s++) {
            if (s->fault)
                return job_fail(j, s->status, "%s", s->fault);
            if (s->grower.node_columns.met_infinity)
                TRY(columns_check_finite(j, &p->view));
            growing |= s->tree != NO_TREE;
            if (s->last == GROWTH_NEEDS_HISTOGRAMS)
                requests[count++] = &s->grower.search.group;
        }
        if (count)
            TRY(j->backend->split_histogram->fill(j, f->backend_state, requests, count));
    }
    return f->plan.all || p->options.assume_finite ? ACCEL_OK : columns_check_finite(j, &p->view);
}

static accel_status grow_and_release(fit *f)
{
    arena memory = {0};
    const accel_status status = grow(f, &memory);
    for (int64_t i = 0; i < f->seat_count; i++) {
        node_columns_release(&f->seats[i].grower.node_columns);
        arena_release(&f->seats[i].memory);
    }
    arena_release(&memory);
    column_plan_release(&f->plan);
    return status;
}

static accel_status run(fit *f, arena *memory, const accel_matrix *X, accel_forest **forest)
{
    const int64_t trees = f->problem.options.trees;
    f->records = arena_alloc_zeroed(memory, trees, sizeof *f->records);
    TRY(job_check_memory(f->problem.job, memory));
    accel_status status = grow_and_release(f);
    if (status == ACCEL_OK)
        status = deliver_trees(&f->problem, f->records, X->columns, forest);
    for (int64_t t = 0; t < min(trees, f->next_tree); t++)
        arena_release(&f->records[t].memory);
    return status;
}

accel_status forest_fit(job *j, const accel_matrix *X, const ranked_columns *columns,
                        const accel_matrix *y, const accel_forest_options *options,
                        accel_forest **forest)
{
    if (!forest && !options->taker)
        return job_reject(j, "forest is null");
    if (forest && options->storage)
        return job_reject(j, "forest must be null when the trees go to your storage");
    if (forest && options->layout)
        return job_reject(j, "forest must be null when the nodes are in your layout");
    if (columns && (columns->rows != X->rows || columns->count != X->columns))
        return job_reject(j, "columns was made from a %" PRId64 "x%" PRId64 " matrix, not from X",
                          columns->rows, columns->count);
    arena memory = {.returns_pages = options->trees > 1};
    fit f = {0};
    accel_status status = problem_create(&f.problem, j, &memory, X, columns, y, options);
    if (status == ACCEL_OK)
        status = run(&f, &memory, X, forest);
    arena_release(&memory);
    return status;
}
