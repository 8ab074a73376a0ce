#include "libaccel/algorithms/exact_trees/problem.h"

#include "libaccel/algorithms/exact_trees/absolute_error.h"
#include "libaccel/algorithms/exact_trees/categories.h"
#include "libaccel/core/size_limits.h"
#include "libaccel/ops/backend.h"

#include <inttypes.h>

const char *weights_error(const double *weights, int64_t rows, accel_status *status)
{
    bool finite = true, negative = false, extreme = false, any = false;
    for (int64_t row = 0; row < rows; row++) {
        const double w = weights[row];
        finite &= fabs(w) < INFINITY;
        negative |= w < 0;
        extreme |= (w > 0) & ((w < 1e-140) | (w > 1e140));
        any |= w != 0;
    }
    *status = finite && any ? ACCEL_UNSUPPORTED : ACCEL_INVALID_ARGUMENT;
    return !finite    ? "a weight is NaN or infinite"
           : !any     ? "all of a tree's weights are zero"
           : negative ? "a weight is negative"
           : extreme  ? "a weight is under 1e-140 or over 1e140"
                      : NULL;
}

static accel_status require(job *j, const char *name, int64_t value, int64_t lowest)
{
    if (value >= lowest)
        return ACCEL_OK;
    return job_reject(j, "%s must be at least %" PRId64 ", not %" PRId64, name, lowest, value);
}

static accel_status check_options(job *j, const accel_forest_options *o, int64_t rows)
{
    if ((unsigned)o->criterion > ACCEL_ABSOLUTE_ERROR)
        return job_reject(j, "criterion is unknown: %d", (int)o->criterion);
    if ((unsigned)o->splitter > ACCEL_RANDOM_SPLITS)
        return job_reject(j, "splitter is unknown: %d", (int)o->splitter);
    TRY(require(j, "trees", o->trees, 1));
    TRY(require(j, "bootstrap_rows", o->bootstrap_rows, -1));
    TRY(require(j, "classes", o->classes, 0));
    TRY(require(j, "max_features", o->max_features, 0));
    TRY(require(j, "max_depth", o->max_depth, 0));
    TRY(require(j, "max_leaf_nodes", o->max_leaf_nodes, o->max_leaf_nodes ? 2 : 0));
    TRY(require(j, "min_samples_split", o->min_samples_split, 2));
    TRY(require(j, "min_samples_leaf", o->min_samples_leaf, 1));
    if (!(o->min_weight_fraction_leaf >= 0 && o->min_weight_fraction_leaf <= 0.5))
        return job_reject(j, "min_weight_fraction_leaf must be from 0 to 0.5, not %g",
                          o->min_weight_fraction_leaf);
    if (!(o->min_impurity_decrease >= 0))
        return job_reject(j, "min_impurity_decrease must be at least 0, not %g",
                          o->min_impurity_decrease);
    accel_status status;
    const char *error = o->weights ? weights_error(o->weights, rows, &status) : NULL;
    return error ? job_fail(j, status, "%s", error) : ACCEL_OK;
}

static accel_status read_labels(tree_problem *p, arena *memory, const table *y)
{
    job *j = p->job;
    int32_t *labels = arena_alloc(memory, y->rows * y->columns, sizeof *labels);
    double *n_log_n = arena_alloc(memory, TABULATED_COUNTS, sizeof *n_log_n);
    TRY(job_check_memory(j, memory));
    p->classes = (int32_t)p->options.classes;
    const int32_t limit = p->classes ? p->classes : MAX_NODE_VALUES;
    for (int64_t row = 0; row < y->rows; row++)
        for (int64_t output = 0; output < y->columns; output++) {
            const double label = load_value(table_row(y, row), y->type, output);
            if (!(label >= 0 && label < limit && label == (int32_t)label))
                return job_reject(
                    j, "y has %g in row %" PRId64 ", which is not a class number under %d", label,
                    row, limit);
            labels[row * y->columns + output] = (int32_t)label;
            p->classes = (int32_t)max(p->classes, (int32_t)label + 1);
        }
    for (int n = 0; p->options.criterion == ACCEL_ENTROPY && n < TABULATED_COUNTS; n++)
        n_log_n[n] = n ? n * log(n) : 0;
    p->labels = labels;
    p->n_log_n = n_log_n;
    return ACCEL_OK;
}

static accel_status read_targets(tree_problem *p, arena *memory, const table *y)
{
    job *j = p->job;
    const bool counts = p->options.criterion == ACCEL_POISSON;
    if (y->range.largest > 1e70)
        return job_fail(j, ACCEL_UNSUPPORTED, "y has a value over 1e70 in size");
    double *targets = arena_alloc(memory, y->rows * y->columns, sizeof *targets);
    double *y_log_y = arena_alloc_zeroed(memory, counts ? y->rows : 0, sizeof *y_log_y);
    TRY(job_check_memory(j, memory));
    for (int64_t row = 0; row < y->rows; row++)
        for (int64_t output = 0; output < y->columns; output++) {
            const double value = load_value(table_row(y, row), y->type, output);
            targets[row * y->columns + output] = value;
            if (counts && value < 0)
                return job_reject(j, "y is negative in row %" PRId64 ", which Poisson forbids",
                                  row);
            if (counts && value > 0)
                y_log_y[row] += value * log(value);
        }
    p->targets = targets;
    p->y_log_y = y_log_y;
    return p->options.criterion == ACCEL_ABSOLUTE_ERROR ? rank_targets(p, memory) : ACCEL_OK;
}

static accel_status check_monotonic(const tree_problem *p)
{
    const int8_t *directions = p->options.monotonic;
    if (directions && (p->outputs > 1 || p->classes > 2))
        return job_reject(p->job, "monotonic needs one output, and at most two classes");
    for (int64_t f = 0; directions && f < p->view.columns; f++)
        if (directions[f] < -1 || directions[f] > 1)
            return job_reject(p->job, "monotonic has %d, which is not -1, 0 or 1", directions[f]);
    return ACCEL_OK;
}

static accel_status list_weighted_rows(tree_problem *p, arena *memory, int64_t rows)
{
    const double *weights = p->options.weights;
    int32_t *listed = arena_alloc(memory, weights ? rows : 0, sizeof *listed);
    TRY(job_check_memory(p->job, memory));
    p->weighted_rows = listed;
    p->weighted_count = weights ? 0 : rows;
    for (int64_t row = 0; weights && row < rows; row++)
        if (weights[row] > 0)
            listed[p->weighted_count++] = (int32_t)row;
    return ACCEL_OK;
}

static accel_status check_rows(job *j, training_rows X, const accel_matrix *view)
{
    const ranked_columns *c = X.columns;
    if (c && (c->rows != view->rows || c->count != view->columns))
        return job_reject(j, "columns was made from a %" PRId64 "x%" PRId64 " matrix, not from X",
                          c->rows, c->count);
    if (c && !c->sparse != !X.sparse)
        return job_reject(j, "columns was made from a %s matrix, not from X",
                          c->sparse ? "sparse" : "dense");
    return X.sparse ? require_host(j, "sparse input") : ACCEL_OK;
}

accel_status problem_create(tree_problem *p, job *j, arena *memory, training_rows X,
                            const accel_matrix *y_view, const accel_forest_options *options)
{
    const accel_matrix view =
        X.sparse ? accel_matrix_f32(NULL, X.sparse->rows, X.sparse->columns) : *X.dense;
    const int64_t rows = view.rows, features = view.columns;
    TRY(check_rows(j, X, &view));
    if (options->criterion == ACCEL_ABSOLUTE_ERROR)
        TRY(require_host(j, "absolute error"));
    TRY(check_options(j, options, rows));
    TRY(node_layout_check(j, options->layout));
    table y;
    TRY(table_from_matrix(j, memory, "y", y_view, &y));
    if (y.rows != rows)
        return job_reject(j, "y has %" PRId64 " rows, but X has %" PRId64, y.rows, rows);
    *p = (tree_problem){.job = j,
                        .kernels = j->kernels->trees,
                        .view = view,
                        .sparse = X.sparse,
                        .given_columns = X.columns,
                        .options = *options,
                        .outputs = (int32_t)y.columns};
    TRY(options->criterion <= ACCEL_ENTROPY ? read_labels(p, memory, &y)
                                            : read_targets(p, memory, &y));
    TRY(check_limit(j, ACCEL_UNSUPPORTED, "the number of values in a node", problem_width(p),
                    MAX_NODE_VALUES));
    TRY(check_monotonic(p));
    TRY(categories_check(p));
    TRY(list_weighted_rows(p, memory, rows));

    accel_forest_options *o = &p->options;
    p->layout = o->layout ? o->layout : o->category_counts ? &categorical_layout : &numeric_layout;
    if (o->bootstrap_rows < 0)
        o->bootstrap_rows = p->weighted_count;
    if (o->max_features == 0)
        o->max_features = p->classes ? (int64_t)sqrt((double)features) : features;
    o->max_features = min(o->max_features, features);
    o->max_depth = o->max_depth ? min(o->max_depth, rows) : rows;
    o->max_leaf_nodes = min(o->max_leaf_nodes, rows + 1);
    o->min_samples_leaf = min(o->min_samples_leaf, rows);
    o->min_samples_split = max(o->min_samples_split, 2 * o->min_samples_leaf);
    return ACCEL_OK;
}
