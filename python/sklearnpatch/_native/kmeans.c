/* The Python bindings of the k-means functions. */
#include "buffers.h"
#include "call.h"
#include "functions.h"

/* Exactly one is not None, and it picks the kind of initialisation. */
typedef struct init_objects {
    PyObject *draws, *rows, *centers;
} init_objects;

static bool view_init(buffers *owner, const init_objects *init, int64_t columns,
                      accel_kmeans_options *options)
{
    if ((init->draws != Py_None) + (init->rows != Py_None) + (init->centers != Py_None) != 1) {
        PyErr_SetString(PyExc_TypeError, "give one of draws, initial_rows and initial_centers");
        return false;
    }
    int64_t count = element_count(options->n_init, options->clusters);
    flat_array draws, rows, centers;
    if (!view_flat(owner, init->draws, "draws", OR_NONE, ELEMENT_FLOAT64, ANY_LENGTH, &draws) ||
        !view_flat(owner, init->rows, "initial_rows", OR_NONE, ELEMENT_INT64, count, &rows) ||
        !view_flat(owner, init->centers, "initial_centers", OR_NONE, ELEMENT_FLOAT64,
                   element_count(count, columns), &centers))
        return false;

    options->init = ACCEL_KMEANS_PLUS_PLUS;
    if (init->rows != Py_None)
        options->init = ACCEL_KMEANS_ROWS;
    if (init->centers != Py_None)
        options->init = ACCEL_KMEANS_CENTERS;
    options->draws = draws.data;
    options->draw_count = draws.length;
    options->initial_rows = rows.data;
    options->initial_centers = centers.data;
    return true;
}

static PyObject *fit(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {
        "",       "",    "centers",  "labels", "weights",      "clusters",        "max_iter",
        "n_init", "tol", "progress", "draws",  "initial_rows", "initial_centers", "absolute_tol",
        NULL};
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    PyObject *settings, *data, *centers_object, *labels_object, *weights_object;
    PyObject *progress = Py_None;
    init_objects init = {Py_None, Py_None, Py_None};
    long long clusters, max_iter, n_init;
    int absolute_tol = false;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!OOOOLLLd|OOOOp:kmeans_fit", names, &PyTuple_Type, &settings, &data,
            &centers_object, &labels_object, &weights_object, &clusters, &max_iter, &n_init,
            &options.tol, &progress, &init.draws, &init.rows, &init.centers, &absolute_tol))
        return NULL;
    options.absolute_tol = absolute_tol;
    options.clusters = clusters;
    options.max_iter = max_iter;
    options.n_init = n_init;

    dense_or_csr X;
    flat_array centers, labels, weights;
    if (!view_dense_or_csr(owner, data, &X) ||
        !view_flat(owner, centers_object, "centers", WRITE, X.type,
                   element_count(clusters, X.columns), &centers) ||
        !view_flat(owner, labels_object, "labels", WRITE, ELEMENT_INT32, X.rows, &labels) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows, &weights) ||
        !view_init(owner, &init, X.columns, &options))
        return NULL;
    options.weights = weights.data;

    native_call call;
    if (!begin_call(&call, settings, progress))
        return NULL;
    accel_kmeans_summary summary = {0};
    accel_status status = X.is_csr ? accel_kmeans_fit_csr(call.context, &X.csr, &options,
                                                          centers.data, labels.data, &summary)
                                   : accel_kmeans_fit(call.context, &X.dense, &options,
                                                      centers.data, labels.data, &summary);
    PyObject *run = end_call(&call, status);
    if (!run)
        return NULL;
    return Py_BuildValue("N(ddLL)", run, summary.inertia, summary.tolerance,
                         (long long)summary.iterations, (long long)summary.distinct_clusters);
}

static PyObject *plusplus(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "rows", "weights", "draws", "local_trials", NULL};
    PyObject *settings, *data, *rows_object, *weights_object, *draws_object;
    long long local_trials;
    dense_or_csr X;
    flat_array rows, weights, draws;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOOL:kmeans_plusplus", names,
                                     &PyTuple_Type, &settings, &data, &rows_object, &weights_object,
                                     &draws_object, &local_trials) ||
        !view_dense_or_csr(owner, data, &X) ||
        !view_flat(owner, rows_object, "rows", WRITE, ELEMENT_INT64, ANY_LENGTH, &rows) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows, &weights) ||
        !view_flat(owner, draws_object, "draws", READ, ELEMENT_FLOAT64, ANY_LENGTH, &draws) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    accel_kmeans_options options;
    accel_kmeans_options_init(&options, sizeof options);
    options.clusters = rows.length;
    options.weights = weights.data;
    options.draws = draws.data;
    options.draw_count = draws.length;
    options.local_trials = local_trials;
    const accel_status status =
        X.is_csr ? accel_kmeans_plusplus_csr(call.context, &X.csr, &options, rows.data)
                 : accel_kmeans_plusplus(call.context, &X.dense, &options, rows.data);
    return without_result(end_call(&call, status));
}

static PyObject *step(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "weights", "centers", "counts", NULL};
    PyObject *settings, *data, *weights_object, *centers_object, *counts_object;
    dense_or_csr X;
    flat_array weights, centers, counts;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOO:minibatch_step", names, &PyTuple_Type,
                                     &settings, &data, &weights_object, &centers_object,
                                     &counts_object) ||
        !view_dense_or_csr(owner, data, &X) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows, &weights) ||
        !view_flat(owner, counts_object, "counts", WRITE, ELEMENT_FLOAT64, ANY_LENGTH, &counts) ||
        !view_flat(owner, centers_object, "centers", WRITE, X.type,
                   element_count(counts.length, X.columns), &centers) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    double sum = 0;
    const accel_status status =
        X.is_csr ? accel_minibatch_kmeans_step_csr(call.context, &X.csr, weights.data,
                                                   counts.length, centers.data, counts.data, &sum)
                 : accel_minibatch_kmeans_step(call.context, &X.dense, weights.data, counts.length,
                                               centers.data, counts.data, &sum);
    PyObject *run = end_call(&call, status);
    return run ? Py_BuildValue("Nd", run, sum) : NULL;
}

static PyObject *predict(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "centers", "labels", "weights", "with_inertia", NULL};
    PyObject *settings, *data, *centers_object, *labels_object = Py_None, *weights_object = Py_None;
    int with_inertia = false;
    dense_or_csr X;
    accel_matrix centers;
    flat_array labels, weights;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OO|OOp:kmeans_predict", names,
                                     &PyTuple_Type, &settings, &data, &centers_object,
                                     &labels_object, &weights_object, &with_inertia) ||
        !view_dense_or_csr(owner, data, &X) ||
        !view_matrix(owner, centers_object, "centers", &centers) ||
        !view_flat(owner, labels_object, "labels", WRITE | OR_NONE, ELEMENT_INT32, X.rows,
                   &labels) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows, &weights) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    double sum = 0, *inertia = with_inertia ? &sum : NULL;
    const accel_status status = X.is_csr
                                    ? accel_kmeans_predict_csr(call.context, &X.csr, &centers,
                                                               weights.data, labels.data, inertia)
                                    : accel_kmeans_predict(call.context, &X.dense, &centers,
                                                           weights.data, labels.data, inertia);
    PyObject *run = end_call(&call, status);
    return run ? Py_BuildValue("Nd", run, sum) : NULL;
}

static PyObject *transform(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "centers", "distances", NULL};
    PyObject *settings, *data, *centers_object, *distances_object;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOO:kmeans_transform", names, &PyTuple_Type,
                                     &settings, &data, &centers_object, &distances_object))
        return NULL;

    dense_or_csr X;
    accel_matrix centers;
    flat_array distances;
    native_call call;
    if (!view_dense_or_csr(owner, data, &X) ||
        !view_matrix(owner, centers_object, "centers", &centers) ||
        !view_flat(owner, distances_object, "distances", WRITE, X.type,
                   element_count(X.rows, centers.rows), &distances) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    accel_status status =
        X.is_csr ? accel_kmeans_transform_csr(call.context, &X.csr, &centers, distances.data)
                 : accel_kmeans_transform(call.context, &X.dense, &centers, distances.data);
    return without_result(end_call(&call, status));
}

DEFINE_ENTRY_POINT(fit)
DEFINE_ENTRY_POINT(predict)
DEFINE_ENTRY_POINT(plusplus)
DEFINE_ENTRY_POINT(step)
DEFINE_ENTRY_POINT(transform)

PyMethodDef kmeans_functions[] = {
    {"kmeans_fit", WITH_KEYWORDS(py_fit), NULL},
    {"kmeans_predict", WITH_KEYWORDS(py_predict), NULL},
    {"kmeans_plusplus", WITH_KEYWORDS(py_plusplus), NULL},
    {"minibatch_step", WITH_KEYWORDS(py_step), NULL},
    {"kmeans_transform", WITH_KEYWORDS(py_transform), NULL},
    {NULL, NULL, 0, NULL},
};
