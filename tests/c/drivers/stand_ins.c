#include "stand_ins.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdlib.h>

#define FIND(library, name) (__typeof__(name) *)dlsym(library, #name)

static stand_in open_stand_in(const char *target, const char *variable, const char *path)
{
    setenv(variable, path, 1);
    void *library = dlopen(path, RTLD_NOW);
    cr_assert_not_null(library, "%s", dlerror());
    return (stand_in){target, FIND(library, harness_fail), FIND(library, harness_steps),
                      FIND(library, harness_live_objects), FIND(library, harness_violations)};
}

stand_in use_level_zero_driver(void)
{
    setenv("ZE_ENABLE_VALIDATION_LAYER", "1", 1);
    setenv("ZE_ENABLE_PARAMETER_VALIDATION", "1", 1);
    return open_stand_in("level_zero:gpu:0", "ZE_ENABLE_ALT_DRIVERS", LEVEL_ZERO_DRIVER);
}

stand_in use_opencl_shim(void)
{
    return open_stand_in("opencl:gpu:0", "ACCEL_OPENCL_LOADER", OPENCL_SHIM);
}
