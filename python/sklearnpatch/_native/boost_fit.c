/* The bindings boosting_bins() and boosting_fit(), which read histogram boosting's arguments. Its
 * callbacks are in boost_hooks.c. */
#include "boost_hooks.h"
#include "functions.h"

#include <accel_cluster.h>

static bool read_examples(buffers *owner, PyObject *targets, const accel_matrix *X, int64_t scores,
                          accel_examples *examples)
{
    PyObject *y_object, *weights_object, *starts_object;
    flat_array y, weights, starts;
    if (!PyArg_ParseTuple(targets, "OOO", &y_object, &weights_object, &starts_object) ||
        !view_flat(owner, y_object, "y", READ, ELEMENT_FLOAT64, X->rows, &y) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X->rows, &weights) ||
        !view_flat(owner, starts_object, "starts", OR_NONE, ELEMENT_FLOAT64,
                   element_count(X->rows, scores), &starts))
        return false;
    *examples = (accel_examples){X, y.data, weights.data, starts.data};
    return true;
}

/* Sets the options to their defaults, and then reads those that binning needs. */
static bool read_binning(buffers *owner, PyObject *binning, int64_t features, int bins_use,
                         accel_boosting_options *o, accel_bins **found)
{
    accel_boosting_options_init(o, sizeof *o);
    long long max_bins;
    PyObject *bins_object, *categorical_object, *edge_rows_object, *held_out_object;
    flat_array bins, categorical, edge_rows, held_out;
    if (!PyArg_ParseTuple(binning, "OLOOO", &bins_object, &max_bins, &categorical_object,
                          &edge_rows_object, &held_out_object) ||
        !view_flat(owner, bins_object, "bins", bins_use, ELEMENT_INT64,
                   element_count(features, sizeof(accel_bins) / sizeof(int64_t)), &bins) ||
        !view_flat(owner, categorical_object, "categorical", OR_NONE, ELEMENT_UINT8, features,
                   &categorical) ||
        !view_flat(owner, edge_rows_object, "edge_rows", OR_NONE, ELEMENT_INT64, ANY_LENGTH,
                   &edge_rows) ||
        !view_flat(owner, held_out_object, "held_out", OR_NONE, ELEMENT_INT64, ANY_LENGTH,
                   &held_out))
        return false;
    *found = bins.data;
    o->max_bins = max_bins;
    o->categorical = categorical.data;
    o->edge_rows = edge_rows.data;
    o->edge_row_count = edge_rows.length;
    o->held_out = held_out.data;
    o->held_out_count = held_out.length;
    return true;
}

static bool read_groups(buffers *owner, PyObject *starts_object, PyObject *features_object,
                        accel_boosting_options *o)
{
    flat_array starts, features;
    if (!view_flat(owner, starts_object, "group_starts", OR_NONE, ELEMENT_INT64, ANY_LENGTH,
                   &starts) ||
        !view_flat(owner, features_object, "group_features", OR_NONE, ELEMENT_INT64, ANY_LENGTH,
                   &features))
        return false;
    o->group_starts = starts.data;
    o->group_features = features.data;
    o->group_count = starts.length ? starts.length - 1 : 0;
    for (int64_t i = 0; i < starts.length; i++)
        if (o->group_starts[i] > features.length)
            return raise_value_error("a group reaches past group_features");
    return true;
}

static int64_t scores_of(const accel_boosting_options *o)
{
    return o->loss == ACCEL_LOSS_LOG && o->classes > 2 ? o->classes : 1;
}

static bool read_options(buffers *owner, PyObject *option_values, int64_t features,
                         accel_boosting_options *o)
{
    int loss, measures, lowest;
    long long counts[5];
    PyObject *start_object, *monotonic_object, *group_starts, *group_features;
    flat_array start, monotonic;
    if (!PyArg_ParseTuple(option_values, "idLLdLLLdppOOOO", &loss, &o->quantile, &counts[0],
                          &counts[1], &o->rate, &counts[2], &counts[3], &counts[4],
                          &o->l2_regularization, &measures, &lowest, &start_object,
                          &monotonic_object, &group_starts, &group_features))
        return false;
    o->loss = (accel_loss)loss;
    /* With 0, the library would count the classes, and the arrays' lengths would be unknown. */
    o->classes = counts[0] > 2 ? counts[0] : 2;
    o->rounds = counts[1];
    o->max_leaf_nodes = counts[2];
    o->max_depth = counts[3];
    o->min_samples_leaf = counts[4];
    o->measure_losses = measures;
    o->lowest_of_equal_bins = lowest;
    if (!view_flat(owner, start_object, "start", OR_NONE, ELEMENT_FLOAT64, scores_of(o), &start) ||
        !view_flat(owner, monotonic_object, "monotonic", OR_NONE, ELEMENT_UINT8, features,
                   &monotonic))
        return false;
    o->start = start.data;
    o->monotonic = monotonic.data;
    return read_groups(owner, group_starts, group_features, o);
}

static PyObject *find_bins(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "weights", "binning", NULL};
    PyObject *settings, *data, *weights_object, *binning;
    accel_matrix X;
    flat_array weights;
    accel_boosting_options options;
    accel_bins *bins;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOO!:boosting_bins", names, &PyTuple_Type,
                                     &settings, &data, &weights_object, &PyTuple_Type, &binning) ||
        !view_matrix(owner, data, "X", &X) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows, &weights) ||
        !read_binning(owner, binning, X.columns, WRITE, &options, &bins) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_examples examples = {&X, .weights = weights.data};
    return without_result(
        end_call(&call, accel_boosting_bins(call.context, &examples, &options, bins)));
}

static bool read_validation(buffers *owner, PyObject *validation, int64_t scores, accel_matrix *X,
                            accel_examples *examples)
{
    PyObject *data, *targets;
    if (!PyTuple_Check(validation)) {
        PyErr_SetString(PyExc_TypeError, "validation must be a tuple or None");
        return false;
    }
    return PyArg_ParseTuple(validation, "OO!", &data, &PyTuple_Type, &targets) &&
           view_matrix(owner, data, "X_val", X) &&
           read_examples(owner, targets, X, scores, examples);
}

static PyObject *fit(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",
                            "",
                            "targets",
                            "validation",
                            "binning",
                            "options",
                            "scorer_buffers",
                            "on_round",
                            "sample",
                            "read",
                            "max_cached_columns",
                            NULL};
    PyObject *settings, *data, *targets, *validation_object, *binning, *option_values,
        *scorer_buffers;
    accel_matrix X, validation_X;
    accel_examples examples, validation;
    accel_boosting_options options;
    accel_bins *bins;
    native_call call;
    long long max_cached_columns = 0;
    buffers block = {.count = 0};
    boost_hooks hooks = {.call = &call, .options = &options, .block = &block};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OO!OO!O!OOO|OL:boosting_fit", names,
                                     &PyTuple_Type, &settings, &data, &PyTuple_Type, &targets,
                                     &validation_object, &PyTuple_Type, &binning, &PyTuple_Type,
                                     &option_values, &scorer_buffers, &hooks.on_round,
                                     &hooks.sample, &hooks.read, &max_cached_columns) ||
        !view_matrix(owner, data, "X", &X) ||
        !read_binning(owner, binning, X.columns, READ, &options, &bins) ||
        !read_options(owner, option_values, X.columns, &options) ||
        !read_examples(owner, targets, &X, scores_of(&options), &examples))
        return NULL;
    if (validation_object != Py_None) {
        if (!read_validation(owner, validation_object, scores_of(&options), &validation_X,
                             &validation))
            return NULL;
        options.validation = &validation;
    }
    hooks.features = X.columns;
    hooks.scores = scores_of(&options);
    options.bins = bins;
    options.watcher = report_round;
    options.watcher_skips_scores = scorer_buffers == Py_None;
    options.sampler = hooks.sample == Py_None ? NULL : sample_features;
    options.user = &hooks;
    if (!read_scorer_buffers(owner, scorer_buffers, X.rows, &hooks) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_row_reader reader = {read_block, &hooks, max_cached_columns};
    PyObject *run = end_call(
        &call, hooks.read ? accel_boosting_fit_blocks(call.context, &examples, &options, &reader)
                          : accel_boosting_fit(call.context, &examples, &options, NULL));
    release_buffers(&block);
    return without_result(run);
}

DEFINE_ENTRY_POINT(find_bins)
DEFINE_ENTRY_POINT(fit)

PyMethodDef boost_fit_functions[] = {
    {"boosting_bins", WITH_KEYWORDS(py_find_bins), NULL},
    {"boosting_fit", WITH_KEYWORDS(py_fit), NULL},
    {NULL, NULL, 0, NULL},
};
