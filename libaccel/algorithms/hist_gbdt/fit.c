#include "libaccel/algorithms/hist_gbdt/fit.h"

#include "libaccel/algorithms/hist_gbdt/bin_edges.h"
#include "libaccel/algorithms/hist_gbdt/bin_rows.h"
#include "libaccel/algorithms/hist_gbdt/export.h"
#include "libaccel/algorithms/hist_gbdt/objective.h"
#include "libaccel/algorithms/hist_gbdt/whole_rounds.h"

/* Up to this many values in X, one tree is too little work to share among threads. */
#define SMALL_TABLE_VALUES 8e6

/* Grows one tree at a time. Several builders run in parallel if each has its own single-threaded
 * job. */
typedef struct {
    _Alignas(64) job own_job;
    job *job, *fit_job;
    int worker;
    accel_status status;
    boost_grower grower;
    arena trees;
    int32_t *leaves; /* each row's leaf, by position */
    double *leaf_values;
    int64_t leaf_capacity;
} tree_builder;

typedef struct {
    arena memory;
    boost_problem problem;
    binned_rows rows;
    objective objective;
    boosted_model model;
    whole_rounds *whole; /* if the backend runs whole rounds; then there are no builders */
    tree_builder *builders;
    int builder_count;
    exported_tree *round_trees; /* this round's trees, by score */
    double *losses;             /* by round, for early stopping */
    int64_t loss_capacity;
} fit_state;

/* On a small table with many classes, each thread grows whole trees. Otherwise all share each
 * tree. */
static int count_builders(const job *j, const boost_problem *p)
{
    const bool small = (double)p->training.count * (double)p->features <= SMALL_TABLE_VALUES &&
                       p->features < 4 * BLOCK_FEATURES * j->threads;
    /* A sampler expects the nodes in order. */
    const bool independent = j->backend->on_host && !j->shards && !p->options.sampler;
    return small && independent && p->scores >= j->threads ? j->threads : 1;
}

static accel_status builder_status(job *j, const tree_builder *c)
{
    if (c->status != ACCEL_OK && c->job != j)
        job_set_error(j, "%s", c->job->error);
    return c->status;
}

static bool fit_is_cancelled(void *user)
{
    const tree_builder *c = user;
    return job_should_stop(c->fit_job, c->worker);
}

static accel_status open_builders(job *j, fit_state *b)
{
    const int count = count_builders(j, &b->problem);
    b->builders = arena_alloc_zeroed(&b->memory, count, sizeof *b->builders);
    TRY(job_check_memory(j, &b->memory));
    b->builder_count = count;
    for (tree_builder *c = b->builders; c < b->builders + count; c++) {
        c->own_job =
            (job){j->kernels, j->backend, .threads = 1, .run_tasks = j->run_tasks,
                  .callbacks = {
                      .log_level = ACCEL_LOG_INFO, .cancel = fit_is_cancelled, .cancel_user = c}};
        c->fit_job = j;
        c->worker = (int)(c - b->builders);
        c->job = count > 1 ? &c->own_job : j;
        c->leaves = arena_alloc_zeroed(&b->memory, b->rows.padded_rows, sizeof *c->leaves);
        c->status = boost_grower_open(c->job, &c->grower, &b->problem, &b->rows);
        TRY(builder_status(j, c));
    }
    return job_check_memory(j, &b->memory);
}

static accel_status prepare(job *j, fit_state *b)
{
    boost_problem *p = &b->problem;
    TRY(boost_problem_complete(j, p));
    if (!p->options.bins) {
        accel_bins *bins = arena_alloc(&b->memory, p->features, sizeof *bins);
        TRY(job_check_memory(j, &b->memory));
        TRY(find_bin_edges(j, p, bins));
        p->options.bins = bins;
    }
    TRY(boosted_model_open(j, p, &b->model));
    TRY(bin_rows(j, &b->memory, p, &b->rows));
    TRY(objective_open(j, &b->memory, p, &b->rows, &b->objective, b->model.start));
    TRY(whole_rounds_open(j, &b->memory, &b->objective, &b->whole));
    if (b->whole)
        return ACCEL_OK;
    b->round_trees = arena_alloc(&b->memory, p->scores, sizeof *b->round_trees);
    return open_builders(j, b);
}

static accel_status add_tree(const fit_state *b, tree_builder *c, int64_t score)
{
    job *j = c->job;
    boost_grower *g = &c->grower;
    const objective *o = &b->objective;
    TRY(boost_grower_grow(j, g, o->gpairs + score * o->stride, &o->ranges[score],
                          b->model.forest->ensemble.tree_count + score));
    c->leaf_values = arena_reserve(&g->memory, c->leaf_values, &c->leaf_capacity, g->leaves,
                                   sizeof *c->leaf_values);
    TRY(job_check_memory(j, &g->memory));
    for (const grown_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        if (node->is_in_tree && !node->left)
            c->leaf_values[node->leaf] = node->value * b->problem.options.rate;
    TRY(boost_grower_leaf_indices(j, g, c->leaves));
    TRY(objective_refit_leaves(j, o, c->leaves, g->leaves, c->leaf_values));
    TRY(objective_update_scores(j, o, score, c->leaves, c->leaf_values));
    const grown_tree grown = {g->problem,    g->rows,   g->nodes,
                              g->node_count, g->leaves, g->params.hessian_step};
    return export_tree(j, &c->trees, &grown, c->leaf_values, &b->round_trees[score]);
}

static void add_trees(void *work, int64_t begin, int64_t end, int worker)
{
    const fit_state *b = work;
    tree_builder *c = &b->builders[worker];
    for (int64_t score = begin; score < end && c->status == ACCEL_OK; score++)
        c->status = add_tree(b, c, score);
}

static accel_status run_round(job *j, fit_state *b)
{
    if (b->whole)
        return whole_rounds_run(j, b->whole, &b->model);
    const int64_t scores = b->problem.scores;
    TRY(objective_differentiate(j, &b->objective));
    if (b->builder_count > 1)
        TRY(job_parallel(j, scores, 1, add_trees, b));
    else
        add_trees(b, 0, scores, 0);
    for (const tree_builder *c = b->builders; c < b->builders + b->builder_count; c++)
        TRY(builder_status(j, c));
    for (int64_t score = 0; score < scores; score++)
        TRY(boosted_model_add(j, &b->model, &b->round_trees[score]));
    return ACCEL_OK;
}

static accel_status check_early_stopping(job *j, fit_state *b, const accel_round *round,
                                         bool *stalled)
{
    const accel_boosting_options *o = &b->problem.options;
    b->losses = arena_reserve(&b->memory, b->losses, &b->loss_capacity, round->number + 1,
                              sizeof *b->losses);
    TRY(job_check_memory(j, &b->memory));
    double *latest = b->losses + round->number;
    *latest = b->problem.all_validation ? round->validation_loss : round->training_loss;
    *stalled = round->number >= o->patience;
    for (int64_t back = 0; back < o->patience && *stalled; back++)
        *stalled = !(latest[-back] < latest[-o->patience] - o->tol);
    return ACCEL_OK;
}

static accel_status measure_losses(job *j, const fit_state *b, accel_round *round)
{
    const boost_problem *p = &b->problem;
    if (p->options.measure_losses)
        TRY(objective_mean_loss(j, &b->objective, TRAINING, &round->training_loss));
    if (p->options.measure_losses && p->all_validation)
        TRY(objective_mean_loss(j, &b->objective, VALIDATION, &round->validation_loss));
    return ACCEL_OK;
}

static accel_status finish_round(job *j, fit_state *b, int64_t number, bool *stops)
{
    const boost_problem *p = &b->problem;
    const objective *o = &b->objective;
    accel_round round = {.number = number,
                         .ensemble = &b->model.forest->ensemble,
                         .training_scores = o->scores,
                         .validation_scores = o->scores + b->rows.validation_begin,
                         .training_rows = p->training.count,
                         .validation_rows = p->validation.count,
                         .stride = o->stride,
                         .training_loss = NAN,
                         .validation_loss = NAN};
    /* The host has the initial scores, so it measures those while a device receives the rows. */
    TRY(b->whole && number > 0 ? whole_rounds_measure(j, b->whole, &round)
                               : measure_losses(j, b, &round));
    if (p->options.watcher_skips_scores)
        round.training_scores = round.validation_scores = NULL;
    job_report(j, (accel_progress){number ? ACCEL_EVENT_ITERATION : ACCEL_EVENT_STARTED,
                                   .iteration = max(number - 1, 0), .value = round.training_loss});
    if (p->options.patience)
        TRY(check_early_stopping(j, b, &round, stops));
    if (p->options.watcher && !p->options.watcher(p->options.user, &round))
        *stops = true;
    return job_check_cancel(j);
}

static accel_status run_rounds(job *j, fit_state *b)
{
    TRY(prepare(j, b));
    bool stops = false;
    TRY(finish_round(j, b, 0, &stops));
    if (stops)
        return job_fail(j, ACCEL_CANCELLED, "the watcher ended the fit before it had a tree");
    for (int64_t done = 0; done < b->problem.options.rounds && !stops; done++) {
        TRY(run_round(j, b));
        TRY(finish_round(j, b, done + 1, &stops));
    }
    return ACCEL_OK;
}

accel_status boost_fit(job *j, const accel_examples *examples,
                       const accel_boosting_options *options, const accel_row_reader *reader,
                       accel_forest **forest)
{
    fit_state b = {0};
    accel_status status = boost_problem_open(j, &b.memory, examples, options, &b.problem);
    b.problem.reader = reader;
    if (status == ACCEL_OK)
        status = run_rounds(j, &b);
    for (int i = 0; i < b.builder_count; i++) {
        arena_adopt(&b.model.forest->memory, &b.builders[i].trees);
        arena_release(&b.builders[i].grower.memory);
    }
    arena_release(&b.memory);
    if (status == ACCEL_OK && forest)
        *forest = b.model.forest;
    else if (b.model.forest)
        arena_release(&b.model.forest->memory);
    return status;
}

accel_status boost_find_bins(job *j, const accel_examples *examples,
                             const accel_boosting_options *options, accel_bins *bins)
{
    arena memory = {0};
    boost_problem p;
    accel_status status = boost_problem_open(j, &memory, examples, options, &p);
    if (status == ACCEL_OK)
        status = find_bin_edges(j, &p, bins);
    arena_release(&memory);
    return status;
}
