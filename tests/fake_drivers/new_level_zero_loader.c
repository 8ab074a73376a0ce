/* A fake Level Zero loader of release 1.10 of the specification, through ACCEL_LEVEL_ZERO_LOADER.
 * What it does not define is the real loader's. */
#include "harness.h"

#include <dlfcn.h>
#include <level_zero/ze_api.h>

typedef struct {
    uint32_t stype;
    const void *next;
    uint32_t flags;
} driver_types;

/* A loader fails this call, or finds nothing, if its drivers are too old to have it. */
EXPORTED ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers,
                                  const driver_types *types) __asm__("zeInitDrivers");

ze_result_t init_drivers(uint32_t *count, ze_driver_handle_t *drivers, const driver_types *types)
{
    if (types->stype != 0x20021 || types->next || types->flags != 1) {
        report_violation("zeInitDrivers", "the description must ask for GPUs");
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    }
    if (setting("TEST_INIT_DRIVERS_FAILS", 0))
        return ZE_RESULT_ERROR_UNINITIALIZED;
    if (setting("TEST_INIT_DRIVERS_FINDS_NONE", 0)) {
        *count = 0;
        return ZE_RESULT_SUCCESS;
    }
    const ze_result_t result = REAL(zeInit)(ZE_INIT_FLAG_GPU_ONLY);
    return result == ZE_RESULT_SUCCESS ? REAL(zeDriverGet)(count, drivers) : result;
}

EXPORTED ze_result_t zeInit(ze_init_flags_t flags)
{
    if (!setting("TEST_INIT_DRIVERS_FAILS", 0) && !setting("TEST_INIT_DRIVERS_FINDS_NONE", 0))
        report_violation("zeInit", "zeInitDrivers replaces it");
    return REAL(zeInit)(flags);
}
