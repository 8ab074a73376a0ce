/* The binding of accel_columns_create() and accel_forest_fit(). A sparse X is CSC. */
#include "buffers.h"
#include "call.h"
#include "functions.h"
#include "tree_objects.h"

#include <stdlib.h>
#include <string.h>

#define COLUMNS_NAME "sklearnpatch.columns"

static void destroy_columns(PyObject *capsule)
{
    accel_columns_destroy(PyCapsule_GetPointer(capsule, COLUMNS_NAME));
}

static PyObject *create_columns(buffers *owner, PyObject *args)
{
    PyObject *settings, *data;
    dense_or_csr X;
    native_call call;
    if (!PyArg_ParseTuple(args, "O!O:columns_create", &PyTuple_Type, &settings, &data) ||
        !view_dense_or_csr(owner, data, &X) || !begin_call(&call, settings, Py_None))
        return NULL;
    accel_columns *columns = NULL;
    const accel_csc csc = transpose_csr(X.csr);
    PyObject *run =
        end_call(&call, X.is_csr ? accel_columns_create_csc(call.context, &csc, &columns)
                                 : accel_columns_create(call.context, &X.dense, &columns));
    PyObject *capsule = run ? PyCapsule_New(columns, COLUMNS_NAME, destroy_columns) : NULL;
    if (capsule)
        return Py_BuildValue("NN", run, capsule);
    accel_columns_destroy(columns);
    Py_XDECREF(run);
    return NULL;
}

/* The Python functions behind a fit's callbacks. Any thread may run a callback, so each takes the
 * GIL itself. The first exception is kept here for the calling thread to raise. */
typedef struct {
    PyObject *sample, *make_tree, *on_tree;
    tree_layout layout;
    accel_node_layout node_layout;
    accel_tree *arrays; /* by tree, until an object has taken the arrays */
    int64_t rows, values_per_node;
    PyInterpreterState *interpreter;
    PyObject *error_type, *error, *traceback;
    _Atomic bool out_of_memory; /* found by a thread that could not raise it */
} tree_callbacks;

static bool leave_callback(tree_callbacks *cb, PyGILState_STATE gil, PyObject *result)
{
    if (!result && !cb->error_type)
        PyErr_Fetch(&cb->error_type, &cb->error, &cb->traceback);
    PyErr_Clear();
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return result != NULL;
}

static bool copy_sample(PyObject *sample, int64_t rows, double *weights, uint32_t *seed)
{
    Py_buffer view;
    unsigned int number;
    if (!PyArg_ParseTuple(sample, "y*I", &view, &number))
        return false;
    const bool fits = view.len == rows * (int64_t)sizeof *weights;
    if (fits)
        memcpy(weights, view.buf, (size_t)view.len);
    else
        PyErr_SetString(PyExc_ValueError, "a tree needs one float64 weight for each row");
    *seed = number;
    PyBuffer_Release(&view);
    return fits;
}

static bool call_sampler(tree_callbacks *cb, int64_t index, double *weights, uint32_t *seed)
{
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *sample = PyObject_CallFunction(cb->sample, "L", (long long)index);
    if (sample && !copy_sample(sample, cb->rows, weights, seed))
        Py_CLEAR(sample);
    return leave_callback(cb, gil, sample);
}

/* A pool thread gets its state here, since PyGILState_Ensure() aborts if it cannot make one. */
static bool sample_tree(void *user, int64_t index, double *weights, uint32_t *seed)
{
    tree_callbacks *cb = user;
    if (PyGILState_GetThisThreadState())
        return call_sampler(cb, index, weights, seed);
    PyThreadState *state = PyThreadState_New(cb->interpreter);
    if (!state) {
        cb->out_of_memory = true;
        return false;
    }
    PyEval_RestoreThread(state);
    const bool sampled = call_sampler(cb, index, weights, seed);
    PyThreadState_Clear(state);
    PyThreadState_Delete(PyEval_SaveThread());
    return sampled;
}

static bool allocate_arrays(void *user, int64_t index, int64_t node_count, accel_node **nodes,
                            double **values)
{
    tree_callbacks *cb = user;
    *nodes = malloc((size_t)(node_count * cb->node_layout.stride));
    *values = malloc((size_t)(node_count * cb->values_per_node) * sizeof **values);
    cb->arrays[index] = (accel_tree){*nodes, *values, node_count};
    if (!*nodes || !*values)
        cb->out_of_memory = true;
    return !cb->out_of_memory;
}

static void free_arrays(tree_callbacks *cb, int64_t trees)
{
    for (int64_t t = 0; t < trees; t++)
        if (cb->arrays[t].node_count) {
            free((void *)cb->arrays[t].nodes);
            free((void *)cb->arrays[t].values);
        }
    PyMem_Free(cb->arrays);
}

static bool pass_tree(void *user, int64_t index, const accel_tree *tree, int64_t depth)
{
    (void)tree;
    tree_callbacks *cb = user;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *object = make_tree_object(&cb->layout, cb->make_tree, cb->node_layout.stride,
                                        cb->values_per_node, &cb->arrays[index], depth);
    PyObject *result =
        object ? PyObject_CallFunction(cb->on_tree, "LO", (long long)index, object) : NULL;
    Py_XDECREF(object);
    return leave_callback(cb, gil, result);
}

/* The result is that of end_call(). */
static PyObject *grow(native_call *call, const dense_or_csr *X, const accel_matrix *y,
                      accel_forest_options *options, tree_callbacks *cb)
{
    const accel_csc csc = transpose_csr(X->csr);
    cb->rows = X->is_csr ? csc.rows : X->rows;
    cb->values_per_node = y->columns * (options->criterion <= ACCEL_ENTROPY ? options->classes : 1);
    options->sampler = sample_tree;
    options->storage = allocate_arrays;
    options->taker = pass_tree;
    options->user = cb;
    options->layout = &cb->node_layout;
    return end_call(call, X->is_csr ? accel_forest_fit_csc(call->context, &csc, y, options, NULL)
                                    : accel_forest_fit(call->context, &X->dense, y, options, NULL));
}

static bool read_rules(buffers *owner, PyObject *rules, int64_t features, accel_forest_options *o)
{
    int criterion, splitter, missing_side_first;
    long long counts[5];
    PyObject *monotonic_object, *categories_object;
    flat_array monotonic, categories;
    if (!PyArg_ParseTuple(rules, "iiLLLLLddOOp", &criterion, &splitter, &counts[0], &counts[1],
                          &counts[2], &counts[3], &counts[4], &o->min_weight_fraction_leaf,
                          &o->min_impurity_decrease, &monotonic_object, &categories_object,
                          &missing_side_first) ||
        !view_flat(owner, monotonic_object, "monotonic", READ | OR_NONE, ELEMENT_UINT8, features,
                   &monotonic) ||
        !view_flat(owner, categories_object, "category_counts", READ | OR_NONE, ELEMENT_INT64,
                   features, &categories))
        return false;
    o->criterion = (accel_criterion)criterion;
    o->splitter = (accel_splitter)splitter;
    o->max_features = counts[0];
    o->max_depth = counts[1];
    o->max_leaf_nodes = counts[2];
    o->min_samples_split = counts[3];
    o->min_samples_leaf = counts[4];
    o->monotonic = monotonic.data;
    o->category_counts = categories.data;
    o->missing_side_first = missing_side_first;
    return true;
}

static PyObject *fit(buffers *owner, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"",        "",        "y",      "columns",     "rules",
                            "trees",   "sample",  "layout", "node_layout", "make_tree",
                            "on_tree", "classes", NULL};
    accel_forest_options options;
    accel_forest_options_init(&options, sizeof options);
    tree_callbacks callbacks = {.interpreter = PyInterpreterState_Get()};
    PyObject *settings, *data, *y_object, *columns, *rules, *layout, *node_layout;
    long long trees, classes;
    dense_or_csr X;
    accel_matrix y;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!OOOO!LOOOOOL:forest_fit", names, &PyTuple_Type, &settings, &data,
            &y_object, &columns, &PyTuple_Type, &rules, &trees, &callbacks.sample, &layout,
            &node_layout, &callbacks.make_tree, &callbacks.on_tree, &classes) ||
        !view_dense_or_csr(owner, data, &X) || !view_matrix(owner, y_object, "y", &y) ||
        !read_rules(owner, rules, X.is_csr ? X.rows : X.columns, &options) ||
        !read_tree_layout(layout, &callbacks.layout) ||
        !read_node_layout(node_layout, &callbacks.node_layout) ||
        (columns != Py_None && !(options.columns = PyCapsule_GetPointer(columns, COLUMNS_NAME))))
        return NULL;
    options.classes = classes > 1 ? classes : 1;
    options.trees = trees;
    /* scikit-learn has looked for infinity, unless its caller told it not to. */
    options.assume_finite = true;
    callbacks.arrays = PyMem_Calloc(trees > 0 ? (size_t)trees : 0, sizeof *callbacks.arrays);
    if (!callbacks.arrays)
        return PyErr_NoMemory();
    PyObject *run =
        begin_call(&call, settings, Py_None) ? grow(&call, &X, &y, &options, &callbacks) : NULL;
    free_arrays(&callbacks, trees);
    if (!callbacks.error_type)
        return callbacks.out_of_memory && !call.raised ? PyErr_NoMemory() : without_result(run);
    Py_XDECREF(run);
    PyErr_Restore(callbacks.error_type, callbacks.error, callbacks.traceback);
    return NULL;
}

static PyObject *py_create_columns(PyObject *Py_UNUSED(module), PyObject *args)
{
    buffers owner = {.count = 0};
    PyObject *result = create_columns(&owner, args);
    release_buffers(&owner);
    return result;
}

DEFINE_ENTRY_POINT(fit)

PyMethodDef forest_fit_functions[] = {
    {"columns_create", py_create_columns, METH_VARARGS, NULL},
    {"forest_fit", WITH_KEYWORDS(py_fit), NULL},
    {NULL, NULL, 0, NULL},
};
