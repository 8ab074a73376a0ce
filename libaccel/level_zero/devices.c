/* Lists the Level Zero GPUs, once for the process. */
#include "libaccel/level_zero/devices.h"

#include "libaccel/level_zero/session.h"

#include <string.h>

enum {
    MAX_DRIVERS = 32,
    MAX_QUEUE_GROUPS = 16,
    INTEL = 0x8086,
    SPIRV_MAGIC = 0x07230203,
    SPIRV_HEADER_BYTES = 20
};

/* Unless a module is built to do otherwise, its kernels address a buffer with 32-bit offsets. */
#define ADDRESSABLE_BYTES (((int64_t)4 << 30) - (64 << 10))

static device_list list;
static level_zero_device devices[MAX_DEVICES];

/* The copy queue uses a group that only copies, if there is one: that is a separate engine. */
static bool find_queue_groups(level_zero_device *d)
{
    ze_command_queue_group_properties_t groups[MAX_QUEUE_GROUPS];
    uint32_t count = MAX_QUEUE_GROUPS;
    for (uint32_t i = 0; i < count; i++)
        groups[i] = (ze_command_queue_group_properties_t){
            .stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES};
    if (ze.DeviceGetCommandQueueGroupProperties(d->handle, &count, groups) != ZE_RESULT_SUCCESS)
        return false;
    const ze_command_queue_group_property_flags_t copies =
                                                      ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY,
                                                  both =
                                                      copies |
                                                      ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    uint32_t computing = count, copying = count;
    for (uint32_t i = (uint32_t)min(count, MAX_QUEUE_GROUPS); i-- > 0;) {
        computing = (groups[i].flags & both) == both ? i : computing;
        copying = (groups[i].flags & both) == copies ? i : copying;
    }
    d->queue_groups[KERNEL_QUEUE] = computing;
    d->queue_groups[COPY_QUEUE] = copying < count ? copying : computing;
    return computing < count;
}

/* Buffers come from the first of a device's memories. */
static uint64_t query_memory(ze_device_handle_t handle)
{
    ze_device_memory_properties_t memory = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES};
    uint32_t count = 1;
    ze.DeviceGetMemoryProperties(handle, &count, &memory);
    return memory.totalSize;
}

static gpu_identity identify(ze_device_handle_t handle, const ze_device_uuid_t *uuid)
{
    ze_pci_ext_properties_t pci = {.stype = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
    const ze_pci_address_ext_t at = ze.DevicePciGetPropertiesExt(handle, &pci) == ZE_RESULT_SUCCESS
                                        ? pci.address
                                        : (ze_pci_address_ext_t){0};
    gpu_identity identity = {.pci_address = {at.domain, at.bus, at.device, at.function}};
    memcpy(identity.uuid, uuid->id, sizeof identity.uuid);
    return identity;
}

/* The specification leaves a version's fields to the vendor; these are Intel's. */
static const char *format_version(level_zero_device *d)
{
    ze_driver_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DRIVER_PROPERTIES};
    ze.DriverGetProperties(d->driver, &properties);
    const uint32_t version = properties.driverVersion;
    return FORMAT_INTO(d->texts.driver, "%u.%u.%u", version >> 24, version >> 16 & 0xFF,
                       version & 0xFFFF);
}

static const char *format_environment(device_texts *texts, const accel_device *info, uint32_t model,
                                      const ze_native_kernel_uuid_t *binary_format)
{
    unsigned long long halves[2];
    memcpy(halves, binary_format->id, sizeof halves);
    return FORMAT_INTO(texts->environment[0],
                       "Level Zero\n%s\n%s %#x\n%s %llx %llx\n" LEVEL_ZERO_BUILD_OPTIONS,
                       info->vendor, info->name, model, info->driver, halves[0], halves[1]);
}

/* The second module starts where an instruction would be the magic number, which is no opcode. */
static byte_span find_module(float64_kind kind)
{
    size_t end = SPIRV_HEADER_BYTES;
    for (uint32_t word; end < device_spirv_bytes; end += max(word >> 16, 1) * sizeof word) {
        memcpy(&word, device_spirv + end, sizeof word);
        if (word == SPIRV_MAGIC)
            break;
    }
    return kind == FLOAT64_EMULATED ? (byte_span){device_spirv, end}
                                    : (byte_span){device_spirv + end, device_spirv_bytes - end};
}

/* Returns null, or why the device cannot be used. */
static const char *describe(level_zero_device *d, const ze_device_properties_t *general)
{
    ze_device_compute_properties_t compute = {.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES};
    ze_device_module_properties_t module = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES};
    if (ze.DeviceGetComputeProperties(d->handle, &compute) != ZE_RESULT_SUCCESS ||
        ze.DeviceGetModuleProperties(d->handle, &module) != ZE_RESULT_SUCCESS)
        return "a Level Zero GPU did not give its properties";
    if (module.spirvVersionSupported == 0)
        return "a Level Zero GPU does not take SPIR-V";
    if (!find_queue_groups(d))
        return "a Level Zero GPU has no queue that both computes and copies";

    const accel_device info = {
        .filter_string = FORMAT_INTO(d->texts.filter_string, "level_zero:gpu:%d", list.count),
        .name = FORMAT_INTO(d->texts.name, "%.*s", ZE_MAX_DEVICE_NAME, general->name),
        .vendor = general->vendorId == INTEL
                      ? "Intel(R) Corporation"
                      : FORMAT_INTO(d->texts.vendor, "%#x", general->vendorId),
        .driver = format_version(d),
        .memory = query_memory(d->handle),
        .fp64 = module.flags & ZE_DEVICE_MODULE_FLAG_FP64};
    d->base = (offload_device){
        .info = info,
        .is_gpu = true,
        .is_integrated = general->flags & ZE_DEVICE_PROPERTY_FLAG_INTEGRATED,
        .identity = identify(d->handle, &general->uuid),
        /* An allocation must be smaller than the stated maximum. */
        .largest_buffer = min((int64_t)general->maxMemAllocSize - 1, ADDRESSABLE_BYTES),
        .local_bytes = compute.maxSharedLocalMemory,
        .largest_group = min(compute.maxTotalGroupSize, compute.maxGroupSizeX),
        .ops = &level_zero_runtime,
        .holders = d->holders};
    d->max_groups = compute.maxGroupCountX;
    const char *environment =
        format_environment(&d->texts, &info, general->deviceId, &module.nativeKernelSupported);
    for (float64_kind kind = 0; kind < FLOAT64_KINDS; kind++)
        d->holders[kind] = (program_holder){&level_zero_program,
                                            kind,
                                            {environment, find_module(kind)},
                                            .lock = PTHREAD_MUTEX_INITIALIZER};
    return NULL;
}

static void add_device(ze_driver_handle_t driver, ze_device_handle_t handle)
{
    ze_device_properties_t general = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES,
                                      .type = ZE_DEVICE_TYPE_CPU};
    if (ze.DeviceGetProperties(handle, &general) != ZE_RESULT_SUCCESS ||
        general.type != ZE_DEVICE_TYPE_GPU)
        return;
    level_zero_device *d = &devices[list.count];
    *d = (level_zero_device){.driver = driver, .handle = handle};
    const char *problem = describe(d, &general);
    if (problem)
        list.problem = problem;
    else
        list.devices[list.count++] = &d->base;
}

static void add_devices(ze_driver_handle_t driver)
{
    ze_device_handle_t handles[MAX_DEVICES];
    uint32_t count = 0;
    if (ze.DeviceGet(driver, &count, NULL) != ZE_RESULT_SUCCESS || count == 0)
        return;
    count = (uint32_t)min(count, MAX_DEVICES);
    if (ze.DeviceGet(driver, &count, handles) != ZE_RESULT_SUCCESS)
        return;
    for (uint32_t i = 0; i < count && list.count < MAX_DEVICES; i++)
        add_device(driver, handles[i]);
}

/* Each of these two returns how many drivers it has written. */
static uint32_t init_drivers(ze_driver_handle_t drivers[MAX_DRIVERS])
{
    driver_types gpus = {.stype = DRIVER_TYPES_STRUCTURE, .flags = DRIVER_TYPE_GPU};
    uint32_t count = 0;
    if (!ze.InitDrivers || ze.InitDrivers(&count, NULL, &gpus) != ZE_RESULT_SUCCESS || count == 0)
        return 0;
    count = (uint32_t)min(count, MAX_DRIVERS);
    return ze.InitDrivers(&count, drivers, &gpus) == ZE_RESULT_SUCCESS ? count : 0;
}

static uint32_t init_older_drivers(ze_driver_handle_t drivers[MAX_DRIVERS])
{
    uint32_t count = 0;
    if (ze.Init(ZE_INIT_FLAG_GPU_ONLY) != ZE_RESULT_SUCCESS ||
        ze.DriverGet(&count, NULL) != ZE_RESULT_SUCCESS || count == 0)
        return 0;
    count = (uint32_t)min(count, MAX_DRIVERS);
    return ze.DriverGet(&count, drivers) == ZE_RESULT_SUCCESS ? count : 0;
}

static void enumerate(void)
{
    list.problem = level_zero_load();
    if (list.problem)
        return;
    /* The loader gives one error whether it has no driver, or its drivers have no device. */
    list.problem = "no Level Zero driver found a GPU (Intel's driver is libze_intel_gpu.so.1)";
    ze_driver_handle_t drivers[MAX_DRIVERS];
    uint32_t count = init_drivers(drivers);
    /* Drivers from before 1.10 answer only the deprecated calls, even under a newer loader. */
    if (count == 0)
        count = init_older_drivers(drivers);
    for (uint32_t i = 0; i < count; i++)
        add_devices(drivers[i]);
    if (list.count > 0)
        list.problem = NULL;
}

const device_list *level_zero_devices(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, enumerate);
    return &list;
}
