#include "tree_objects.h"

#include <string.h>

bool read_tree_layout(PyObject *described, tree_layout *layout)
{
    return PyArg_ParseTuple(described, "Onnnn:layout", &layout->kind, &layout->nodes,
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

static bool set_count(PyObject *object, const char *name, int64_t count)
{
    PyObject *number = PyLong_FromLongLong(count);
    const bool set = number && PyObject_SetAttrString(object, name, number) == 0;
    Py_XDECREF(number);
    return set;
}

bool fill_tree_object(const tree_layout *layout, PyObject *object, int64_t width, accel_tree *tree,
                      int64_t depth)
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
    return set_count(object, "capacity", count) && set_count(object, "node_count", count) &&
           set_count(object, "max_depth", depth);
}
