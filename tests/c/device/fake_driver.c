#include "fake_driver.h"

#include "../support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define FIND(library, name) (__typeof__(name) *)dlsym(library, #name)

enum {
    ROWS = 6
};

static const float points[] = {1, 2, 2, 2, 2, 3, 8, 7, 8, 8, 25, 80};
static const int64_t expected[ROWS] = {0, 0, 0, 1, 1, -1}, untouched[ROWS] = {9, 9, 9, 9, 9, 9};

fake_driver driver;

static void use(const char *target, const char *variable, const char *path)
{
    setenv(variable, path, 1);
    void *library = dlopen(path, RTLD_NOW);
    cr_assert_not_null(library, "%s", dlerror());
    driver = (fake_driver){target, FIND(library, harness_fail), FIND(library, harness_steps),
                           FIND(library, harness_live_objects), FIND(library, harness_violations)};
    if (context)
        ASSERT_OK(accel_context_set_target(context, target));
}

void use_level_zero_driver(void)
{
    setenv("ZE_ENABLE_VALIDATION_LAYER", "1", 1);
    setenv("ZE_ENABLE_PARAMETER_VALIDATION", "1", 1);
    use("level_zero:gpu:0", "ZE_ENABLE_ALT_DRIVERS", LEVEL_ZERO_DRIVER);
}

void use_opencl_shim(void)
{
    use("opencl:gpu:0", "ACCEL_OPENCL_LOADER", OPENCL_SHIM);
}

accel_status cluster(accel_context *c)
{
    const accel_matrix X = accel_matrix_f32(points, ROWS, 2);
    accel_dbscan_options options;
    accel_dbscan_options_init(&options, sizeof options);
    options.eps = 3;
    options.min_samples = 2;
    int64_t labels[ROWS];
    memcpy(labels, untouched, sizeof labels);
    const accel_status status = accel_dbscan(c, &X, &options, labels, NULL);
    return same_bytes(labels, status == ACCEL_OK ? expected : untouched, sizeof labels)
               ? status
               : ACCEL_BAD_FILE;
}

void assert_device_error_has(const char *words)
{
    const char *error = accel_context_error(context);
    cr_assert(strstr(error, driver.target) == error && strstr(error, words), "%s", error);
}

void assert_works_and_holds_nothing(void)
{
    ASSERT_OK(cluster(context));
    assert_ran_on(driver.target);
    /* The program and the queues stay between calls, until a failure drops them. */
    lose_the_device();
    cr_assert_eq(driver.live_objects(), 0);
    cr_assert_eq(driver.violations(), 0);
}

void lose_the_device(void)
{
    driver.fail("wait", 0);
    ASSERT_STATUS(cluster(context), ACCEL_DEVICE_FAILURE);
    assert_device_error_has("the device was lost");
}
