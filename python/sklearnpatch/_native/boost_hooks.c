#include "boost_hooks.h"

#include "records.h"

#include <string.h>

bool read_scorer_buffers(buffers *owner, PyObject *arrays, int64_t rows, boost_hooks *h)
{
    if (arrays == Py_None)
        return true;
    const accel_boosting_options *o = h->options;
    const int64_t validation_rows = o->validation ? o->validation->X->rows : o->held_out_count;
    PyObject *scored_rows, *training, *validation;
    if (!PyArg_ParseTuple(arrays, "OOO", &scored_rows, &training, &validation) ||
        !view_flat(owner, scored_rows, "scored_rows", READ, ELEMENT_INT64, ANY_LENGTH,
                   &h->scored_rows) ||
        !view_flat(owner, training, "training_scores", WRITE, ELEMENT_FLOAT64,
                   element_count(h->scored_rows.length, h->scores), &h->training_scores) ||
        !view_flat(owner, validation, "validation_scores", WRITE, ELEMENT_FLOAT64,
                   validation_rows ? element_count(validation_rows, h->scores) : 0,
                   &h->validation_scores))
        return false;
    for (int64_t i = 0; i < h->scored_rows.length; i++) {
        const int64_t row = ((const int64_t *)h->scored_rows.data)[i];
        if (row < 0 || row >= rows - o->held_out_count)
            return raise_value_error("a scored row is not a training row");
    }
    return true;
}

static void copy_scores(const boost_hooks *h, const accel_round *round)
{
    const int64_t *scored_rows = h->scored_rows.data;
    double *training = h->training_scores.data, *validation = h->validation_scores.data;
    for (int64_t s = 0; training && s < h->scores; s++) {
        for (int64_t i = 0; i < h->scored_rows.length; i++)
            *training++ = round->training_scores[s * round->stride + scored_rows[i]];
        for (int64_t row = 0; row < round->validation_rows; row++)
            *validation++ = round->validation_scores[s * round->stride + row];
    }
}

static uint8_t bin_of(const accel_bins *edges, double threshold)
{
    int64_t low = 0;
    for (int64_t high = edges->count; low < high;) {
        const int64_t middle = (low + high) / 2;
        if (edges->values[middle] < threshold)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint8_t)low;
}

/* Writes a tree as scikit-learn's nodes. Returns the number of categorical splits, whose sets are
 * consecutive from `*first_set`. */
static uint32_t write_records(const boost_hooks *h, const accel_tree *tree, node_record *records,
                              int64_t *first_set)
{
    uint32_t sets = 0;
    memset(records, 0, tree->node_count * sizeof *records);
    for (int64_t i = 0; i < tree->node_count; i++) {
        const accel_node *node = &tree->nodes[i];
        node_record *r = &records[i];
        r->value = tree->values[i];
        r->rows = (uint32_t)node->rows;
        r->gain = node->impurity;
        r->is_leaf = node->left < 0;
        if (r->is_leaf)
            continue;
        r->feature = node->feature;
        r->missing_left = node->missing_left;
        r->left = (uint32_t)node->left;
        r->right = (uint32_t)node->right;
        records[r->left].depth = records[r->right].depth = r->depth + 1;
        r->is_categorical = h->options->categorical && h->options->categorical[node->feature];
        if (r->is_categorical) {
            *first_set = (int64_t)node->threshold - sets;
            r->set = sets++;
        } else {
            r->threshold = node->threshold;
            r->bin = bin_of(&h->options->bins[node->feature], node->threshold);
        }
    }
    return sets;
}

static PyObject *tree_to_python(const boost_hooks *h, const accel_ensemble *e,
                                const accel_tree *tree)
{
    PyObject *records =
        PyByteArray_FromStringAndSize(NULL, tree->node_count * (Py_ssize_t)sizeof(node_record));
    if (!records)
        return NULL;
    int64_t first_set = 0;
    const uint32_t sets =
        write_records(h, tree, (node_record *)PyByteArray_AsString(records), &first_set);
    return Py_BuildValue(
        "NN", records,
        PyByteArray_FromStringAndSize(sets ? (const char *)&e->sets[first_set] : "",
                                      sets * (Py_ssize_t)sizeof *e->sets));
}

static PyObject *round_to_python(const boost_hooks *h, const accel_round *round)
{
    const accel_ensemble *e = round->ensemble;
    const int64_t count = round->number ? h->scores : 0;
    PyObject *trees = PyList_New(count);
    for (int64_t i = 0; trees && i < count; i++) {
        PyObject *tree = tree_to_python(h, e, &e->trees[e->tree_count - count + i]);
        if (!tree || PyList_SetItem(trees, i, tree) < 0)
            Py_CLEAR(trees);
    }
    return trees;
}

bool report_round(void *user, const accel_round *round)
{
    const boost_hooks *h = user;
    copy_scores(h, round);
    if (!enter_python(h->call))
        return false;
    PyObject *trees = round_to_python(h, round);
    PyObject *answer = trees ? PyObject_CallFunction(h->on_round, "Ndd", trees,
                                                     round->training_loss, round->validation_loss)
                             : NULL;
    const bool goes_on = answer && PyObject_IsTrue(answer) == 1;
    Py_XDECREF(answer);
    leave_python(h->call);
    return goes_on;
}

bool read_block(void *user, int64_t first, accel_matrix *block)
{
    const boost_hooks *h = user;
    if (!enter_python(h->call))
        return false;
    release_buffers(h->block);
    PyObject *rows = PyObject_CallFunction(h->read, "L", (long long)first);
    if (rows)
        view_matrix(h->block, rows, "a block", block);
    Py_XDECREF(rows);
    leave_python(h->call);
    return !h->call->raised;
}

static void copy_flags(PyObject *drawn, int64_t features, uint8_t *flags)
{
    Py_buffer view;
    if (PyObject_GetBuffer(drawn, &view, PyBUF_SIMPLE) < 0)
        return;
    if (view.len == features)
        memcpy(flags, view.buf, (size_t)features);
    else
        PyErr_SetString(PyExc_ValueError, "a node needs one flag for each feature");
    PyBuffer_Release(&view);
}

bool sample_features(void *user, const int64_t *path, int64_t depth, uint8_t *flags)
{
    const boost_hooks *h = user;
    if (!enter_python(h->call))
        return false;
    PyObject *features =
        PyBytes_FromStringAndSize((const char *)path, depth * (Py_ssize_t)sizeof *path);
    PyObject *drawn = features ? PyObject_CallFunction(h->sample, "N", features) : NULL;
    if (drawn)
        copy_flags(drawn, h->features, flags);
    Py_XDECREF(drawn);
    leave_python(h->call);
    return !h->call->raised;
}
