/* Opens a driver API's loader at run time, so that one build works with or without it. */
#ifndef ACCEL_OPENCL_RUNTIME_LOADER_H
#define ACCEL_OPENCL_RUNTIME_LOADER_H

#include <stdbool.h>
#include <stddef.h>

#define FORKED_PROBLEM                                                                          \
    "the drivers were opened before this process was forked, and do not survive a fork; start " \
    "worker processes with spawn or forkserver"

typedef struct loader_function {
    const char *name;
    void *pointer; /* the address of the function pointer to set */
    bool optional; /* if the loader lacks it, that pointer is null */
} loader_function;

typedef struct loader {
    const char *api, *library;
    const char *variable; /* an environment variable that overrides `library` */
    const loader_function *functions;
    size_t function_count;
    char problem[256];
} loader;

/* Call once for each loader. Returns null, or why it cannot be used. */
const char *loader_open(loader *l);

/* Where an OpenCL loader looks for the files that name the vendors' drivers. */
const char *opencl_vendor_folder(void);

/* Whether this process was forked after a loader was opened. If so, no driver may be called: the
 * drivers' threads did not survive the fork, and their open device files are the parent's. A
 * vendor's drivers share libraries, so this holds for every API. */
bool drivers_are_inherited(void);

#endif
