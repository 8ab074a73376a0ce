/* Checks Python buffers, and views them as libaccel's arrays and matrices, without copying. A
 * function that returns false has set a Python exception. */
#ifndef SKLEARNPATCH_BUFFERS_H
#define SKLEARNPATCH_BUFFERS_H

#include <Python.h>

#include <accel.h>

enum {
    ANY_LENGTH = -1,
    MAX_BUFFERS = 20
};

/* The buffers that one call holds. */
typedef struct buffers {
    Py_buffer held[MAX_BUFFERS];
    int count;
} buffers;

void release_buffers(buffers *owner);

/* Defines py_NAME() for a method table. It calls NAME(owner, args, keywords), and then releases
 * every buffer that NAME viewed. */
#define DEFINE_ENTRY_POINT(name)                                                                \
    static PyObject *py_##name(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) \
    {                                                                                           \
        buffers owner = {.count = 0};                                                           \
        PyObject *result = name(&owner, args, keywords);                                        \
        release_buffers(&owner);                                                                \
        return result;                                                                          \
    }

typedef enum element {
    ELEMENT_FLOAT32,
    ELEMENT_FLOAT64,
    ELEMENT_INT32,
    ELEMENT_INT64,
    ELEMENT_UINT8
} element;

typedef enum usage {
    READ = 0,
    WRITE = 1,
    OR_NONE = 2 /* None gives a null pointer */
} usage;

/* A C-contiguous array of any shape. */
typedef struct flat_array {
    void *data;
    int64_t length;
} flat_array;

typedef struct dense_or_csr {
    bool is_csr;
    accel_matrix dense;
    accel_csr csr;
    int64_t rows, columns;
    element type;
} dense_or_csr;

/* `use` combines usage flags; `length` counts elements, and may be ANY_LENGTH. */
bool view_flat(buffers *owner, PyObject *object, const char *name, int use, element type,
               int64_t length, flat_array *array);

bool view_matrix(buffers *owner, PyObject *object, const char *name, accel_matrix *matrix);

/* `object` is a two-dimensional buffer, or the tuple (values, indices, row_starts, columns). */
bool view_dense_or_csr(buffers *owner, PyObject *object, dense_or_csr *X);

/* A CSC matrix is passed as the CSR form of its transpose, which has the same arrays. */
static inline accel_csc transpose_csr(accel_csr X)
{
    return (accel_csc){X.values, X.type, X.columns, X.rows, X.entries, X.row_starts, X.indices};
}

static inline bool raise_value_error(const char *message)
{
    PyErr_SetString(PyExc_ValueError, message);
    return false;
}

/* Returns rows x columns. If that is negative or overflows, returns a length that no buffer has. */
int64_t element_count(int64_t rows, int64_t columns);

#endif
