/* Reading and filling scikit-learn's tree objects in place, as _sklearn/tree_layout.py finds them.
 * Each function that returns false has set a Python exception. */
#ifndef SKLEARNPATCH_TREE_OBJECTS_H
#define SKLEARNPATCH_TREE_OBJECTS_H

#include <Python.h>

#include <accel.h>

/* `description` is a tuple of accel_node_layout's fields, in order, from `stride` on. libaccel
 * checks all but the stride, which is positive here. */
bool read_node_layout(PyObject *description, accel_node_layout *layout);

/* A class of tree, and the byte offsets of its objects' C fields. */
typedef struct tree_layout {
    PyObject *kind;
    Py_ssize_t nodes, values, node_count, values_per_node;
} tree_layout;

/* None gives a null `kind`, which means that the objects cannot be accessed in place. */
bool read_tree_layout(PyObject *description, tree_layout *layout);

/* Points `tree` at an object's arrays. `width` is the number of values that a node must have. */
bool view_tree_object(const tree_layout *layout, PyObject *object, int64_t width, accel_tree *tree);

/* Returns a new `tree_` for arrays that came from malloc(), with `stride` bytes to a node. On
 * success they are no longer the caller's, and `tree` is cleared. `make_tree` comes from
 * tree_layout.py's tree_maker(). Under a null `kind` it is given the arrays to copy. */
PyObject *make_tree_object(const tree_layout *layout, PyObject *make_tree, int64_t stride,
                           int64_t width, accel_tree *tree, int64_t depth);

#endif
