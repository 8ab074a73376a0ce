/* The binding of HDBSCAN's functions. */
#include "buffers.h"
#include "call.h"
#include "functions.h"

/* Views an array of structs, which is given as its bytes. */
static bool view_records(buffers *owner, PyObject *object, const char *name, int use,
                         int64_t length, flat_array *bytes)
{
    if (!view_flat(owner, object, name, use, ELEMENT_UINT8, length, bytes))
        return false;
    return (uintptr_t)bytes->data % _Alignof(double) == 0 ||
           raise_value_error("an array of records is not aligned");
}

/* `object` holds the merges as bytes, and `rows` may be ANY_LENGTH. */
static bool view_linkage(buffers *owner, PyObject *object, int use, int64_t *rows,
                         accel_merge **linkage)
{
    const int64_t length =
        *rows == ANY_LENGTH ? ANY_LENGTH : element_count(*rows - 1, sizeof **linkage);
    flat_array bytes;
    if (!view_records(owner, object, "linkage", use, length, &bytes))
        return false;
    *rows = bytes.length / (int64_t)sizeof **linkage + 1;
    *linkage = bytes.data;
    return true;
}

static PyObject *link_rows(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",      "",       "linkage", "edges", "min_samples",
                            "alpha", "metric", "p",       NULL};
    accel_hdbscan_options options;
    accel_hdbscan_options_init(&options, sizeof options);
    PyObject *settings, *data, *linkage_object, *edges_object;
    flat_array edges;
    bool is_prim_order = false;
    long long min_samples;
    int metric;
    dense_or_csr X;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOLdid:hdbscan_link", names, &PyTuple_Type,
                                     &settings, &data, &linkage_object, &edges_object, &min_samples,
                                     &options.alpha, &metric, &options.p) ||
        !view_dense_or_csr(owner, data, &X) ||
        !view_linkage(owner, linkage_object, WRITE, &X.rows, &options.linkage) ||
        !view_records(owner, edges_object, "edges", WRITE,
                      element_count(X.rows - 1, sizeof(accel_edge)), &edges) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    options.spanning_tree = edges.data;
    options.is_prim_order = &is_prim_order;
    options.min_samples = min_samples;
    options.metric = (accel_metric)metric;
    const accel_status status = X.is_csr
                                    ? accel_hdbscan_csr(call.context, &X.csr, &options, NULL, NULL)
                                    : accel_hdbscan(call.context, &X.dense, &options, NULL, NULL);
    PyObject *run = end_call(&call, status);
    return run ? Py_BuildValue("NN", run, PyBool_FromLong(is_prim_order)) : NULL;
}

static PyObject *select_clusters(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",
                            "",
                            "linkage",
                            "labels",
                            "probabilities",
                            "min_cluster_size",
                            "max_cluster_size",
                            "epsilon",
                            "leaves",
                            "allow_single_cluster",
                            NULL};
    accel_hdbscan_options options;
    accel_hdbscan_options_init(&options, sizeof options);
    PyObject *settings, *data, *linkage_object, *labels_object, *probabilities_object;
    long long min_cluster_size, max_cluster_size;
    int leaves, allow_single_cluster;
    int64_t rows = ANY_LENGTH;
    accel_merge *linkage;
    flat_array labels, probabilities;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOOLLdpp:hdbscan_select", names,
                                     &PyTuple_Type, &settings, &data, &linkage_object,
                                     &labels_object, &probabilities_object, &min_cluster_size,
                                     &max_cluster_size, &options.cluster_selection_epsilon, &leaves,
                                     &allow_single_cluster) ||
        !view_linkage(owner, linkage_object, READ, &rows, &linkage) ||
        !view_flat(owner, labels_object, "labels", WRITE, ELEMENT_INT64, rows, &labels) ||
        !view_flat(owner, probabilities_object, "probabilities", WRITE, ELEMENT_FLOAT64, rows,
                   &probabilities) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    options.min_cluster_size = min_cluster_size;
    options.max_cluster_size = max_cluster_size;
    options.cluster_selection_method = leaves ? ACCEL_LEAF_CLUSTERS : ACCEL_EXCESS_OF_MASS;
    options.allow_single_cluster = allow_single_cluster;
    const accel_status status = accel_hdbscan_select(call.context, linkage, rows, &options,
                                                     labels.data, probabilities.data);
    return without_result(end_call(&call, status));
}

static PyObject *cut(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "linkage", "labels", "distance", "min_cluster_size", NULL};
    PyObject *settings, *data, *linkage_object, *labels_object;
    double distance;
    long long min_cluster_size;
    int64_t rows = ANY_LENGTH;
    accel_merge *linkage;
    flat_array labels;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOdL:hdbscan_cut", names, &PyTuple_Type,
                                     &settings, &data, &linkage_object, &labels_object, &distance,
                                     &min_cluster_size) ||
        !view_linkage(owner, linkage_object, READ, &rows, &linkage) ||
        !view_flat(owner, labels_object, "labels", WRITE, ELEMENT_INT64, rows, &labels) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_status status =
        accel_hdbscan_cut(call.context, linkage, rows, distance, min_cluster_size, labels.data);
    return without_result(end_call(&call, status));
}

static PyObject *centers(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {
        "", "", "labels", "probabilities", "clusters", "centroids", "medoids", "metric", "p", NULL};
    accel_hdbscan_options options;
    accel_hdbscan_options_init(&options, sizeof options);
    PyObject *settings, *data, *labels_object, *probabilities_object, *centroids_object,
        *medoids_object;
    long long clusters;
    int metric;
    accel_matrix X;
    flat_array labels, probabilities, centroids, medoids;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOLOOid:hdbscan_centers", names,
                                     &PyTuple_Type, &settings, &data, &labels_object,
                                     &probabilities_object, &clusters, &centroids_object,
                                     &medoids_object, &metric, &options.p) ||
        !view_matrix(owner, data, "X", &X) ||
        !view_flat(owner, labels_object, "labels", READ, ELEMENT_INT64, X.rows, &labels) ||
        !view_flat(owner, probabilities_object, "probabilities", READ, ELEMENT_FLOAT64, X.rows,
                   &probabilities) ||
        !view_flat(owner, centroids_object, "centroids", WRITE | OR_NONE, ELEMENT_FLOAT64,
                   element_count(clusters, X.columns), &centroids) ||
        !view_flat(owner, medoids_object, "medoids", WRITE | OR_NONE, ELEMENT_FLOAT64,
                   element_count(clusters, X.columns), &medoids) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    options.metric = (accel_metric)metric;
    const accel_status status =
        accel_hdbscan_centers(call.context, &X, &options, labels.data, probabilities.data, clusters,
                              centroids.data, medoids.data);
    return without_result(end_call(&call, status));
}

DEFINE_ENTRY_POINT(link_rows)
DEFINE_ENTRY_POINT(select_clusters)
DEFINE_ENTRY_POINT(cut)
DEFINE_ENTRY_POINT(centers)

PyMethodDef hdbscan_functions[] = {
    {"hdbscan_link", WITH_KEYWORDS(py_link_rows), NULL},
    {"hdbscan_select", WITH_KEYWORDS(py_select_clusters), NULL},
    {"hdbscan_cut", WITH_KEYWORDS(py_cut), NULL},
    {"hdbscan_centers", WITH_KEYWORDS(py_centers), NULL},
    {NULL, NULL, 0, NULL},
};
