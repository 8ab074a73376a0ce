/* The binding of accel_silhouette(). */
#include "buffers.h"
#include "call.h"
#include "functions.h"

static PyObject *silhouette(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "labels", "samples", "metric", "p", NULL};
    accel_silhouette_options options;
    accel_silhouette_options_init(&options, sizeof options);
    PyObject *settings, *data, *labels_object, *samples_object;
    int metric;
    dense_or_csr X;
    flat_array labels, samples;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOid:silhouette", names, &PyTuple_Type,
                                     &settings, &data, &labels_object, &samples_object, &metric,
                                     &options.p) ||
        !view_dense_or_csr(owner, data, &X) ||
        !view_flat(owner, labels_object, "labels", READ, ELEMENT_INT64, X.rows, &labels) ||
        !view_flat(owner, samples_object, "samples", WRITE, ELEMENT_FLOAT64, X.rows, &samples) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    options.metric = (accel_metric)metric;
    const accel_status status =
        X.is_csr ? accel_silhouette_csr(call.context, &X.csr, labels.data, &options, samples.data)
                 : accel_silhouette(call.context, &X.dense, labels.data, &options, samples.data);
    return without_result(end_call(&call, status));
}

DEFINE_ENTRY_POINT(silhouette)

PyMethodDef silhouette_functions[] = {
    {"silhouette", WITH_KEYWORDS(py_silhouette), NULL},
    {NULL, NULL, 0, NULL},
};
