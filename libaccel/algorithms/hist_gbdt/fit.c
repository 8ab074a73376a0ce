#include "libaccel/algorithms/hist_gbdt/fit.h"

#include "libaccel/algorithms/hist_gbdt/bins.h"
#include "libaccel/algorithms/hist_gbdt/objective.h"
#include "libaccel/algorithms/hist_gbdt/record.h"
#include "libaccel/algorithms/hist_gbdt/rows.h"

/* Up to this many cells, a tree is too quick to share among threads. */
#define SMALL_TABLE_CELLS 8e6

/* What grows one tree at a time. Several work side by side if each has a job of its own. */
typedef struct {
    _Alignas(64) job own_job;
    job *job, *fit_job;
    int worker;
    accel_status status;
    boost_grower grower;
    arena trees;
    int32_t *leaves; /* by place */
    double *leaf_values;
    int64_t leaf_capacity;
} crew;

typedef struct {
    arena memory;
    boost_problem problem;
    binned_rows rows;
    objective objective;
    boosted_model model;
    crew *crews;
    int crew_count;
    recorded_tree *fresh; /* the round's, by score */
    double *losses;       /* those that decide on stopping, by round */
    int64_t loss_capacity;
} boosting;

static int count_crews(const job *j, const boost_problem *p)
{
    const bool small = (double)p->training.count * (double)p->features <= SMALL_TABLE_CELLS &&
                       p->features < 4 * STRIP_FEATURES * j->threads;
    /* A sampler expects the nodes in order. */
    const bool free = j->backend->on_host && !j->shards && !p->options.sampler;
    return small && free && p->scores >= j->threads ? j->threads : 1;
}

static accel_status failure_of(job *j, const crew *c)
{
    if (c->status != ACCEL_OK && c->job != j)
        job_set_error(j, "%s", c->job->error);
    return c->status;
}

static bool fit_is_cancelled(void *user)
{
    const crew *c = user;
    return job_should_stop(c->fit_job, c->worker);
}

static accel_status open_crews(job *j, boosting *b)
{
    const int count = count_crews(j, &b->problem);
    b->crews = arena_alloc_zeroed(&b->memory, count, sizeof *b->crews);
    TRY(job_check_memory(j, &b->memory));
    b->crew_count = count;
    for (crew *c = b->crews; c < b->crews + count; c++) {
        c->own_job =
            (job){j->kernels, j->backend, .threads = 1, .run_tasks = j->run_tasks,
                  .callbacks = {
                      .log_level = ACCEL_LOG_INFO, .cancel = fit_is_cancelled, .cancel_user = c}};
        c->fit_job = j;
        c->worker = (int)(c - b->crews);
        c->job = count > 1 ? &c->own_job : j;
        c->leaves = arena_alloc_zeroed(&b->memory, b->rows.places, sizeof *c->leaves);
        c->status = boost_grower_open(c->job, &c->grower, &b->problem, &b->rows);
        TRY(failure_of(j, c));
    }
    return job_check_memory(j, &b->memory);
}

static accel_status prepare(job *j, boosting *b)
{
    boost_problem *p = &b->problem;
    TRY(boost_problem_complete(j, p));
    if (!p->options.bins) {
        accel_bins *bins = arena_alloc(&b->memory, p->features, sizeof *bins);
        TRY(job_check_memory(j, &b->memory));
        TRY(bins_find(j, p, bins));
        p->options.bins = bins;
    }
    TRY(boosted_model_open(j, p, &b->model));
    TRY(rows_bin(j, &b->memory, p, &b->rows));
    TRY(objective_open(j, &b->memory, p, &b->rows, &b->objective, b->model.start));
    b->fresh = arena_alloc(&b->memory, p->scores, sizeof *b->fresh);
    return open_crews(j, b);
}

static accel_status add_tree(const boosting *b, crew *c, int64_t score)
{
    job *j = c->job;
    boost_grower *g = &c->grower;
    const objective *o = &b->objective;
    TRY(boost_grower_grow(j, g, o->slopes + score * o->stride, &o->ranges[score],
                          b->model.forest->ensemble.tree_count + score));
    c->leaf_values = arena_reserve(&g->memory, c->leaf_values, &c->leaf_capacity, g->leaves,
                                   sizeof *c->leaf_values);
    TRY(job_check_memory(j, &g->memory));
    for (const grown_node *node = g->nodes; node < g->nodes + g->node_count; node++)
        if (node->is_in_tree && !node->left)
            c->leaf_values[node->leaf] = node->value * b->problem.options.rate;
    TRY(boost_grower_label(j, g, c->leaves));
    TRY(objective_refit_leaves(j, o, c->leaves, g->leaves, c->leaf_values));
    TRY(objective_advance(j, o, score, c->leaves, c->leaf_values));
    return record_tree(j, &c->trees, g, c->leaf_values, &b->fresh[score]);
}

static void add_trees(void *work, int64_t begin, int64_t end, int worker)
{
    const boosting *b = work;
    crew *c = &b->crews[worker];
    for (int64_t score = begin; score < end && c->status == ACCEL_OK; score++)
        c->status = add_tree(b, c, score);
}

static accel_status run_round(job *j, boosting *b)
{
    const int64_t scores = b->problem.scores;
    TRY(objective_differentiate(j, &b->objective));
    if (b->crew_count > 1)
        TRY(job_parallel(j, scores, 1, add_trees, b));
    else
        add_trees(b, 0, scores, 0);
    for (const crew *c = b->crews; c < b->crews + b->crew_count; c++)
        TRY(failure_of(j, c));
    for (int64_t score = 0; score < scores; score++)
        TRY(boosted_model_add(j, &b->model, &b->fresh[score]));
    return ACCEL_OK;
}

static accel_status look_for_stall(job *j, boosting *b, const accel_round *round, bool *stalled)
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

static accel_status review_round(job *j, boosting *b, int64_t number, bool *stops)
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
    if (p->options.measure_losses)
        TRY(objective_measure(j, o, TRAINING, &round.training_loss));
    if (p->options.measure_losses && p->all_validation)
        TRY(objective_measure(j, o, VALIDATION, &round.validation_loss));
    job_report(j, (accel_progress){number ? ACCEL_EVENT_ITERATION : ACCEL_EVENT_STARTED,
                                   .iteration = max(number - 1, 0), .value = round.training_loss});
    if (p->options.patience)
        TRY(look_for_stall(j, b, &round, stops));
    if (p->options.watcher && !p->options.watcher(p->options.user, &round))
        *stops = true;
    return job_check_cancel(j);
}

static accel_status run_rounds(job *j, boosting *b)
{
    TRY(prepare(j, b));
    bool stops = false;
    TRY(review_round(j, b, 0, &stops));
    if (stops)
        return job_fail(j, ACCEL_CANCELLED, "the watcher ended the fit before it had a tree");
    for (int64_t done = 0; done < b->problem.options.rounds && !stops; done++) {
        TRY(run_round(j, b));
        TRY(review_round(j, b, done + 1, &stops));
    }
    return ACCEL_OK;
}

accel_status boost_fit(job *j, const accel_examples *examples,
                       const accel_boosting_options *options, const accel_row_reader *reader,
                       accel_forest **forest)
{
    boosting b = {0};
    accel_status status = boost_problem_open(j, &b.memory, examples, options, &b.problem);
    b.problem.reader = reader;
    if (status == ACCEL_OK)
        status = run_rounds(j, &b);
    for (int i = 0; i < b.crew_count; i++) {
        arena_adopt(&b.model.forest->memory, &b.crews[i].trees);
        arena_release(&b.crews[i].grower.memory);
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
        status = bins_find(j, &p, bins);
    arena_release(&memory);
    return status;
}
