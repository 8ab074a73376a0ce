#include "buffers.h"

#include <string.h>

static const struct {
    const char *name;
    const char *format_codes;
    Py_ssize_t size;
} elements[] = {
    [ELEMENT_FLOAT32] = {"float32", "f", 4}, [ELEMENT_FLOAT64] = {"float64", "d", 8},
    [ELEMENT_INT32] = {"int32", "il", 4},    [ELEMENT_INT64] = {"int64", "lq", 8},
    [ELEMENT_UINT8] = {"uint8", "B", 1},
};

static bool holds(const Py_buffer *view, element type)
{
    const char *format = view->format ? view->format : "B";
    if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>'))
        format++;
    return strlen(format) == 1 && strchr(elements[type].format_codes, *format) &&
           view->itemsize == elements[type].size;
}

static bool require_floats(const Py_buffer *view, const char *name, accel_type *type)
{
    if (!holds(view, ELEMENT_FLOAT32) && !holds(view, ELEMENT_FLOAT64)) {
        PyErr_Format(PyExc_TypeError, "%s must hold native float32 or float64 values", name);
        return false;
    }
    *type = holds(view, ELEMENT_FLOAT32) ? ACCEL_FLOAT32 : ACCEL_FLOAT64;
    return true;
}

static bool require_aligned(const Py_buffer *view, const char *name)
{
    bool aligned = (uintptr_t)view->buf % (uintptr_t)view->itemsize == 0;
    for (int axis = 0; view->strides && axis < view->ndim; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] % view->itemsize != 0)
            aligned = false;
    if (aligned || view->len == 0)
        return true;
    PyErr_Format(PyExc_ValueError, "%s must be aligned", name);
    return false;
}

static const Py_buffer *acquire(buffers *owner, PyObject *object, int flags)
{
    if (owner->count == MAX_BUFFERS) {
        PyErr_SetString(PyExc_SystemError, "a call holds more than MAX_BUFFERS buffers");
        return NULL;
    }
    Py_buffer *view = &owner->held[owner->count];
    if (PyObject_GetBuffer(object, view, flags | PyBUF_FORMAT) < 0)
        return NULL;
    owner->count++;
    return view;
}

bool view_flat(buffers *owner, PyObject *object, const char *name, int use, element type,
               int64_t length, flat_array *array)
{
    *array = (flat_array){0};
    if (object == Py_None && (use & OR_NONE))
        return true;
    const Py_buffer *view =
        acquire(owner, object, PyBUF_C_CONTIGUOUS | ((use & WRITE) ? PyBUF_WRITABLE : 0));
    if (!view)
        return false;
    if (!holds(view, type)) {
        PyErr_Format(PyExc_TypeError, "%s must hold native %s values", name, elements[type].name);
        return false;
    }
    *array = (flat_array){view->buf, view->len / view->itemsize};
    if (length != ANY_LENGTH && array->length != length) {
        PyErr_Format(PyExc_ValueError, "%s must have %lld elements, not %lld", name,
                     (long long)length, (long long)array->length);
        return false;
    }
    return require_aligned(view, name);
}

/* Exporters may give no strides for C order, and any stride for an axis that is never stepped. */
static int64_t element_stride(const Py_buffer *view, int axis, int64_t in_c_order)
{
    if (!view->strides || view->shape[axis] <= 1)
        return in_c_order;
    return view->strides[axis] / view->itemsize;
}

bool view_matrix(buffers *owner, PyObject *object, const char *name, accel_matrix *matrix)
{
    const Py_buffer *view = acquire(owner, object, PyBUF_STRIDES);
    if (!view)
        return false;
    if (view->ndim != 2) {
        PyErr_Format(PyExc_ValueError, "%s must have 2 dimensions, not %d", name, view->ndim);
        return false;
    }
    if (!require_floats(view, name, &matrix->type) || !require_aligned(view, name))
        return false;
    matrix->data = view->buf;
    matrix->rows = view->shape[0];
    matrix->columns = view->shape[1];
    matrix->row_stride = element_stride(view, 0, matrix->columns);
    matrix->column_stride = element_stride(view, 1, 1);
    return true;
}

static bool view_csr(buffers *owner, PyObject *parts, accel_csr *csr)
{
    PyObject *values_object, *indices_object, *row_starts_object;
    long long columns;
    if (!PyArg_ParseTuple(parts, "OOOL;a CSR matrix is (values, indices, row_starts, columns)",
                          &values_object, &indices_object, &row_starts_object, &columns))
        return false;

    const Py_buffer *values = acquire(owner, values_object, PyBUF_C_CONTIGUOUS);
    if (!values || !require_floats(values, "values", &csr->type) ||
        !require_aligned(values, "values"))
        return false;
    csr->entries = values->len / values->itemsize;

    flat_array indices, row_starts;
    if (!view_flat(owner, indices_object, "indices", READ, ELEMENT_INT32, csr->entries, &indices) ||
        !view_flat(owner, row_starts_object, "row_starts", READ, ELEMENT_INT64, ANY_LENGTH,
                   &row_starts))
        return false;
    if (row_starts.length == 0)
        return raise_value_error("row_starts must not be empty");
    csr->values = values->buf;
    csr->rows = row_starts.length - 1;
    csr->columns = columns;
    csr->row_starts = row_starts.data;
    csr->indices = indices.data;
    return true;
}

bool view_dense_or_csr(buffers *owner, PyObject *object, dense_or_csr *X)
{
    *X = (dense_or_csr){.is_csr = PyTuple_Check(object)};
    if (X->is_csr ? !view_csr(owner, object, &X->csr) : !view_matrix(owner, object, "X", &X->dense))
        return false;
    accel_type type = X->is_csr ? X->csr.type : X->dense.type;
    X->type = type == ACCEL_FLOAT32 ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64;
    X->rows = X->is_csr ? X->csr.rows : X->dense.rows;
    X->columns = X->is_csr ? X->csr.columns : X->dense.columns;
    return true;
}

void release_buffers(buffers *owner)
{
    for (; owner->count > 0; owner->count--)
        PyBuffer_Release(&owner->held[owner->count - 1]);
}

int64_t element_count(int64_t rows, int64_t columns)
{
    if (rows < 0 || columns < 0 || (columns > 0 && rows > INT64_MAX / columns))
        return INT64_MAX;
    return rows * columns;
}
