/* The driver and its devices: the fake discrete GPU, after an integrated GPU if TEST_INTEGRATED_GPU
 * is 1. */
#include "driver.h"

#include <stdio.h>
#include <string.h>

static char the_driver, integrated_gpu, discrete_gpu;
static _Atomic bool initialised;

/* A count of zero asks how many there are. Returns how many items to write. */
static uint32_t clamp_count(uint32_t *count, uint32_t available, const void *items)
{
    const bool asks = *count == 0;
    if (asks || *count > available)
        *count = available;
    return asks || !items ? 0 : *count;
}

static ze_result_t initialise(ze_init_flags_t flags)
{
    if (step_fails("init") || flags == ZE_INIT_FLAG_VPU_ONLY)
        return ZE_RESULT_ERROR_UNINITIALIZED;
    initialised = true;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers)
{
    ENTER();
    REQUIRE(initialised, UNINITIALIZED, "zeInit comes first");
    if (clamp_count(count, 1, drivers))
        drivers[0] = (ze_driver_handle_t)&the_driver;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_driver(ze_driver_handle_t driver, ze_driver_properties_t *properties)
{
    (void)driver;
    REQUIRE_TYPE(properties, DRIVER_PROPERTIES);
    properties->driverVersion = FAKE_GPU_DRIVER_VERSION;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_devices(ze_driver_handle_t driver, uint32_t *count,
                               ze_device_handle_t *devices)
{
    ENTER();
    (void)driver;
    const uint32_t available = setting("TEST_INTEGRATED_GPU", 0) ? 2 : 1;
    for (uint32_t i = clamp_count(count, available, devices); i-- > 0;)
        devices[i] = (ze_device_handle_t)(i + 1 == available ? &discrete_gpu : &integrated_gpu);
    return ZE_RESULT_SUCCESS;
}

static bool is_discrete(ze_device_handle_t device)
{
    return device == (ze_device_handle_t)&discrete_gpu;
}

static ze_result_t describe(ze_device_handle_t device, ze_device_properties_t *properties)
{
    REQUIRE_TYPE(properties, DEVICE_PROPERTIES);
    properties->type = ZE_DEVICE_TYPE_GPU;
    properties->vendorId = 0x8086;
    properties->deviceId = is_discrete(device);
    properties->flags =
        is_discrete(device) && !FAKE_GPU_IS_INTEGRATED ? 0 : ZE_DEVICE_PROPERTY_FLAG_INTEGRATED;
    properties->maxMemAllocSize = FAKE_GPU_LARGEST_BUFFER;
    memcpy(properties->uuid.id, is_discrete(device) ? FAKE_GPU_UUID : "the other GPU 1",
           sizeof FAKE_GPU_UUID);
    (void)snprintf(properties->name, sizeof properties->name, "Test %s",
                   is_discrete(device) ? "GPU" : "integrated GPU");
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_compute(ze_device_handle_t device,
                                    ze_device_compute_properties_t *properties)
{
    (void)device;
    REQUIRE_TYPE(properties, DEVICE_COMPUTE_PROPERTIES);
    properties->maxTotalGroupSize = properties->maxGroupSizeX = properties->maxGroupSizeY =
        properties->maxGroupSizeZ = FAKE_GPU_LARGEST_GROUP;
    properties->maxGroupCountX = properties->maxGroupCountY = properties->maxGroupCountZ =
        UINT32_MAX;
    properties->maxSharedLocalMemory = FAKE_GPU_LOCAL_BYTES;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_modules(ze_device_handle_t device,
                                    ze_device_module_properties_t *properties)
{
    (void)device;
    REQUIRE_TYPE(properties, DEVICE_MODULE_PROPERTIES);
    properties->spirvVersionSupported = ZE_MAKE_VERSION(1, 0);
    properties->flags = FAKE_GPU_HAS_FLOAT64 ? ZE_DEVICE_MODULE_FLAG_FP64 : 0;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_memory(ze_device_handle_t device, uint32_t *count,
                                   ze_device_memory_properties_t *properties)
{
    (void)device;
    if (clamp_count(count, 1, properties)) {
        REQUIRE_TYPE(properties, DEVICE_MEMORY_PROPERTIES);
        properties->totalSize = FAKE_GPU_MEMORY;
    }
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_queues(ze_device_handle_t device, uint32_t *count,
                                   ze_command_queue_group_properties_t *groups)
{
    (void)device;
    for (uint32_t i = clamp_count(count, QUEUE_GROUPS, groups); i-- > 0;) {
        REQUIRE_TYPE(&groups[i], COMMAND_QUEUE_GROUP_PROPERTIES);
        groups[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                          (i == COMPUTE_GROUP ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
        groups[i].numQueues = 1;
    }
    return ZE_RESULT_SUCCESS;
}

static ze_result_t describe_address(ze_device_handle_t device, ze_pci_ext_properties_t *properties)
{
    REQUIRE_TYPE(properties, PCI_EXT_PROPERTIES);
    if (!is_discrete(device))
        return ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    properties->address = (ze_pci_address_ext_t){.bus = FAKE_GPU_PCI_BUS};
    return ZE_RESULT_SUCCESS;
}

TABLE(Global, global, .pfnInit = initialise)
TABLE(Driver, driver, .pfnGet = get_drivers, .pfnGetProperties = describe_driver)
TABLE(Device, device, .pfnGet = get_devices, .pfnGetProperties = describe,
      .pfnGetComputeProperties = describe_compute, .pfnGetModuleProperties = describe_modules,
      .pfnGetMemoryProperties = describe_memory,
      .pfnGetCommandQueueGroupProperties = describe_queues,
      .pfnPciGetPropertiesExt = describe_address)
