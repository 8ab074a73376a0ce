#include "records.h"

#include <string.h>

enum {
    NUMERIC = -1,
    MAX_CATEGORIES = sizeof((accel_bins){0}.values) / sizeof(double)
};

static inline void prefetch_record(const node_record *n)
{
    __builtin_prefetch(n);
    __builtin_prefetch(&n->set);
}

/* A record that contradicts the rest of the model becomes a node that libaccel rejects. */
static double read_record(const void *user, int64_t tree, int64_t index, accel_node *node)
{
    const record_trees *r = user;
    const record_tree *t = &r->trees[tree];
    const node_record *n = &t->nodes[index];
    /* The next read is of one of this node's children, or of the next node in order. */
    prefetch_record(n + 1);
    prefetch_record(t->nodes + n->right);
    /* Masks choose between a leaf and a split, since a branch would be unpredictable. */
    const int64_t leaf = -(int64_t)(n->is_leaf != 0), feature = n->feature;
    const double thresholds[2] = {n->threshold, -2};
    *node = (accel_node){.left = n->left | leaf,
                         .right = n->right | leaf,
                         .feature = (feature & ~leaf) | (-2 & leaf),
                         .threshold = thresholds[-leaf],
                         .impurity = n->gain,
                         .rows = n->rows,
                         .weight = n->rows,
                         .missing_left = n->missing_left};
    if ((r->categories || n->is_categorical) && !leaf &&
        (uint64_t)feature < (uint64_t)r->features) {
        const int64_t column = r->columns ? r->columns[feature] : feature;
        const bool has_categories = r->categories && r->categories[column];
        node->feature = has_categories == (n->is_categorical != 0) ? column : -1;
        if (has_categories)
            node->threshold = n->set < t->set_count ? (double)(t->first_set + n->set) : -1;
    }
    return n->value;
}

static bool copy_categories(flat_array counts, flat_array values, record_trees *r)
{
    const int64_t *count = counts.data;
    size_t lists = 0;
    for (int64_t f = 0; f < r->features; f++)
        lists += count[f] != NUMERIC;
    r->categories = PyMem_Calloc((size_t)r->features, sizeof(accel_bins *));
    r->lists = PyMem_Calloc(lists, sizeof *r->lists);
    if (!r->categories || !r->lists)
        return PyErr_NoMemory();
    accel_bins *list = r->lists;
    for (int64_t f = 0, used = 0; f < r->features; f++) {
        if (count[f] == NUMERIC)
            continue;
        if (count[f] < 0 || count[f] > MAX_CATEGORIES || count[f] > values.length - used)
            return raise_value_error("a feature must have 0 to 255 of the categories");
        list->count = count[f];
        memcpy(list->values, (const double *)values.data + used, (size_t)count[f] * sizeof(double));
        used += count[f];
        r->categories[f] = list++;
    }
    return true;
}

static bool append_sets(const Py_buffer *view, record_tree *tree, int64_t *capacity,
                        record_trees *r)
{
    if (view->itemsize != sizeof(uint32_t) || (size_t)view->len % sizeof *r->sets != 0)
        return raise_value_error("a set of categories must be eight words of 32 bits");
    tree->set_count = view->len / (Py_ssize_t)sizeof *r->sets;
    if (tree->first_set + tree->set_count >= *capacity) {
        *capacity = 2 * (tree->first_set + tree->set_count) + 1;
        accel_category_set *larger = PyMem_Realloc(r->sets, (size_t)*capacity * sizeof *r->sets);
        if (!larger)
            return PyErr_NoMemory();
        r->sets = larger;
    }
    memcpy(r->sets + tree->first_set, view->buf, (size_t)view->len);
    return true;
}

static bool copy_sets(PyObject *sets, record_trees *r, accel_ensemble *e)
{
    if (PyTuple_Size(sets) != e->tree_count)
        return raise_value_error("each tree must have an array of sets");
    for (int64_t t = 0, capacity = 0; t < e->tree_count; t++) {
        Py_buffer view;
        if (PyObject_GetBuffer(PyTuple_GetItem(sets, t), &view, PyBUF_ND) < 0)
            return false;
        r->trees[t].first_set = e->set_count;
        const bool appended = append_sets(&view, &r->trees[t], &capacity, r);
        PyBuffer_Release(&view);
        if (!appended)
            return false;
        e->set_count += r->trees[t].set_count;
    }
    e->sets = r->sets;
    return true;
}

bool view_records(buffers *owner, PyObject *encoding, record_trees *r, accel_ensemble *e)
{
    r->features = e->features;
    e->unrounded = true;
    e->reader = read_record;
    e->user = r;
    if (encoding == Py_None)
        return true;
    PyObject *sets, *columns_object, *counts_object, *values_object;
    flat_array columns, counts, values;
    if (!PyArg_Parse(encoding, "(O!OOO):encoding", &PyTuple_Type, &sets, &columns_object,
                     &counts_object, &values_object) ||
        !view_flat(owner, columns_object, "columns", READ | OR_NONE, ELEMENT_INT64, e->features,
                   &columns) ||
        !view_flat(owner, counts_object, "counts", READ, ELEMENT_INT64, e->features, &counts) ||
        !view_flat(owner, values_object, "categories", READ, ELEMENT_FLOAT64, ANY_LENGTH, &values))
        return false;
    r->columns = columns.data;
    for (int64_t f = 0; f < columns.length; f++)
        if (r->columns[f] < 0 || r->columns[f] >= e->features)
            return raise_value_error("each feature must be one of the columns");
    if (!copy_categories(counts, values, r))
        return false;
    e->categories = r->categories;
    return copy_sets(sets, r, e);
}

void release_records(record_trees *r)
{
    PyMem_Free(r->trees);
    PyMem_Free(r->categories);
    PyMem_Free(r->lists);
    PyMem_Free(r->sets);
}
