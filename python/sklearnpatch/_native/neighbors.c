/* The binding of the neighbour index and its searches. */
#include "buffers.h"
#include "call.h"
#include "functions.h"

#define INDEX_NAME "sklearnpatch.index"

/* The index borrows its rows and any tree, so their buffers are held for as long. */
typedef struct {
    accel_index *index;
    int64_t rows, columns;
    buffers borrowed;
} held_index;

static void release_index(held_index *held)
{
    accel_index_destroy(held->index);
    release_buffers(&held->borrowed);
    PyMem_Free(held);
}

static void destroy_capsule(PyObject *capsule)
{
    release_index(PyCapsule_GetPointer(capsule, INDEX_NAME));
}

/* `object` is the tuple (order, nodes, bounds, balls), with the nodes as bytes. */
static bool view_tree(buffers *owner, PyObject *object, int use, const held_index *held,
                      accel_binary_tree *tree)
{
    PyObject *order_object, *nodes_object, *bounds_object;
    int balls;
    flat_array order, nodes, bounds;
    if (!PyArg_Parse(object, "(OOOp):tree", &order_object, &nodes_object, &bounds_object, &balls) ||
        !view_flat(owner, order_object, "order", use, ELEMENT_INT64, held->rows, &order) ||
        !view_flat(owner, nodes_object, "nodes", use, ELEMENT_UINT8, ANY_LENGTH, &nodes))
        return false;
    if ((uintptr_t)nodes.data % _Alignof(accel_binary_tree_node))
        return raise_value_error("nodes is not aligned");
    const int64_t count = nodes.length / (int64_t)sizeof(accel_binary_tree_node);
    if (!view_flat(owner, bounds_object, "bounds", use, ELEMENT_FLOAT64,
                   element_count(balls ? count : 2 * count, held->columns), &bounds))
        return false;
    *tree = (accel_binary_tree){sizeof *tree, balls, count, order.data, nodes.data, bounds.data};
    return true;
}

static PyObject *fill_index(held_index *held, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "metric", "p", "lazy", "scrambled", "tree", "weights", NULL};
    accel_index_options options;
    accel_index_options_init(&options, sizeof options);
    PyObject *settings, *data, *tree_object = Py_None, *weights_object = Py_None;
    int metric, lazy = 0, scrambled = 0;
    dense_or_csr X;
    flat_array weights;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!Oid|ppOO:index_create", names,
                                     &PyTuple_Type, &settings, &data, &metric, &options.p, &lazy,
                                     &scrambled, &tree_object, &weights_object) ||
        !view_dense_or_csr(&held->borrowed, data, &X) ||
        !view_flat(&held->borrowed, weights_object, "weights", OR_NONE, ELEMENT_FLOAT64, X.rows,
                   &weights))
        return NULL;
    held->rows = X.rows;
    held->columns = X.columns;
    options.metric = (accel_metric)metric;
    options.borrow = true;
    options.lazy = lazy;
    options.weights = weights.data;
    options.ties = scrambled ? ACCEL_TIES_SCRAMBLED : ACCEL_TIES_BY_ROW;
    /* A lazy index reads the tree, and any other fills it in. */
    accel_binary_tree tree;
    options.tree = tree_object == Py_None ? NULL : &tree;
    const int use = lazy ? READ : WRITE;
    native_call call;
    if ((options.tree && !view_tree(&held->borrowed, tree_object, use, held, &tree)) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    return end_call(&call,
                    X.is_csr ? accel_index_create_csr(call.context, &X.csr, &options, &held->index)
                             : accel_index_create(call.context, &X.dense, &options, &held->index));
}

static PyObject *py_create(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    held_index *held = PyMem_Calloc(1, sizeof *held);
    if (!held)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(held, INDEX_NAME, destroy_capsule);
    if (!capsule) {
        release_index(held);
        return NULL;
    }
    PyObject *run = fill_index(held, args, keywords);
    if (run)
        return Py_BuildValue("NN", run, capsule);
    Py_DECREF(capsule);
    return NULL;
}

static PyObject *py_is_current(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "index", NULL};
    PyObject *settings, *data, *capsule;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OO:index_is_current", names, &PyTuple_Type,
                                     &settings, &data, &capsule))
        return NULL;
    const held_index *held = PyCapsule_GetPointer(capsule, INDEX_NAME);
    native_call call;
    if (!held || !begin_call(&call, settings, Py_None))
        return NULL;
    bool current = false;
    PyObject *run = end_call(&call, accel_index_is_current(call.context, held->index, &current));
    return run ? Py_BuildValue("NN", run, PyBool_FromLong(current)) : NULL;
}

/* The arguments that every search starts with. */
typedef struct {
    PyObject *settings, *data, *capsule;
    int self_query;
    const held_index *held;
    dense_or_csr view;
    int64_t rows;
} search;

#define SEARCH_NAMES "", "", "index", "self_query"
#define SEARCH_FORMAT "O!OOp"
#define SEARCH_FIELDS(s) &PyTuple_Type, &(s).settings, &(s).data, &(s).capsule, &(s).self_query

/* Calls a search, or its _csr twin, with the arguments that follow the queries. */
#define CALL_SEARCH(function, call, s, ...)                                                   \
    ((s).view.is_csr && !(s).self_query                                                       \
         ? function##_csr((call).context, (s).held->index, &(s).view.csr, __VA_ARGS__)        \
         : function((call).context, (s).held->index, (s).self_query ? NULL : &(s).view.dense, \
                    __VA_ARGS__))

static bool view_search(buffers *owner, search *s)
{
    s->held = PyCapsule_GetPointer(s->capsule, INDEX_NAME);
    if (!s->held || !view_dense_or_csr(owner, s->data, &s->view))
        return false;
    s->rows = s->self_query ? s->held->rows : s->view.rows;
    return true;
}

static PyObject *nearest(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {SEARCH_NAMES, "k", "indices", "distances", NULL};
    search s;
    long long k;
    PyObject *indices_object, *distances_object;
    flat_array indices, distances;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, SEARCH_FORMAT "LOO:index_nearest", names,
                                     SEARCH_FIELDS(s), &k, &indices_object, &distances_object) ||
        !view_search(owner, &s) ||
        !view_flat(owner, indices_object, "indices", WRITE, ELEMENT_INT64, element_count(s.rows, k),
                   &indices) ||
        !view_flat(owner, distances_object, "distances", WRITE | OR_NONE, ELEMENT_FLOAT64,
                   indices.length, &distances) ||
        !begin_call(&call, s.settings, Py_None))
        return NULL;
    const accel_status status =
        CALL_SEARCH(accel_index_nearest, call, s, k, indices.data, distances.data);
    return without_result(end_call(&call, status));
}

static PyObject *classify(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {SEARCH_NAMES, "k",         "by_distance",   "labels",
                            "classes",    "predicted", "probabilities", NULL};
    search s;
    long long k, classes;
    int by_distance;
    PyObject *labels_object, *predicted_object, *probabilities_object;
    flat_array labels, predicted, probabilities;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, SEARCH_FORMAT "LpOLOO:index_classify", names,
                                     SEARCH_FIELDS(s), &k, &by_distance, &labels_object, &classes,
                                     &predicted_object, &probabilities_object) ||
        !view_search(owner, &s) ||
        !view_flat(owner, labels_object, "labels", READ, ELEMENT_INT64, s.held->rows, &labels) ||
        !view_flat(owner, predicted_object, "predicted", WRITE | OR_NONE, ELEMENT_INT64, s.rows,
                   &predicted) ||
        !view_flat(owner, probabilities_object, "probabilities", WRITE | OR_NONE, ELEMENT_FLOAT64,
                   element_count(s.rows, classes), &probabilities) ||
        !begin_call(&call, s.settings, Py_None))
        return NULL;
    const accel_status status = CALL_SEARCH(
        accel_index_classify, call, s, k, by_distance ? ACCEL_INVERSE_DISTANCE : ACCEL_UNIFORM,
        labels.data, classes, predicted.data, probabilities.data);
    return without_result(end_call(&call, status));
}

static PyObject *regress(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {SEARCH_NAMES, "k", "by_distance", "targets", "predictions", NULL};
    search s;
    long long k;
    int by_distance;
    PyObject *targets_object, *predictions_object;
    accel_matrix targets;
    flat_array predictions;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, SEARCH_FORMAT "LpOO:index_regress", names,
                                     SEARCH_FIELDS(s), &k, &by_distance, &targets_object,
                                     &predictions_object) ||
        !view_search(owner, &s) || !view_matrix(owner, targets_object, "targets", &targets) ||
        !view_flat(owner, predictions_object, "predictions", WRITE, ELEMENT_FLOAT64,
                   element_count(s.rows, targets.columns), &predictions) ||
        !begin_call(&call, s.settings, Py_None))
        return NULL;
    const accel_status status = CALL_SEARCH(accel_index_regress, call, s, k,
                                            by_distance ? ACCEL_INVERSE_DISTANCE : ACCEL_UNIFORM,
                                            &targets, predictions.data);
    return without_result(end_call(&call, status));
}

/* Calls `allocate` to make the (starts, indices, distances) arrays, and returns them filled. */
static PyObject *export_lists(buffers *owner, const accel_lists *lists, int64_t queries,
                              PyObject *allocate)
{
    const int64_t entries = accel_lists_entries(lists);
    PyObject *arrays =
        PyObject_CallFunction(allocate, "LL", (long long)queries, (long long)entries);
    PyObject *starts_object, *indices_object, *distances_object;
    flat_array starts, indices, distances;
    if (!arrays ||
        !PyArg_ParseTuple(arrays, "OOO", &starts_object, &indices_object, &distances_object) ||
        !view_flat(owner, starts_object, "starts", WRITE, ELEMENT_INT64, queries + 1, &starts) ||
        !view_flat(owner, indices_object, "indices", WRITE, ELEMENT_INT64, entries, &indices) ||
        !view_flat(owner, distances_object, "distances", WRITE | OR_NONE, ELEMENT_FLOAT64, entries,
                   &distances)) {
        Py_XDECREF(arrays);
        return NULL;
    }
    PyThreadState *thread = PyEval_SaveThread();
    (void)accel_lists_copy(lists, starts.data, indices.data, distances.data);
    PyEval_RestoreThread(thread);
    return arrays;
}

static PyObject *within(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {SEARCH_NAMES, "radii", "order", "allocate", NULL};
    search s;
    int order;
    PyObject *radii_object, *allocate;
    flat_array radii;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, SEARCH_FORMAT "OiO:index_within", names,
                                     SEARCH_FIELDS(s), &radii_object, &order, &allocate) ||
        !view_search(owner, &s) ||
        !view_flat(owner, radii_object, "radii", READ, ELEMENT_FLOAT64, ANY_LENGTH, &radii) ||
        !begin_call(&call, s.settings, Py_None))
        return NULL;
    accel_lists *lists = NULL;
    const accel_status status = CALL_SEARCH(accel_index_within, call, s, radii.data, radii.length,
                                            (accel_order)order, &lists);
    PyObject *run = end_call(&call, status);
    PyObject *arrays = run ? export_lists(owner, lists, s.rows, allocate) : NULL;
    accel_lists_destroy(lists);
    if (arrays)
        return Py_BuildValue("NN", run, arrays);
    Py_XDECREF(run);
    return NULL;
}

/* For the functions that take only dense queries. */
static const accel_index *view_dense_search(buffers *owner, PyObject *capsule, PyObject *data,
                                            accel_matrix *queries)
{
    const held_index *held = PyCapsule_GetPointer(capsule, INDEX_NAME);
    return held && view_matrix(owner, data, "queries", queries) ? held->index : NULL;
}

static PyObject *count_within(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "index", "radii", "counts", NULL};
    PyObject *settings, *data, *capsule, *radii_object, *counts_object;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OOOO:index_count", names, &PyTuple_Type,
                                     &settings, &data, &capsule, &radii_object, &counts_object))
        return NULL;
    accel_matrix queries;
    const accel_index *index = view_dense_search(owner, capsule, data, &queries);
    flat_array radii, counts;
    native_call call;
    if (!index ||
        !view_flat(owner, radii_object, "radii", READ, ELEMENT_FLOAT64, ANY_LENGTH, &radii) ||
        !view_flat(owner, counts_object, "counts", WRITE, ELEMENT_INT64, queries.rows, &counts) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_status status =
        accel_index_count(call.context, index, &queries, radii.data, radii.length, counts.data);
    return without_result(end_call(&call, status));
}

static PyObject *density(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",     "",     "index",    "kernel", "bandwidth",
                            "atol", "rtol", "log_sums", NULL};
    accel_density_options options;
    accel_density_options_init(&options, sizeof options);
    PyObject *settings, *data, *capsule, *sums_object;
    int kernel;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!OOidddO:index_density", names, &PyTuple_Type, &settings, &data,
            &capsule, &kernel, &options.bandwidth, &options.atol, &options.rtol, &sums_object))
        return NULL;
    options.kernel = (accel_kernel)kernel;
    options.unnormalized = true;
    accel_matrix queries;
    const accel_index *index = view_dense_search(owner, capsule, data, &queries);
    flat_array sums;
    native_call call;
    if (!index ||
        !view_flat(owner, sums_object, "log_sums", WRITE, ELEMENT_FLOAT64, queries.rows, &sums) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_status status =
        accel_index_density(call.context, index, &queries, &options, sums.data);
    return without_result(end_call(&call, status));
}

DEFINE_ENTRY_POINT(nearest)
DEFINE_ENTRY_POINT(classify)
DEFINE_ENTRY_POINT(regress)
DEFINE_ENTRY_POINT(within)
DEFINE_ENTRY_POINT(count_within)
DEFINE_ENTRY_POINT(density)

PyMethodDef neighbors_functions[] = {
    {"index_create", WITH_KEYWORDS(py_create), NULL},
    {"index_is_current", WITH_KEYWORDS(py_is_current), NULL},
    {"index_nearest", WITH_KEYWORDS(py_nearest), NULL},
    {"index_classify", WITH_KEYWORDS(py_classify), NULL},
    {"index_regress", WITH_KEYWORDS(py_regress), NULL},
    {"index_within", WITH_KEYWORDS(py_within), NULL},
    {"index_count", WITH_KEYWORDS(py_count_within), NULL},
    {"index_density", WITH_KEYWORDS(py_density), NULL},
    {NULL, NULL, 0, NULL},
};
