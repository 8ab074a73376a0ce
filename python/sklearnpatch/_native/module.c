/* Defines the extension module sklearnpatch._native: its functions and constants. */
#include "functions.h"

#include <accel_cluster.h>

/* threadpoolctl tells this library from others of the same file name by an exported symbol. */
Py_EXPORTED_SYMBOL const char *sklearnpatch_version(void)
{
    return accel_version();
}

static PyObject *py_usable_cores(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return PyLong_FromLong(accel_usable_cores());
}

static PyMethodDef functions[] = {
    {"usable_cores", py_usable_cores, METH_NOARGS, NULL},
    {"check_target", py_check_target, METH_VARARGS, NULL},
    {"devices", py_devices, METH_NOARGS, NULL},
    {"kmeans_fit", WITH_KEYWORDS(py_kmeans_fit), NULL},
    {"kmeans_predict", WITH_KEYWORDS(py_kmeans_predict), NULL},
    {"kmeans_inertia", WITH_KEYWORDS(py_kmeans_inertia), NULL},
    {"kmeans_transform", WITH_KEYWORDS(py_kmeans_transform), NULL},
    {"dbscan", WITH_KEYWORDS(py_dbscan), NULL},
    {"index_create", WITH_KEYWORDS(py_index_create), NULL},
    {"index_is_current", WITH_KEYWORDS(py_index_is_current), NULL},
    {"index_nearest", WITH_KEYWORDS(py_index_nearest), NULL},
    {"index_classify", WITH_KEYWORDS(py_index_classify), NULL},
    {"index_regress", WITH_KEYWORDS(py_index_regress), NULL},
    {"index_within", WITH_KEYWORDS(py_index_within), NULL},
    {NULL, NULL, 0, NULL},
};

static const struct {
    const char *name;
    int value;
} constants[] = {
    {"EUCLIDEAN", ACCEL_EUCLIDEAN},
    {"MANHATTAN", ACCEL_MANHATTAN},
    {"CHEBYSHEV", ACCEL_CHEBYSHEV},
    {"MINKOWSKI", ACCEL_MINKOWSKI},
    {"COSINE", ACCEL_COSINE},
    {"HAVERSINE", ACCEL_HAVERSINE},
    {"GINI", ACCEL_GINI},
    {"ENTROPY", ACCEL_ENTROPY},
    {"SQUARED_ERROR", ACCEL_SQUARED_ERROR},
    {"POISSON", ACCEL_POISSON},
    {"BEST_SPLITS", ACCEL_BEST_SPLITS},
    {"RANDOM_SPLITS", ACCEL_RANDOM_SPLITS},
    {"LOSS_SQUARED", ACCEL_LOSS_SQUARED},
    {"LOSS_ABSOLUTE", ACCEL_LOSS_ABSOLUTE},
    {"LOSS_QUANTILE", ACCEL_LOSS_QUANTILE},
    {"LOSS_POISSON", ACCEL_LOSS_POISSON},
    {"LOSS_GAMMA", ACCEL_LOSS_GAMMA},
    {"LOSS_LOG", ACCEL_LOSS_LOG},
    {"SUM_INT64", ACCEL_SUM_INT64},
    {"SUM_FLOAT64", ACCEL_SUM_FLOAT64},
    {"MAX_FLOAT64", ACCEL_MAX_FLOAT64},
    {"OR_BYTES", ACCEL_OR_BYTES},
    {"EVENT_STARTED", ACCEL_EVENT_STARTED},
    {"EVENT_ITERATION", ACCEL_EVENT_ITERATION},
    {"EVENT_STABLE", ACCEL_EVENT_STABLE},
    {"EVENT_WITHIN_TOLERANCE", ACCEL_EVENT_WITHIN_TOLERANCE},
};

static int add_constants(PyObject *module)
{
    for (size_t i = 0; i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    return PyModule_AddStringConstant(module, "VERSION", accel_version());
}

static int add_forests(PyObject *module)
{
    const bool failed = PyModule_AddFunctions(module, forest_functions) < 0 ||
                        PyModule_AddFunctions(module, forest_fit_functions) < 0 ||
                        PyModule_AddFunctions(module, boost_fit_functions) < 0;
    return failed ? -1 : 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)add_constants},
    {Py_mod_exec, (void *)add_forests},
    {0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "sklearnpatch._native",
    .m_doc = "libaccel's C API, over the buffer protocol.",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
