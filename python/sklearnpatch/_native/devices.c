/* The binding's functions that list devices, count cores and check targets. */
#include "call.h"
#include "functions.h"

#include <accel_cluster.h>

static PyObject *py_check_target(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *target;
    if (!PyArg_ParseTuple(args, "s:check_target", &target))
        return NULL;
    accel_context *context;
    accel_status status = accel_context_create(&context);
    if (status != ACCEL_OK)
        return raise_status(NULL, status);
    status = accel_context_set_target(context, target);
    PyObject *result = status == ACCEL_OK ? Py_NewRef(Py_None) : raise_status(context, status);
    accel_context_destroy(context);
    return result;
}

static bool append_devices(accel_context *context, PyObject *list)
{
    for (size_t index = 0;; index++) {
        const accel_device *device;
        /* Opening the drivers can take seconds. */
        PyThreadState *thread = PyEval_SaveThread();
        accel_status status = accel_get_device(context, index, &device);
        PyEval_RestoreThread(thread);
        if (status == ACCEL_NO_SUCH_DEVICE)
            return true;
        if (status != ACCEL_OK) {
            raise_status(context, status);
            return false;
        }
        PyObject *fields =
            Py_BuildValue("sNNNKON", device->filter_string, decode(device->name),
                          decode(device->vendor), decode(device->driver),
                          (unsigned long long)device->memory, device->fp64 ? Py_True : Py_False,
                          device->unusable ? decode(device->unusable) : Py_NewRef(Py_None));
        bool appended = fields && PyList_Append(list, fields) == 0;
        Py_XDECREF(fields);
        if (!appended)
            return false;
    }
}

static PyObject *py_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    accel_context *context;
    accel_status status = accel_context_create(&context);
    if (status != ACCEL_OK)
        return raise_status(NULL, status);
    PyObject *list = PyList_New(0);
    if (list && !append_devices(context, list))
        Py_CLEAR(list);
    accel_context_destroy(context);
    return list;
}

static PyObject *py_usable_cores(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyLong_FromLong(accel_usable_cores());
}

PyMethodDef device_functions[] = {
    {"check_target", py_check_target, METH_VARARGS, NULL},
    {"devices", py_devices, METH_NOARGS, NULL},
    {"usable_cores", py_usable_cores, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
