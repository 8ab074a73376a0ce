#include "libaccel/algorithms/hist_gbdt/whole_rounds.h"

#include "libaccel/algorithms/hist_gbdt/constraints.h"
#include "libaccel/ops/boosting_round.h"

struct whole_rounds {
    const objective *objective;
    const boosting_round_ops *ops;
    void *state;
    arena *memory;
    int64_t first_tree; /* of this round */
    grown_node *nodes;
    double *leaf_values; /* [tree of the batch][leaf] */
    int64_t node_capacity, value_capacity;
    int32_t *leaves; /* by position, for a quantile loss */
    /* For choosing features. */
    searched_node *searched; /* by index */
    int64_t *path;
    int64_t searched_capacity, path_capacity;
    uint8_t *allowed, *marks;
};

static accel_status choose_features(job *j, void *user, const searched_node *node, uint8_t *flags)
{
    whole_rounds *w = user;
    const boost_problem *p = w->objective->problem;
    w->searched = arena_reserve(w->memory, w->searched, &w->searched_capacity, node->index + 1,
                                sizeof *w->searched);
    w->path =
        arena_reserve(w->memory, w->path, &w->path_capacity, node->index + 1, sizeof *w->path);
    TRY(job_check_memory(j, w->memory));
    w->searched[node->index] = *node;
    int64_t *end = w->path + w->path_capacity, *first = end;
    for (const searched_node *below = node; below->parent >= 0; below = &w->searched[below->parent])
        *--first = below->parent_feature;
    const split_path path = {first, end - first};
    constraints_allow(p, path, w->marks, w->allowed);
    return constraints_draw(j, p, path,
                            constraints_stream(p, w->first_tree + node->score, node->index),
                            w->allowed, flags);
}

static void log_per_node_fit(const job *j, const char *reason)
{
    job_log(j, ACCEL_LOG_DEBUG,
            "the device builds histograms, and the host computes gradients and searches for "
            "splits, because %s",
            reason);
}

accel_status whole_rounds_open(job *j, arena *memory, const objective *o, whole_rounds **rounds)
{
    *rounds = NULL;
    if (!j->backend->boosting_round)
        return ACCEL_OK;
    if (j->shards) {
        log_per_node_fit(j, "the histograms must be summed over the shards");
        return ACCEL_OK;
    }
    const boost_problem *p = o->problem;
    const accel_boosting_options *options = &p->options;
    whole_rounds *w = arena_alloc(memory, 1, sizeof *w);
    TRY(job_check_memory(j, memory));
    *w = (whole_rounds){o, j->backend->boosting_round, .memory = memory,
                        .allowed = arena_alloc(memory, p->features, sizeof *w->allowed),
                        .marks = arena_alloc_zeroed(memory, p->features, sizeof *w->marks)};
    if (is_quantile_loss(o))
        w->leaves = arena_alloc_zeroed(memory, o->rows->padded_rows, sizeof *w->leaves);
    TRY(job_check_memory(j, memory));
    const bool chooses = options->sampler || options->max_features < 1 || options->group_count > 0;
    const round_problem problem = {.options = options,
                                   .rows = o->rows,
                                   .scores_per_row = p->scores,
                                   .stride = o->stride,
                                   .y = o->y,
                                   .weights = o->weights,
                                   .scores = o->scores,
                                   .choose_features = chooses ? choose_features : NULL,
                                   .user = w};
    TRY(w->ops->open(j, memory, &problem, &w->state));
    if (!w->state) {
        log_per_node_fit(j, "the fit is too large for the device to hold whole");
        return ACCEL_OK;
    }
    job_log(j, ACCEL_LOG_DEBUG, "the device runs whole rounds%s%s",
            chooses ? "; the host chooses each node's features" : "",
            w->leaves ? "; the host finds the leaves' quantiles" : "");
    *rounds = w;
    return ACCEL_OK;
}

/* The quantiles need the training rows' scores, so the host keeps those up to date too. */
static accel_status refit_leaves(job *j, const whole_rounds *w, int64_t leaves, double *values)
{
    TRY(w->ops->write_leaf_indices(j, w->state, w->leaves));
    TRY(objective_refit_leaves(j, w->objective, w->leaves, leaves, values));
    return objective_update_scores(j, w->objective, 0, w->leaves, values);
}

/* Writes a tree's leaf values, and appends it to the model. */
static accel_status add_tree(job *j, whole_rounds *w, const round_tree *tree, double *values,
                             boosted_model *model)
{
    const objective *o = w->objective;
    w->nodes =
        arena_reserve(w->memory, w->nodes, &w->node_capacity, tree->node_count, sizeof *w->nodes);
    TRY(job_check_memory(j, w->memory));
    for (int64_t i = 0; i < tree->node_count; i++) {
        const round_node *node = &tree->nodes[i];
        w->nodes[i] = (grown_node){node->total, node->value, .split = node->split,
                                   .left = node->left, .leaf = node->leaf};
        if (!node->left)
            values[node->leaf] = node->value * o->problem->options.rate;
    }
    const grown_tree grown = {
        o->problem,        o->rows, w->nodes, tree->node_count, .leaves = tree->node_count / 2 + 1,
        tree->hessian_step};
    if (w->leaves)
        TRY(refit_leaves(j, w, grown.leaves, values));
    exported_tree exported;
    TRY(export_tree(j, &model->forest->memory, &grown, values, &exported));
    return boosted_model_add(j, model, &exported);
}

static accel_status add_batch(job *j, whole_rounds *w, const round_tree *trees, int64_t count,
                              boosted_model *model)
{
    int64_t leaves = 0;
    for (int64_t i = 0; i < count; i++)
        leaves = max(leaves, trees[i].node_count / 2 + 1);
    w->leaf_values = arena_reserve(w->memory, w->leaf_values, &w->value_capacity, count * leaves,
                                   sizeof *w->leaf_values);
    TRY(job_check_memory(j, w->memory));
    memset(w->leaf_values, 0, count * leaves * sizeof *w->leaf_values);
    for (int64_t i = 0; i < count; i++)
        TRY(add_tree(j, w, &trees[i], w->leaf_values + i * leaves, model));
    return w->ops->update_scores(j, w->state, w->leaf_values, leaves);
}

accel_status whole_rounds_run(job *j, whole_rounds *w, boosted_model *model)
{
    w->first_tree = model->forest->ensemble.tree_count;
    TRY(w->ops->differentiate(j, w->state));
    for (int64_t score = 0, count; score < w->objective->problem->scores; score += count) {
        const round_tree *trees;
        TRY(w->ops->grow_trees(j, w->state, score, &trees, &count));
        TRY(add_batch(j, w, trees, count, model));
    }
    return ACCEL_OK;
}

static double mean_loss(loss_sum *sum, double total_weight)
{
    exact_carry(&sum->finite);
    const double others = (sum->infinities ? INFINITY : 0) -
                          (sum->negative_infinities ? INFINITY : 0) + (sum->nans ? NAN : 0);
    return (exact_value(&sum->finite) + others) / total_weight;
}

accel_status whole_rounds_measure(job *j, const whole_rounds *w, accel_round *round)
{
    const objective *o = w->objective;
    const accel_boosting_options *options = &o->problem->options;
    const bool fetches_scores = options->watcher && !options->watcher_skips_scores;
    loss_sum sums[2];
    TRY(w->ops->read_results(j, w->state, options->measure_losses ? sums : NULL,
                             fetches_scores ? o->scores : NULL));
    if (options->measure_losses)
        round->training_loss = mean_loss(&sums[TRAINING], o->total_weights[TRAINING]);
    if (options->measure_losses && round->validation_rows)
        round->validation_loss = mean_loss(&sums[VALIDATION], o->total_weights[VALIDATION]);
    return ACCEL_OK;
}
