#include "libaccel/opencl/runtime/loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic pid_t loading_process;

bool drivers_are_inherited(void)
{
    return loading_process != 0 && loading_process != getpid();
}

const char *opencl_vendor_folder(void)
{
    const char *chosen = secure_getenv("OCL_ICD_VENDORS");
    return chosen && *chosen ? chosen : "/etc/OpenCL/vendors";
}

const char *loader_open(loader *l)
{
    if (drivers_are_inherited())
        return FORKED_PROBLEM;
    loading_process = getpid();

    const char *chosen = secure_getenv(l->variable);
    const char *path = chosen && *chosen ? chosen : l->library;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        (void)snprintf(l->problem, sizeof l->problem, "no %s loader (%s)", l->api, dlerror());
        return l->problem;
    }
    for (size_t i = 0; i < l->function_count; i++) {
        void *function = dlsym(library, l->functions[i].name);
        if (!function && !l->functions[i].optional) {
            (void)snprintf(l->problem, sizeof l->problem, "the %s loader %s has no %s", l->api,
                           path, l->functions[i].name);
            return l->problem;
        }
        memcpy(l->functions[i].pointer, &function, sizeof function);
    }
    return NULL;
}
