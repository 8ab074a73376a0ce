/* Bindings that predict with and save fitted trees. The trees are read in their owners' memory, and
 * only for the length of one call. */
#include "buffers.h"
#include "call.h"
#include "functions.h"
#include "metadata.h"
#include "records.h"
#include "tree_objects.h"

#include <stdalign.h>
#include <string.h>

enum {
    HIST_BOOSTING_FIELDS = 5
};

typedef struct {
    accel_ensemble ensemble;
    int64_t node_width, row_width; /* values in a node, and in a row of the output */
    accel_tree *trees;
    accel_node_layout node_layout;
    accel_category_list *category_lists;
    Py_buffer *views; /* up to two for each tree, and one for each feature's categories */
    Py_ssize_t view_count;
    record_trees records;
} ensemble_view;

static void release_ensemble(ensemble_view *v)
{
    for (Py_ssize_t i = 0; i < v->view_count; i++)
        PyBuffer_Release(&v->views[i]);
    PyMem_Free(v->views);
    PyMem_Free(v->trees);
    PyMem_Free(v->category_lists);
    release_records(&v->records);
}

/* Returns an array's buffer, which `v` keeps until it is released. It checks the item size and not
 * the format: NumPy takes longer to build a format string than a row takes to traverse a tree. */
static const Py_buffer *acquire_buffer(ensemble_view *v, PyObject *array, const char *name,
                                       size_t item_size, size_t alignment)
{
    Py_buffer *view = &v->views[v->view_count];
    if (PyObject_GetBuffer(array, view, PyBUF_ND) < 0)
        return NULL;
    v->view_count++;
    if ((size_t)view->itemsize == item_size && (uintptr_t)view->buf % alignment == 0)
        return view;
    PyErr_Format(PyExc_TypeError, "%s must be aligned items of %zu bytes", name, item_size);
    return NULL;
}

static bool view_tree(ensemble_view *v, PyObject *nodes_object, PyObject *values_object,
                      accel_tree *tree)
{
    const Py_buffer *nodes =
        acquire_buffer(v, nodes_object, "nodes", (size_t)v->node_layout.stride, 1);
    const Py_buffer *values =
        nodes ? acquire_buffer(v, values_object, "values", sizeof(double), alignof(double)) : NULL;
    if (!values)
        return false;
    *tree = (accel_tree){nodes->buf, values->buf, nodes->len / nodes->itemsize};
    if (values->len / values->itemsize == element_count(tree->node_count, v->node_width))
        return true;
    PyErr_Format(PyExc_ValueError, "each node must have %lld values", (long long)v->node_width);
    return false;
}

static bool view_category_lists(ensemble_view *v, PyObject *categories, int64_t features)
{
    if (PyTuple_Size(categories) != features)
        return raise_value_error("each feature must have a count or its categories");
    v->category_lists = PyMem_Calloc((size_t)features, sizeof *v->category_lists);
    if (!v->category_lists)
        return PyErr_NoMemory();
    for (Py_ssize_t f = 0; f < features && !PyErr_Occurred(); f++) {
        PyObject *item = PyTuple_GetItem(categories, f);
        const Py_buffer *values;
        if (PyLong_Check(item))
            v->category_lists[f].count = PyLong_AsLongLong(item);
        else if ((values = acquire_buffer(v, item, "categories", sizeof(double), alignof(double))))
            v->category_lists[f] =
                (accel_category_list){values->len / values->itemsize, values->buf};
    }
    return !PyErr_Occurred();
}

static bool view_hist_boosting(buffers *owner, PyObject *model, ensemble_view *v)
{
    PyObject *nodes, *start_object, *encoding;
    long long features, classes;
    if (!PyArg_ParseTuple(model, "O!LLOO:ensemble", &PyTuple_Type, &nodes, &features, &classes,
                          &start_object, &encoding))
        return false;
    const Py_ssize_t count = PyTuple_Size(nodes);
    v->row_width = classes > 2 ? classes : 1;
    v->trees = PyMem_Calloc((size_t)count, sizeof *v->trees);
    v->views = PyMem_Calloc((size_t)count, sizeof *v->views);
    v->records.trees = PyMem_Calloc((size_t)count, sizeof *v->records.trees);
    if (!v->trees || !v->views || !v->records.trees)
        return PyErr_NoMemory();
    for (Py_ssize_t t = 0; t < count; t++) {
        const Py_buffer *view =
            acquire_buffer(v, PyTuple_GetItem(nodes, t), "nodes", sizeof(node_record), 1);
        if (!view)
            return false;
        v->records.trees[t].nodes = view->buf;
        v->trees[t].node_count = view->len / (Py_ssize_t)sizeof(node_record);
    }
    flat_array start;
    if (!view_flat(owner, start_object, "start", READ | OR_NONE, ELEMENT_FLOAT64, v->row_width,
                   &start))
        return false;
    v->ensemble = (accel_ensemble){.size = sizeof v->ensemble,
                                   .trees = v->trees,
                                   .tree_count = count,
                                   .features = features,
                                   .outputs = 1,
                                   .classes = classes,
                                   .combination = ACCEL_BOOSTED,
                                   .rate = 1,
                                   .start = start.data};
    return view_records(owner, encoding, &v->records, &v->ensemble);
}

/* `model` is the _Ensemble or _Boosted of _native.pyi. The caller releases `v`, even after a
 * failure. */
static bool view_ensemble(buffers *owner, PyObject *model, ensemble_view *v)
{
    if (PyTuple_Size(model) == HIST_BOOSTING_FIELDS)
        return view_hist_boosting(owner, model, v);
    PyObject *nodes, *values, *node_layout, *rate, *start_object, *categories;
    long long features, outputs, classes;
    if (!PyArg_ParseTuple(model, "O!O!OLLLOOO:ensemble", &PyTuple_Type, &nodes, &PyTuple_Type,
                          &values, &node_layout, &features, &outputs, &classes, &rate,
                          &start_object, &categories) ||
        !read_node_layout(node_layout, &v->node_layout))
        return false;
    const Py_ssize_t list_count = categories == Py_None ? 0 : PyTuple_Size(categories);
    if (list_count < 0) {
        PyErr_SetString(PyExc_TypeError, "categories must be a tuple or None");
        return false;
    }
    const Py_ssize_t count = PyTuple_Size(nodes);
    tree_layout layout = {0};
    if (PyTuple_Size(values) > 0 && PyType_Check(PyTuple_GetItem(values, 0)) &&
        !read_tree_layout(values, &layout))
        return false;
    if (!layout.kind && PyTuple_Size(values) != count)
        return raise_value_error("each tree must have both nodes and values");
    const bool boosted = rate != Py_None;
    v->node_width = boosted ? 1 : element_count(outputs, classes ? classes : 1);
    v->row_width = boosted && classes > 2 ? classes : v->node_width;
    v->trees = PyMem_Calloc((size_t)count, sizeof *v->trees);
    v->views = PyMem_Calloc((size_t)((layout.kind ? 0 : 2 * count) + list_count), sizeof *v->views);
    if (!v->trees || !v->views)
        return PyErr_NoMemory();
    for (Py_ssize_t t = 0; t < count; t++)
        if (layout.kind
                ? !view_tree_object(&layout, PyTuple_GetItem(nodes, t), v->node_width, &v->trees[t])
                : !view_tree(v, PyTuple_GetItem(nodes, t), PyTuple_GetItem(values, t),
                             &v->trees[t]))
            return false;
    if (categories != Py_None && !view_category_lists(v, categories, features))
        return false;
    flat_array start;
    if (!view_flat(owner, start_object, "start", READ | OR_NONE, ELEMENT_FLOAT64, v->row_width,
                   &start))
        return false;
    v->ensemble = (accel_ensemble){.size = sizeof v->ensemble,
                                   .trees = v->trees,
                                   .tree_count = count,
                                   .features = features,
                                   .outputs = outputs,
                                   .classes = classes,
                                   .combination = boosted ? ACCEL_BOOSTED : ACCEL_MEAN,
                                   .rate = boosted ? PyFloat_AsDouble(rate) : 0,
                                   .start = start.data,
                                   .layout = &v->node_layout,
                                   .category_lists = v->category_lists};
    return !PyErr_Occurred();
}

static PyObject *predict(buffers *owner, ensemble_view *v, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "ensemble", "starts", "values", "classes", NULL};
    PyObject *settings, *data, *model, *starts_object, *values_object, *classes_object;
    dense_or_csr X;
    flat_array starts, values, classes;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OO!OOO:ensemble_predict", names,
                                     &PyTuple_Type, &settings, &data, &PyTuple_Type, &model,
                                     &starts_object, &values_object, &classes_object) ||
        !view_dense_or_csr(owner, data, &X) || !view_ensemble(owner, model, v) ||
        !view_flat(owner, starts_object, "starts", READ | OR_NONE, ELEMENT_FLOAT64,
                   element_count(X.rows, v->row_width), &starts) ||
        !view_flat(owner, values_object, "values", WRITE | OR_NONE, ELEMENT_FLOAT64,
                   element_count(X.rows, v->row_width), &values) ||
        !view_flat(owner, classes_object, "classes", WRITE | OR_NONE, ELEMENT_INT64,
                   element_count(X.rows, v->ensemble.outputs), &classes) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_status status =
        X.is_csr ? accel_ensemble_predict_csr(call.context, &v->ensemble, &X.csr, starts.data,
                                              values.data, classes.data)
                 : accel_ensemble_predict(call.context, &v->ensemble, &X.dense, starts.data,
                                          values.data, classes.data);
    return without_result(end_call(&call, status));
}

static PyObject *apply(buffers *owner, ensemble_view *v, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "ensemble", "leaves", NULL};
    PyObject *settings, *data, *model, *leaves_object;
    dense_or_csr X;
    flat_array leaves;
    native_call call;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!OO!O:ensemble_apply", names, &PyTuple_Type,
                                     &settings, &data, &PyTuple_Type, &model, &leaves_object) ||
        !view_dense_or_csr(owner, data, &X) || !view_ensemble(owner, model, v) ||
        !view_flat(owner, leaves_object, "leaves", WRITE, ELEMENT_INT64,
                   element_count(v->ensemble.tree_count, X.rows), &leaves) ||
        !begin_call(&call, settings, Py_None))
        return NULL;
    const accel_status status =
        X.is_csr ? accel_ensemble_apply_csr(call.context, &v->ensemble, &X.csr, leaves.data)
                 : accel_ensemble_apply(call.context, &v->ensemble, &X.dense, leaves.data);
    return without_result(end_call(&call, status));
}

static PyObject *write_file(const accel_model *model, const char *path)
{
    accel_context *context;
    accel_status status = accel_context_create(&context);
    if (status != ACCEL_OK)
        return raise_status(NULL, status);
    PyThreadState *thread = PyEval_SaveThread();
    status = accel_model_save(context, model, path);
    PyEval_RestoreThread(thread);
    PyObject *result = status == ACCEL_OK ? Py_NewRef(Py_None) : raise_status(context, status);
    accel_context_destroy(context);
    return result;
}

static PyObject *save(buffers *owner, ensemble_view *v, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"ensemble", "metadata", "path", NULL};
    PyObject *trees, *metadata;
    const char *path;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O!O!y:model_save", names, &PyTuple_Type,
                                     &trees, &PyTuple_Type, &metadata, &path) ||
        !view_ensemble(owner, trees, v))
        return NULL;
    accel_model model = {sizeof model, .ensemble = &v->ensemble};
    PyObject *blocks = PyList_New(0);
    PyObject *result =
        blocks && view_metadata(blocks, metadata, &model) ? write_file(&model, path) : NULL;
    Py_XDECREF(blocks);
    return result;
}

/* Like DEFINE_ENTRY_POINT, for a function that also views an ensemble. */
#define DEFINE_ENSEMBLE_ENTRY_POINT(name)                                                       \
    static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) \
    {                                                                                           \
        buffers owner = {.count = 0};                                                           \
        ensemble_view v = {0};                                                                  \
        PyObject *result = name(&owner, &v, args, keywords);                                    \
        release_ensemble(&v);                                                                   \
        release_buffers(&owner);                                                                \
        return result;                                                                          \
    }
DEFINE_ENSEMBLE_ENTRY_POINT(predict)
DEFINE_ENSEMBLE_ENTRY_POINT(apply)
DEFINE_ENSEMBLE_ENTRY_POINT(save)

PyMethodDef forest_functions[] = {
    {"ensemble_predict", WITH_KEYWORDS(py_predict), NULL},
    {"ensemble_apply", WITH_KEYWORDS(py_apply), NULL},
    {"model_save", WITH_KEYWORDS(py_save), NULL},
    {NULL, NULL, 0, NULL},
};
