/* The Python binding of accel_dbscan(). */
#include "buffers.h"
#include "call.h"
#include "functions.h"

static PyObject *dbscan(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",       "",  "labels",    "is_core", "weights", "eps", "min_samples",
                            "metric", "p", "core_rows", NULL};
    accel_dbscan_options options;
    accel_dbscan_options_init(&options, sizeof options);
    PyObject *settings, *data, *labels_object, *is_core_object, *weights_object,
        *core_rows_object = Py_None;
    long long min_samples;
    int metric;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOOdLid|O:dbscan", names, &PyTuple_Type,
                                     &settings, &data, &labels_object, &is_core_object,
                                     &weights_object, &options.eps, &min_samples, &metric,
                                     &options.p, &core_rows_object))
        return NULL;

    dense_or_csr X;
    flat_array labels, is_core, weights, core_rows;
    if (!view_dense_or_csr(owner, data, &X) ||
        !view_flat(owner, labels_object, "labels", WRITE, ELEMENT_INT64, X.rows, &labels) ||
        !view_flat(owner, is_core_object, "is_core", WRITE, ELEMENT_UINT8, X.rows, &is_core) ||
        !view_flat(owner, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows, &weights) ||
        !view_flat(owner, core_rows_object, "core_rows", WRITE | OR_NONE, X.type,
                   element_count(X.rows, X.columns), &core_rows))
        return NULL;
    options.min_samples = min_samples;
    options.metric = (accel_metric)metric;
    options.weights = weights.data;
    options.core_rows = core_rows.data;

    native_call call;
    if (!begin_call(&call, settings, Py_None))
        return NULL;
    accel_status status =
        X.is_csr ? accel_dbscan_csr(call.context, &X.csr, &options, labels.data, is_core.data)
                 : accel_dbscan(call.context, &X.dense, &options, labels.data, is_core.data);
    return without_result(end_call(&call, status));
}

DEFINE_ENTRY_POINT(dbscan)

PyMethodDef dbscan_functions[] = {
    {"dbscan", WITH_KEYWORDS(py_dbscan), NULL},
    {NULL, NULL, 0, NULL},
};
