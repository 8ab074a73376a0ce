#include "metadata.h"

#include "buffers.h"

/* Returns memory for `count` items, which lives as long as the list `owner`. */
static void *allocate(PyObject *owner, Py_ssize_t count, size_t size)
{
    PyObject *block = PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)size);
    const bool kept = block && PyList_Append(owner, block) == 0;
    Py_XDECREF(block);
    return kept ? PyByteArray_AsString(block) : NULL;
}

static bool view_labels(PyObject *owner, PyObject *object, accel_labels *list)
{
    int type;
    PyObject *values;
    if (!PyArg_Parse(object, "(iO!):labels", &type, &PyTuple_Type, &values))
        return false;
    const Py_ssize_t count = PyTuple_Size(values);
    void *items = allocate(owner, count, sizeof(int64_t));
    if (!items)
        return false;
    int64_t *integers = items;
    double *reals = items;
    const char **strings = (const char **)items;
    *list = (accel_labels){(accel_label_type)type, count, integers, reals, strings};
    for (Py_ssize_t i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *value = PyTuple_GetItem(values, i);
        if (type == ACCEL_LABEL_STRING)
            strings[i] = value == Py_None ? NULL : PyBytes_AsString(value);
        else if (type == ACCEL_LABEL_REAL || type == ACCEL_LABEL_FLOAT32)
            reals[i] = PyFloat_AsDouble(value);
        else
            integers[i] = PyLong_AsLongLong(value);
    }
    return !PyErr_Occurred();
}

static bool view_label_lists(PyObject *owner, PyObject *object, int64_t count,
                             const accel_labels **out)
{
    if (object == Py_None)
        return true;
    if (!PyTuple_Check(object) || PyTuple_Size(object) != count)
        return raise_value_error("each output, or each feature, must have a list of labels");
    accel_labels *lists = allocate(owner, count, sizeof *lists);
    for (Py_ssize_t i = 0; lists && i < count; i++)
        if (!view_labels(owner, PyTuple_GetItem(object, i), &lists[i]))
            return false;
    *out = lists;
    return lists != NULL;
}

static bool view_feature_names(PyObject *owner, PyObject *object, accel_model *model)
{
    accel_labels names;
    if (object == Py_None)
        return true;
    if (!view_labels(owner, object, &names))
        return false;
    if (names.type != ACCEL_LABEL_STRING || names.count != model->ensemble->features)
        return raise_value_error("each feature must have a name");
    model->feature_names = names.strings;
    return true;
}

bool view_metadata(PyObject *owner, PyObject *metadata, accel_model *model)
{
    int link, refuses_nan, refuses_infinite_categories;
    PyObject *classes, *names, *categories;
    if (!PyArg_ParseTuple(metadata, "ippOOO:metadata", &link, &refuses_nan,
                          &refuses_infinite_categories, &classes, &names, &categories))
        return false;
    model->link = (accel_link)link;
    model->refuses_nan = refuses_nan;
    model->refuses_infinite_categories = refuses_infinite_categories;
    return view_label_lists(owner, classes, model->ensemble->outputs, &model->class_labels) &&
           view_feature_names(owner, names, model) &&
           view_label_lists(owner, categories, model->ensemble->features, &model->category_labels);
}
