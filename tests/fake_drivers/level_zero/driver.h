/* A Level Zero driver for tests, which the real loader takes through ZE_ENABLE_ALT_DRIVERS. It runs
 * SPIR-V on an OpenCL CPU device, and takes every liberty that the specification gives a driver:
 *
 * - Device memory is an address range that faults if the host touches it, and starts as garbage.
 * - The device reaches only memory that the driver allocated.
 * - Work runs only once it has been submitted and is then awaited, and no further than it must.
 * - Commands with no barrier or fence between them run last to first.
 *
 * A broken rule is an error, and is printed and counted. Only barriers take events. There are no
 * images or shared allocations. */
#ifndef TESTS_DRIVER_H
#define TESTS_DRIVER_H

#include "../fake_gpu.h"
#include "spirv.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <level_zero/ze_ddi.h>

typedef enum object_kind {
    CONTEXT,
    ALLOCATION,
    MODULE,
    BUILD_LOG,
    KERNEL,
    QUEUE,
    LIST,
    FENCE,
    EVENT_POOL,
    EVENT
} object_kind;

/* The start of everything that a handle points to. */
typedef struct object {
    object_kind kind;
    struct object *parent; /* must outlive this */
    int submitted_uses;
    bool lost; /* of a context */
    struct object *next;
} object;

typedef struct allocation {
    object base;
    char *address;
    size_t bytes;
    cl_mem buffer; /* null for host memory */
} allocation;

typedef struct kernel_value {
    bool is_set;
    allocation *pointer;
    uint64_t scalar;
} kernel_value;

typedef struct kernel {
    object base;
    cl_kernel runnable;
    spirv_kernel needs;
    uint32_t group[3];
    kernel_value values[MAX_PARAMETERS];
} kernel;

/* A runtime that takes the first group without looking gets one that cannot compute. */
enum {
    COPY_GROUP,
    COMPUTE_GROUP,
    QUEUE_GROUPS
};

/* objects.c */
extern object *live_objects;
bool enter_driver(void);
void leave_driver(const bool *entered);
/* Zeroed, of `bytes` in all. */
void *create_object(object_kind kind, size_t bytes, void *parent);
bool is_live(const void *handle, object_kind kind);
/* Null if the handle may be destroyed, else the rule against it. */
const char *why_not_destroyable(const void *handle, object_kind kind);
void destroy_object(void *handle);
object *context_of(void *handle);
/* Any failure but that of an allocation or a build loses the context for good. */
bool loses_device(void *handle, const char *step);

/* Holds the driver's one lock until the function returns. */
#define ENTER() const bool entered __attribute__((cleanup(leave_driver))) = enter_driver()

#define REQUIRE(condition, error, rule)       \
    do {                                      \
        if (!(condition)) {                   \
            report_violation(__func__, rule); \
            return ZE_RESULT_ERROR_##error;   \
        }                                     \
    } while (0)
#define REQUIRE_LIVE(handle, kind) \
    REQUIRE(is_live(handle, kind), INVALID_ARGUMENT, "the handle is not that of a live " #kind)
#define REQUIRE_TYPE(structure, type)                                              \
    REQUIRE((structure)->stype == ZE_STRUCTURE_TYPE_##type && !(structure)->pNext, \
            INVALID_ARGUMENT, "stype must be " #type ", and pNext null")
#define REQUIRE_DESTROYABLE(handle, kind)                             \
    REQUIRE(!why_not_destroyable(handle, kind), HANDLE_OBJECT_IN_USE, \
            why_not_destroyable(handle, kind))
#define STEP(handle, step)                      \
    do {                                        \
        if (loses_device(handle, step))         \
            return ZE_RESULT_ERROR_DEVICE_LOST; \
    } while (0)

/* Gives the loader one table of functions. Those left out are reported as not supported. */
#define TABLE(Name, name, ...)                                                     \
    EXPORTED ze_result_t zeGet##Name##ProcAddrTable(ze_api_version_t version,      \
                                                    ze_##name##_dditable_t *table) \
    {                                                                              \
        (void)version;                                                             \
        *table = (ze_##name##_dditable_t){__VA_ARGS__};                            \
        return ZE_RESULT_SUCCESS;                                                  \
    }

/* engine.c: the OpenCL CPU device. A failure there ends the process. */
cl_mem engine_allocate(size_t bytes);
/* Kept for the life of the process. Null if the module does not build. */
cl_program engine_build(const uint32_t *words, size_t bytes);
void engine_copy(const allocation *to, size_t to_offset, const allocation *from, size_t from_offset,
                 size_t bytes);
void engine_launch(const kernel *k, const ze_group_count_t *groups);

/* memory.c: the allocation of this context that holds all of the range, or null. */
allocation *find_allocation(const object *context, const void *address, size_t bytes);

#endif
