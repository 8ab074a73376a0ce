/* The binding of accel_knn_impute(). */
#include "buffers.h"
#include "call.h"
#include "functions.h"

static PyObject *knn_impute(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "fitted", "imputed", "k", "by_distance", NULL};
    PyObject *settings, *data, *fitted_object, *imputed_object;
    long long k;
    int by_distance;
    accel_matrix X, fitted;
    flat_array imputed;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOLp:knn_impute", names, &PyTuple_Type,
                                     &settings, &data, &fitted_object, &imputed_object, &k,
                                     &by_distance) ||
        !view_matrix(owner, data, "X", &X) ||
        !view_matrix(owner, fitted_object, "fitted", &fitted) ||
        !view_flat(owner, imputed_object, "imputed", WRITE,
                   X.type == ACCEL_FLOAT32 ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64,
                   element_count(X.rows, X.columns), &imputed) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_impute_options options = {sizeof options, k, by_distance};
    const accel_status status = accel_knn_impute(call.context, &X, &fitted, &options, imputed.data);
    return without_result(end_call(&call, status));
}

DEFINE_ENTRY_POINT(knn_impute)

PyMethodDef impute_functions[] = {
    {"knn_impute", WITH_KEYWORDS(py_knn_impute), NULL},
    {NULL, NULL, 0, NULL},
};
