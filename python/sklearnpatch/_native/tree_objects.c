#define PY_SSIZE_T_CLEAN
#include "tree_objects.h"

#include "call.h"

#include <stdlib.h>
#include <string.h>

bool read_node_layout(PyObject *description, accel_node_layout *layout)
{
    int64_t *const integers[] = {&layout->stride,      &layout->left,       &layout->right,
                                 &layout->feature,     &layout->threshold,  &layout->impurity,
                                 &layout->rows,        &layout->weight,     &layout->missing_left,
                                 &layout->split_kind,  &layout->categories, &layout->numeric_kind,
                                 &layout->bitset_kind, &layout->hash_kind,  &layout->leaf_kind};
    const Py_ssize_t count = sizeof integers / sizeof *integers;
    if (!PyTuple_Check(description) || PyTuple_Size(description) != count + 1) {
        PyErr_Format(PyExc_TypeError, "a node layout must be a tuple of %zd numbers", count + 1);
        return false;
    }
    *layout = (accel_node_layout){.size = sizeof *layout};
    for (Py_ssize_t i = 0; i < count; i++) {
        *integers[i] = PyLong_AsLongLong(PyTuple_GetItem(description, i));
        if (*integers[i] == -1 && PyErr_Occurred())
            return false;
    }
    layout->categorical_threshold = PyFloat_AsDouble(PyTuple_GetItem(description, count));
    if (!PyErr_Occurred() && layout->stride < 1)
        PyErr_SetString(PyExc_ValueError, "a node layout's stride must be positive");
    return !PyErr_Occurred();
}

bool read_tree_layout(PyObject *description, tree_layout *layout)
{
    *layout = (tree_layout){0};
    return description == Py_None ||
           PyArg_ParseTuple(description, "Onnnn:layout", &layout->kind, &layout->nodes,
                            &layout->values, &layout->node_count, &layout->values_per_node);
}

bool view_tree_object(const tree_layout *layout, PyObject *object, int64_t width, accel_tree *tree)
{
    if ((PyObject *)Py_TYPE(object) != layout->kind) {
        PyErr_SetString(PyExc_TypeError, "a tree is not of its layout's class");
        return false;
    }
    Py_ssize_t count, own_width;
    memcpy((void *)&tree->nodes, (char *)object + layout->nodes, sizeof(void *));
    memcpy((void *)&tree->values, (char *)object + layout->values, sizeof(void *));
    memcpy(&count, (char *)object + layout->node_count, sizeof count);
    memcpy(&own_width, (char *)object + layout->values_per_node, sizeof own_width);
    tree->node_count = count;
    if (own_width != width)
        PyErr_Format(PyExc_ValueError, "each node must have %lld values", (long long)width);
    return own_width == width;
}

/* Moves arrays that came from malloc() into an empty object, which will free them. */
static bool fill_tree_object(const tree_layout *layout, PyObject *object, int64_t width,
                             accel_tree *tree, int64_t depth)
{
    accel_tree held;
    if (!view_tree_object(layout, object, width, &held))
        return false;
    if (held.nodes || held.values) {
        PyErr_SetString(PyExc_ValueError, "a new tree must be empty");
        return false;
    }
    const int64_t count = tree->node_count;
    memcpy((char *)object + layout->nodes, (const void *)&tree->nodes, sizeof(void *));
    memcpy((char *)object + layout->values, (const void *)&tree->values, sizeof(void *));
    *tree = (accel_tree){0};
    return set_attribute(object, "capacity", PyLong_FromLongLong(count)) &&
           set_attribute(object, "node_count", PyLong_FromLongLong(count)) &&
           set_attribute(object, "max_depth", PyLong_FromLongLong(depth));
}

static PyObject *copy_to_new_object(PyObject *make_tree, int64_t stride, int64_t width,
                                    accel_tree *tree, int64_t depth)
{
    const Py_ssize_t node_bytes = tree->node_count * stride;
    const Py_ssize_t value_bytes = tree->node_count * width * (Py_ssize_t)sizeof(double);
    PyObject *object = PyObject_CallFunction(make_tree, "y#y#L", tree->nodes, node_bytes,
                                             tree->values, value_bytes, (long long)depth);
    if (object) {
        free((void *)tree->nodes);
        free((void *)tree->values);
        *tree = (accel_tree){0};
    }
    return object;
}

PyObject *make_tree_object(const tree_layout *layout, PyObject *make_tree, int64_t stride,
                           int64_t width, accel_tree *tree, int64_t depth)
{
    if (!layout->kind)
        return copy_to_new_object(make_tree, stride, width, tree, depth);
    PyObject *object = PyObject_CallNoArgs(make_tree);
    if (object && !fill_tree_object(layout, object, width, tree, depth))
        Py_CLEAR(object);
    return object;
}
