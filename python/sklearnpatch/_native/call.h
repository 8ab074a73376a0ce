/* Wraps one call into libaccel: creates its context, releases the GIL, forwards callbacks to
 * Python, and turns a failed status into an exception. */
#ifndef SKLEARNPATCH_CALL_H
#define SKLEARNPATCH_CALL_H

#include <Python.h>

#include <accel.h>

typedef struct native_call {
    accel_context *context;
    PyThreadState *thread;
    PyObject *debug, *progress, *reduce, *start_reduce; /* borrowed from the arguments */
    PyObject *reduce_buffer;                            /* a bytearray that `reduce` works on */
    PyObject *wait_reduce; /* what `start_reduce` returned, until it is called */
    bool interruptible;
    const volatile char *cancel_flag; /* in the caller's bytearray; another thread sets it */
    bool raised;                      /* a callback left an exception pending */
} native_call;

/* Makes a context from the settings tuple, and releases the GIL; `progress` is a callable or None.
 * On failure it keeps the GIL, sets an exception and returns false; do not call end_call() then. */
bool begin_call(native_call *call, PyObject *settings, PyObject *progress);

/* A callback takes the GIL with enter_python(), and releases it with leave_python(). Callbacks run
 * on the calling thread, so they resume its thread state. Once one has raised, enter_python()
 * returns false, and the next cancel check ends the computation. */
bool enter_python(native_call *call);
void leave_python(native_call *call);

/* Takes the GIL back and destroys the context. Returns (device, description, reason), or null with
 * the exception for `status` set. */
PyObject *end_call(native_call *call, accel_status status);

/* Turns what end_call() returned into (run, None), or passes its failure on. */
PyObject *without_result(PyObject *run);

/* Sets the exception for a failed status, and returns null. `context` may be null. */
PyObject *raise_status(const accel_context *context, accel_status status);

/* Takes over the reference to `value`, which is null if making it raised an exception. */
bool set_attribute(PyObject *object, const char *name, PyObject *value);

/* Makes a str, replacing any invalid UTF-8, because drivers promise no encoding for device
 * names. */
PyObject *decode(const char *text);

#endif
