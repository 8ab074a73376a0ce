/* Each builder grows one tree after another. All builders advance in rounds, and between rounds the
 * backend fills the histograms that they wait for. */
#include "libaccel/algorithms/exact_trees/fit.h"

#include "libaccel/algorithms/exact_trees/builder.h"
#include "libaccel/algorithms/exact_trees/export.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

/* Small nodes do not check for cancellation, so a round ends after about this long. */
#define ROUND_SECONDS 0.2
/* A device gets every node with this fraction of its tree's rows, however small the tree, so that a
 * device chosen by name always has work. */
#define DEVICE_FRACTION 0.5

enum {
    NO_TREE = -1
};

/* A builder, and the state of the tree that it is growing. */
typedef struct {
    _Alignas(64) tree_builder builder;
    arena memory;
    int64_t tree;
    build_status last;
    accel_status status;
    const char *error;
} builder_slot;

typedef struct {
    tree_problem problem;
    column_plan plan;
    void *backend_state;
    builder_slot *slots;
    int64_t slot_count;
    compact_tree *grown;
    _Atomic int64_t next_tree;
    int64_t large_rows;
    double large_fraction, deadline;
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

static bool start_tree(fit *f, builder_slot *s, int worker)
{
    const accel_forest_options *o = &f->problem.options;
    const int64_t rows = f->problem.view.rows;
    double *buffer = builder_weights(&s->builder);
    const double *weights = o->sampler || o->bootstrap_rows ? buffer : o->weights;
    uint32_t seed = (uint32_t)random_bits(o->seed, 2 * (uint64_t)s->tree);
    if (o->sampler) {
        s->status = ACCEL_CANCELLED;
        s->error = o->sampler(o->user, s->tree, buffer, &seed)
                       ? weights_error(buffer, rows, &s->status)
                       : "cancelled by the sampler";
    } else if (o->bootstrap_rows) {
        draw_bootstrap(&f->problem, random_bits(o->seed, 2 * (uint64_t)s->tree + 1), buffer);
    }
    if (s->error || job_should_stop(f->problem.job, worker))
        return false;
    builder_start(&s->builder, weights, seed, f->large_rows, f->large_fraction);
    return !job_should_stop(f->problem.job, worker);
}

static void advance_slot(void *work, int64_t index, int64_t end, int worker)
{
    (void)end;
    fit *f = work;
    builder_slot *s = &f->slots[index];
    const int64_t trees = f->problem.options.trees;
    do {
        if (s->tree == NO_TREE) {
            const int64_t tree = atomic_fetch_add(&f->next_tree, 1);
            s->tree = tree < trees ? tree : NO_TREE;
            if (s->tree == NO_TREE || !start_tree(f, s, worker))
                return;
        }
        s->last = builder_advance(&s->builder, worker, f->deadline);
        if (s->last == BUILD_DONE &&
            !compact_tree_copy(&f->grown[s->tree], &s->builder.tree, trees > 1))
            s->last = BUILD_OUT_OF_MEMORY;
        if (s->last == BUILD_OUT_OF_MEMORY) {
            s->status = ACCEL_OUT_OF_MEMORY;
            s->error = "out of host memory";
        }
        if (s->last != BUILD_DONE)
            return;
        s->tree = NO_TREE;
    } while (seconds_now() < f->deadline);
}

static accel_status create_builders(fit *f, arena *memory)
{
    const tree_problem *p = &f->problem;
    job *j = p->job;
    const int64_t trees = p->options.trees, features = p->options.max_features;
    f->large_rows = INT64_MAX;
    f->large_fraction = 2;
    const split_histogram_ops *ops = j->backend->split_histogram;
    if (!j->backend->on_host) {
        f->large_rows = max(ops->min_rows, ops->min_values / features);
        f->large_fraction = DEVICE_FRACTION;
    } else if (2 * trees <= j->threads && p->options.criterion != ACCEL_ABSOLUTE_ERROR) {
        f->large_rows = max(ops->min_rows, ops->min_values / min(features, GROUP_ORDERS));
    }
    const int64_t count = min(trees, max(j->threads, ops->min_batch));
    TRY(column_plan_init(&f->plan, p, count));
    f->slots = arena_alloc_zeroed(memory, count, sizeof *f->slots);
    TRY(job_check_memory(j, memory));
    for (builder_slot *s = f->slots; s < f->slots + count; s++) {
        f->slot_count++;
        s->tree = NO_TREE;
        s->memory.returns_pages = trees > 1;
        builder_create(&s->builder, &f->plan, &s->memory);
        s->builder.splitter.node.has_threads = count == 1 && j->threads > 1;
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
    const histogram_problem problem = {f->plan.all, max_updates(p), f->slot_count,
                                       max_group_cells(p)};
    return p->job->backend->split_histogram->open(p->job, memory, &problem, &f->backend_state);
}

static accel_status grow(fit *f, arena *memory)
{
    const tree_problem *p = &f->problem;
    job *j = p->job;
    TRY(create_builders(f, memory));
    const histogram_request **requests = arena_alloc(memory, f->slot_count, sizeof *requests);
    TRY(job_check_memory(j, memory));

    for (bool growing = true; growing;) {
        TRY(supply_columns(f, memory));
        f->deadline = seconds_now() + ROUND_SECONDS;
        TRY(job_parallel(j, f->slot_count, 1, advance_slot, f));
        growing = f->next_tree < p->options.trees;
        int64_t count = 0;
        for (const builder_slot *s = f->slots; s < f->slots + f->slot_count; s++) {
            if (s->error)
                return job_fail(j, s->status, "%s", s->error);
            if (s->builder.node_columns.met_infinity)
                TRY(columns_check_finite(j, &p->view));
            growing |= s->tree != NO_TREE;
            if (s->last == BUILD_NEEDS_HISTOGRAMS)
                requests[count++] = &s->builder.splitter.group;
        }
        if (count)
            TRY(j->backend->split_histogram->fill(j, f->backend_state, requests, count));
    }
    return f->plan.all || p->sparse || p->options.assume_finite ? ACCEL_OK
                                                                : columns_check_finite(j, &p->view);
}

static accel_status grow_and_release(fit *f)
{
    arena memory = {0};
    const accel_status status = grow(f, &memory);
    for (int64_t i = 0; i < f->slot_count; i++) {
        node_columns_release(&f->slots[i].builder.node_columns);
        arena_release(&f->slots[i].memory);
    }
    arena_release(&memory);
    column_plan_release(&f->plan);
    return status;
}

static accel_status run(fit *f, arena *memory, accel_forest **forest)
{
    const int64_t trees = f->problem.options.trees;
    f->grown = arena_alloc_zeroed(memory, trees, sizeof *f->grown);
    TRY(job_check_memory(f->problem.job, memory));
    accel_status status = grow_and_release(f);
    if (status == ACCEL_OK)
        status = export_trees(&f->problem, f->grown, forest);
    for (int64_t t = 0; t < min(trees, f->next_tree); t++)
        arena_release(&f->grown[t].memory);
    return status;
}

accel_status forest_fit(job *j, training_rows X, const accel_matrix *y,
                        const accel_forest_options *options, accel_forest **forest)
{
    if (!forest && !options->taker)
        return job_reject(j, "forest is null");
    if (forest && options->storage)
        return job_reject(j, "forest must be null when the trees go to your storage");
    if (forest && options->layout)
        return job_reject(j, "forest must be null when the nodes are in your layout");
    arena memory = {.returns_pages = options->trees > 1};
    fit f = {0};
    accel_status status = problem_create(&f.problem, j, &memory, X, y, options);
    if (status == ACCEL_OK)
        status = run(&f, &memory, forest);
    arena_release(&memory);
    return status;
}
