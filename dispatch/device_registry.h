/* The devices of all driver APIs together. Each function opens the drivers that it needs. */
#ifndef ACCEL_DISPATCH_DEVICE_REGISTRY_H
#define ACCEL_DISPATCH_DEVICE_REGISTRY_H

#include "libaccel/opencl/runtime/runtime.h"

typedef struct driver_api {
    const char *name; /* as in filter strings */
    const device_list *(*devices)(void);
} driver_api;

enum {
    API_COUNT = 2
};

/* In the order in which their devices are listed and numbered. */
extern const driver_api driver_apis[API_COUNT];

/* Each returns null if there is no such device. */

/* Lists a card under each API that sees it. */
const offload_device *registry_device(size_t index);
const offload_device *registry_find(const driver_api *api, const char *filter_string);
/* The device of "gpu:index". Each usable card counts once, and discrete ones come first. A card
 * that both APIs see is given as OpenCL's. */
const offload_device *registry_gpu(int index);
/* The same, counting the cards round and round. */
const offload_device *registry_gpu_round_robin(int index);
/* The card for "auto": a discrete one, counting round and round. Level Zero has not run on
 * hardware, so its cards count only if OpenCL has none. */
const offload_device *registry_discrete_gpu(int index);

/* The index that registry_gpu() gives the card that `device` is, or -1. */
int registry_gpu_index(const offload_device *device);

/* Writes what is known to keep GPUs from an API's loader and drivers, or "". */
void registry_explain_api(const driver_api *api, char *text, size_t bytes);
/* The same with the device files' problem, and for every API if `api` is null. */
void registry_explain(const driver_api *api, char *text, size_t bytes);

#endif
