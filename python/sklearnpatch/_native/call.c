#include "call.h"

#include <accel_cluster.h>
#include <string.h>

static PyObject *exception_type(accel_status status, accel_error_origin origin)
{
    if (status == ACCEL_INVALID_ARGUMENT && origin != ACCEL_ORIGIN_ENVIRONMENT)
        return Py_NewRef(PyExc_ValueError);
    if (status == ACCEL_OUT_OF_MEMORY)
        return Py_NewRef(PyExc_MemoryError);
    if (status == ACCEL_BAD_FILE)
        return Py_NewRef(PyExc_OSError);

    PyObject *errors = PyImport_ImportModule("sklearnpatch._core.errors");
    if (!errors)
        return NULL;
    const char *name = origin == ACCEL_ORIGIN_ENVIRONMENT ? "EnvironmentVariableError"
                       : status == ACCEL_UNSUPPORTED      ? "UnsupportedError"
                                                          : "OffloadError";
    PyObject *type = PyObject_GetAttrString(errors, name);
    Py_DECREF(errors);
    return type;
}

bool set_attribute(PyObject *object, const char *name, PyObject *value)
{
    const bool done = value && PyObject_SetAttrString(object, name, value) == 0;
    Py_XDECREF(value);
    return done;
}

PyObject *raise_status(const accel_context *context, accel_status status)
{
    const accel_error_info *info = accel_context_error_info(context);
    const char *message = info ? accel_context_error(context) : accel_status_string(status);
    PyObject *type = exception_type(status, info ? info->origin : ACCEL_ORIGIN_CALL);
    PyObject *error = type ? PyObject_CallFunction(type, "N", decode(message)) : NULL;
    if (error && (!info || !info->device ||
                  (set_attribute(error, "device", decode(info->device)) &&
                   set_attribute(error, "cause", decode(info->cause)))))
        PyErr_SetObject(type, error);
    Py_XDECREF(error);
    Py_XDECREF(type);
    return NULL;
}

bool enter_python(native_call *call)
{
    if (call->raised)
        return false;
    PyEval_RestoreThread(call->thread);
    return true;
}

void leave_python(native_call *call)
{
    call->raised = PyErr_Occurred() != NULL;
    call->thread = PyEval_SaveThread();
}

static bool should_cancel(void *user)
{
    native_call *call = user;
    if (call->interruptible && enter_python(call)) {
        PyErr_CheckSignals();
        leave_python(call);
    }
    return call->raised || (call->cancel_flag && *call->cancel_flag);
}

/* The INFO line is dropped: Python writes its own, under the estimator's name. */
static void forward_debug_line(void *user, accel_log_level level, const char *line)
{
    native_call *call = user;
    if (level == ACCEL_LOG_DEBUG && enter_python(call)) {
        Py_XDECREF(PyObject_CallFunction(call->debug, "N", decode(line)));
        leave_python(call);
    }
}

static void forward_progress(void *user, const accel_progress *progress)
{
    native_call *call = user;
    if (enter_python(call)) {
        Py_XDECREF(PyObject_CallFunction(call->progress, "iLdd", (int)progress->event,
                                         (long long)progress->iteration, progress->value,
                                         progress->limit));
        leave_python(call);
    }
}

/* Python gets a copy of the values, because a traceback could keep a view of them alive. The buffer
 * is reused between exchanges, since new pages would cost more than the copying. */
static char *reserve_reduce_buffer(native_call *call, size_t bytes)
{
    if (!call->reduce_buffer || PyByteArray_Size(call->reduce_buffer) < (Py_ssize_t)bytes) {
        Py_XDECREF(call->reduce_buffer);
        call->reduce_buffer = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)bytes);
    }
    return call->reduce_buffer ? PyByteArray_AsString(call->reduce_buffer) : NULL;
}

/* Calls `reduce` on a copy of the values, and returns a new reference to its result. */
static PyObject *reduce_copy(native_call *call, PyObject *reduce, accel_reduction how,
                             const void *values, size_t bytes)
{
    char *buffer = reserve_reduce_buffer(call, bytes);
    PyObject *whole = buffer ? PyMemoryView_FromObject(call->reduce_buffer) : NULL;
    PyObject *part = whole ? PySequence_GetSlice(whole, 0, (Py_ssize_t)bytes) : NULL;
    Py_XDECREF(whole);
    if (!part)
        return NULL;
    memcpy(buffer, values, bytes);
    return PyObject_CallFunction(reduce, "iN", (int)how, part);
}

/* Takes the result of Python's call, copies the reduced values back, and leaves Python. */
static bool end_reduce(native_call *call, PyObject *result, void *values, size_t bytes)
{
    if (result)
        memcpy(values, PyByteArray_AsString(call->reduce_buffer), bytes);
    Py_XDECREF(result);
    leave_python(call);
    return !call->raised;
}

static bool reduce_in_python(void *user, accel_reduction how, void *values, size_t bytes)
{
    native_call *call = user;
    return enter_python(call) &&
           end_reduce(call, reduce_copy(call, call->reduce, how, values, bytes), values, bytes);
}

static bool start_reduce_in_python(void *user, accel_reduction how, void *values, size_t bytes)
{
    native_call *call = user;
    if (!enter_python(call))
        return false;
    call->wait_reduce = reduce_copy(call, call->start_reduce, how, values, bytes);
    leave_python(call);
    return !call->raised;
}

static bool wait_reduce_in_python(void *user, void *values, size_t bytes)
{
    native_call *call = user;
    if (!enter_python(call))
        return false;
    PyObject *result = PyObject_CallNoArgs(call->wait_reduce);
    Py_CLEAR(call->wait_reduce);
    return end_reduce(call, result, values, bytes);
}

/* The row ranges are not copied: the settings tuple keeps their bytes object alive during the
 * call. */
static bool read_shard(native_call *call, PyObject *description, accel_shard *shard)
{
    *shard = (accel_shard){.reduce = reduce_in_python,
                           .user = call,
                           .start_reduce = start_reduce_in_python,
                           .wait_reduce = wait_reduce_in_python};
    if (description == Py_None)
        return true;
    PyObject *row_ranges;
    long long all_ranges;
    int skips_inertia;
    if (!PyArg_ParseTuple(description, "iiOOSLip", &shard->rank, &shard->count, &call->reduce,
                          &call->start_reduce, &row_ranges, &all_ranges, &shard->gpu_index,
                          &skips_inertia))
        return false;
    shard->row_ranges = (const accel_row_range *)PyBytes_AsString(row_ranges);
    shard->own_ranges = PyBytes_Size(row_ranges) / (Py_ssize_t)sizeof(accel_row_range);
    shard->all_ranges = all_ranges;
    shard->progress_skips_inertia = skips_inertia;
    return true;
}

static accel_status configure(native_call *call, const char *target, bool host_fallback,
                              int threads, int budget, bool python_logs)
{
    accel_context *context = call->context;
    accel_status status = accel_context_set_target(context, target);
    if (status == ACCEL_OK)
        status = accel_context_set_host_fallback(context, host_fallback);
    if (status == ACCEL_OK)
        status = accel_context_set_threads(context, threads);
    if (status == ACCEL_OK)
        status = accel_context_set_thread_budget(context, budget);
    if (status == ACCEL_OK && python_logs)
        status = accel_context_set_log(context, ACCEL_LOG_DEBUG,
                                       call->debug == Py_None ? NULL : forward_debug_line, call);
    if (status == ACCEL_OK && call->progress != Py_None)
        status = accel_context_set_progress(context, forward_progress, call);
    if (status == ACCEL_OK)
        status = accel_context_set_cancel(context, should_cancel, call);
    return status;
}

bool begin_call(native_call *call, PyObject *settings, PyObject *progress)
{
    *call = (native_call){.progress = progress};
    const char *target;
    int host_fallback, threads, budget, python_logs;
    PyObject *interruption, *described_shard = Py_None;
    accel_shard shard;
    if (!PyArg_ParseTuple(settings, "sp(ii)OpO|O", &target, &host_fallback, &threads, &budget,
                          &interruption, &python_logs, &call->debug, &described_shard) ||
        !read_shard(call, described_shard, &shard))
        return false;
    call->interruptible = interruption == Py_True;
    if (PyByteArray_Check(interruption))
        call->cancel_flag = PyByteArray_AsString(interruption);

    accel_status status = accel_context_create(&call->context);
    if (status != ACCEL_OK) {
        raise_status(NULL, status);
        return false;
    }
    accel_context_set_shard(call->context, &shard);
    status = configure(call, target, host_fallback, threads, budget, python_logs);
    if (status != ACCEL_OK) {
        raise_status(call->context, status);
        accel_context_destroy(call->context);
        return false;
    }
    call->thread = PyEval_SaveThread();
    return true;
}

static PyObject *describe_last_run(const accel_context *context)
{
    const accel_run *run = accel_context_last_run(context);
    return Py_BuildValue("sNN", run->device, decode(run->description), decode(run->reason));
}

PyObject *end_call(native_call *call, accel_status status)
{
    PyEval_RestoreThread(call->thread);
    Py_XDECREF(call->reduce_buffer);
    Py_XDECREF(call->wait_reduce);
    PyObject *run = NULL;
    if (!call->raised && status == ACCEL_CANCELLED && call->cancel_flag && *call->cancel_flag) {
        PyErr_SetNone(PyExc_KeyboardInterrupt);
        call->raised = true;
    }
    if (!call->raised)
        run = status == ACCEL_OK ? describe_last_run(call->context)
                                 : raise_status(call->context, status);
    accel_context_destroy(call->context);
    return run;
}

PyObject *without_result(PyObject *run)
{
    return run ? Py_BuildValue("NO", run, Py_None) : NULL;
}

PyObject *decode(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}
