/* The workloads that grow trees, predict with them, and keep them in files. */
#include "../support/boosting.h"
#include "../support/oracles.h"
#include "workloads.h"

#include <math.h>

static uint64_t hash_ensemble(const accel_ensemble *e)
{
    const int64_t width = e->combination == ACCEL_BOOSTED ? 1
                          : e->classes                    ? e->outputs * e->classes
                                                          : e->outputs;
    const int64_t stride = e->layout ? e->layout->stride : (int64_t)sizeof(accel_node);
    const size_t node_bytes = e->layout ? (size_t)stride : offsetof(accel_node, missing_left) + 1;
    uint64_t hash = add_to_digest(0, e->sets, (size_t)e->set_count * sizeof *e->sets);
    for (const accel_tree *tree = e->trees; tree < e->trees + e->tree_count; tree++)
        for (int64_t i = 0; i < tree->node_count; i++) {
            hash = add_to_digest(hash, (const char *)tree->nodes + i * stride, node_bytes);
            hash = add_to_digest(hash, tree->values + i * width, (size_t)width * sizeof(double));
        }
    return hash;
}

static void digest_forest(accel_context *c, const workload *w, void *out)
{
    (void)c, (void)w;
    accel_forest *forest = *(accel_forest **)out;
    *(uint64_t *)out = hash_ensemble(accel_forest_ensemble(forest));
    accel_forest_destroy(forest);
}

/* ---- Forests ---- */

static accel_status fit_forest(accel_context *c, const workload *w, void *out)
{
    return w->csr.rows ? accel_forest_fit_csr(c, &w->csr, &w->other, &w->forest, out)
                       : accel_forest_fit(c, &w->X, &w->other, &w->forest, out);
}

static accel_status fit_isolation_forest(accel_context *c, const workload *w, void *out)
{
    accel_isolation_options o;
    accel_isolation_options_init(&o, sizeof o);
    o.trees = 2;
    return accel_isolation_forest_fit(c, &w->X, &o, out);
}

static workload *add_forest(workload **list, const char *name, accel_matrix X,
                            accel_criterion criterion, int64_t trees, int64_t outputs)
{
    double *y = scratch(X.rows * outputs, sizeof *y);
    for (int64_t i = 0; i < X.rows * outputs; i++) {
        const double signal = fabs(value_at(&X, i / outputs, i % outputs)) + uniform();
        y[i] = criterion <= ACCEL_ENTROPY ? fmod(floor(signal), 3) : signal;
    }
    workload *w = add_workload(list, (workload){name, fit_forest, 8, digest_forest, .X = X});
    w->other = accel_matrix_f64(y, X.rows, outputs);
    accel_forest_options_init(&w->forest, sizeof w->forest);
    w->forest.criterion = criterion;
    w->forest.trees = trees;
    return w;
}

static accel_status create_columns(accel_context *c, const workload *w, void *out)
{
    return accel_columns_create(c, &w->X, out);
}

static void digest_columns(accel_context *c, const workload *w, void *out)
{
    accel_columns *columns = *(accel_columns **)out;
    workload fit = *w;
    fit.forest.columns = columns;
    if (fit_forest(c, &fit, out) == ACCEL_OK)
        digest_forest(c, w, out);
    accel_columns_destroy(columns);
}

/* The second fit takes over the device session that the first one left with the columns. */
static accel_status fit_twice(accel_context *c, const workload *w, void *out)
{
    accel_columns *columns = NULL;
    accel_forest *first = NULL;
    workload fit = *w;
    accel_status status = accel_columns_create(c, &w->X, &columns);
    fit.forest.columns = columns;
    if (status == ACCEL_OK)
        status = fit_forest(c, &fit, &first);
    if (status == ACCEL_OK)
        status = fit_forest(c, &fit, out);
    accel_forest_destroy(first);
    accel_columns_destroy(columns);
    return status;
}

workload *forest_workloads(void)
{
    static const int8_t directions[6] = {1, 0, -1};
    workload *list = NULL;
    const accel_matrix X = blobs(ACCEL_FLOAT32, 200, 6, 5, 3);
    ((float *)X.data)[5] = NAN;
    add_forest(&list, "gini", X, ACCEL_GINI, 3, 1);
    add_forest(&list, "two outputs", X, ACCEL_ENTROPY, 1, 2)->forest.weights = random_weights(200);
    add_forest(&list, "extra", X, ACCEL_POISSON, 2, 1)->forest.splitter = ACCEL_RANDOM_SPLITS;

    workload *w = add_forest(&list, "best first", X, ACCEL_SQUARED_ERROR, 1, 1);
    w->forest.max_leaf_nodes = 20;
    w->forest.monotonic = directions;
    add_workload(&list, *w)->call = fit_twice;
    w = add_workload(&list, *w);
    w->call = create_columns;
    w->digest = digest_columns;

    static const int64_t category_counts[3] = {20, -1, 20};
    const accel_matrix coded = blobs(ACCEL_FLOAT32, 200, 3, 5, 3);
    for (int64_t i = 0; i < coded.rows * coded.columns; i++)
        ((float *)coded.data)[i] = (float)floor(20 * uniform());
    w = add_forest(&list, "categories", coded, ACCEL_SQUARED_ERROR, 2, 1);
    w->forest.category_counts = category_counts;

    const accel_matrix tall = blobs(ACCEL_FLOAT64, 4500, 8, 5, 3);
    add_forest(&list, "large nodes", tall, ACCEL_SQUARED_ERROR, 1, 1)->forest.max_depth = 2;
    const accel_matrix wide = blobs(ACCEL_FLOAT32, 40, 400, 5, 3);
    add_forest(&list, "ranked by node", wide, ACCEL_GINI, 2, 1)->forest.max_depth = 2;
    w = add_forest(&list, "coded by node", wide, ACCEL_GINI, 2, 1);
    w->forest.splitter = ACCEL_RANDOM_SPLITS;
    w->forest.max_features = 3;
    const accel_matrix deep = blobs(ACCEL_FLOAT32, 400, 60, 5, 3);
    add_forest(&list, "ranked part-way", deep, ACCEL_SQUARED_ERROR, 3, 1)->forest.max_features = 4;
    make_sparse(add_forest(&list, "sparse", deep, ACCEL_GINI, 3, 1));
    make_sparse(add_forest(&list, "few sparse rows", wide, ACCEL_SQUARED_ERROR, 2, 1));
    add_forest(&list, "absolute error", X, ACCEL_ABSOLUTE_ERROR, 2, 2)->cpu_only = true;
    add_workload(&list, (workload){"isolation", fit_isolation_forest, 8, digest_forest,
                                   .X = blobs(ACCEL_FLOAT32, 400, 4, 3, 1)});
    return list;
}

/* ---- Histogram boosting ---- */

static accel_status fit_boosting(accel_context *c, const workload *w, void *out)
{
    return accel_boosting_fit(c, w->examples, &w->boosting, out);
}

static accel_status find_bins(accel_context *c, const workload *w, void *out)
{
    return accel_boosting_bins(c, w->examples, &w->boosting, out);
}

static workload *add_boosting(workload **list, const char *name, int64_t rows, accel_loss loss,
                              int classes)
{
    boosting_case *problem = boosting_problem(rows, loss, classes);
    if (loss == ACCEL_LOSS_QUANTILE)
        problem->examples.weights = random_weights(rows);
    problem->options.rounds = 2;
    problem->options.max_leaf_nodes = 6;
    return add_workload(list,
                        (workload){name, fit_boosting, 8, digest_forest, .X = problem->X,
                                   .boosting = problem->options, .examples = &problem->examples});
}

workload *boosting_workloads(void)
{
    static const int64_t held_out[] = {3, 50, 7, 99}, starts[] = {0, 2}, group[] = {0, 9};
    static const int8_t directions[BOOSTING_COLUMNS] = {1};
    workload *list = NULL;
    add_boosting(&list, "classes", 200, ACCEL_LOSS_LOG, 4);
    add_boosting(&list, "tall", 5000, ACCEL_LOSS_ABSOLUTE, 0)->boosting.rounds = 1;

    workload *w = add_boosting(&list, "weighted quantile", 200, ACCEL_LOSS_QUANTILE, 0);
    w->boosting.held_out = held_out;
    w->boosting.held_out_count = COUNT(held_out);
    w->boosting.patience = 1;
    w = add_workload(&list, *w);
    w->call = find_bins;
    w->digest = NULL;
    w->output_bytes = BOOSTING_COLUMNS * sizeof(accel_bins);
    w->boosting.edge_rows = held_out;
    w->boosting.edge_row_count = COUNT(held_out);

    w = add_boosting(&list, "constrained", 200, ACCEL_LOSS_POISSON, 0);
    w->boosting.monotonic = directions;
    w->boosting.group_starts = starts;
    w->boosting.group_features = group;
    w->boosting.group_count = 1;
    w->boosting.max_features = 0.7;
    w->boosting.rounds = 6;
    w->boosting.validation = &boosting_problem(50, ACCEL_LOSS_POISSON, 0)->examples;
    w->boosting.measure_losses = true;
    return list;
}

/* ---- Predictions and model files ---- */

static accel_status predict(accel_context *c, const workload *w, void *out)
{
    const bool classifies = w->ensemble->classes > 0;
    return accel_ensemble_predict(c, w->ensemble, &w->X, NULL, classifies ? NULL : out,
                                  classifies ? out : NULL);
}

static accel_status apply(accel_context *c, const workload *w, void *out)
{
    return w->cpu_only ? accel_ensemble_apply_csr(c, w->ensemble, &w->csr, out)
                       : accel_ensemble_apply(c, w->ensemble, &w->X, out);
}

static accel_status load(accel_context *c, const workload *w, void *out)
{
    return accel_forest_load(c, w->path, out);
}

/* The file holds this model already, so it must still do so after a failure. */
static accel_status save(accel_context *c, const workload *w, void *out)
{
    (void)out;
    return accel_ensemble_save(c, w->ensemble, w->path);
}

static void digest_file(accel_context *c, const workload *w, void *out)
{
    if (load(c, w, out) == ACCEL_OK)
        digest_forest(c, w, out);
}

static void add_uses_of_model(workload **list, const workload *fit)
{
    accel_forest *forest;
    ASSERT_OK(fit->call(context, fit, &forest));
    const accel_ensemble *e = keep_forest(forest);
    const char *path = temporary_file();
    ASSERT_OK(accel_ensemble_save(context, e, path));
    add_workload(list, (workload){fit->name, load, 8, digest_forest, .path = path});
    add_workload(list, (workload){fit->name, save, 8, digest_file, .ensemble = e, .path = path});

    workload w = {fit->name,
                  predict,
                  (size_t)(8 * fit->X.rows * e->tree_count),
                  .writes_as_it_goes = true,
                  .X = fit->X,
                  .ensemble = e};
    add_workload(list, w);
    add_workload(list, w)->call = apply;
    add_workload(list, w)->X.rows = 2;
    if (e->unrounded)
        return;
    w.call = apply;
    make_sparse(add_workload(list, w));
    make_sparse(add_workload(list, w))->csr.rows = 2;
}

workload *prediction_workloads(void)
{
    workload *list = NULL, *fits = NULL;
    const accel_matrix X = blobs(ACCEL_FLOAT32, 3000, 6, 5, 3);
    add_forest(&fits, "classifying", X, ACCEL_GINI, 8, 1)->forest.max_depth = 6;
    add_forest(&fits, "regressing", X, ACCEL_SQUARED_ERROR, 3, 2)->forest.max_depth = 6;
    add_boosting(&fits, "small unrounded trees", 3000, ACCEL_LOSS_LOG, 3);
    workload *w = add_boosting(&fits, "large unrounded trees", 3000, ACCEL_LOSS_SQUARED, 0);
    w->boosting.max_leaf_nodes = 300;
    w->boosting.min_samples_leaf = 1;
    for (w = fits; w; w = w->next)
        add_uses_of_model(&list, w);
    return list;
}

workload *large_tree_workloads(void)
{
    workload *list = NULL;
    add_uses_of_model(&list, add_boosting(&list, "very tall", 70000, ACCEL_LOSS_QUANTILE, 0));
    add_boosting(&list, "very tall, with classes", 30000, ACCEL_LOSS_LOG, 3)->boosting.rounds = 1;
    const accel_matrix X = blobs(ACCEL_FLOAT32, 20000, 16, 5, 3);
    workload *w = add_forest(&list, "tall", X, ACCEL_GINI, 6, 1);
    w->forest.max_depth = 12;
    add_uses_of_model(&list, w);
    return list;
}
