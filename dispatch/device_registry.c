#include "dispatch/device_registry.h"

#include "dispatch/device_files.h"
#include "dispatch/missing_drivers.h"
#include "libaccel/level_zero/devices.h"
#include "libaccel/opencl/api/devices.h"

#include <stdio.h>
#include <string.h>

const driver_api driver_apis[API_COUNT] = {{"level_zero", level_zero_devices},
                                           {"opencl", opencl_devices}};

const offload_device *registry_device(size_t index)
{
    for (int api = 0; api < API_COUNT; api++) {
        const device_list *list = driver_apis[api].devices();
        if (index < (size_t)list->count)
            return list->devices[index];
        index -= (size_t)list->count;
    }
    return NULL;
}

const offload_device *registry_find(const driver_api *api, const char *filter_string)
{
    const device_list *list = api->devices();
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->devices[i]->info.filter_string, filter_string) == 0)
            return list->devices[i];
    return NULL;
}

static bool are_known_and_equal(const void *a, const void *b, size_t bytes)
{
    static const gpu_identity unknown;
    return memcmp(a, b, bytes) == 0 && memcmp(a, &unknown, bytes) != 0;
}

static bool is_usable_gpu(const offload_device *device)
{
    return device->is_gpu && !device->info.unusable;
}

static bool share_uuid(const offload_device *a, const offload_device *b)
{
    return are_known_and_equal(a->identity.uuid, b->identity.uuid, sizeof a->identity.uuid);
}

static bool share_address(const offload_device *a, const offload_device *b)
{
    return are_known_and_equal(a->identity.pci_address, b->identity.pci_address,
                               sizeof a->identity.pci_address);
}

/* Returns the other API's device for the same GPU, or null. The partitions of one GPU share a PCI
 * address, so without UUIDs they are paired in order. */
static const offload_device *same_gpu_in_other_api(const offload_device *device)
{
    const offload_device *other;
    for (size_t i = 0; (other = registry_device(i)); i++)
        if (other->ops != device->ops && is_usable_gpu(other) && share_uuid(other, device))
            return other;
    int part = 0;
    for (size_t i = 0; (other = registry_device(i)) != device; i++)
        part += other->ops == device->ops && is_usable_gpu(other) && share_address(other, device);
    for (size_t i = 0; (other = registry_device(i)); i++)
        if (other->ops != device->ops && is_usable_gpu(other) && share_address(other, device) &&
            part-- == 0)
            return other;
    return NULL;
}

const offload_device *registry_gpu(int index)
{
    const size_t level_zero_count = (size_t)level_zero_devices()->count;
    const offload_device *device;
    for (int integrated = 0; integrated <= 1; integrated++)
        for (size_t i = 0; (device = registry_device(i)); i++) {
            if (!is_usable_gpu(device))
                continue;
            /* A GPU that both APIs see is numbered by Level Zero's order, but runs through
             * OpenCL. */
            const offload_device *other = same_gpu_in_other_api(device);
            if (device->is_integrated == integrated && (i < level_zero_count || !other) &&
                index-- == 0)
                return other ? other : device;
        }
    return NULL;
}

static const offload_device *discrete_gpu_round_robin(const device_list *list, int index)
{
    const offload_device *gpus[MAX_DEVICES];
    int count = 0;
    for (int i = 0; i < list->count; i++) {
        const offload_device *device = list->devices[i];
        if (!is_usable_gpu(device) || device->is_integrated)
            continue;
        const offload_device *other = same_gpu_in_other_api(device);
        if (!other || !other->is_integrated)
            gpus[count++] = device;
    }
    return count ? gpus[index % count] : NULL;
}

const offload_device *registry_discrete_gpu(int index)
{
    const offload_device *gpu = discrete_gpu_round_robin(opencl_devices(), index);
    return gpu ? gpu : discrete_gpu_round_robin(level_zero_devices(), index);
}

const offload_device *registry_gpu_round_robin(int index)
{
    int gpus = 1;
    while (gpus <= index && registry_gpu(gpus))
        gpus++;
    return registry_gpu(index % gpus);
}

int registry_gpu_index(const offload_device *device)
{
    if (!is_usable_gpu(device))
        return -1;
    const offload_device *other = same_gpu_in_other_api(device), *gpu;
    for (int i = 0; (gpu = registry_gpu(i)); i++)
        if (gpu == device || gpu == other)
            return i;
    return -1;
}

static void append_clause(char *text, size_t bytes, const char *clause)
{
    const size_t used = strlen(text);
    if (clause && *clause &&
        snprintf(text + used, bytes - used, "%s%s", used ? "; " : "", clause) < 0)
        text[used] = '\0';
}

void registry_explain_api(const driver_api *api, char *text, size_t bytes)
{
    const device_list *list = api->devices();
    *text = '\0';
    append_clause(text, bytes, list->problem);
    if (api->devices != opencl_devices)
        return;
    char driver[MESSAGE_BYTES];
    explain_missing_driver(list, driver, sizeof driver);
    append_clause(text, bytes, driver);
}

void registry_explain(const driver_api *api, char *text, size_t bytes)
{
    explain_device_files(text, bytes);
    /* If a driver found a GPU anyway, the lack of a known device file is no problem. */
    if (!has_gpu_device_file() && registry_gpu(0))
        *text = '\0';
    for (const driver_api *each = driver_apis; each < driver_apis + API_COUNT; each++)
        if (!api || api == each) {
            char problem[MESSAGE_BYTES];
            registry_explain_api(each, problem, sizeof problem);
            append_clause(text, bytes, problem);
        }
}
