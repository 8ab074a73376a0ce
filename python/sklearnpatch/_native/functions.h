/* The module's functions, in a table for each source file. _native.pyi has their signatures and
 * contracts. */
#ifndef SKLEARNPATCH_FUNCTIONS_H
#define SKLEARNPATCH_FUNCTIONS_H

#include <Python.h>

#define WITH_KEYWORDS(function) \
    (PyCFunction)(void (*)(void))(function), METH_VARARGS | METH_KEYWORDS

extern PyMethodDef boost_fit_functions[], dbscan_functions[], device_functions[],
    forest_fit_functions[], forest_functions[], hdbscan_functions[], impute_functions[],
    kmeans_functions[], neighbors_functions[], optics_functions[], silhouette_functions[];

#endif
