/* Puts one of the stand-in drivers of tests/drivers under the test's process. */
#ifndef TESTS_STAND_INS_H
#define TESTS_STAND_INS_H

#include "../../drivers/harness.h"

typedef struct stand_in {
    const char *target;
    __typeof__(harness_fail) *fail;
    __typeof__(harness_steps) *steps;
    __typeof__(harness_live_objects) *live_objects;
    __typeof__(harness_violations) *violations;
} stand_in;

/* Call before any driver is opened. Level Zero's validation layer is on. */
stand_in use_level_zero_driver(void);
stand_in use_opencl_shim(void);

#endif
