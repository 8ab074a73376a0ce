#include "dispatch/roster.h"

#include "dispatch/device_files.h"
#include "libaccel/level_zero/devices.h"
#include "libaccel/opencl/device.h"

#include <stdio.h>
#include <string.h>

const driver_api driver_apis[API_COUNT] = {{"level_zero", level_zero_devices},
                                           {"opencl", opencl_devices}};

const offload_device *roster_device(size_t index)
{
    for (int api = 0; api < API_COUNT; api++) {
        const device_list *list = driver_apis[api].devices();
        if (index < (size_t)list->count)
            return list->devices[index];
        index -= (size_t)list->count;
    }
    return NULL;
}

const offload_device *roster_find(const driver_api *api, const char *filter_string)
{
    const device_list *list = api->devices();
    for (int i = 0; i < list->count; i++)
        if (strcmp(list->devices[i]->info.filter_string, filter_string) == 0)
            return list->devices[i];
    return NULL;
}

static bool are_known_and_equal(const void *a, const void *b, size_t bytes)
{
    static const card_identity unknown;
    return memcmp(a, b, bytes) == 0 && memcmp(a, &unknown, bytes) != 0;
}

/* The parts of a divided card share an address, so devices of one API are never merged. */
static bool are_one_card(const offload_device *a, const offload_device *b)
{
    return a->ops != b->ops && a->is_gpu && b->is_gpu &&
           (are_known_and_equal(a->card.uuid, b->card.uuid, sizeof a->card.uuid) ||
            are_known_and_equal(a->card.pci_address, b->card.pci_address,
                                sizeof a->card.pci_address));
}

/* The first device in the roster that is this card. */
static const offload_device *preferred_for(const offload_device *device)
{
    const offload_device *other = roster_device(0);
    for (size_t i = 1; other != device && !are_one_card(other, device); i++)
        other = roster_device(i);
    return other;
}

const offload_device *roster_gpu(int index)
{
    const offload_device *device;
    for (int integrated = 0; integrated <= 1; integrated++)
        for (size_t i = 0; (device = roster_device(i)); i++)
            if (device->is_gpu && device->is_integrated == integrated &&
                preferred_for(device) == device && index-- == 0)
                return device;
    return NULL;
}

const offload_device *roster_gpu_in_turn(int turn)
{
    int cards = 1;
    while (cards <= turn && roster_gpu(cards))
        cards++;
    return roster_gpu(turn % cards);
}

int roster_gpu_index(const offload_device *device)
{
    const offload_device *wanted = preferred_for(device), *gpu;
    for (int i = 0; (gpu = roster_gpu(i)); i++)
        if (gpu == wanted)
            return i;
    return -1;
}

void roster_explain(const driver_api *api, char *text, size_t bytes)
{
    explain_device_files(text, bytes);
    /* A driver that has found a GPU had no need of the files that we know. */
    if (!has_gpu_device_file() && roster_gpu(0))
        *text = '\0';
    for (int i = 0; i < API_COUNT; i++) {
        const char *problem = driver_apis[i].devices()->problem;
        const size_t used = strlen(text);
        if (problem && (!api || api == &driver_apis[i]))
            (void)snprintf(text + used, bytes - used, "%s%s", used ? "; " : "", problem);
    }
}
