/* The Level Zero API, found at run time so that one build works with or without a loader. */
#ifndef ACCEL_LEVEL_ZERO_API_H
#define ACCEL_LEVEL_ZERO_API_H

#include "libaccel/core/job.h"

#include <level_zero/ze_api.h>

#define LEVEL_ZERO_FUNCTIONS(EACH)             \
    EACH(Init)                                 \
    EACH(DriverGet)                            \
    EACH(DriverGetProperties)                  \
    EACH(DeviceGet)                            \
    EACH(DeviceGetProperties)                  \
    EACH(DeviceGetComputeProperties)           \
    EACH(DeviceGetModuleProperties)            \
    EACH(DeviceGetMemoryProperties)            \
    EACH(DeviceGetCommandQueueGroupProperties) \
    EACH(DevicePciGetPropertiesExt)            \
    EACH(ContextCreate)                        \
    EACH(ContextDestroy)                       \
    EACH(ModuleCreate)                         \
    EACH(ModuleGetNativeBinary)                \
    EACH(ModuleDestroy)                        \
    EACH(ModuleBuildLogGetString)              \
    EACH(ModuleBuildLogDestroy)                \
    EACH(KernelCreate)                         \
    EACH(KernelGetProperties)                  \
    EACH(KernelSetGroupSize)                   \
    EACH(KernelSetArgumentValue)               \
    EACH(KernelDestroy)                        \
    EACH(MemAllocDevice)                       \
    EACH(MemAllocHost)                         \
    EACH(MemFree)                              \
    EACH(CommandQueueCreate)                   \
    EACH(CommandQueueExecuteCommandLists)      \
    EACH(CommandQueueSynchronize)              \
    EACH(CommandQueueDestroy)                  \
    EACH(CommandListCreate)                    \
    EACH(CommandListAppendMemoryCopy)          \
    EACH(CommandListAppendLaunchKernel)        \
    EACH(CommandListAppendBarrier)             \
    EACH(CommandListClose)                     \
    EACH(CommandListReset)                     \
    EACH(CommandListDestroy)                   \
    EACH(EventPoolCreate)                      \
    EACH(EventPoolDestroy)                     \
    EACH(EventCreate)                          \
    EACH(EventHostReset)                       \
    EACH(EventDestroy)                         \
    EACH(FenceCreate)                          \
    EACH(FenceHostSynchronize)                 \
    EACH(FenceReset)                           \
    EACH(FenceDestroy)

/* ze_init_driver_type_desc_t and its constants, which headers before 1.10 lack. */
typedef struct driver_types {
    uint32_t stype;
    const void *next;
    uint32_t flags;
} driver_types;

enum {
    DRIVER_TYPES_STRUCTURE = 0x20021,
    DRIVER_TYPE_GPU = 1
};

typedef struct level_zero_api {
    /* Null in a loader before 1.10. */
    ze_result_t (*InitDrivers)(uint32_t *count, ze_driver_handle_t *drivers, driver_types *types);
#define DECLARE(name) __typeof__(ze##name) *(name);
    LEVEL_ZERO_FUNCTIONS(DECLARE)
#undef DECLARE
} level_zero_api;

/* Usable once level_zero_load() has succeeded. */
extern level_zero_api ze;

/* Call once. Returns null, or why there is no usable loader. */
const char *level_zero_load(void);

/* Any error is ACCEL_DEVICE_FAILURE: "Level Zero could not ACTION". */
accel_status level_zero_check(job *j, const char *action, ze_result_t result);

#endif
