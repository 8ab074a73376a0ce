/* One computation: its context, its callbacks into Python, and the GIL around it. */
#ifndef SKLEARNPATCH_CALL_H
#define SKLEARNPATCH_CALL_H

#include <Python.h>

#include <accel.h>

typedef struct native_call {
    accel_context *context;
    PyThreadState *thread;
    PyObject *debug, *progress, *reduce; /* borrowed from the arguments */
    PyObject *reduce_buffer;             /* a bytearray, for `reduce` */
    bool interruptible;
    const volatile char *cancel_flag; /* set by another thread, in a bytearray of the arguments */
    bool raised;                      /* a callback left an exception pending */
} native_call;

/* Makes a context from the settings tuple, and releases the GIL; `progress` is a callable or None.
 * On failure it keeps the GIL, sets an exception and leaves nothing to end. */
bool begin_call(native_call *call, PyObject *settings, PyObject *progress);

/* Callbacks run on the calling thread, so they resume its own thread state. After one has raised,
 * no more Python runs, and the next cancel check ends the computation. */
bool enter_python(native_call *call);
void leave_python(native_call *call);

/* Takes the GIL back and destroys the context. Returns (device, description, reason), or null with
 * the exception for `status` set. */
PyObject *end_call(native_call *call, accel_status status);

/* Turns what end_call() returned into (run, None), or passes its failure on. */
PyObject *without_result(PyObject *run);

/* Sets the exception for a failed status, and returns null. `context` may be null. */
PyObject *raise_status(const accel_context *context, accel_status status);

/* Never fails on bad UTF-8: device names come from drivers, which promise no encoding. */
PyObject *decode(const char *text);

#endif
