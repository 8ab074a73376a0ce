#include "libaccel/opencl/cl_loader.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

opencl_api opencl;
static _Atomic pid_t loading_process;

bool opencl_inherited(void)
{
    return loading_process != 0 && loading_process != getpid();
}

const char *opencl_load(void)
{
    static char problem[512];
    if (opencl_inherited())
        return "this process was forked while the OpenCL drivers were loading";
    loading_process = getpid();

    const char *chosen = secure_getenv("ACCEL_OPENCL_LOADER");
    const char *path = chosen && *chosen ? chosen : "libOpenCL.so.1";
    void *loader = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!loader) {
        (void)snprintf(problem, sizeof problem, "no OpenCL loader (%s)", dlerror());
        return problem;
    }
    const char *missing = NULL;
#define FIND(name)                                                    \
    opencl.name = (__typeof__(opencl.name))dlsym(loader, "cl" #name); \
    missing = opencl.name ? missing : "cl" #name;
    OPENCL_FUNCTIONS(FIND)
#undef FIND
    if (!missing)
        return NULL;
    (void)snprintf(problem, sizeof problem, "the OpenCL loader %s has no %s", path, missing);
    return problem;
}
