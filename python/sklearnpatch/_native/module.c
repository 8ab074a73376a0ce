/* Defines the extension module sklearnpatch._native: its functions and constants. */
#include "functions.h"

#include <accel_cluster.h>

/* threadpoolctl tells this library from others of the same file name by an exported symbol. */
Py_EXPORTED_SYMBOL const char *sklearnpatch_version(void)
{
    return accel_version();
}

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
    {"PRECOMPUTED", ACCEL_PRECOMPUTED},
    {"BY_ROW", ACCEL_BY_ROW},
    {"BY_DISTANCE", ACCEL_BY_DISTANCE},
    {"ROWS_ONLY", ACCEL_ROWS_ONLY},
    {"GAUSSIAN", ACCEL_GAUSSIAN},
    {"TOPHAT", ACCEL_TOPHAT},
    {"EPANECHNIKOV", ACCEL_EPANECHNIKOV},
    {"EXPONENTIAL", ACCEL_EXPONENTIAL},
    {"LINEAR", ACCEL_LINEAR},
    {"COSINE_KERNEL", ACCEL_COSINE_KERNEL},
    {"GINI", ACCEL_GINI},
    {"ENTROPY", ACCEL_ENTROPY},
    {"SQUARED_ERROR", ACCEL_SQUARED_ERROR},
    {"POISSON", ACCEL_POISSON},
    {"ABSOLUTE_ERROR", ACCEL_ABSOLUTE_ERROR},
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

static int add_functions(PyObject *module)
{
    PyMethodDef *const tables[] = {boost_fit_functions,  dbscan_functions,    device_functions,
                                   forest_fit_functions, forest_functions,    hdbscan_functions,
                                   impute_functions,     kmeans_functions,    neighbors_functions,
                                   optics_functions,     silhouette_functions};
    for (size_t i = 0; i < sizeof tables / sizeof(PyMethodDef *); i++)
        if (PyModule_AddFunctions(module, tables[i]) < 0)
            return -1;
    return 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)add_constants},
    {Py_mod_exec, (void *)add_functions},
    {0, NULL},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "sklearnpatch._native",
    .m_doc = "libaccel's C API, over the buffer protocol.",
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__native(void)
{
    return PyModuleDef_Init(&definition);
}
