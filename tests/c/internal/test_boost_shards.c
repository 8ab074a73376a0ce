/* Histogram boosting over uneven shards gives the bits of a single fit. */
#include "../support/boosting.h"
#include "cluster.h"
#include "libaccel/algorithms/hist_gbdt/fit.h"

#include <math.h>

TestSuite(boost_shards, .init = set_up, .fini = tear_down, .timeout = 120);

enum {
    ROWS = 4000
};

typedef struct {
    accel_matrix X;
    accel_examples examples;
    accel_boosting_options options;
    accel_forest *forest;
    double losses[2];
} shard;

static bool record_losses(void *user, const accel_round *round)
{
    double *losses = user;
    losses[0] = round->training_loss;
    losses[1] = round->validation_loss;
    return true;
}

static bool read_block(void *user, int64_t first, accel_matrix *block)
{
    const accel_matrix *X = user;
    *block = accel_matrix_f64((const double *)X->data + first * X->columns,
                              min(333, X->rows - first), X->columns);
    return true;
}

/* Half of the shards read their rows in blocks. */
static accel_status fit_shard(job *j, int rank, void *all)
{
    shard *s = (shard *)all + rank;
    const accel_row_reader reader = {read_block, &s->X, .max_cached_columns = rank};
    return boost_fit(j, &s->examples, &s->options, rank % 3 ? NULL : &reader, &s->forest);
}

static void take_rows(const boosting_case *c, int64_t begin, int64_t end, shard *s)
{
    s->X = accel_matrix_f64(c->values + begin * BOOSTING_COLUMNS, end - begin, BOOSTING_COLUMNS);
    s->examples =
        (accel_examples){&s->X, .y = c->y + begin,
                         .weights = c->examples.weights ? c->examples.weights + begin : NULL};
    s->options = c->options;
    s->options.user = s->losses;
    int64_t *held_out = scratch(c->options.held_out_count + 1, sizeof *held_out), count = 0;
    for (int64_t i = 0; i < c->options.held_out_count; i++)
        if (c->options.held_out[i] >= begin && c->options.held_out[i] < end)
            held_out[count++] = c->options.held_out[i] - begin;
    s->options.held_out = held_out;
    s->options.held_out_count = count;
}

/* Returns the number of exchanges in a fit. */
static int64_t check_splits(boosting_case *c)
{
    int64_t exchanges = 0;
    static const int64_t splits[][SHARDS + 1] = {
        {0, 1, 40, 2777, ROWS}, {0, 0, 500, 500, ROWS}, {0, ROWS - 1, ROWS, ROWS, ROWS}};
    accel_bins *bins = scratch(BOOSTING_COLUMNS, sizeof *bins);
    ASSERT_OK(accel_boosting_bins(context, &c->examples, &c->options, bins));
    double *losses = scratch(2, sizeof *losses);
    c->options.measure_losses = true;
    c->options.watcher = record_losses;
    c->options.user = losses;
    accel_forest *expected;
    ASSERT_OK(accel_boosting_fit(context, &c->examples, &c->options, &expected));
    cr_assert_gt(accel_forest_ensemble(expected)->trees[0].node_count, 1);
    c->options.bins = bins;
    for (size_t i = 0; i < COUNT(splits); i++) {
        shard *all = scratch(SHARDS, sizeof *all);
        for (int rank = 0; rank < SHARDS; rank++)
            take_rows(c, splits[i][rank], splits[i][rank + 1], &all[rank]);
        shards_overlap = i != 1;
        exchanges = run_on_shards(fit_shard, all);
        for (shard *s = all; s < all + SHARDS; s++) {
            assert_same_model(s->forest, expected);
            cr_assert(same_bytes(s->losses, losses, sizeof s->losses));
            accel_forest_destroy(s->forest);
        }
    }
    accel_forest_destroy(expected);
    return exchanges;
}

Test(boost_shards, every_loss_with_and_without_weights_of_many_sizes)
{
    double *weights = scratch(ROWS, sizeof *weights);
    for (int row = 0; row < ROWS; row++)
        weights[row] = row % 7 ? pow(10, 12 * uniform() - 6) : 0;
    for (accel_loss loss = ACCEL_LOSS_SQUARED; loss <= ACCEL_LOSS_LOG; loss++)
        for (int weighted = 0; weighted < 2; weighted++) {
            boosting_case *c = boosting_problem(ROWS, loss, loss == ACCEL_LOSS_LOG ? 2 : 0);
            c->options.rounds = 2;
            c->examples.weights = weighted ? weights : NULL;
            check_splits(c);
        }
}

Test(boost_shards, a_class_and_a_missing_value_on_one_shard_only)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_LOG, 2);
    c->y[ROWS - 1] = 2;
    c->values[(ROWS - 1) * BOOSTING_COLUMNS + 9] = NAN;
    c->options.max_features = 0.5;
    c->options.rounds = 2;
    check_splits(c);
}

Test(boost_shards, early_stopping_with_all_validation_rows_on_one_shard)
{
    boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_SQUARED, 0);
    int64_t *held_out = scratch(500, sizeof *held_out);
    for (int i = 0; i < 500; i++)
        held_out[i] = i;
    c->options.held_out = held_out;
    c->options.held_out_count = 500;
    c->options.rounds = 1000;
    c->options.rate = 0.5;
    c->options.patience = 2;
    c->options.tol = 0.02;
    check_splits(c);
}

Test(boost_shards, lookahead_saves_exchanges_and_changes_no_tree)
{
    static const int64_t leaves[] = {2, 3, 7, 31, 0};
    for (size_t i = 0; i < COUNT(leaves); i++) {
        boosting_case *c = boosting_problem(ROWS, ACCEL_LOSS_SQUARED, 0);
        c->options.rounds = 6;
        c->options.max_leaf_nodes = leaves[i];
        const int64_t exchanges = check_splits(c);
        if (leaves[i] == 31)
            cr_assert(exchanges < 6 * 22 && overlapped_exchanges() >= 6);
    }
}
