/* Histogram boosting from C. The Python tests compare its trees with scikit-learn's. */
#include "../support/boosting.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(boosting_fit, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 1200
};

static accel_forest *fit(const boosting_case *c)
{
    accel_forest *forest = NULL;
    ASSERT_OK(accel_boosting_fit(context, &c->examples, &c->options, &forest));
    return forest;
}

static double *scores_of(const accel_forest *forest, const accel_matrix *X, int64_t scores)
{
    double *values = scratch(X->rows * scores, sizeof *values);
    ASSERT_OK(
        accel_ensemble_predict(context, accel_forest_ensemble(forest), X, NULL, values, NULL));
    return values;
}

static double loss_by_definition(const boosting_case *c, const double *scores, int classes)
{
    double total = 0;
    for (int64_t row = 0; row < c->X.rows; row++) {
        const double y = c->y[row], s = scores[row], q = c->options.quantile;
        double sum = 0;
        for (int k = 0; k < classes; k++)
            sum += exp(scores[row * classes + k]);
        const double losses[] = {
            (s - y) * (s - y) / 2, fabs(s - y),     y >= s ? q * (y - s) : (1 - q) * (s - y),
            exp(s) - y * s,        s + y * exp(-s), log1p(exp(s)) - y * s};
        total += classes ? log(sum) - scores[row * classes + (int)y] : losses[c->options.loss];
    }
    return total / (double)c->X.rows;
}

typedef struct {
    int64_t rounds;
    double last;
} history;

static void record_progress(void *user, const accel_progress *progress)
{
    history *h = user;
    if (progress->event == ACCEL_EVENT_ITERATION) {
        cr_assert_eq(progress->iteration, h->rounds++);
        cr_assert_lt(progress->value, h->last);
    }
    h->last = progress->value;
}

Test(boosting_fit, progress_reports_the_falling_loss_of_the_model)
{
    for (int kind = ACCEL_LOSS_SQUARED; kind <= ACCEL_LOSS_LOG + 1; kind++) {
        const int many = kind > ACCEL_LOSS_LOG ? 4 : 0;
        const boosting_case *c = boosting_problem(ROWS, many ? ACCEL_LOSS_LOG : (accel_loss)kind,
                                                  kind == ACCEL_LOSS_LOG ? 2 : many);
        history h = {0};
        accel_context_set_progress(context, record_progress, &h);
        accel_forest *forest = fit(c);
        cr_assert_eq(h.rounds, c->options.rounds);
        const double *scores = scores_of(forest, &c->X, many ? many : 1);
        cr_assert_float_eq(h.last, loss_by_definition(c, scores, many), 1e-12);
        accel_forest_destroy(forest);
    }
}

Test(boosting_fit, the_baseline_is_the_constant_of_lowest_loss)
{
    for (accel_loss loss = ACCEL_LOSS_SQUARED; loss <= ACCEL_LOSS_LOG; loss++) {
        boosting_case *c = boosting_problem(301, loss, loss == ACCEL_LOSS_LOG ? 2 : 0);
        accel_forest *forest = fit(c);
        double losses[3], *scores = scratch(301, sizeof *scores);
        for (int step = 0; step < 3; step++) {
            for (int row = 0; row < 301; row++)
                scores[row] = accel_forest_ensemble(forest)->start[0] + 1e-5 * (step - 1);
            losses[step] = loss_by_definition(c, scores, 0);
        }
        cr_assert(losses[1] < losses[0] && losses[1] < losses[2]);
        accel_forest_destroy(forest);
    }
}

Test(boosting_fit, targets_threads_and_layouts_give_one_model)
{
    /* Enough rows for several segments, and for threads to share a histogram. */
    boosting_case *c = boosting_problem(40000, ACCEL_LOSS_LOG, 2);
    c->options.rounds = 2;
    c->options.max_features = 0.7;
    accel_forest *expected = fit(c);
    const accel_matrix X = c->X;
    for (layout how = 0; how < LAYOUT_COUNT; how++) {
        const char *target = use_target(how == 0);
        accel_context_set_threads(context, 2 * (int)how + 1);
        c->X = with_layout(&X, how);
        accel_forest *forest = fit(c);
        assert_ran_on(target);
        assert_same_model(forest, expected);
        accel_forest_destroy(forest);
    }
    accel_forest_destroy(expected);
}

Test(boosting_fit, a_saved_model_predicts_the_same)
{
    const boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_LOG, 3);
    accel_forest *forest = fit(c), *loaded;
    cr_assert_gt(accel_forest_ensemble(forest)->set_count, 0);
    const char *path = temporary_file();
    ASSERT_OK(accel_ensemble_save(context, accel_forest_ensemble(forest), path));
    ASSERT_OK(accel_forest_load(context, path, &loaded));
    cr_assert(same_bytes(scores_of(loaded, &c->X, 3), scores_of(forest, &c->X, 3),
                         sizeof(double) * ROWS * 3));
    accel_forest_destroy(forest);
    accel_forest_destroy(loaded);
}

static bool record_validation_loss(void *user, const accel_round *round)
{
    ((double *)user)[round->number] = round->validation_loss;
    return true;
}

Test(boosting_fit, patience_stops_at_the_first_stall_however_rows_are_held_out)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_SQUARED, 0);
    double *losses = scratch(201, sizeof *losses);
    int64_t held_out[200];
    for (int i = 0; i < 200; i++)
        held_out[i] = ROWS - 1 - i;
    c->options.rounds = 200;
    c->options.patience = 3;
    c->options.tol = 0.05;
    c->options.watcher = record_validation_loss;
    c->options.user = losses;
    c->options.held_out = held_out;
    c->options.held_out_count = 200;
    accel_forest *expected = fit(c);
    const int64_t rounds = accel_forest_ensemble(expected)->tree_count;
    for (int64_t end = 3; end <= rounds; end++) {
        const double best = fmin(losses[end], fmin(losses[end - 1], losses[end - 2]));
        cr_assert_eq(best < losses[end - 3] - 0.05, end < rounds);
    }

    c->X.rows -= 200;
    const accel_matrix rest =
        accel_matrix_f64(c->values + c->X.rows * BOOSTING_COLUMNS, 200, BOOSTING_COLUMNS);
    const accel_examples validation = {&rest, .y = c->y + c->X.rows};
    c->options.held_out_count = 0;
    c->options.validation = &validation;
    accel_forest *forest = fit(c);
    assert_same_model(forest, expected);
    accel_forest_destroy(forest);
    accel_forest_destroy(expected);
}

Test(boosting_fit, starts_resume_a_fit)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_LOG, 3);
    accel_forest *whole = fit(c);
    c->options.rounds /= 2;
    accel_forest *first = fit(c);
    c->examples.starts = scores_of(first, &c->X, 3);
    accel_forest *second = fit(c);
    double *scores = scratch(ROWS * 3, sizeof *scores);
    ASSERT_OK(accel_ensemble_predict(context, accel_forest_ensemble(second), &c->X,
                                     c->examples.starts, scores, NULL));
    cr_assert(same_bytes(scores, scores_of(whole, &c->X, 3), sizeof *scores * ROWS * 3));
    accel_forest_destroy(whole);
    accel_forest_destroy(first);
    accel_forest_destroy(second);
}

static void assert_stays_within(const accel_tree *tree, bool first_group)
{
    for (const accel_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        cr_assert(node->left < 0 || (node->feature == 0 || node->feature == 9) == first_group);
}

Test(boosting_fit, features_in_no_group_form_one)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_SQUARED, 0);
    c->options.group_starts = (const int64_t[]){0, 2};
    c->options.group_features = (const int64_t[]){0, 9};
    c->options.group_count = 1;
    c->options.rounds = 20;
    accel_forest *forest = fit(c);
    int inside = 0;
    for (int t = 0; t < 20; t++) {
        const accel_tree *tree = &accel_forest_ensemble(forest)->trees[t];
        const bool first_group = tree->nodes->feature == 0 || tree->nodes->feature == 9;
        assert_stays_within(tree, first_group);
        inside += first_group;
    }
    cr_assert(inside > 0 && inside < 20);
    accel_forest_destroy(forest);
}

static bool refuse(void *user, const int64_t *path, int64_t depth, uint8_t *flags)
{
    (void)user;
    (void)path;
    (void)flags;
    return depth < 2;
}

static bool stop_after_two(void *user, const accel_round *round)
{
    (void)user;
    return round->number < 2;
}

Test(boosting_fit, callbacks_end_a_fit)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_SQUARED, 0);
    c->options.watcher = stop_after_two;
    c->options.rounds = INT64_MAX;
    accel_forest *forest = fit(c), *untouched = forest;
    cr_assert_eq(accel_forest_ensemble(forest)->tree_count, 2);
    c->options.sampler = refuse;
    ASSERT_STATUS(accel_boosting_fit(context, &c->examples, &c->options, &forest), ACCEL_CANCELLED);
    cr_assert_eq(forest, untouched);
    accel_forest_destroy(forest);
}

static bool copy_last_scores(void *user, const accel_round *round)
{
    for (int64_t i = 0; i < ROWS * 3; i++)
        ((double *)user)[i] = round->training_scores[i % 3 * round->stride + i / 3];
    return true;
}

static bool has_no_scores(void *user, const accel_round *round)
{
    (void)user;
    return !round->training_scores && !round->validation_scores;
}

Test(boosting_fit, a_watcher_gets_the_scores_unless_it_skips_them)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_LOG, 3);
    c->options.max_features = 0.5;
    accel_forest *expected = fit(c);
    const double *expected_scores = scores_of(expected, &c->X, 3);
    for (int run = 0; run < 2 * TARGET_COUNT; run++) {
        use_target(run / 2);
        const bool skips = c->options.watcher_skips_scores = run % 2;
        c->options.watcher = skips ? has_no_scores : copy_last_scores;
        c->options.user = scratch(ROWS * 3, sizeof(double));
        accel_forest *forest = fit(c);
        assert_same_model(forest, expected);
        cr_assert(skips || same_bytes(c->options.user, expected_scores, sizeof(double) * ROWS * 3));
        accel_forest_destroy(forest);
    }
    accel_forest_destroy(expected);
}

static bool record_start(void *user, const accel_round *round)
{
    *(int64_t *)user = round->number;
    return true;
}

static bool cancel_once_started(void *user)
{
    return *(const int64_t *)user >= 0;
}

Test(boosting_fit, cancelling_reaches_the_trees_that_grow_side_by_side)
{
    boosting_case *c = boosting_problem(100000, ACCEL_LOSS_LOG, 3);
    int64_t rounds = -1;
    c->options.max_leaf_nodes = 0;
    c->options.min_samples_leaf = 1;
    c->options.watcher = record_start;
    c->options.user = &rounds;
    accel_context_set_threads(context, 3);
    accel_context_set_cancel(context, cancel_once_started, &rounds);
    ASSERT_STATUS(accel_boosting_fit(context, &c->examples, &c->options, NULL), ACCEL_CANCELLED);
    cr_assert_eq(rounds, 0);
}

Test(boosting_fit, gradients_that_overflow_give_empty_trees)
{
    boosting_case *c = boosting_problem(100, ACCEL_LOSS_SQUARED, 0);
    c->y[3] = 1e200;
    for (int target = 0; target < TARGET_COUNT; target++) {
        use_target(target);
        accel_forest *forest = fit(c);
        const accel_tree *tree = accel_forest_ensemble(forest)->trees;
        cr_assert(tree->node_count == 1 && tree->values[0] == 0);
        accel_forest_destroy(forest);
    }
}

static void assert_rejected(const boosting_case *c, const char *word)
{
    accel_forest *forest = NULL;
    ASSERT_INVALID(accel_boosting_fit(context, &c->examples, &c->options, &forest));
    assert_error_has(word);
    cr_assert_null(forest);
}

#define REJECTS(word, ...)                                          \
    do {                                                            \
        boosting_case *c = boosting_problem(50, ACCEL_LOSS_LOG, 3); \
        accel_boosting_options *o = &c->options;                    \
        (void)o;                                                    \
        __VA_ARGS__;                                                \
        assert_rejected(c, word);                                   \
    } while (0)

Test(boosting_fit, bad_input_is_named)
{
    static const int64_t twice[] = {1, 1}, outside[] = {50}, starts[] = {0, 2};
    static const int8_t rising[BOOSTING_COLUMNS] = {1};
    static const double zeros[50], undefined[150] = {NAN};
    REJECTS("examples", c->examples.X = NULL);
    REJECTS("y is null", c->examples.y = NULL);
    REJECTS("whole numbers", c->y[7] = 0.5);
    REJECTS("whole numbers", o->classes = 2);
    REJECTS("finite", c->y[7] = NAN);
    REJECTS("positive", o->loss = ACCEL_LOSS_GAMMA);
    REJECTS("negative", o->loss = ACCEL_LOSS_POISSON, c->y[0] = -1);
    REJECTS("quantile", o->loss = ACCEL_LOSS_QUANTILE, o->quantile = 1);
    REJECTS("sum to 0", c->examples.weights = zeros);
    REJECTS("weights holds", c->examples.weights = undefined);
    REJECTS("starts holds", c->examples.starts = undefined);
    REJECTS("rounds", o->rounds = 0);
    REJECTS("rate", o->rate = NAN);
    REJECTS("max_leaf_nodes", o->max_leaf_nodes = 1);
    REJECTS("min_samples_leaf", o->min_samples_leaf = 0);
    REJECTS("max_features", o->max_features = 0);
    REJECTS("max_bins", o->max_bins = 256);
    REJECTS("more categories", o->max_bins = 3);
    REJECTS("two classes", o->monotonic = rising);
    REJECTS("twice", o->held_out = twice, o->held_out_count = 2);
    REJECTS("held-out row", o->held_out = outside, o->held_out_count = 1);
    REJECTS("edge_rows", o->edge_rows = outside, o->edge_row_count = 1);
    REJECTS("group_features", o->group_starts = starts, o->group_features = twice,
            o->group_count = 1);
    REJECTS("options.size", o->size = 3);
    accel_bins *bins = scratch(BOOSTING_COLUMNS, sizeof *bins);
    bins[4] = (accel_bins){2, {1, 0}};
    REJECTS("ascend", o->bins = bins);
}
