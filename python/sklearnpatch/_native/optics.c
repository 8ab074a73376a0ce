/* The binding of OPTICS's functions. */
#include "buffers.h"
#include "call.h"
#include "functions.h"

/* `object` is the tuple of the graph's arrays. */
static bool view_graph(buffers *owner, PyObject *object, int use, int64_t rows,
                       accel_optics_graph *graph)
{
    PyObject *objects[4];
    flat_array ordering, cores, reachability, predecessor;
    if (!PyArg_Parse(object, "(OOOO):graph", &objects[0], &objects[1], &objects[2], &objects[3]) ||
        !view_flat(owner, objects[0], "ordering", use, ELEMENT_INT64, rows, &ordering) ||
        !view_flat(owner, objects[1], "core_distances", use, ELEMENT_FLOAT64, rows, &cores) ||
        !view_flat(owner, objects[2], "reachability", use, ELEMENT_FLOAT64, rows, &reachability) ||
        !view_flat(owner, objects[3], "predecessor", use, ELEMENT_INT64, rows, &predecessor))
        return false;
    *graph = (accel_optics_graph){ordering.data, cores.data, reachability.data, predecessor.data};
    return true;
}

static PyObject *order_rows(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "graph", "min_samples", "max_eps", "metric", "p", NULL};
    accel_optics_options options;
    accel_optics_options_init(&options, sizeof options);
    PyObject *settings, *data, *graph_object;
    long long min_samples;
    int metric;
    dense_or_csr X;
    accel_optics_graph graph;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOLdid:optics", names, &PyTuple_Type,
                                     &settings, &data, &graph_object, &min_samples,
                                     &options.max_eps, &metric, &options.p) ||
        !view_dense_or_csr(owner, data, &X) ||
        !view_graph(owner, graph_object, WRITE, X.rows, &graph) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    options.min_samples = min_samples;
    options.metric = (accel_metric)metric;
    const accel_status status = X.is_csr ? accel_optics_csr(call.context, &X.csr, &options, &graph)
                                         : accel_optics(call.context, &X.dense, &options, &graph);
    return without_result(end_call(&call, status));
}

static PyObject *xi(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",
                            "",
                            "graph",
                            "labels",
                            "hierarchy",
                            "min_samples",
                            "min_cluster_size",
                            "xi",
                            "predecessor_correction",
                            NULL};
    accel_optics_options options;
    accel_optics_options_init(&options, sizeof options);
    PyObject *settings, *data, *graph_object, *labels_object, *hierarchy_object;
    long long min_samples, min_cluster_size;
    int predecessor_correction;
    flat_array labels, hierarchy;
    accel_optics_graph graph;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOOLLdp:optics_xi", names, &PyTuple_Type,
                                     &settings, &data, &graph_object, &labels_object,
                                     &hierarchy_object, &min_samples, &min_cluster_size,
                                     &options.xi, &predecessor_correction) ||
        !view_flat(owner, labels_object, "labels", WRITE, ELEMENT_INT64, ANY_LENGTH, &labels) ||
        !view_flat(owner, hierarchy_object, "hierarchy", WRITE, ELEMENT_INT64, ANY_LENGTH,
                   &hierarchy) ||
        !view_graph(owner, graph_object, READ, labels.length, &graph) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    options.min_samples = min_samples;
    options.min_cluster_size = min_cluster_size;
    options.predecessor_correction = predecessor_correction;
    int64_t count = hierarchy.length / 2;
    PyObject *run = end_call(&call, accel_optics_xi(call.context, &graph, labels.length, &options,
                                                    labels.data, hierarchy.data, &count));
    return run ? Py_BuildValue("NL", run, (long long)count) : NULL;
}

DEFINE_ENTRY_POINT(order_rows)
DEFINE_ENTRY_POINT(xi)

PyMethodDef optics_functions[] = {
    {"optics", WITH_KEYWORDS(py_order_rows), NULL},
    {"optics_xi", WITH_KEYWORDS(py_xi), NULL},
    {NULL, NULL, 0, NULL},
};
