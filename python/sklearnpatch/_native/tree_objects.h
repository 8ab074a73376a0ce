/* Reading and filling scikit-learn's tree objects in place, as _adapters/tree_layout.py finds them.
 * Each function that returns false has set a Python exception. */
#ifndef SKLEARNPATCH_TREE_OBJECTS_H
#define SKLEARNPATCH_TREE_OBJECTS_H

#include <Python.h>

#include <accel.h>

/* A class of tree, and where its objects keep their words. */
typedef struct tree_layout {
    PyObject *kind;
    Py_ssize_t nodes, values, node_count, values_per_node;
} tree_layout;

bool read_tree_layout(PyObject *described, tree_layout *layout);

/* `width` is the number of values that a node must have. */
bool view_tree_object(const tree_layout *layout, PyObject *object, int64_t width, accel_tree *tree);

/* Moves arrays that came from malloc() into an empty object, which will free them. */
bool fill_tree_object(const tree_layout *layout, PyObject *object, int64_t width, accel_tree *tree,
                      int64_t depth);

#endif
