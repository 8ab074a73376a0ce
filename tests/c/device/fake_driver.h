/* Loads one of the drivers of tests/fake_drivers into the test's process. */
#ifndef TESTS_FAKE_DRIVER_H
#define TESTS_FAKE_DRIVER_H

#include "../../fake_drivers/harness.h"

#include <accel.h>

enum {
    OBJECTS_OF_A_PROGRAM = 2 /* it and its context */
};

typedef struct fake_driver {
    const char *target;
    __typeof__(harness_fail) *fail;
    __typeof__(harness_steps) *steps;
    __typeof__(harness_live_objects) *live_objects;
    __typeof__(harness_violations) *violations;
} fake_driver;

extern fake_driver driver;

/* Each sets `driver`, and the target of the test's context if there is one. Call before any driver
 * is opened. Level Zero's validation layer is on. */
void use_level_zero_driver(void);
void use_opencl_shim(void);

/* Defines a test in each of the suites level_zero and opencl. */
#define ON_BOTH(name)            \
    static void name(void);      \
    Test(level_zero, name)       \
    {                            \
        use_level_zero_driver(); \
        name();                  \
    }                            \
    Test(opencl, name)           \
    {                            \
        use_opencl_shim();       \
        name();                  \
    }                            \
    static void name(void)

/* A small DBSCAN. Wrong labels after a success, or changed ones after a failure, are reported as
 * ACCEL_BAD_FILE. */
accel_status cluster(accel_context *c);

void assert_device_error_has(const char *words);
/* Ends with lose_the_device(). */
void assert_works_and_holds_nothing(void);
/* Fails one call, so that the next one needs a new program. */
void lose_the_device(void);

#endif
