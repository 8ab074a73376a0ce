/* Host and device allocations. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    LARGEST_ALIGNMENT = 4096
};

static size_t device_bytes;

allocation *find_allocation(const object *context, const void *address, size_t bytes)
{
    for (object *o = live_objects; o; o = o->next) {
        allocation *a = (allocation *)o;
        if (o->kind != ALLOCATION || o->parent != context)
            continue;
        const uintptr_t offset = (uintptr_t)address - (uintptr_t)a->address;
        if (offset < a->bytes && bytes <= a->bytes - offset)
            return a;
    }
    return NULL;
}

static ze_result_t allocate(ze_context_handle_t context, size_t bytes, size_t alignment,
                            bool on_device, void **address)
{
    REQUIRE_LIVE(context, CONTEXT);
    REQUIRE(bytes > 0 && bytes < (size_t)FAKE_GPU_LARGEST_BUFFER, UNSUPPORTED_SIZE,
            "the size must be above zero and below maxMemAllocSize");
    REQUIRE(!(alignment & (alignment - 1)) && alignment <= LARGEST_ALIGNMENT, UNSUPPORTED_ALIGNMENT,
            "the alignment must be a small power of two");
    if (context_of(context)->lost)
        return ZE_RESULT_ERROR_DEVICE_LOST;
    if (step_fails(on_device ? "allocate" : "allocate on the host") ||
        (on_device && device_bytes + bytes > (size_t)FAKE_GPU_MEMORY))
        return on_device ? ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY
                         : ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
    *address = mmap(NULL, bytes, on_device ? PROT_NONE : PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*address == MAP_FAILED)
        abort();
    allocation *a = create_object(ALLOCATION, sizeof *a, context);
    a->address = *address;
    a->bytes = bytes;
    a->buffer = on_device ? engine_allocate(bytes) : NULL;
    device_bytes += on_device ? bytes : 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t allocate_on_device(ze_context_handle_t context,
                                      const ze_device_mem_alloc_desc_t *description, size_t bytes,
                                      size_t alignment, ze_device_handle_t device, void **address)
{
    ENTER();
    (void)device;
    REQUIRE_TYPE(description, DEVICE_MEM_ALLOC_DESC);
    REQUIRE(description->ordinal == 0, INVALID_ARGUMENT, "the device has one memory");
    return allocate(context, bytes, alignment, true, address);
}

static ze_result_t allocate_on_host(ze_context_handle_t context,
                                    const ze_host_mem_alloc_desc_t *description, size_t bytes,
                                    size_t alignment, void **address)
{
    ENTER();
    REQUIRE_TYPE(description, HOST_MEM_ALLOC_DESC);
    return allocate(context, bytes, alignment, false, address);
}

static ze_result_t release(ze_context_handle_t context, void *address)
{
    ENTER();
    allocation *a = find_allocation((object *)context, address, 1);
    REQUIRE(a && a->address == address, INVALID_ARGUMENT, "this context did not allocate that");
    REQUIRE_DESTROYABLE(a, ALLOCATION);
    if (a->buffer) {
        clReleaseMemObject(a->buffer);
        device_bytes -= a->bytes;
    }
    munmap(a->address, a->bytes);
    destroy_object(a);
    return ZE_RESULT_SUCCESS;
}

TABLE(Mem, mem, .pfnAllocDevice = allocate_on_device, .pfnAllocHost = allocate_on_host,
      .pfnFree = release)
